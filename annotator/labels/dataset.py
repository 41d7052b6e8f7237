"""A data set: its images, and a way to read each one's points."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from annotator.labels.points import Points


@dataclass(frozen=True, slots=True)
class Sample:
    """One picture: an image file, or one frame of a video or stack."""

    name: str  # the path relative to the data set, with "/"; "clip.mp4#120" for a frame
    source: Path | None  # None where the labels name an image that was not found
    label_file: Path | None  # None where the image has no labels, which differs from having no points
    frame: int | None = None
    upright: bool = True  # whether the points refer to the image after its EXIF rotation


@dataclass(frozen=True, slots=True)
class Problem:
    """Something wrong with one file, which does not keep the others from opening."""

    file: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}: {self.message}"


@dataclass(frozen=True, eq=False)
class Dataset:
    """The labels as the user's files hold them. Points are read on demand, so that large sets open at once."""

    root: Path
    format: str
    samples: tuple[Sample, ...]  # in natural order
    problems: tuple[Problem, ...]  # those seen while pairing; `read_points` raises InputError for a broken file
    read_points: Callable[[Sample], Points]
