"""OTB and GOT-10k: one `left, top, width, height` box in each line, one line for each frame."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from annotator.formats.parsing.changes import Changes
from annotator.formats.parsing.document import Fit, Picture
from annotator.formats.parsing.files import File
from annotator.formats.parsing.point_table import NEW_BOX, PointTable, first_numbers, number_table
from annotator.formats.parsing.table import Rows, Table
from annotator.labels.points import Points

_GOT10K_FILES = ("absence.label", "cover.label", "cut_by_image.label", "meta_info.ini")


class Otb(PointTable):
    name = "otb"
    title = "OTB"
    suffixes = (".txt",)
    sequence = True
    corner = True

    @classmethod
    def fit(cls, file: File) -> Fit:
        rows = first_numbers(file)
        name = file.path.name.casefold()
        return (
            Fit.SURE
            if rows and ("groundtruth_rect" in name or ("groundtruth" in name and len(rows[0]) == 4))
            else Fit.NO
        )

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._lines = self.table.rows()

    def find_table(self, file: File) -> Table:
        return number_table(file, 4)

    def find_roles(self, table: Table) -> dict[str, int]:
        return {"x": 0, "y": 1, "width": 2, "height": 3}

    def pictures(self, frames: Sequence[Picture]) -> list[Picture]:
        lines = len(self._lines)
        found = dict(enumerate(frames))
        if lines < len(frames):
            self.remarks.append(
                f"has {lines} boxes for {len(frames)} frames and is read from the first frame on; "
                "if it starts later, move the earlier frames away"
            )
        elif lines > len(frames) > 0:  # some frames are gone, so go by their numbers
            found = {frame.key - min(frames[0].key, 1): frame for frame in frames}
        return [replace(found.get(line) or Picture(f"{line + 1:04}"), key=line) for line in range(lines)]

    def rows(self, picture: Picture) -> Rows:
        line = slice(picture.key, picture.key + self._in_view[picture.key])
        return Rows(self._lines.cells[line], self._lines.spans[line])

    def points(self, picture: Picture) -> Points:
        points = super().points(picture)
        return replace(points, track=np.zeros(len(points), np.int64))

    def change(self, picture: Picture, changes: Changes) -> None:
        span = self._lines.spans[picture.key]
        if len(changes.before) > len(changes.deleted):
            super().change(picture, replace(changes, added=[]))
        elif changes.added:
            seen = np.flatnonzero(self._in_view)
            size = self._sizes[seen[np.abs(seen - picture.key).argmin()]] if len(seen) else np.array(NEW_BOX)
            box = [*(changes.added[0][:2] - size / 2).round(9), *size]
            self.table.put(span, [[self.table.number_text(value) for value in box]])
        else:
            self.table.put(span, [["0"] * 4])

    def companions(self) -> list[Path]:
        return [self.file.path.with_name(name) for name in _GOT10K_FILES]

    def admit(self, picture: Picture) -> None:
        return None

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self.table.numbers(self._lines, [2, 3], gaps=True)

    @cached_property
    def _in_view(self) -> list[bool]:
        """A box of zeros or of NaN says that the object is out of view."""
        return [width > 0 or height > 0 for width, height in self._sizes.tolist()]
