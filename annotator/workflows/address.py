"""Where a data set and its project are, and the options that it is read with."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from annotator.errors import InputError
from annotator.formats.opening.assembly import NO_LABELS
from annotator.formats.registry import read_dataset
from annotator.imaging.decoding import is_video
from annotator.labels.dataset import Dataset
from annotator.labels.task import Task
from annotator.project import location

_VIEWS = ("task", "sequence")  # the options that do not change how the files are read


@dataclass(frozen=True)
class Address:
    path: Path
    input_format: str | None = None
    images: Path | None = None
    project: Path | None = None  # only where the user chose it
    exif: str | None = None
    task: str | None = None  # where the user overrules what the labels look like
    sequence: bool | Literal["auto"] | None = None  # and what the format says. For both, "auto" overrules nothing

    def __post_init__(self) -> None:
        if self.task not in (None, "auto", *Task):
            raise InputError(f"There is no task “{self.task}”. The tasks are {', '.join(Task)}.")

    @property
    def chosen_task(self) -> Task | None:
        return Task(str(self.task)) if self.task and self.task != "auto" else None

    def read(self) -> Dataset:
        return read_dataset(self.path, input_format=self.input_format, images=self.images, exif=self.exif)

    def viewed(self, dataset: Dataset) -> Dataset:
        """As a sequence or not, if the user has said which. Tracks always are one."""
        if self.chosen_task == Task.TRACKS:
            return replace(dataset, sequence=True)
        return replace(dataset, sequence=self.sequence) if isinstance(self.sequence, bool) else dataset


def look_up(address: Address, *, editing: bool, writing: bool, keep_task: bool) -> tuple[Address, Dataset, Path]:
    """The address with the options that were used before, the data set, and its project's folder."""
    dataset = address.read()
    video = address.path.name if is_video(address.path) and address.path.is_file() else ""
    folder = address.project or location.locate(dataset, writing=writing, video=video)
    remembered = location.remembered(folder, dataset.root)
    omitted = {option: value for option, value in remembered.items() if getattr(address, option) is None}
    address = replace(address, **{option: omitted.pop(option) for option in _VIEWS if option in omitted})
    if omitted:
        as_before = replace(address, **omitted)
        with suppress(InputError):  # the labels may have been replaced by those of another format since
            read = as_before.read()
            if read.root == dataset.root and (read.format != NO_LABELS or dataset.format == NO_LABELS):
                address, dataset = as_before, read
    if writing:
        kept = vars(address) if editing else ("exif", *_VIEWS)
        reading = {option: getattr(address, option) for option in kept if keep_task or option != "task"}
        location.establish(folder, dataset, reading | {"video": video})
    return address, dataset, folder
