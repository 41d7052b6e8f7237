"""The commands by name, and what becomes of their errors."""

import io
import sys
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from annotator import __version__
from annotator.cli.adapt import adapt
from annotator.cli.audit import audit
from annotator.cli.count import count
from annotator.cli.export import export
from annotator.cli.info import info
from annotator.cli.inject import inject
from annotator.cli.report import report
from annotator.cli.study import study
from annotator.cli.train import train
from annotator.cli.window import demo, open_window
from annotator.errors import BAD_INPUT, NO_MEMORY, InputError

# Plain help: the coloured kind takes longer to import than all the rest.
app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def _show_version(asked: bool) -> None:
    if asked:
        from annotator.workflows.devices import device_in_words

        typer.echo(f"annotator {__version__}")
        typer.echo(f"Device: {device_in_words()}")
        raise typer.Exit


@app.callback()
def _annotator(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and the device.")
    ] = False,
) -> None:
    """Find and fix wrong point labels. `annotator DATASET` opens the window on a folder, a label file or a video."""


def _serve_training(request: str) -> None:
    from annotator.workflows.training_process import serve

    serve(request)


COMMANDS: dict[str, Callable[..., None]] = {
    "open": open_window,
    "demo": demo,
    "info": info,
    "audit": audit,
    "train": train,
    "count": count,
    "adapt": adapt,
    "export": export,
    "report": report,
    "inject": inject,
    "study": study,
    "serve-training": _serve_training,
}
for _name, _command in COMMANDS.items():
    app.command(_name, hidden=_command is _serve_training)(_command)


def with_command(arguments: list[str]) -> list[str]:
    """`annotator [DATASET]` stands for `annotator open [DATASET]`. A mistyped command is left for the parser."""
    first = arguments[0] if arguments else None
    if first in (*COMMANDS, "-h", "--help", "--version"):
        return arguments
    if first and first.isalpha() and not Path(first).exists() and get_close_matches(first, COMMANDS):
        return arguments
    return ["open", *arguments]


def run(arguments: list[str] | None = None) -> None:
    """Always ends with SystemExit."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a file's name may hold what the console cannot show
    try:
        app(with_command(sys.argv[1:] if arguments is None else arguments), prog_name="annotator")
    except InputError as error:
        _refuse(str(error))
    except MemoryError:
        _refuse(f"the data set {NO_MEMORY}")
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))


def _refuse(message: str) -> NoReturn:
    typer.echo(f"annotator: {message}", err=True)
    sys.exit(BAD_INPUT)
