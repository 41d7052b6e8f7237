"""`annotator study`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from annotator.cli import options
from annotator.cli.dataset import DatasetOptions, on_dataset
from annotator.cli.output import check_writable, list_problems, progress


@on_dataset
def study(
    dataset: DatasetOptions,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A folder for the results.", show_default=False)],
    test: Annotated[
        Path | None, typer.Option(metavar="DATASET", help="Measure on this, not on locked folders or the last fifth.")
    ] = None,
    loss: Annotated[list[str] | None, typer.Option(metavar="L,…", help="The losses, as `train` names them.")] = None,
    noise: Annotated[
        list[str] | None,
        typer.Option(metavar="N,…", help="Such as clean, shift:16, mixed:64, missing:0.2, duplicate:0.2."),
    ] = None,
    assume: Annotated[
        list[str] | None,
        typer.Option(metavar="A,…", help="What the losses assume: default, matched, shift:4, rate:0.1, width:8."),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="How many, counting up from --seed.")] = 3,
    steps: Annotated[int | None, typer.Option(metavar="N", min=1, help="For each training.")] = None,
    net: Annotated[
        str | None, typer.Option(metavar="N", help="frozen, a quick head on a fixed trunk, or a network of `train`.")
    ] = None,
    trunk: options.TrunkOption = None,
    device: options.DeviceOption = "auto",
    seed: options.SeedOption = 0,
) -> None:
    """Compare losses on labels with noise put in. Run it again to go on where it stopped."""
    from annotator.workflows.study import studying

    design = studying.Design(_listed(loss), _listed(noise), _listed(assume), range(seed, seed + seeds), steps, net)
    other = replace(dataset, path=test, project=None, images=None) if test else None  # read in the same way
    with dataset.open() as training, other.open() if other else nullcontext() as testing:
        check_writable(out / "study.csv", training)
        with progress("Study") as show:
            studied = studying.study(training, out, design, test=testing, device=device, trunk=trunk, on_progress=show)
        list_problems([*training.problems(), *(testing.problems() if testing else ())])
    typer.echo(studied.text)
    typer.echo(f"Wrote study.md, study.svg and study.csv in {out}.")


def _listed(given: list[str] | None) -> list[str]:
    """An option may be repeated, or hold a list with commas."""
    return [part.strip() for text in given or () for part in text.split(",") if part.strip()]
