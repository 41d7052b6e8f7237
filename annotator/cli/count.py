"""`annotator count`."""

from pathlib import Path
from typing import Annotated

import typer

from annotator.cli import options
from annotator.cli.dataset import DatasetOptions, on_dataset
from annotator.cli.output import check_writable, counted, image_progress, list_problems


@on_dataset
def count(
    dataset: DatasetOptions,
    out: Annotated[
        Path | None, typer.Option(metavar="F.csv", help="Write the counts here, and do not list them.")
    ] = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = "auto",
    seed: options.SeedOption = 0,
) -> None:
    """Count the objects in each image. The labels are used only for the errors."""
    from annotator.workflows import counting

    with dataset.open() as opened:
        check_writable(out, opened)
        with image_progress("Counting") as show:
            counts = counting.count(opened, model, device, show, seed)
        list_problems(opened.problems())
    if out:
        counting.write_counts(counts, out)
    else:
        typer.echo(f"{'count':>10}{'labelled':>10}  image")
        for image, predicted, labelled in counts:
            typer.echo(f"{predicted:>10.1f}{'' if labelled is None else labelled:>10}  {image}")
    total = round(sum(one.predicted for one in counts))
    typer.echo(f"Counted {counted(total, 'object')} in {counted(len(counts), 'image')}.")
    if errors := counting.errors(counts):
        labelled_images = counted(sum(one.labelled is not None for one in counts), "labelled image")
        typer.echo(f"MAE {errors[0]:.2f}, RMSE {errors[1]:.2f} on {labelled_images}.")
