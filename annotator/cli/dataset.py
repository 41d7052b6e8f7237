"""What every command on a data set takes: where it is, and how to read it."""

import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from annotator.cli.options import ProjectOption, one_of
from annotator.labels.task import Task

if TYPE_CHECKING:
    from annotator.workflows.workspace import Workspace

_DATASET = typer.Argument(metavar="DATASET", help="A folder, a label file or a video.", show_default=False)


@dataclass(frozen=True)
class DatasetOptions:
    """The DATASET argument, and the options of `Workspace.open`."""

    path: Annotated[Path, _DATASET]
    project: ProjectOption = None
    input_format: Annotated[
        str | None, typer.Option(metavar="F", help="The labels' format, where it is not recognised.")
    ] = None
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the images are, if not with the labels.")
    ] = None
    exif: Annotated[
        str | None, one_of(["auto", "apply", "ignore"], help="Whether the points follow the photos' EXIF rotation.")
    ] = None
    task: Annotated[
        str | None, one_of(["auto", *Task], help="What the points stand for, where that is not recognised.")
    ] = None
    sequence: Annotated[
        bool | None, typer.Option(help="Whether the images are consecutive frames.", show_default=False)
    ] = None

    def open(self, **more: Any) -> "Workspace":
        """`more` goes to `Workspace.open` too. It is read-only unless that says otherwise."""
        from annotator.workflows.workspace import Workspace

        return Workspace.open(**(asdict(self) | {"read_only": True} | more))


def on_dataset(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the fields of `DatasetOptions`, which reach it together as its first parameter.

    If that has None for its default, DATASET may be left out.
    """
    path, *shared = inspect.signature(DatasetOptions).parameters.values()
    first, *own = inspect.signature(command).parameters.values()
    path = path.replace(default=first.default)

    @wraps(command)
    def gathering(**given: Any) -> None:
        fields = {one.name: given.pop(one.name) for one in (path, *shared)}
        command(fields["path"] and DatasetOptions(**fields), **given)

    gathering.__signature__ = inspect.Signature([path, *own, *shared])  # type: ignore[attr-defined]
    gathering.__annotations__ = {one.name: one.annotation for one in (path, *own, *shared)}
    return gathering
