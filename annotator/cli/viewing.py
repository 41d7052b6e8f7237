"""What every command on a data set takes: where it is, and how to read and view it."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from annotator.cli.options import DatasetArgument, ExifOption, ImagesOption, InputFormatOption, ProjectOption
from annotator.labels.task import Task

if TYPE_CHECKING:
    from annotator.workflows.workspace import Workspace

TaskChoice = StrEnum("TaskChoice", ["auto", *Task])  # type: ignore[misc]

TaskOption = Annotated[
    TaskChoice | None, typer.Option("--task", help="What the points stand for, where that is not recognised.")
]
SequenceOption = Annotated[
    bool | None,
    typer.Option("--sequence/--no-sequence", help="Whether the images are consecutive frames.", show_default=False),
]


class DatasetOptions:
    """The DATASET argument, with the options that say how to read it."""

    def __init__(
        self,
        dataset: DatasetArgument,
        project: ProjectOption = None,
        input_format: InputFormatOption = None,
        images: ImagesOption = None,
        exif: ExifOption = None,
        task: TaskOption = None,
        sequence: SequenceOption = None,
    ) -> None:
        self.path, self.sequence = dataset, sequence
        self._reading = {"project": project, "input_format": input_format, "images": images, "exif": exif, "task": task}

    def open(self, **more: Any) -> "Workspace":
        """`more` goes to `Workspace.open` too. It is read-only unless that says otherwise."""
        from annotator.workflows.workspace import Workspace

        options: dict[str, Any] = {**self._reading, "sequence": self.sequence, "read_only": True, **more}
        return Workspace.open(self.path, **options)


def on_dataset(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the parameters of `DatasetOptions`, which reach it together as its first."""
    first, *shared = inspect.signature(DatasetOptions).parameters.values()
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command)
    def gathering(**given: Any) -> None:
        command(DatasetOptions(**{one.name: given.pop(one.name) for one in (first, *shared)}), **given)

    gathering.__signature__ = inspect.Signature([first, *own, *shared])  # type: ignore[attr-defined]
    gathering.__annotations__ = {one.name: one.annotation for one in (first, *own, *shared)}
    return gathering
