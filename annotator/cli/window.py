"""`annotator open` and `annotator demo`."""

from pathlib import Path
from typing import Annotated

import typer

from annotator.cli.options import (
    Device,
    DeviceOption,
    ExifOption,
    ImagesOption,
    InputFormatOption,
    ProjectOption,
    SeedOption,
)
from annotator.cli.viewing import SequenceOption, TaskOption


def open_window(
    dataset: Annotated[
        Path | None, typer.Argument(metavar="[DATASET]", help="A folder, or a label file.", show_default=False)
    ] = None,
    project: ProjectOption = None,
    input_format: InputFormatOption = None,
    images: ImagesOption = None,
    exif: ExifOption = None,
    task: TaskOption = None,
    sequence: SequenceOption = None,
    device: DeviceOption = Device.AUTO,
    seed: SeedOption = 0,
) -> None:
    """Open the window. `annotator DATASET` does the same."""
    from annotator.gui.app import run
    from annotator.workflows.workspace import Workspace

    workspace = (
        Workspace.open(
            dataset, project=project, input_format=input_format, images=images, exif=exif, task=task, sequence=sequence
        )
        if dataset
        else None
    )
    raise typer.Exit(run(workspace, device=device.value, seed=seed))


def demo(project: ProjectOption = None, device: DeviceOption = Device.AUTO, seed: SeedOption = 0) -> None:
    """Open the window on generated crowds with planted mistakes."""
    from annotator.workflows.demo import make_demo

    open_window(make_demo(), project=project, device=device, seed=seed)
