"""A data set together with what is needed to write it back."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from annotator.formats.opening.placing import Place, Placing
from annotator.formats.opening.recognition import parse
from annotator.formats.parsing.document import Document, Picture
from annotator.formats.parsing.files import MAX_COORDINATE, File
from annotator.labels.dataset import Dataset
from annotator.labels.points import Points


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredDataset(Dataset):
    placing: Placing


def open_place(placing: Placing, place: Place) -> tuple[Document, Picture]:
    """The parsed file of a sample, and its picture in that file. Not to be changed: others share it."""
    if place.document and place.picture:
        return place.document, place.picture
    document = parse(placing.format, File(placing.listing.root / place.file))
    return document, lone_picture(document, place.source)


def lone_picture(document: Document, source: Path | None) -> Picture:
    with document.file.read_as(document.title):
        pictures = document.pictures([])
        if len(pictures) > 1:
            raise document.file.error(f"labels {len(pictures)} images, unlike the files beside it; open it by itself")
        picture = pictures[0] if pictures else document.admit(Picture(source.name if source else "", source=source))
    return replace(picture or Picture(), source=source)


def points_in(document: Document, picture: Picture) -> Points:
    with document.file.read_as(document.title):
        points = document.points(picture)
    for words, column in (("position", points.xy), ("box size", points.size), ("visibility", points.visibility)):
        if column is None or np.abs(column).max(initial=0) <= MAX_COORDINATE:
            continue
        values = column.reshape(len(points), -1)
        missing = np.isnan(values)  # which a point's whole size or its visibility may be
        if (bad := (np.abs(values) > MAX_COORDINATE) | (missing != missing[:, ::-1])).any():
            row = bad.any(axis=1).argmax()
            where = ", ".join(filter(None, [picture.image, f"point {row + 1}"]))
            raise document.file.error(f"{where}: its {words} is {column[row].tolist()}, which is out of range")
    return points
