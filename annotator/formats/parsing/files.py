"""One label file as bytes, text, JSON or XML, within stated limits."""

import codecs
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast
from xml.etree import ElementTree

import numpy as np

from annotator.errors import NO_MEMORY, InputError

MAX_BYTES = 512 * 2**20  # of a file, and of what it unpacks to; the largest COCO file has 450 MB
MAX_POINTS = 2_000_000  # in one image
MAX_PARTS = 20_000_000  # lines, JSON lists and objects, or XML tags in one file
MAX_DEPTH = 100  # of nesting in JSON and XML
MAX_COORDINATE = 1e9
INDEXED_FROM = 2**20  # bytes of a file for many images; a smaller one is parsed whole in a few milliseconds

_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_PROLOG = re.compile(r"(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*>)*", re.DOTALL)

View = TypeVar("View")


class File:
    """Each view is made once, so that all the formats which look at a file share the work."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        self.path = path
        self._views: dict[Callable[[File], Any], Any] = {}
        if data is not None:
            self.data = data

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}: {message}")

    def limit(self, amount: float, most: int, unit: str) -> None:
        if amount > most:
            raise self.error(f"has {amount:,.0f} {unit}, over the limit of {most:,}")

    def view(self, parse: Callable[["File"], View]) -> View:
        """What `parse` makes of this file. A refusal is remembered too."""
        if parse not in self._views:
            try:
                self._views[parse] = parse(self)
            except InputError as error:
                self._views[parse] = error
            except MemoryError:
                self._views[parse] = self.error(NO_MEMORY)
        if isinstance(self._views[parse], InputError):
            raise self._views[parse]
        return cast(View, self._views[parse])

    @cached_property
    def data(self) -> bytes:
        try:
            self.limit(self.path.stat().st_size, MAX_BYTES, "bytes")
            return self.path.read_bytes()
        except OSError as error:
            raise self.error(f"cannot be read: {error.strerror}") from None

    @cached_property
    def text(self) -> str:
        """With "\\n" for every line ending."""
        try:
            text = self.data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = self.data.count(b"\n", 0, error.start) + 1
            raise self.error(f"line {line}: is not UTF-8 text; save the file again as UTF-8") from None
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text

    @property
    def json(self) -> Any:
        return self.view(_parse_json)

    @property
    def xml(self) -> ElementTree.Element:
        return self.view(_parse_xml)

    def text_bytes(self, text: str) -> bytes:
        """Text with this file's line endings and byte order mark."""
        ending = re.search(rb"\r\n?|\n", self.data)
        data = text.encode(errors="backslashreplace")
        if ending and ending[0] != b"\n":
            data = data.replace(b"\n", ending[0])
        return codecs.BOM_UTF8 + data if self.data.startswith(codecs.BOM_UTF8) else data

    def json_bytes(self) -> bytes:
        """The JSON as it stands now, laid out as the file was."""
        indent = re.match(r"\s*[\[{]\n([ \t]+)", self.text)
        text = json.dumps(
            self.json,
            indent=indent[1] if indent else None,
            separators=(",", ":") if not indent and '":' in self.text[:200] and '": ' not in self.text[:200] else None,
            ensure_ascii=self.data.isascii(),
        )
        return self.text_bytes(text + "\n" * self.text.endswith("\n"))

    def xml_bytes(self) -> bytes:
        prolog = cast(re.Match[str], _PROLOG.match(self.text))[0]
        prolog = re.sub(r"""encoding=(["'])(?!utf-8).*?\1""", 'encoding="utf-8"', prolog, count=1, flags=re.IGNORECASE)
        return self.text_bytes(prolog + ElementTree.tostring(self.xml, "unicode") + "\n")

    def positions(self, pairs: Sequence[Any] | np.ndarray, where: Callable[[int], str]) -> np.ndarray:
        """(N, 2) finite numbers, or a message that says `where` the first bad pair is."""
        self.limit(len(pairs), MAX_POINTS, "points in one image")
        if (xy := _as_positions(pairs)) is not None:
            return xy
        row = next(row for row in range(len(pairs)) if _as_positions(pairs[row : row + 1]) is None)
        pair = pairs[row]
        shown = pair.tolist() if isinstance(pair, np.ndarray) else list(pair) if isinstance(pair, tuple) else pair
        raise self.error(f"{where(row)}: {shown!r:.60} is not a pair of finite numbers")

    @contextmanager
    def read_as(self, title: str) -> Iterator[None]:
        """Turns the errors of a file that is not laid out as expected into a message."""
        try:
            yield
        except KeyError as error:
            raise self.error(f"lacks the key {error}, which {title} needs") from None
        except (TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
            raise self.error(f"is not laid out as {title}: {error}") from None
        except MemoryError:
            raise self.error(NO_MEMORY) from None


def _as_positions(pairs: Sequence[Any] | np.ndarray) -> np.ndarray | None:
    try:
        xy = np.array(pairs, np.float64) if len(pairs) else np.empty((0, 2))
    except (TypeError, ValueError, OverflowError):
        return None
    return xy if xy.shape == (len(pairs), 2) and (np.abs(xy) <= MAX_COORDINATE).all() else None


def _parse_json(file: File) -> Any:
    unescaped = re.sub(rb"\\.", b"", file.data) if b"\\" in file.data else file.data
    skeleton = unescaped.translate(_DEPTH_STEPS, _ALL_BUT_BRACKETS).replace(b'""', b"")
    brackets = re.sub(rb'"[^"]*"?', b"", skeleton)
    steps = np.frombuffer(brackets, np.int8)
    file.limit(len(steps) // 2, MAX_PARTS, "lists and objects")
    # A run of [x, y] or of {x, y} is one image's points, and parsing too many would take gigabytes.
    if len(steps) > 2 * MAX_POINTS and b"\x01\xff" * (MAX_POINTS + 1) in brackets:
        raise file.error(f"has a list of points that is over the limit of {MAX_POINTS:,} in one image")
    file.limit(steps.cumsum(dtype=np.int32).max(initial=0), MAX_DEPTH, "levels of nesting")
    try:
        return json.loads(file.text)
    except json.JSONDecodeError as error:
        cause = "the file is cut short" if steps.sum() > 0 or not file.text.strip() else error.msg
        raise file.error(f"line {error.lineno}, column {error.colno}: is not valid JSON: {cause}") from None
    except ValueError as error:
        raise file.error(f"is not valid JSON: {error}") from None


def _parse_xml(file: File) -> ElementTree.Element:
    # Refusing every declaration leaves nothing to expand, and keeps the parser that is written in C.
    if "<!ENTITY" in file.text:
        raise file.error("declares XML entities, which are not read")
    file.limit(file.text.count("<"), MAX_PARTS, "tags")
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True, insert_pis=True))
    try:
        root = ElementTree.fromstring(file.text.lstrip(), parser)
    except ElementTree.ParseError as error:
        raise file.error(f"line {error.position[0]}: is not valid XML, or is cut short: {error}") from None
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in parent if len(child)]
    if level:
        raise file.error(f"is over the limit of {MAX_DEPTH} levels of nesting")
    return root
