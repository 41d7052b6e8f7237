"""A COCO file's annotations by image, left unparsed until they are asked for: such a file may have millions."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from annotator.formats.parsing.files import MAX_POINTS, File


class _Outline(msgspec.Struct):
    images: list[Any]
    annotations: list[msgspec.Raw]
    categories: list[Any] = []


class _Owner(msgspec.Struct, gc=False):
    image_id: int


class _Owners(msgspec.Struct):
    annotations: list[_Owner]


@dataclass(frozen=True)
class CocoIndex:
    file: File
    images: list[Any]
    categories: list[Any]
    rows: dict[int, np.ndarray]  # of each image's annotations
    unparsed: np.ndarray  # of msgspec.Raw; the garbage collector would walk a list of millions again and again

    def annotations(self, image_id: int) -> list[dict[str, Any]]:
        rows = self.rows.get(image_id, np.empty(0, int))
        self.file.limit(len(rows), MAX_POINTS, "annotations for one image")
        return msgspec.json.decode(b"[%s]" % b",".join(self.unparsed[rows].tolist()))


def index_coco(file: File) -> CocoIndex | None:
    """None for any other file, and for one that needs the full parser: to read NaN, or to say what is wrong."""
    try:
        owners = msgspec.json.decode(file.data, type=_Owners).annotations
        ids = np.fromiter(map(attrgetter("image_id"), owners), np.int64, len(owners))
        outline = msgspec.json.decode(file.data, type=_Outline)
    except (ValueError, OverflowError, RecursionError):
        return None
    order = np.argsort(ids, kind="stable")
    starts = np.flatnonzero(np.diff(ids[order], prepend=ids[order[:1]] - 1))
    rows = dict(zip(ids[order[starts]].tolist(), np.split(order, starts[1:]), strict=False))
    return CocoIndex(file, outline.images, outline.categories, rows, np.fromiter(outline.annotations, object, len(ids)))
