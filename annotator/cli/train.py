"""`annotator train`."""

from typing import Annotated

import typer

from annotator.cli import STARTED, options
from annotator.cli.dataset import DatasetOptions, on_dataset
from annotator.cli.output import check_writable, counted, list_problems, progress
from annotator.workflows.choices import LOSSES, NETS, TERMS


@on_dataset
def train(
    dataset: DatasetOptions,
    out: options.ModelOutOption = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="For the whole command. Five on a CPU, and less on a GPU.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="A number of steps, in place of a time.")
    ] = None,
    start: options.StartOption = None,
    net: Annotated[str | None, options.one_of(NETS, help="The network. By default, the starting model's.")] = None,
    trunk: options.TrunkOption = None,
    loss: Annotated[str | None, options.one_of(LOSSES, help="The density loss. By default, noise-aware.")] = None,
    without: Annotated[
        list[str] | None, options.one_of(TERMS, help="Switch off a term of the noise-aware loss.")
    ] = None,
    shift: Annotated[
        float | None, typer.Option(metavar="PX", help="The deviation of a click. By default, the data set's own.")
    ] = None,
    noise_rate: Annotated[
        float | None, typer.Option(metavar="Q", help="The chance of a missing or duplicate point. Likewise.")
    ] = None,
    kernel_width: Annotated[float | None, typer.Option(metavar="PX", help="The deviation of a point's kernel.")] = None,
    sigmoids: Annotated[
        bool, typer.Option("--sigmoid-weights", help="Weigh by curves fitted to the data set, not exactly.")
    ] = False,
    device: options.DeviceOption = "auto",
    seed: options.SeedOption = 0,
) -> None:
    """Retrain on the labels as they stand. The new model becomes active if it passes the held-out check."""
    from annotator.workflows import training

    with dataset.open(keep_results=True) as workspace:
        check_writable(out, workspace)
        with progress("Training") as show:
            trained = training.train(
                workspace,
                out=out,
                minutes=minutes,
                steps=steps,
                start=start,
                device=device,
                seed=seed,
                started=STARTED,
                on_device=lambda name: typer.echo(f"Training on: {name}", err=True),
                on_step=lambda step: show(
                    step.fraction, f"step {step.step:,}, loss {step.loss:.3f}", step.seconds_left
                ),
                net=net,
                trunk=trunk,
                loss=loss,
                without=without or [],
                shift=shift,
                noise_rate=noise_rate,
                kernel_width=kernel_width,
                sigmoids=sigmoids,
            )
        list_problems(workspace.problems())
        typer.echo(trained.message)
        for title, figure in trained.figures.items():
            typer.echo(f"{title}: {figure:.3g}" if abs(figure) < 100 else f"{title}: {figure:,.0f}")
        if out or trained.model:
            typer.echo(f"Wrote {trained.path} after {counted(trained.steps, 'step')}.")
        typer.echo(f"Active: {workspace.models.active.title}.")
