"""The label files in the format that was read. A file with no edits is given back byte for byte."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from annotator.errors import InputError
from annotator.formats.opening.listing import folder_of, stem_of
from annotator.formats.opening.naming import stem_like
from annotator.formats.opening.placing import Place
from annotator.formats.opening.recognition import parse
from annotator.formats.opening.stored import StoredDataset, lone_picture, open_place, points_in
from annotator.formats.parsing.changes import Changes, Point, each, labels_of
from annotator.formats.parsing.document import Document, Picture
from annotator.formats.parsing.files import File
from annotator.formats.saving.common import Output, PointsOf, listed, size_of
from annotator.labels.dataset import Sample
from annotator.labels.points import Points

Edit = tuple[Sample, Points]
_ROUNDING = (1.0, 1.0, 1e-3, 0.0, 0.0)  # of each of `_alterable`


class Native:
    """After its files have been taken, `notes` says what the user should know and `lost` what they could not hold."""

    def __init__(self, dataset: StoredDataset, points_of: PointsOf) -> None:
        self.notes: list[str] = []
        self.lost: list[str] = []
        self.originals: dict[str, bytes] = {}  # of the files that the edits were made against
        self._placing, self._root, self._points_of = dataset.placing, dataset.root, points_of
        self._own_files = set(dataset.placing.files)
        self._framed = {place.source: place for place in dataset.placing.places.values() if place.frame is not None}
        self._labelled: dict[str, Sample] = {}  # one from each folder
        for sample in dataset.samples:
            if sample.label_file and sample.source:
                self._labelled.setdefault(folder_of(sample.name), sample)

    def changed_files(self, samples: Iterable[Sample]) -> dict[str, bytes]:
        """The new content of each file that the edits of these samples change."""
        by_file = defaultdict[str, list[Sample]](list)
        for sample in samples:
            place = self._placing.places.get(sample.name)
            by_file[place.file if place else self._home(sample)].append(sample)
        files: dict[str, bytes] = {}
        for name, found in by_file.items():
            if name in self._own_files:
                self.originals[name] = File(self._root / name).data
            if edits := [(sample, points) for sample in found if (points := self._points_of(sample)) is not None]:
                files.update(self._edited(name, edits))
        return {name: data for name, data in files.items() if data != self.originals.get(name)}

    def all_files(self, edited: Iterable[Sample]) -> Iterator[Output]:
        changed = self.changed_files(edited)
        for name in dict.fromkeys([*self._placing.files, *changed, *self._companions()]):
            yield name, changed[name] if name in changed else File(self._root / name).data

    def _companions(self) -> Iterator[str]:
        paths: dict[Path, None] = {}
        for place in {folder_of(place.file): place for place in self._placing.places.values()}.values():
            try:
                paths |= dict.fromkeys(open_place(self._placing, place)[0].companions())
            except InputError:  # a broken file is given back as it is
                continue
        for path in paths:
            if path.is_relative_to(self._root) and path.is_file():
                yield path.relative_to(self._root).as_posix()

    def _model(self, sample: Sample) -> tuple[Sample, Place] | None:
        """The closest image that has labels, after which a bare image's labels are named and laid out."""
        folder = folder_of(sample.name)
        if folder not in self._labelled and self._labelled:
            folder = max(self._labelled, key=lambda other: len(posixpath.commonpath([folder, other])))
        model = self._labelled.get(folder)
        return (model, self._placing.places[model.name]) if model else None

    def _frame_table(self, sample: Sample) -> Place | None:
        """A labelled frame of the same video, if its file has a column of frames."""
        place = self._framed.get(sample.source)
        return place if place and place.document and place.picture and place.document.frames(place.picture) else None

    def _home(self, sample: Sample) -> str:
        """The file that a bare image's new labels go in."""
        if table := self._frame_table(sample):
            return table.file
        if (found := self._model(sample)) is None:
            path = PurePosixPath(sample.name)
            return self._placing.format.file_for(path.with_suffix("") if sample.frame is None else path).as_posix()
        model, place = found
        if place.document and (place.document.sequence or _labels_many(place.document, model, place)):
            return place.file
        stem = stem_like(stem_of(sample.name), stem_of(model.name), stem_of(place.file))
        folder = _folder_like(folder_of(sample.name), folder_of(model.name), folder_of(place.file))
        suffix = PurePosixPath(place.file).suffix
        name = posixpath.join(folder, stem + suffix)
        taken = (
            sample.frame is not None
            or (self._root / name).exists()
            or stem_of(place.file) == model.name.rpartition("/")[2]
        )
        return posixpath.join(folder, sample.name.rpartition("/")[2] + suffix) if taken else name

    def _edited(self, name: str, edits: list[Edit]) -> Iterator[Output]:
        """The label file, and those beside it that change with it."""
        document = self._document(name, edits[0][0])
        wanted = []
        with document.file.read_as(document.title):
            for sample, points in edits:
                picture = self._picture(document, sample)
                if picture is None:
                    self.lost.append(f"{name}: {document.title} has no place for the points of {sample.name}")
                    continue
                changes = Changes.between(document.points(picture), points)
                if changes or sample.name not in self._placing.places:
                    document.change(picture, changes)
                    wanted.append((sample, picture, points, list(changes.altered.values())))
            if not wanted:
                return
            document.remarks.clear()
            data = document.to_bytes()
        self.notes += [f"{name}: {remark}" for remark in document.remarks]
        if (
            document.rounds
            and (note := f"{document.title} here holds whole pixels, so edited points are rounded") not in self.notes
        ):
            self.notes.append(note)
        again = parse(self._placing.format, File(document.file.path, data))
        again.changed_companions = document.changed_companions
        self._check(name, again, wanted)
        yield name, data
        for path, content in document.changed_companions.items():
            companion = path.relative_to(self._root).as_posix()
            self.originals[companion] = File(path).data
            yield companion, content

    def _document(self, name: str, sample: Sample) -> Document:
        """A copy to change, of the very bytes that the edits were made against."""
        path, format = self._root / name, self._placing.format
        found = self._model(sample)
        place = self._placing.places.get(sample.name) or self._frame_table(sample) or (found[1] if found else None)
        if place is None or place.file != name:
            return format.new(path, open_place(self._placing, place)[0] if place else None)
        file = File(path, self.originals[name])
        if place.document and place.document.file.data != file.data:
            raise file.error("has changed since it was read; open the data set again")
        return parse(format, file)

    def _picture(self, document: Document, sample: Sample) -> Picture | None:
        if place := self._placing.places.get(sample.name):
            return place.picture or lone_picture(document, sample.source)
        if (table := self._frame_table(sample)) and table.picture:
            return replace(table.picture, frame=sample.frame)
        image = sample.name.rpartition("/")[2]
        if found := self._model(sample):  # spell its path as the model's is spelt
            model, spelt = found[0], open_place(self._placing, found[1])[1].image.replace("\\", "/")
            if "/" in spelt:
                image = posixpath.join(
                    _folder_like(folder_of(sample.name), folder_of(model.name), folder_of(spelt)), image
                )
        return document.admit(Picture(image, frame=sample.frame, size=size_of(sample), source=sample.source))

    def _check(self, name: str, document: Document, wanted: list[tuple[Sample, Picture, Points, list[Point]]]) -> None:
        """Read the new file back, so that no edit is left out unsaid."""
        short, unaltered = [], []
        for sample, picture, points, altered in wanted:
            got = points_in(document, document.find(picture))
            names = Counter(labels_of(points).tolist()) - Counter(labels_of(got).tolist())
            if len(got) != len(points) or names.keys() - {""}:
                short.append(sample.name)
            elif _lacks_alterations(got, altered) or _poses(got) < _poses(points):
                unaltered.append(sample.name)
        if unaltered:
            what = "the new sizes, flags, tracks or instances"
            self.lost.append(f"{name}: {document.title} has no place for {what} in {listed(unaltered)}")
        if short:
            self.lost.append(
                f"{name}: {document.title} has no place for some added points or classes of {listed(short)}"
            )


