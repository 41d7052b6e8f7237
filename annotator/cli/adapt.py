"""`annotator adapt`."""

from typing import Annotated

import typer

from annotator.cli import STARTED, options
from annotator.cli.dataset import DatasetOptions, on_dataset
from annotator.cli.output import check_writable, counted, list_problems, progress
from annotator.workflows.choices import RECIPES


@on_dataset
def adapt(
    dataset: DatasetOptions,
    out: options.ModelOutOption = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="At most, for the whole command. Five on a CPU.")
    ] = None,
    start: options.StartOption = None,
    recipe: Annotated[
        str, options.one_of(RECIPES, help="Beside the default: EDIREC-Net as published, and its ablation.")
    ] = "default",
    gap: Annotated[
        int | None, typer.Option(metavar="D", help="Compare frames this far apart. By default, what the flow allows.")
    ] = None,
    device: options.DeviceOption = "auto",
    seed: options.SeedOption = 0,
) -> None:
    """Adapt a model to a video or a folder of frames, with no labels. It becomes active if it passes the check."""
    from annotator.workflows import adapting

    with dataset.open(keep_results=True, keep_task=False) as workspace:
        check_writable(out, workspace)
        with progress("Adapting") as show:
            adapted = adapting.adapt(
                workspace,
                out=out,
                minutes=minutes,
                start=start,
                recipe=recipe,
                gap=gap,
                device=device,
                seed=seed,
                started=STARTED,
                on_device=lambda name: typer.echo(f"Adapting on: {name}", err=True),
                on_step=lambda step: show(
                    step.fraction, f"step {step.step:,}" if step.step else "reading frames", step.seconds_left
                ),
            )
        if workspace.dataset.samples[0].frame is not None:  # a folder of frames only has problems with its labels
            list_problems(workspace.problems())
        typer.echo(adapted.message)
        if adapted.better:
            typer.echo(f"Wrote {adapted.path} after {counted(adapted.steps, 'step')}.")
        elif out:
            typer.echo(f"Wrote the starting model to {adapted.path}.")
        typer.echo(f"Active: {workspace.models.active.title}.")
