"""LabelMe and X-AnyLabeling: a JSON file for each image, with points among other shapes."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from annotator.formats.parsing.changes import UNNAMED, Point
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
        shapes, marks = self.file.json["shapes"], []
        for at, shape in enumerate(shapes):
            if _is_point(shape):
                if len(shape["points"]) != 1 or len(shape["points"][0]) != 2:
                    raise self.file.error(f"shapes[{at}].points: a point needs exactly one [x, y]")
                extra = {key: shape[key] for key in ("description", "score", "flags", "difficult") if shape.get(key)}
                extra = {**attributes(extra), **attributes(shape.get("attributes"))}
                (x, y), label, group = shape["points"][0], str(shape.get("label") or ""), shape.get("group_id")
                point = Point(x, y, label, -1 if group is None else whole_number(group), extra=extra)
                marks.append(Mark(point, f"shapes[{at}].points", shape, shapes))
        return marks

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