def _lacks_alterations(got: Points, altered: list[Point]) -> bool:
    """Whether a point whose size, visibility, track or instance was changed reads back without the new one."""
    rows = each(got) if altered else []
    for point in altered:
        wanted = np.array(_alterable(point))
        near = [row for row in rows if max(abs(row.x - point.x), abs(row.y - point.y)) <= 1]
        gaps = np.abs(np.reshape([*map(_alterable, near)], (-1, len(wanted))) - wanted)
        if not (np.isnan(wanted) | (gaps <= _ROUNDING)).all(1).any():
            return True
    return False


def _alterable(point: Point) -> list[float]:
    """A file may number its instances anew, so it only counts whether the point is in one."""
    return [*point.size, point.visibility, point.track, 1.0 if point.instance >= 0 else np.nan]


def _poses(points: Points) -> int:
    """At least one, which needs no number."""
    return 1 if points.instance is None else max(len(set(points.instance.tolist()) - {-1}), 1)


def _labels_many(document: Document, model: Sample, place: Place) -> bool:
    """Whether a file is one for all images, even if it has only one so far."""
    pictures = document.pictures([])
    keyed = pictures and pictures[0].key is not None
    return len(pictures) > 1 or bool(keyed and stem_of(model.name).casefold() not in stem_of(place.file).casefold())


def _folder_like(folder: str, image_folder: str, label_folder: str) -> str:
    """The label folder for `folder`, by analogy: test/images is to test/gt as train/images is to train/gt."""
    if folder == image_folder:
        return label_folder
    mine, theirs = folder.split("/"), image_folder.split("/")
    if image_folder == label_folder or len(mine) != len(theirs):
        return folder
    swaps = dict(zip(theirs, mine, strict=True))
    return "/".join(swaps.get(part, part) for part in label_folder.split("/"))
