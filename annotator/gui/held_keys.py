"""Keeps a key that is held down from doing more than the user has seen."""

import time

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QKeyEvent

STALE_MS = 150


class HeldKeys(QObject):
    """An event filter for the system's window. It drops two kinds of repeat that a busy machine brings.

    One has waited in line, and would go on acting after the key was let go. The other passes for a new press: X11
    repeats a key as a release and a press at one instant, and Qt sees through that only if it reads both at once.
    """

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._released = (0, 0)  # the key, and when
        self._lag = 0.0  # of the last real press, in ms. The two clocks differ, so only its growth tells anything

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent) or not event.timestamp():
            return False
        if event.type() == QEvent.Type.KeyRelease:
            self._released = (event.key(), event.timestamp())
            return False
        lag = 1000 * time.monotonic() - event.timestamp()
        if event.isAutoRepeat():
            dropped = lag - self._lag > STALE_MS
        elif not (dropped := self._released == (event.key(), event.timestamp())):
            self._lag = lag
        if dropped:
            event.accept()  # which also keeps it from being taken for a shortcut
        return dropped
