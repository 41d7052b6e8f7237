"""`annotator train`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from annotator.cli import STARTED, options
from annotator.cli.output import check_writable, counted, list_problems, progress


class Net(StrEnum):
    DEFAULT = "default"


class Loss(StrEnum):
    NOISE_AWARE = "noise-aware"


def train(
    dataset: options.DatasetArgument,
    out: Annotated[
        Path | None, typer.Option(metavar="M", help="Write the new model here, and leave the active one as it is.")
    ] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="For the whole command. Five on a CPU, and less on a GPU.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="A number of steps, in place of a time.")
    ] = None,
    start: Annotated[
        Path | None, typer.Option("--from", metavar="M", help="Start from this model, not from the active one.")
    ] = None,
    net: Annotated[Net, typer.Option(help="The network.")] = Net.DEFAULT,
    loss: Annotated[Loss, typer.Option(help="The density loss.")] = Loss.NOISE_AWARE,
    project: options.ProjectOption = None,
    input_format: options.InputFormatOption = None,
    images: options.ImagesOption = None,
    exif: options.ExifOption = None,
    device: options.DeviceOption = options.Device.AUTO,
    seed: options.SeedOption = 0,
) -> None:
    """Retrain on the labels as they stand. The new model becomes active if it passes the held-out check."""
    from annotator.workflows import training
    from annotator.workflows.workspace import Workspace

    with Workspace.open(
        dataset, project=project, input_format=input_format, images=images, exif=exif, read_only=True, keep_results=True
    ) as workspace:
        check_writable(out, workspace)
        with progress("Training") as show:
            trained = training.train(
                workspace,
                out=out,
                minutes=minutes,
                steps=steps,
                start=start,
                device=device.value,
                seed=seed,
                started=STARTED,
                on_device=lambda name: typer.echo(f"Training on: {name}", err=True),
                on_step=lambda step: show(
                    step.fraction, f"step {step.step:,}, loss {step.loss:.3f}", step.seconds_left
                ),
            )
        list_problems(workspace.problems())
        typer.echo(trained.message)
        if out or trained.model:
            typer.echo(f"Wrote {trained.path} after {counted(trained.steps, 'step')}.")
        typer.echo(f"Active: {workspace.models.active.title}.")
