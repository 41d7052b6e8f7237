"""The annotations of a COCO file, by image, and the points that they stand for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import nan
from typing import Any, NamedTuple, TypeVar

import msgspec

from annotator.formats.parsing.changes import NO_EXTRA, NO_SIZE
from annotator.formats.parsing.coco_index import index_coco
from annotator.formats.parsing.document import attributes, remove, whole_number
from annotator.formats.parsing.files import File

Annotation = dict[str, Any]
Category = dict[str, Any]
View = TypeVar("View")


class Marks(msgspec.Struct, gc=False):
    """What an annotation says of points. Its outline, the bulk of a file, is left unparsed."""

    id: Any = None
    category_id: Any = None
    bbox: list[float | None] | None = None
    keypoints: list[float | None] | None = None  # some writers have null for a joint with no label
    iscrowd: Any = 0
    track_id: Any = None
    attributes: Any = None


class Found(NamedTuple):
    """An image's points."""

    places: list[tuple[int, int | None]]  # of each: which annotation, and which keypoint there or None for the box
    fields: list[tuple[Any, ...]]  # those of `Point`


class Annotations:
    def __init__(self, file: File) -> None:
        self._index = index = file.view(index_coco)
        self.content: dict[str, Any] = index.outline if index else file.json
        self._parsed = defaultdict[Any, list[Annotation]](list)  # by image: all, or with an index those that change
        for annotation in self.content["annotations"]:
            self._parsed[annotation["image_id"]].append(annotation)
        self.image_ids = list(index.rows if index else self._parsed)
        self._removed: list[Annotation] = []

    def of(self, image_id: Any, view: type[View]) -> list[View]:
        listed: Any = list[view]  # type: ignore[valid-type]
        if self._index and image_id not in self._parsed:
            return msgspec.json.decode(self._index.text_of(image_id), type=listed)
        return msgspec.convert(self._parsed.get(image_id, []), listed)

    def every(self, view: type[View]) -> Iterator[View]:
        """But for the added ones."""
        return (one for image_id in self.image_ids for one in self.of(image_id, view))

    def to_change(self, image_id: Any) -> list[Annotation]:
        """An image's, as parts of what will be written."""
        if self._index and image_id in self._index.rows and image_id not in self._parsed:
            self._parsed[image_id] = self.of(image_id, dict)
            for row, annotation in zip(self._index.rows[image_id].tolist(), self._parsed[image_id], strict=True):
                self._written[row] = annotation
        return self._parsed.get(image_id, [])

    def add(self, annotations: Iterable[Annotation]) -> None:
        """They are kept as text, in a fraction of the memory, since a conversion may add millions."""
        self._written.extend(msgspec.Raw(msgspec.json.encode(one, enc_hook=float)) for one in annotations)

    def remove(self, annotation: Annotation) -> None:
        self._removed.append(annotation)

    def changed_content(self) -> dict[str, Any]:
        remove((self._written, annotation) for annotation in self._removed)
        return self.content | {"annotations": self._written}

    @cached_property
    def _written(self) -> list[Annotation | msgspec.Raw]:
        return [*(self._index.texts() if self._index else self.content["annotations"])]


def points_of(annotations: Sequence[Marks], categories: Mapping[Any, Category]) -> Found:
    """A lone keypoint or a box takes its category's name and its box's size; a joint has its own name."""
    places, fields = found = Found([], [])
    names = {key: str(categories.get(key, {}).get("name") or "") for key in {one.category_id for one in annotations}}
    for at, one in enumerate(annotations):
        values: Any = one.keypoints or ()
        track = -1 if one.track_id is None else whole_number(one.track_id)
        extra = attributes(one.attributes) if one.attributes else NO_EXTRA
        if len(values) % 3:
            raise ValueError(f"the keypoints of annotation {one.id} are not triples of x, y, v")
        if len(values) > 3:
            instance = whole_number(one.id)
            for joint, name in enumerate(joint_names(categories.get(one.category_id, {}), values)):
                x, y, flag = values[3 * joint : 3 * joint + 3]
                if flag > 0:
                    places.append((at, joint))
                    fields.append((x, y, name, instance, track, NO_SIZE, flag, extra))
        elif values[2] > 0 if values else one.bbox and not one.iscrowd:
            box: Any = one.bbox or (0, 0, 0, 0)
            left, top, width, height = box
            x, y, flag = values or (left + width / 2, top + height / 2, nan)
            size = (width, height) if width or height else NO_SIZE
            places.append((at, 0 if values else None))
            fields.append((x, y, names[one.category_id], -1, track, size, flag, extra))
    return found


def joint_names(category: Category, keypoints: Sequence[float]) -> list[str]:
    names, joints = category.get("keypoints") or [], len(keypoints) // 3
    return [*map(str, names if len(names) == joints else range(joints))]
