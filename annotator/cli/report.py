"""`annotator report`."""

from pathlib import Path
from typing import Annotated

import typer

from annotator.cli.options import DatasetArgument, ExifOption, ImagesOption, InputFormatOption, ProjectOption
from annotator.cli.output import list_problems
from annotator.cli.viewing import SequenceOption, TaskOption


def report(
    dataset: DatasetArgument,
    out: Annotated[Path, typer.Argument(metavar="OUT.html", help="The page to write.", show_default=False)],
    project: ProjectOption = None,
    input_format: InputFormatOption = None,
    images: ImagesOption = None,
    exif: ExifOption = None,
    task: TaskOption = None,
    sequence: SequenceOption = None,
) -> None:
    """Write one page on the labels' quality, what was changed and what is left, and a CSV of every change."""
    from annotator.workflows.report import write_report
    from annotator.workflows.workspace import Workspace

    with Workspace.open(
        dataset,
        project=project,
        input_format=input_format,
        images=images,
        exif=exif,
        task=task,
        sequence=sequence,
        read_only=True,
    ) as opened:
        table = write_report(opened, out)
        list_problems(opened.problems())
    typer.echo(f"Wrote {out}, and every change to {table}.")
