"""LabelMe and X-AnyLabeling: a JSON file for each image, with points among other shapes."""

from collections.abc import Sequence
from functools import cached_property
from math import nan
from pathlib import PurePosixPath
from typing import Any

from annotator.formats.parsing.changes import NO_EXTRA, NO_SIZE, UNNAMED, Point, collect
from annotator.formats.parsing.document import (
    Fit,
    Mark,
    Picture,
    ShapeList,
    attributes,
    has_keys,
    stated_size,
    whole_number,
)
from annotator.formats.parsing.files import File
from annotator.labels.points import Points


def _is_point(shape: dict[str, Any]) -> bool:
    """The first versions had no `shape_type`."""
    return shape.get("shape_type") == "point" or (not shape.get("shape_type") and len(shape["points"]) == 1)


class LabelMe(ShapeList):
    name = "labelme"
    title = "LabelMe JSON"
    upright = True
    holds = frozenset({"label", "instance", "extra"})
    blank = b'{\n  "version": "5.5.0", "flags": {}, "shapes": [], "imagePath": "", "imageData": null}\n'

    @classmethod
    def fit(cls, file: File) -> Fit:
        return Fit.SURE if has_keys(file.json, "shapes") else Fit.NO

    def pictures(self, frames: Sequence[Picture]) -> list[Picture]:
        content = self.file.json
        size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
        return [Picture(str(content.get("imagePath") or ""), size=size)]

    def marks(self, picture: Picture) -> list[Mark]:
        shapes = self.file.json["shapes"]
        found = zip(self._found(), self._rows, strict=True)
        return [Mark(Point(*point), f"shapes[{at}].points", shapes[at], shapes) for point, at in found]

    def points(self, picture: Picture) -> Points:
        return collect(self.file, self._found(), lambda row: f"shapes[{self._rows[row]}].points")

    def move(self, mark: Mark, point: Point) -> None:
        mark.shape["points"] = [[point.x, point.y]]

    def rename(self, mark: Mark, label: str) -> None:
        mark.shape["label"] = label

    def add(self, picture: Picture, point: Point, like: Mark | None) -> None:
        shape: dict[str, Any] = {
            "label": point.label or UNNAMED,
            "points": [[point.x, point.y]],
            "group_id": point.instance if point.instance >= 0 else None,
            "description": "",
            "shape_type": "point",
            "flags": {},
        }
        self.file.json["shapes"].append(shape | {"attributes": dict(point.extra)} if point.extra else shape)

    def other_shapes(self) -> int:
        return sum(not _is_point(shape) for shape in self.file.json["shapes"])

    def admit(self, picture: Picture) -> Picture:
        width, height = picture.size or (None, None)
        self.file.json.update(imagePath=str(PurePosixPath(picture.image)), imageHeight=height, imageWidth=width)
        return picture

    @cached_property
    def _rows(self) -> list[int]:
        """Where the points are among the shapes."""
        return [at for at, shape in enumerate(self.file.json["shapes"]) if _is_point(shape)]

    def _found(self) -> list[tuple[Any, ...]]:
        """The fields of each `Point`, as plain tuples, which are made several times faster."""
        shapes, found = self.file.json["shapes"], []
        for at in self._rows:
            get = shapes[at].get
            try:
                ((x, y),) = get("points")
            except (TypeError, ValueError):
                raise self.file.error(f"shapes[{at}].points: a point needs exactly one [x, y]") from None
            extra = NO_EXTRA
            if get("description") or get("score") or get("flags") or get("difficult") or get("attributes"):
                own = {key: get(key) for key in ("description", "score", "flags", "difficult") if get(key)}
                extra = {**attributes(own), **attributes(get("attributes"))}
            instance = -1 if get("group_id") is None else whole_number(get("group_id"))
            found.append((x, y, str(get("label") or ""), instance, -1, NO_SIZE, nan, extra))
        return found
