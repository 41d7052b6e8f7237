"""`annotator export`."""

from pathlib import Path
from typing import Annotated

import typer

from annotator.cli import options
from annotator.cli.dataset import DatasetOptions, on_dataset
from annotator.cli.output import list_problems
from annotator.errors import InputError

_KERNEL_HELP = "For density maps: each point's standard deviation. Default: from the distance to its neighbours."
_WRITE_BACK_HELP = "In place of OUT: change the data set's own label files, and keep a backup of them."


@on_dataset
def export(
    dataset: DatasetOptions,
    out: Annotated[Path | None, typer.Argument(metavar="OUT", help="The folder to write.", show_default=False)] = None,
    format: options.FormatOption = None,
    overwrite: options.OverwriteOption = False,
    kernel_width: Annotated[float | None, typer.Option(metavar="PIXELS", help=_KERNEL_HELP)] = None,
    write_back: Annotated[bool, typer.Option("--write-back", help=_WRITE_BACK_HELP)] = False,
) -> None:
    """Write the labels as they stand after review."""
    from annotator.workflows import exporting

    if write_back == (out is not None):
        raise InputError("Give either a folder OUT or --write-back.")
    if write_back and (format or kernel_width):
        raise InputError("--write-back keeps the format that was read. To convert, give a folder OUT.")
    with dataset.open(read_only=not write_back) as opened:
        if out is None:
            written = exporting.write_back(opened)
            typer.echo(str(written))
            notes = written.notes
        else:
            notes = exporting.export(opened, out, format, overwrite, kernel_width, reload=False)
            typer.echo(f"Exported to {out}.")
            list_problems([problem for problem in opened.problems() if str(problem) not in notes])
    for note in notes:
        typer.echo(f"Note: {note}")
