"""A thread that asks for its next job each time, so that it always does what matters most now."""

import logging
import threading
from collections.abc import Callable

from annotator.errors import CancelledError, InputError

Job = Callable[[], object]

_LOOK_AGAIN = 0.25  # seconds; some jobs fall due with time alone

logger = logging.getLogger(__name__)


class Worker:
    def __init__(self, name: str, next_job: Callable[[], Job | None], on_failure: Callable[[str], None]) -> None:
        self._next_job = next_job
        self._on_failure = on_failure
        self._woken = threading.Event()
        self._ending = False
        self._thread = threading.Thread(target=self._run, name=f"annotator-{name}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def end(self) -> None:
        self._ending = True
        self.wake()

    def join(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        while not self._ending:
            self._woken.clear()
            try:
                if job := self._next_job():
                    job()
                    continue
            except CancelledError:
                continue
            except InputError as error:
                self._on_failure(str(error))
            except Exception as error:
                logger.exception("Background work failed")
                self._on_failure(f"Background work stopped: {error}. Your edits are safe; the log has more.")
            self._woken.wait(_LOOK_AGAIN)
