"""An open data set with its project."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, Self

import numpy as np
from cachetools import LRUCache, cached

from annotator.audit.task import TRAITS
from annotator.errors import InputError
from annotator.imaging.decoding import read_image
from annotator.imaging.footage import Footage
from annotator.labels.dataset import Dataset, Problem, Sample
from annotator.labels.edits import MarkKind
from annotator.labels.findings import LabelNoise
from annotator.labels.points import Points
from annotator.labels.task import Task
from annotator.project import files, location
from annotator.project.cache import Cache
from annotator.project.locking import claim
from annotator.project.log import EditLog, Note
from annotator.project.log_file import LOG
from annotator.project.models import Models
from annotator.workflows.address import Address, look_up
from annotator.workflows.checking import check
from annotator.workflows.editing import Editor
from annotator.workflows.events import Announcer, Topic
from annotator.workflows.interest import Interest
from annotator.workflows.labelling import LabelFile, Labelling
from annotator.workflows.maps import MapKind, maps_of
from annotator.workflows.queue import Queue
from annotator.workflows.review import Review
from annotator.workflows.survey import Survey, skeleton_of, task_of
from annotator.workflows.timeline import Timeline

KEPT_PIXEL_BYTES = 400_000_000


class Workspace(Announcer):
    """The points as they stand, with `edit` to change them, `queue` for the findings and `review` to decide those.

    Any thread may call anything. An image is given by its name: its path relative to the data set.
    """

    @classmethod
    def open(
        cls,
        path: Path | str,
        *,
        project: Path | str | None = None,
        input_format: str | None = None,
        images: Path | str | None = None,
        exif: str | None = None,
        task: Task | str | None = None,
        sequence: bool | Literal["auto"] | None = None,
        read_only: bool = False,
        keep_results: bool = False,
        keep_task: bool = True,
    ) -> Self:
        """Open a folder, a label file or a video.

        `task` overrules what the labels look like, and `sequence` whether the images are consecutive frames. Both are
        remembered, and "auto" forgets them. Without `keep_task`, the task holds only this once.

        With `read_only`, the edits are those made so far, others may go on editing, and nothing is written unless
        `keep_results` asks for findings and models to be saved. While someone else edits, it is read-only anyway.
        """
        images, project = (Path(folder).absolute() if folder else None for folder in (images, project))
        address = Address(Path(path).absolute(), input_format, images, project, exif and str(exif), task, sequence)
        writing = keep_results or not read_only
        return cls(*look_up(address, editing=not read_only, writing=writing, keep_task=keep_task), read_only, writing)

    def __init__(self, address: Address, dataset: Dataset, folder: Path, read_only: bool, writing: bool) -> None:
        super().__init__()
        self.address = address
        self.project_dir = folder
        self.lock = threading.RLock()
        with ExitStack() as resources:
            writer = None if read_only else claim(folder / "writer.lock")
            if writer:
                resources.callback(writer.release)
            self.read_only = writer is None
            self.log = EditLog(folder / LOG, snapshot=self.read_only)
            resources.callback(self.log.close)
            self.cache = Cache(folder / "cache.sqlite", writable=writing)
            resources.callback(self.cache.close)
            self._resources = resources.pop_all()
        self.survey = Survey(self)
        self.interest = Interest(self)
        self.labels = Labelling(self)
        self.edit = Editor(self)
        self.review = Review(self)
        self.broken: dict[str, Problem] = {}  # by image: those whose picture or labels cannot be read
        self._notices: dict[str, Problem] = {}
        self._noise: dict[Task, dict] = {}
        self._queue: Queue | None = None
        self._pixels: LRUCache = LRUCache(KEPT_PIXEL_BYTES, lambda pixels: min(pixels.nbytes, KEPT_PIXEL_BYTES))
        self._decoding = threading.Condition()
        self._decode_once = cached(self._pixels, key=str, condition=self._decoding)(self.decode)
        self.edits_elsewhere = [] if address.project else location.edits_elsewhere(dataset, folder)
        self._take(dataset)

    def close(self) -> None:
        if self._queue:
            self._queue.save()
        with self.lock:
            self._resources.close()
            self._forget_files()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def queue(self) -> Queue:
        """Loaded on first use, so that what needs no findings does not wait for them."""
        with self.lock:
            if self._queue is None:
                self._queue = Queue(self)
                self._queue.use(self.models.active.path)
            return self._queue

    def has_image(self, name: str) -> bool:
        return name in self._indices

    def index(self, name: str) -> int:
        if name not in self._indices:
            raise InputError(f"{name}: the data set has no such image")
        return self._indices[name]

    def sample(self, name: str) -> Sample:
        return self.dataset.samples[self.index(name)]

    def points(self, name: str) -> Points:
        """As they stand, in the order of their ids. A broken label file raises InputError."""
        return self.labels.of(name).points

    def points_of(self, sample: Sample) -> Points | None:
        """For a format's writer: an id is a position in the label file, or else an added point. None: no labels."""
        return self.labels.for_export(sample.name) if self.has_labels(sample.name) else None

    def has_labels(self, name: str) -> bool:
        with self.lock:
            return self.labels.exist(name)

    def gamma(self, name: str) -> np.ndarray:
        """The predicted mass that each point owns; NaN where it is not known."""
        return self.queue.gamma(name, self.points(name))

    def classes(self) -> list[str]:
        """Those seen so far."""
        with self.lock:
            return sorted(self.labels.classes - {""})

    def edited(self) -> list[str]:
        return [name for name in self.names if name in self.log.edited]

    def edit_number(self, name: str) -> int:
        return self.log.last_step.get(name, 0)

    def regions(self, name: str) -> tuple[np.ndarray, ...]:
        return tuple(np.array(corners) for corners in self.log.mark(MarkKind.REGIONS, name) or ())

    def roi(self) -> tuple[np.ndarray, ...]:
        """The polygons of the region of interest that was drawn for all images."""
        return self.interest.polygons

    def region(self, name: str) -> np.ndarray | None:
        """(H, W) bool: the region of interest, as drawn or else as the data set has it. None: the whole image."""
        return self.interest.mask(name)

    def neighbours(self, name: str) -> list[str]:
        """The frames whose findings depend on this one's points, and the other way round."""
        if not self.reach:
            return []
        clip = self.footage.clip(index := self.index(name))
        near = self.names[max(index - self.reach, clip.start) : min(index + self.reach + 1, clip.stop)]
        return [other for other in near if other != name]

    def noise(self) -> LabelNoise | None:
        """The labels' own noise, as the last audit estimated it, with whichever model."""
        if self.task not in self._noise:
            self._noise[self.task] = self.cache.verdict(f"noise-{self.task}")
        return LabelNoise(**known) if (known := self._noise[self.task]) else None

    def keep_noise(self, noise: LabelNoise | None) -> None:
        self._noise[self.task] = noise._asdict() if noise else {}
        self.cache.save_verdict(f"noise-{self.task}", self._noise[self.task])

    def maps(self) -> tuple[MapKind, ...]:
        """Those that the task and the model in use can give."""
        return maps_of(self.queue.weights) if self.task == Task.COUNTING else ()

    def is_done(self, name: str) -> bool:
        return bool(self.log.mark(MarkKind.DONE, name))

    def locked_folders(self) -> frozenset[str]:
        with self.lock:
            return frozenset(self.log.marked(MarkKind.LOCKED))

    def is_locked(self, name: str) -> bool:
        return any(not folder or name.startswith(f"{folder}/") for folder in self.locked_folders())

    def pixels(self, name: str) -> np.ndarray:
        """(H, W, 3) RGB, shared with other callers. The most recent images stay in memory."""
        return self._decode_once(name)

    def cached_pixels(self, name: str) -> np.ndarray | None:
        with self._decoding:
            return self._pixels.get(name)

    def decode(self, name: str) -> np.ndarray:
        """The same without keeping it, for work that passes over every image."""
        sample = self.sample(name)
        with self.noting_problems(name):
            return read_image(self.image_file(name), upright=sample.upright, frame=sample.frame)

    def image_file(self, name: str) -> Path:
        if source := self.sample(name).source:
            return source
        raise InputError(f"{name}: the image was not found. Say where the images are with --images.")

    def image_stamp(self, name: str) -> str:
        """It changes with the format too, because the same label file then gives other points."""
        return f"{files.stamp(self.image_file(name))}-{self.address.exif}-{self.dataset.format}"

    def image_identity(self, name: str) -> tuple[str, str]:
        """The stamp and the digest of an image's file, and of which way up it is read."""
        with self.noting_problems(name):
            stamp = self.image_stamp(name)
            return stamp, f"{_digest(self.image_file(name), stamp)}-{self.address.exif}"

    def problems(self) -> list[Problem]:
        """Those of pairing, the broken files met so far, and the label files that were merged."""
        with self.lock:
            found = [*self.edits_elsewhere, *self.dataset.problems, *self.broken.values(), *self._notices.values()]
            return list(dict.fromkeys(found))

    def check(self) -> None:
        """Look at every file, and drop the findings of those that have changed."""
        for name in self.worth_checking():
            check(self, name)

    def worth_checking(self) -> list[str]:
        """All but the images that nobody has labelled, of which a video has very many."""
        with self.lock:
            touched = [
                self._indices[name] for name in (*self.log.last_step, *self.queue.audits) if name in self._indices
            ]
        return [self.names[index] for index in np.union1d(np.flatnonzero(self.has_file), touched).astype(int).tolist()]

    def reload(self) -> None:
        """Read the data set again, and merge what has changed in it."""
        dataset = self.address.read()
        with self.lock:
            names, manner = self.names, (self.task, self.reach)
            self._forget_files()
            self.broken.clear()
            self._take(dataset)
            if self._queue and names != self.names:
                self._queue.relist(self._queue.ranking.calibration)
        if self._queue and manner != (self.task, self.reach):
            self.follow_active_model()
        # A write-back is taken in at once: merged later, it would blur with changes that others make to it.
        for name in filter(self.has_image, list(self.log.last_step)):
            with suppress(InputError):
                self.points(name)
        if names != self.names:
            self.announce(Topic.DATASET)
        for topic in (Topic.POINTS, Topic.FINDINGS, Topic.PROBLEMS):
            self.announce(topic)

    def use_model(self, key: str) -> None:
        """Make one of `models.all()` the active one."""
        self.models.activate(key)
        self.follow_active_model()

    def follow_active_model(self) -> None:
        if self._queue:
            self._queue.use(self.models.active.path)
        self.announce(Topic.MODELS)
        self.announce(Topic.FINDINGS)

    def note(self, topic: str, data: dict) -> None:
        """Add a record to the edit log that is no edit, such as the result of a spot check."""
        with self.lock:
            self.require_writer()
            self.log.add_note(topic, data)

    def notes(self, topic: str) -> list[Note]:
        with self.lock:
            return self.log.notes(topic)

    def require_writer(self) -> None:
        if self.read_only:
            raise InputError(
                f"{self.address.path}: is open read-only here. If another window has it open, close that one "
                "and open the data set again."
            )

    def require_counting(self, what: str) -> None:
        if self.task != Task.COUNTING:
            raise InputError(
                f"{self.address.path}: its labels are {self.task}. {what} is for data sets with one point for each "
                "object. To treat it as one of those, add --task counting."
            )

    @contextmanager
    def noting_problems(self, name: str) -> Iterator[None]:
        """An InputError inside is listed among the problems, and raised all the same."""
        try:
            yield
        except InputError as error:
            self.note_problem(name, error)
            raise

    def note_problem(self, name: str, error: InputError) -> None:
        sample, text = self.sample(name), str(error)
        path = next((path for path in (sample.label_file, sample.source) if text.startswith(f"{path}: ")), None)
        file = path.relative_to(self.dataset.root) if path and path.is_relative_to(self.dataset.root) else path
        problem = Problem(file.as_posix() if file else name, text.removeprefix(f"{path or name}: "))
        with self.lock:
            known, self.broken[name] = self.broken.get(name), problem
        if known != problem:
            self.announce(Topic.PROBLEMS, [name])

    def notice(self, name: str, message: str) -> None:
        self._notices[name] = Problem(name, message)
        self.announce(Topic.PROBLEMS, [name])

    def saw_label_file(self, name: str, file: LabelFile) -> None:
        if self._queue:
            self._queue.verify(name, file)

    def _forget_files(self) -> None:
        self.labels.forget()
        with self._decoding:
            self._pixels.clear()

    def _take(self, dataset: Dataset) -> None:
        self.dataset = dataset = self.address.viewed(dataset)
        self.task = self.address.chosen_task or task_of(dataset)
        self.skeleton = skeleton_of(dataset) if self.task == Task.KEYPOINTS else None
        self.reach = TRAITS[self.task].reach if dataset.sequence else 0
        self.footage = Footage(dataset.samples, dataset.sequence)
        self.models = Models(self.project_dir / "models", self.task)
        self.timeline = Timeline(self)
        self.has_file = np.array([sample.label_file is not None for sample in dataset.samples], bool)
        self.names = tuple(sample.name for sample in dataset.samples)
        self._indices = {name: index for index, name in enumerate(self.names)}


@cached(LRUCache(16), lock=threading.Lock())
def _digest(path: Path, stamp: str) -> str:
    """Remembered by the stamp, because all frames of a video share one file."""
    return files.digest(path)
