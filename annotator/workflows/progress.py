"""How far a pass over the images has come."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Progress(NamedTuple):
    done: int
    total: int
    seconds_left: float | None  # None until there is something to judge by


class Pace:
    """The time left, from the last few images."""

    def __init__(self, stretch: int = 1) -> None:
        """`stretch` is how many images are worked on at once."""
        self._stretch = stretch
        self._times: deque[float] = deque(maxlen=20 + 10 * stretch)

    def tick(self) -> None:
        self._times.append(time.monotonic())

    def restart(self) -> None:
        self._times.clear()

    def seconds_for(self, images: int) -> float | None:
        times = list(self._times)
        return images * (times[-1] - times[0]) / (len(times) - 1) if len(times) > self._stretch else None


def ahead(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[tuple[_Item, Future[_Result]]]:
    """Each item with its result to come. The next one is worked on meanwhile, on another thread, but no more."""
    pool = ThreadPoolExecutor(1, "annotator-decode")
    try:
        started: deque[tuple[_Item, Future[_Result]]] = deque()
        for item in items:
            started.append((item, pool.submit(work, item)))
            if len(started) > 1:
                yield started.popleft()
        yield from started
    finally:
        pool.shutdown(cancel_futures=True)
