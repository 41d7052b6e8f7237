"""What every format gives: a parsed label file that can be changed and written again."""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from annotator.formats.parsing.changes import UNNAMED, Changes, Point, collect, commonest
from annotator.formats.parsing.files import File
from annotator.labels.points import Points
from annotator.labels.skeleton import Skeleton

ALL_COLUMNS = frozenset({"label", "instance", "track", "size", "visibility", "extra"})


class Fit(IntEnum):
    """How well a file fits a format."""

    NO = 0
    POSSIBLE = 1  # an empty file, or a layout that other formats share
    SURE = 2


@dataclass(frozen=True, slots=True)
class Picture:
    """An image, as a label file knows it."""

    image: str = ""  # as the file names it; empty where only the file's own name tells
    key: Any = None  # by which the document finds its points
    frame: int | None = None  # in a video or stack, from 0
    size: tuple[int, int] | None = None  # as the file states it
    source: Path | None = None  # the image file, once it is paired


class Document(ABC):
    """One label file. A subclass is a format."""

    name: ClassVar[str]  # for --input-format and --format
    title: ClassVar[str]  # for messages
    suffixes: ClassVar[tuple[str, ...]]
    blank: ClassVar[bytes] = b""  # a file with no points
    upright: ClassVar[bool | None] = None  # whether its tool obeys EXIF orientation; None where there is no one tool
    sequence = False  # whether it labels consecutive frames by their number
    rounds = False  # whether it keeps only whole pixels
    most_instances: int | None = None  # poses or tracks that one image can have, where the file sets a limit
    holds: ClassVar[frozenset[str]] = frozenset()  # the optional columns of Points that a conversion keeps
    whole_set: ClassVar[str] = ""  # the name of the one file that a conversion writes, if it writes just one

    def __init__(self, file: File) -> None:
        self.file = file
        self.remarks: list[str] = []  # for the list of problems
        self.changed_companions: dict[Path, bytes] = {}  # the new content of those that a change reached

    @classmethod
    @abstractmethod
    def fit(cls, file: File) -> Fit: ...

    @abstractmethod
    def points(self, picture: Picture) -> Points: ...

    @abstractmethod
    def change(self, picture: Picture, changes: Changes) -> None:
        """Apply the changes that the format can hold, and leave everything else in the file as it is."""

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    def pictures(self, frames: Sequence[Picture]) -> list[Picture]:
        """The images that it labels. `frames` are those nearby, in order, each with its number as its key."""
        return [Picture()]

    def frames(self, picture: Picture) -> list[int]:
        """The frames that have points, should the image turn out to be a stack or a video."""
        return []

    def other_shapes(self) -> int:
        """How many shapes it has that are not points."""
        return 0

    def region(self) -> np.ndarray | None:
        """(H, W) bool, true where objects are meant to be labelled; None for everywhere."""
        return None

    def skeleton(self) -> Skeleton | None:
        """Where it holds poses, and their joints are declared or known for the format."""
        return None

    def companions(self) -> list[Path]:
        """Files that go with it, which an export takes along if they exist."""
        return []

    @classmethod
    def new(cls, path: Path, like: Self | None = None) -> Self:
        """An empty file, laid out as `like` is."""
        return cls(File(path, cls.blank))

    @classmethod
    def file_for(cls, image: PurePosixPath) -> PurePosixPath:
        """Where an image's labels go, given its path without the suffix."""
        return image.with_name(image.name + cls.suffixes[0])

    def expect(self, everything: Iterable[Points]) -> None:  # noqa: B027
        """A first look at all that a conversion will add, for formats that declare their columns or classes."""

    def admit(self, picture: Picture) -> Picture | None:
        """Make room for an image that it did not label. None where the format has no way to."""
        return None if self.sequence else picture

    def find(self, picture: Picture) -> Picture:
        """A picture of the document that this one was written from, as this one knows it."""
        return picture


class JsonDocument(Document):
    suffixes: ClassVar[tuple[str, ...]] = (".json",)

    def to_bytes(self) -> bytes:
        return self.file.json_bytes(self.file.json)


class Mark(NamedTuple):
    """A point, and the part of a JSON file that it comes from."""

    point: Point
    where: str  # the keys that lead to it
    shape: Any
    holder: list[Any] | dict[str, Any]  # of the shape


class ShapeList(JsonDocument):
    """JSON in which each point is a shape of its own among others."""

    @abstractmethod
    def marks(self, picture: Picture) -> list[Mark]: ...

    @abstractmethod
    def move(self, mark: Mark, point: Point) -> None: ...

    @abstractmethod
    def add(self, picture: Picture, point: Point, like: Mark | None) -> None:
        """`like` is a point that the image already had."""

    def rename(self, mark: Mark, label: str) -> None:
        """Does nothing where the format has no classes."""

    def points(self, picture: Picture) -> Points:
        marks = self.marks(picture)
        return collect(self.file, [mark.point for mark in marks], lambda row: marks[row].where)

    def change(self, picture: Picture, changes: Changes) -> None:
        marks = self.marks(picture)
        for at, point in changes.moved.items():
            self.move(marks[at], point)
        for at, point in changes.renamed.items():
            self.rename(marks[at], point.label or UNNAMED)
        remove((marks[at].holder, marks[at].shape) for at in changes.deleted)
        label, size = commonest([mark.point.label for mark in marks], ""), changes.usual_size
        for point in changes.added:
            filled = point._replace(label=point.label or label, size=point.size if point.has_size else size)
            self.add(picture, filled, marks[0] if marks else None)


def remove(parts: Iterable[tuple[Any, Any]]) -> None:
    """Take each part out of its holder (a list, a dict or an XML element), in one pass over each holder."""
    holders, gone = {}, defaultdict(set)
    for holder, part in parts:
        holders[id(holder)] = holder
        gone[id(holder)].add(id(part))
    for key, holder in holders.items():
        if isinstance(holder, dict):
            for name in [name for name, part in holder.items() if id(part) in gone[key]]:
                del holder[name]
        else:
            holder[:] = [part for part in holder if id(part) not in gone[key]]


def recount(holder: dict[str, Any], key: str, gained: int) -> None:
    """Keep a count that a file states in step with its points, if it has one."""
    if isinstance(holder.get(key), int | float):
        holder[key] = max(holder[key] + gained, 0)


def has_keys(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in value for key in keys)


def first(value: Any) -> Any:
    """The first item of a JSON list or object, or None."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return next(iter(items), None)


def whole_number(value: Any) -> int:
    """An id as Points holds it: -1 for none."""
    if type(value) is not int:
        text = str(value)
        try:
            value = int(text) if text.isdecimal() else float(text)  # NumPy saves 3 as 3.000e+00
        except ValueError:
            return -1
    return int(value) if 0 <= value < 10**18 and value % 1 == 0 else -1


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    size = whole_number(width), whole_number(height)
    return size if min(size) > 0 else None


def attributes(values: Any) -> Mapping[str, str]:
    """A shape's attributes as the text of extra columns."""
    if not values or not isinstance(values, dict):
        return {}
    return {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in values.items()
        if value not in (None, "", {}, [])
    }
