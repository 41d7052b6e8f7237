"""`annotator open` and `annotator demo`."""

import typer

from annotator.cli import options
from annotator.cli.dataset import DatasetOptions, on_dataset
from annotator.errors import InputError


@on_dataset
def open_window(
    dataset: DatasetOptions | None = None, device: options.DeviceOption = "auto", seed: options.SeedOption = 0
) -> None:
    """Open the window. `annotator DATASET` does the same."""
    _show(dataset, device, seed)


def demo(
    project: options.ProjectOption = None, device: options.DeviceOption = "auto", seed: options.SeedOption = 0
) -> None:
    """Open the window on generated crowds with planted mistakes."""
    from annotator.workflows.demo import make_demo

    _show(DatasetOptions(make_demo(), project), device, seed)


def _show(dataset: DatasetOptions | None, device: str, seed: int) -> None:
    try:
        from annotator.gui.display import connect
    except ImportError as error:
        raise InputError(f"The window cannot open, because Qt lacks a library of the system: {error}") from None
    from annotator.gui.app import run

    workspace = dataset.open(read_only=False) if dataset else None
    connect()
    raise typer.Exit(run(workspace, device=device, seed=seed))
