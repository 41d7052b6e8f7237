"""`annotator report`."""

from pathlib import Path
from typing import Annotated

import typer

from annotator.cli.output import list_problems
from annotator.cli.viewing import DatasetOptions, on_dataset


@on_dataset
def report(
    dataset: DatasetOptions,
    out: Annotated[Path, typer.Argument(metavar="OUT.html", help="The page to write.", show_default=False)],
) -> None:
    """Write one page on the labels' quality, what was changed and what is left, and a CSV of every change."""
    from annotator.workflows.report import write_report

    with dataset.open() as opened:
        table = write_report(opened, out)
        list_problems(opened.problems())
    typer.echo(f"Wrote {out}, and every change to {table}.")
