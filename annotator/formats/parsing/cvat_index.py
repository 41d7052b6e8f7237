"""A CVAT file's images, with their shapes left unparsed until they are asked for: such a file may have millions."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from annotator.errors import InputError
from annotator.formats.parsing.files import INDEXED_FROM, File

_START = re.compile(rb"""<image\s(?:[^>"']|"[^"]*"|'[^']*')*>""")
_END = b"</image>"


@dataclass(frozen=True)
class CvatIndex:
    file: File
    root: Element  # in which every <image> is empty
    spans: list[tuple[int, int]]  # of each <image> in the file's bytes

    def image(self, at: int) -> Element:
        try:
            return File(self.file.path, self.file.data[slice(*self.spans[at])]).xml
        except InputError:  # the whole file's error has the right line
            return self.file.xml.findall("image")[at]


def index_cvat(file: File) -> CvatIndex | None:
    """None for a small file, for one of tracks, and for any whose images cannot be found by their tags alone."""
    data, spans, outline, done = file.data, [], [], 0
    while len(data) >= INDEXED_FROM and (start := _START.search(data, done)):
        empty = start[0].endswith(b"/>")
        end = start.end() if empty else data.find(_END, start.end()) + len(_END)
        if end < start.end():
            return None
        outline += [data[done : start.end()], b"" if empty else _END]
        spans.append((start.start(), done := end))
    if not spans:
        return None
    try:
        root = File(file.path, b"".join([*outline, data[done:]])).xml
    except InputError:
        return None
    return CvatIndex(file, root, spans) if len(root.findall("image")) == len(spans) else None
