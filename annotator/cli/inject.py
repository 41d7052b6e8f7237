"""`annotator inject`."""

from pathlib import Path
from typing import Annotated

import typer

from annotator.cli import options
from annotator.cli.dataset import DatasetOptions, on_dataset
from annotator.cli.output import counted, list_problems

_NOISE_HELP = (
    "shift:16 moves every point by 16 px, and mixed:64 by up to 64 px. missing:20% removes that share of the points, "
    "and duplicate:20% copies it. Repeat the option to apply several in turn."
)


@on_dataset
def inject(
    dataset: DatasetOptions,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write.", show_default=False)],
    noise: Annotated[list[str], typer.Option("--noise", metavar="KIND:LEVEL", help=_NOISE_HELP)],
    format: options.FormatOption = None,
    overwrite: options.OverwriteOption = False,
    seed: options.SeedOption = 0,
) -> None:
    """Write a copy of the labels with noise put in. The data set's own files stay as they are."""
    from annotator.workflows import injecting

    with dataset.open() as opened:
        done = injecting.inject(opened, out, noise, format=format, overwrite=overwrite, seed=seed)
        list_problems(opened.problems())
    changes = f"{done.moved:,} moved, {done.removed:,} removed, {done.copied:,} copied"
    typer.echo(f"Wrote {out}. Of {counted(done.points, 'point')}: {changes}.")
    for note in done.notes:
        typer.echo(f"Note: {note}")
