"""`annotator report`."""

from pathlib import Path
from typing import Annotated

import typer

from annotator.cli.dataset import DatasetOptions, on_dataset
from annotator.cli.output import list_problems


@on_dataset
def report(
    dataset: DatasetOptions,
    out: Annotated[Path, typer.Argument(metavar="OUT.html", help="The page to write.", show_default=False)],
) -> None:
    """Write one page for signing off. It has the labels' quality, every change and what is left."""
    from annotator.workflows.report import write_report

    with dataset.open() as opened:
        table = write_report(opened, out)
        list_problems(opened.problems())
    typer.echo(f"Wrote {out}, and every change to {table}.")
