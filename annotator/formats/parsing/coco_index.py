"""A COCO file's annotations by image, left unparsed until they are asked for: such a file may have millions."""

import re
from typing import Any

import msgspec
import numpy as np

from annotator.formats.parsing.files import INDEXED_FROM, MAX_POINTS, File

_START = re.compile(rb'"annotations"\s*:\s*\[')
_BETWEEN_OBJECTS = re.compile(rb"\}(\s*,\s*)\{")
_BATCH = 2**16  # bytes of annotations that are told apart together
_TRIES = 200  # at the end of a batch, since objects lie side by side inside an annotation too


class _Owner(msgspec.Struct, gc=False):
    image_id: int


class _Rest(msgspec.Struct):
    annotations: list[msgspec.Raw]


_OWNERS = msgspec.json.Decoder(list[_Owner])
_TEXTS = msgspec.json.Decoder(list[msgspec.Raw])


class CocoIndex:
    """Raises ValueError for a file that is not laid out so."""

    def __init__(self, file: File, start: int) -> None:
        self._file, self._batches, owners = file, list[memoryview](), []
        data, at = file.data, start
        while batch := _batch_from(data, at):
            between, ids = batch
            self._batches.append(memoryview(data)[at : between.start(1)])
            owners.append(ids)
            at = between.end(1)
        # The null shows whether this list is the one at the top of the file.
        outline = b"".join([data[:start], b"null,", data[at:]])
        if bytes((rest := msgspec.json.decode(outline, type=_Rest).annotations)[0]) != b"null":
            raise ValueError
        self._batches.append(memoryview(b",".join(rest[1:])))
        owners.append(_owners_in(self._batches[-1]))
        self.outline: dict[str, Any] = msgspec.json.decode(outline) | {"annotations": []}
        self._firsts = np.cumsum([0, *map(len, owners)])  # the row that each batch starts with
        self._texts = np.empty(self._firsts[-1], object)  # the garbage collector would walk a list again and again
        self._split: set[int] = set()  # the batches whose texts are there
        order = np.argsort(ids := np.concatenate(owners), kind="stable")
        starts = np.flatnonzero(np.diff(ids := ids[order], prepend=ids[:1] - 1))
        self.rows = dict(zip(ids[starts].tolist(), np.split(order, starts[1:]), strict=False))  # by image id

    def texts(self, rows: np.ndarray | None = None) -> list[msgspec.Raw]:
        """Of these annotations, or of all."""
        rows = np.arange(len(self._texts)) if rows is None else rows
        for batch in set((self._firsts.searchsorted(rows, "right") - 1).tolist()) - self._split:
            texts = _TEXTS.decode(_listed(self._batches[batch]))
            self._texts[self._firsts[batch] : self._firsts[batch + 1]] = np.fromiter(texts, object, len(texts))
            self._split.add(batch)
        return self._texts[rows].tolist()

    def text_of(self, image_id: Any) -> bytes:
        """A JSON list of the image's annotations."""
        rows = self.rows.get(image_id, np.empty(0, int))
        self._file.limit(len(rows), MAX_POINTS, "annotations for one image")
        return _listed(b",".join(self.texts(rows)))


def index_coco(file: File) -> CocoIndex | None:
    """None for a small file, for any other kind, and for one that needs the full parser: for NaN, or for a message."""
    if len(file.data) < INDEXED_FROM or not (start := _START.search(file.data)):
        return None
    try:
        index = CocoIndex(file, start.end())
    except (ValueError, IndexError, OverflowError, RecursionError):
        return None
    return index if "images" in index.outline else None


def _batch_from(data: bytes, start: int) -> tuple[re.Match[bytes], np.ndarray] | None:
    """Where it ends, and the image of each annotation. Text that parses as whole objects ends between two."""
    for _, between in zip(range(_TRIES), _BETWEEN_OBJECTS.finditer(data, start + _BATCH), strict=False):
        try:
            return between, _owners_in(memoryview(data)[start : between.start(1)])
        except ValueError:
            continue
    return None


def _listed(items: bytes | memoryview) -> bytes:
    return b"".join([b"[", items, b"]"])


def _owners_in(batch: memoryview) -> np.ndarray:
    return np.array([owner.image_id for owner in _OWNERS.decode(_listed(batch))], np.int64)
