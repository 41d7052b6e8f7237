"""The scheduler behind a window: the image on screen, then the next ones, then the audit, then training."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from annotator.audit.task import TRAITS
from annotator.errors import CancelledError, InputError
from annotator.labels.edits import Verdict
from annotator.labels.findings import Map
from annotator.labels.points import Points
from annotator.workflows.calibrating import recalibrate
from annotator.workflows.checking import can_audit, check, needs_audit
from annotator.workflows.events import Event, Topic
from annotator.workflows.maps import MapKind
from annotator.workflows.on_screen import Predictions, Product, Products
from annotator.workflows.progress import Pace
from annotator.workflows.trainer import Trainer
from annotator.workflows.warming import import_gently
from annotator.workflows.worker import Job, Worker, in_words
from annotator.workflows.workspace import Workspace

if TYPE_CHECKING:
    from annotator.workflows.inspecting import Inspector

PREFETCHED = 3  # images
SHORT_QUEUE = 200  # open findings; with fewer the audit goes on during training, so that there is work to review
_CALIBRATE_EVERY = 2.0  # seconds, at most
_STEP_ASIDE_AFTER = 2.0  # seconds; a prediction that has not taken this long is soon done, and not worth throwing away


@dataclass(frozen=True)
class AuditStatus:
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    running: bool = True
    device: str = ""  # empty until a model has been loaded
    error: str = ""  # why nothing can be audited


class Background(Trainer):
    """Every method returns at once. Results are announced through the workspace.

    Four threads keep slow work from holding up quick work: `files` reads, `network` makes predictions, `rerun` works
    from predictions that are already made, and `tally` calibrates and saves.
    """

    def __init__(self, workspace: Workspace, device: str = "auto", seed: int = 0) -> None:
        super().__init__(workspace, device, seed)
        self._inspector: Inspector | None = None
        self._products = Products(workspace)
        self._focus: str | None = None
        self._to_decode: deque[str] = deque()
        self._to_prefetch: deque[str] = deque()
        self._edited: dict[str, None] = {}  # in order, the latest last
        self._paused = False
        self._calibrated_at = 0.0
        self._start_over()
        jobs = {
            "files": self._file_job,
            "network": self._network_job,
            "rerun": self._rerun_job,
            "tally": self._tally_job,
        }
        self._workers = [Worker(name, next_job, self._fail) for name, next_job in jobs.items()]
        self._unsubscribe = workspace.subscribe(self._hear)
        for name, worker in zip(jobs, self._workers, strict=True):
            worker.start(giving_way=name == "network")

    def close(self) -> None:
        """Does not wait for a prediction under way, so that the workspace can close and be opened again at once."""
        self._unsubscribe()
        for worker in self._workers:
            worker.end()
        super().close()
        self._predictions, self._products = Predictions(""), Products(self._workspace)  # frees their memory at once

    def focus(self, name: str | None, upcoming: Sequence[str] = ()) -> None:
        """Say which image is on screen, and which are likely to follow."""
        soon = [other for other in dict.fromkeys(upcoming) if other != name][:PREFETCHED]
        self._focus = name
        self._to_decode, self._to_prefetch = deque(filter(None, [name, *soon])), deque(soon)
        self._wake()

    def map(self, name: str, kind: MapKind) -> Map | None:
        """None while it is being made: ask again on Topic.MAPS."""
        made = self._products.get(name, MapKind(kind))
        self._wake()
        return cast(Map | None, made)

    def proposals(self, name: str) -> np.ndarray | None:
        """The model's own points, (N, 2). None while they are being made: ask again on Topic.MAPS."""
        made = self._products.get(name, "proposals")
        self._wake()
        return cast(np.ndarray | None, made)

    def carried(self, name: str) -> Points | None:
        """Those of the frame before that this one lacks. None while they are being moved: ask again on Topic.MAPS."""
        made = self._products.get(name, "carried")
        self._wake()
        return cast(Points | None, made)

    def pause(self, paused: bool = True) -> None:
        """Hold the audit. The image on screen is still served."""
        self._paused = paused
        self._pace.restart()
        self._report()

    @property
    def status(self) -> AuditStatus:
        with self._workspace.lock:
            queue, left = self._workspace.queue, len(self._pending)
            done = len(queue.audits.keys() - self._pending.keys())
            unfinished = bool(left or self._unchecked or queue.calibrated != queue.changes)
            total = done + left + sum(name not in queue.audits for name in self._unchecked)
        running = unfinished and not self._paused and not self._error
        seconds_left = self._pace.seconds_for(left) if running else None
        return AuditStatus(done, total, seconds_left, running, self._device_name, self._error)

    def _follow_models(self) -> None:
        super()._follow_models()
        self._pace.restart()  # training has slowed the audit

    def _hear(self, event: Event) -> None:
        with self._workspace.lock:
            new_model = self._predictions.model != self._workspace.queue.model
            if event.topic in (Topic.POINTS, Topic.FINDINGS) and event.images:
                near = (other for name in event.images for other in self._workspace.neighbours(name))
                for name in (*(near if event.topic == Topic.POINTS else ()), *event.images):
                    self._edited.pop(name, None)
                    self._edited[name] = None
            elif event.topic == Topic.POINTS or (event.topic == Topic.MODELS and new_model):
                self._start_over()
                self._workspace.announce(Topic.PROBLEMS)
            elif event.topic == Topic.MARKS and not event.images:  # perhaps the region of interest
                self._unchecked = deque(self._workspace.worth_checking())
            elif event.topic != Topic.MODELS:
                return
        if event.topic != Topic.FINDINGS:
            self._workspace.announce(Topic.MAPS, event.images)
        self._wake()

    def _start_over(self) -> None:
        """With another model, or after the data set was read again."""
        self._error = ""
        self._workspace.broken.clear()  # the fault may have been the model's; a broken file is soon met again
        self._unchecked = deque(self._workspace.worth_checking())
        self._pending: dict[str, None] = {}
        self._predictions = Predictions(self._workspace.queue.model)
        self._pace = Pace(TRAITS[self._workspace.task].stretch)

    def _wake(self) -> None:
        for worker in self._workers:
            worker.wake()

    def _report(self) -> None:
        self._workspace.announce(Topic.AUDIT)
        self._wake()

    def _fail(self, message: str) -> None:
        if message != self._error:
            self._error = message
            self._workspace.announce(Topic.AUDIT)

    @contextmanager
    def _about(self, name: str) -> Iterator[None]:
        """Whatever goes wrong with one image is listed among the workspace's problems, and holds up no other."""
        try:
            yield
        except CancelledError:
            raise
        except Exception as error:
            if self._closing:
                raise
            if self._workspace.has_image(name):
                self._workspace.note_problem(name, InputError(in_words(error, name)))
            self._products.give_up(name)
        self._take_stock(name)

    def _take_stock(self, name: str) -> None:
        with self._workspace.lock:
            if needs_audit(self._workspace, name):
                self._pending[name] = None
            elif self._pending.pop(name, True) is None:
                self._pace.tick()
                self._report()

    def _file_job(self) -> Job | None:
        if waiting := self._to_decode:
            return partial(self._decode, waiting.popleft())
        if request := next((request for request, asked in self._products.wanted.items() if not asked), None):
            return partial(self._recall, *request)
        if self._workspace.timeline.out_of_date:
            return self._workspace.timeline.recall
        return self._check_next if self._unchecked else None

    def _decode(self, name: str) -> None:
        with suppress(InputError):
            self._workspace.pixels(name)
            self._workspace.points(name)

    def _recall(self, name: str, product: Product) -> None:
        with self._about(name):
            self._products.recall(name, product)
        self._wake()

    def _check_next(self) -> None:
        unchecked = self._unchecked
        with self._about(name := unchecked[0]):
            check(self._workspace, name)
        with self._workspace.lock:
            unchecked.popleft()
        if len(unchecked) % 200 == 0:
            self._workspace.announce(Topic.FINDINGS)  # the counts
            self._report()

    def _network_job(self) -> Job | None:
        if self._error:
            return None
        if name := self._urgent():
            return partial(self._look, name, wanted=True)
        training = self.training.running
        if not training and (name := self._focus) and self._lacks_prediction(name):
            return partial(self._look, name, wanted=True)
        while not training and (soon := self._to_prefetch) and self._predictions.room_for > PREFETCHED:
            if self._lacks_prediction(name := soon.popleft()):
                return partial(self._look, name, wanted=True)
        queue, timeline = self._workspace.queue, self._workspace.timeline
        if not training and (name := self._focus) and timeline.lacks(name):
            return partial(self._count, name)
        if not (training or self._paused or self._pending) and (name := timeline.next_frame()):
            return partial(self._count, name)
        if self._paused or not self._pending or (training and (queue.retrain_first or len(queue.view()) > SHORT_QUEUE)):
            return None
        with self._workspace.lock:
            name = next((name for name in self._pending if name not in self._predictions), None)
        return partial(self._look, name, wanted=False) if name else None

    def _urgent(self) -> str | None:
        """The image whose map, proposals or findings a person is waiting for."""
        asked = [name for (name, _), recalled in self._products.wanted.items() if recalled]
        stale = [self._focus] if self._focus and needs_audit(self._workspace, self._focus) else []
        return next(filter(self._lacks_prediction, asked + stale), None)

    def _lacks_prediction(self, name: str) -> bool:
        workspace = self._workspace
        if name in self._predictions or name in workspace.broken or not workspace.has_image(name):
            return False
        return can_audit(workspace, name) or any(name == other for other, _ in self._products.wanted)

    def _look(self, name: str, *, wanted: bool) -> None:
        workspace, inspector = self._workspace, self._ready_inspector()
        predictions = self._predictions
        if inspector.key != predictions.model:
            time.sleep(0.01)  # the model is being changed, or all is closing
            return

        with self._about(name):
            identity = workspace.image_identity(name)
            pixels = workspace.pixels(name) if wanted else workspace.decode(name)
            seen = inspector.look(name, pixels, identity, partial(self._should_stop, name, inspector, time.monotonic()))
            if needs_audit(workspace, name):
                inspector.catch_up(name, seen)
            if wanted or name == self._focus:
                predictions.keep(name, seen, sparing=None if name == self._urgent() else self._focus)
            else:
                predictions.keep_if_room(name, seen)
        self._wake()

    def _count(self, name: str) -> None:
        workspace, inspector, key = self._workspace, self._ready_inspector(), self._workspace.timeline.key
        should_stop = partial(self._should_stop, name, inspector, time.monotonic())
        with self._about(name):
            workspace.timeline.put(name, inspector.count(name, workspace.survey.pixels(name), should_stop), key)

    def _should_stop(self, name: str, inspector: "Inspector", started: float) -> bool:
        if self._closing or inspector.key != self._workspace.queue.model:
            return True
        return time.monotonic() - started > _STEP_ASIDE_AFTER and self._urgent() not in (None, name)

    def _ready_inspector(self) -> "Inspector":
        import_gently("annotator.workflows.inspecting", needs_torch=True)
        from annotator.workflows.inspecting import inspector_for

        if not self._inspector or self._inspector.key != self._workspace.queue.model:
            self._inspector = inspector_for(self._workspace, self._device, self._seed)
            self._device_name = self._inspector.device
            self._report()
        return self._inspector

    def _rerun_job(self) -> Job | None:
        with self._workspace.lock:
            if self._edited:
                name = self._focus if self._focus in self._edited else next(reversed(self._edited))
                del self._edited[name]
                return partial(self._catch_up, name)
            if not self._error and (stale := self._predictions.among(self._pending)):
                return partial(self._catch_up, stale)
        recalled = (request for request, asked in self._products.wanted.items() if asked)
        request = next((request for request in recalled if request[0] in self._predictions), None)
        return partial(self._make, *request) if request and not self._error else None

    def _catch_up(self, name: str) -> None:
        with self._about(name):
            seen, inspector = self._predictions.get(name), self._inspector
            if seen and inspector and seen.model == inspector.key and needs_audit(self._workspace, name):
                inspector.catch_up(name, seen)

    def _make(self, name: str, product: Product) -> None:
        with self._about(name):
            if seen := self._predictions.get(name):
                self._products.make(name, product, seen)

    def _tally_job(self) -> Job | None:
        queue = self._workspace.queue
        if self._models_changed():
            return self._follow_models
        due = time.monotonic() - self._calibrated_at > _CALIBRATE_EVERY
        return self._tally if due and queue.calibrated != queue.changes and not self._error else None

    def _tally(self) -> None:
        if self._workspace.queue.audits:
            import_gently("annotator.audit.calibration", needs_torch=False)
            import_gently("annotator.audit.label_noise", needs_torch=False)
        if self._workspace.log.count(Verdict.ACCEPTED) or self._workspace.log.count(Verdict.REJECTED):
            import_gently("sklearn.linear_model", needs_torch=False)
        recalibrate(self._workspace)
        self._workspace.queue.save()
        self._calibrated_at = time.monotonic()
        self._report()
