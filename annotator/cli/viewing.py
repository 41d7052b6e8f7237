"""The options that overrule what a data set looks like. Each is remembered."""

from enum import StrEnum
from typing import Annotated

import typer

from annotator.labels.task import Task

TaskChoice = StrEnum("TaskChoice", ["auto", *Task])  # type: ignore[misc]

TaskOption = Annotated[
    TaskChoice | None, typer.Option("--task", help="What the points stand for, where that is not recognised.")
]
SequenceOption = Annotated[
    bool | None,
    typer.Option("--sequence/--no-sequence", help="Whether the images are consecutive frames.", show_default=False),
]
