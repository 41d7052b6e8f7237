"""Slow work for a panel, done off the GUI thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from PySide6.QtCore import QObject, QTimer


class Worker(QObject):
    """Finished jobs are collected by a timer, so that no thread ever touches a widget that may have been closed."""

    def __init__(self, parent: QObject, threads: int = 1) -> None:
        super().__init__(parent)
        self._pool = pool = ThreadPoolExecutor(threads, "panel")
        self._jobs: dict[Future, Callable[[Future], None]] = {}
        self._timer = QTimer(self, interval=10)
        self._timer.timeout.connect(self._collect)
        self.destroyed.connect(lambda: pool.shutdown(wait=False, cancel_futures=True))

    def run(self, job: Callable[[], Any], then: Callable[[Future], None]) -> None:
        """`then` is called on the GUI thread, with the job's result or its error."""
        self._jobs[self._pool.submit(job)] = then
        self._timer.start()

    def forget(self) -> None:
        """Drop every job so far, with its result."""
        for future in self._jobs:
            future.cancel()
        self._jobs.clear()

    def _collect(self) -> None:
        while finished := next((future for future in self._jobs if future.done()), None):
            self._jobs.pop(finished)(finished)
        if not self._jobs:
            self._timer.stop()
