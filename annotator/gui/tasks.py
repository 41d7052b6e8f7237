"""Slow calls, kept off the thread that answers keys."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QDialog, QProgressBar, QWidget

from annotator.errors import InputError
from annotator.gui.log import log_file
from annotator.gui.widgets import column, label

T = TypeVar("T")


class Courier(QObject):
    """Carries calls from any thread to the window's, for as long as its owner lives."""

    _sent = Signal(object)

    def __init__(self, owner: QObject) -> None:
        super().__init__(owner)
        self._sent.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def send(self, call: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the owner is gone, and with it whoever wanted to know
            self._sent.emit(call)

    def _deliver(self, call: Callable[[], object]) -> None:
        call()


def in_background(
    owner: QObject, work: Callable[[], T], done: Callable[[T], object], failed: Callable[[str], object] | None = None
) -> threading.Thread:
    """Run `work` on a thread. Then `done` gets its result, or `failed` a message, on the window's thread."""
    courier = Courier(owner)

    def run() -> None:
        try:
            result = work()
        except Exception as error:
            message = explain(error)
            if failed:
                courier.send(lambda: failed(message))
        else:
            courier.send(lambda: done(result))
        courier.send(courier.deleteLater)

    thread = threading.Thread(target=run, name="window task")
    thread.start()
    return thread


def while_busy(
    parent: QWidget, words: str, work: Callable[[], T], done: Callable[[T], object], failed: Callable[[str], object]
) -> threading.Thread:
    """As `in_background`, for work that no edit may overlap: the window takes no input until it ends."""
    busy = _Busy(parent)
    busy.setWindowTitle("Annotator")
    busy.setLayout(column(label(words), QProgressBar(maximum=0), margin=20, gap=12))
    busy.setMinimumWidth(320)
    busy.open()

    def end(tell: Callable[[Any], object], result: object) -> None:
        busy.accept()
        busy.deleteLater()
        parent.activateWindow()
        tell(result)

    return in_background(parent, work, partial(end, done), partial(end, failed))


class _Busy(QDialog):
    def reject(self) -> None:
        """Neither Esc nor the close button can stop the work, so they do not hide it."""


def explain(error: BaseException) -> str:
    """What to tell the user about an error. It goes into the log too."""
    log = logging.getLogger(__name__)
    if isinstance(error, InputError):
        log.warning("%s", error)
        return str(error)
    log.error("Unexpected error", exc_info=error)
    return (
        f"Something went wrong ({type(error).__name__}: {error}). Your edits so far are saved. "
        f"If it happens again, report it with the log file, {log_file()}"
    )
