"""CVAT XML 1.1: points and skeletons, on images or in tracks, and tracks of boxes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from math import nan
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent

from annotator.formats.parsing.changes import NO_SIZE, UNNAMED, Changes, Point, collect, commonest, number
from annotator.formats.parsing.cvat_index import index_cvat
from annotator.formats.parsing.cvat_skeletons import declared_skeletons
from annotator.formats.parsing.cvat_tracks import Tracks
from annotator.formats.parsing.document import Document, Fit, Picture, remove, stated_size, whole_number
from annotator.formats.parsing.files import MAX_POINTS, File
from annotator.labels.points import Points
from annotator.labels.skeleton import HIDDEN, VISIBLE, Skeleton

_OTHER_SHAPES = ("box", "polygon", "polyline", "ellipse", "cuboid", "mask", "tag")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Shape(NamedTuple):
    """A `<points>` element, which may hold several points."""

    element: Element
    parent: Element
    instance: int = -1
    track: Element | None = None

    @property
    def pairs(self) -> list[str]:
        text = self.element.get("points", "").strip("; ")
        return text.split(";") if text else []

    @property
    def is_joint(self) -> bool:
        return self.parent.tag == "skeleton"

    @property
    def label(self) -> str:
        return self.element.get("label") or (self.track.get("label", "") if self.track is not None else "")


class Cvat(Document):
    name = "cvat"
    title = "CVAT XML"
    suffixes = (".xml",)
    upright = True  # since 2022; for older labels the stated width and height decide
    holds = frozenset({"label", "instance", "extra"})
    whole_set = "annotations.xml"
    blank = (
        b'<?xml version="1.0" encoding="utf-8"?>\n'
        b"<annotations><version>1.1</version><meta><task><labels/></task></meta></annotations>"
    )

    @classmethod
    def fit(cls, file: File) -> Fit:
        index = file.view(index_cvat)
        return Fit.SURE if (index.root if index else file.xml).tag == "annotations" else Fit.NO

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._index = file.view(index_cvat)  # for reading; a change has the whole file parsed
        root = self._index.root if self._index else file.xml
        self._listed = root.findall("image")
        self.sequence = not self._listed and root.find("track") is not None
        self._tracks = Tracks.of(file, self._step, self._last_frame) if self.sequence else None
        self._tracked: dict[int, list[Shape]] = defaultdict(list)  # for the tracks that are more than those
        for track in () if self._tracks else root.iterfind("track"):
            for part in track:
                if part.tag in ("points", "skeleton"):
                    instance = whole_number(track.get("id")) if part.tag == "skeleton" else -1
                    shapes = _shapes_in(part, track, instance)
                    self._tracked[int(part.attrib["frame"])] += [shape._replace(track=track) for shape in shapes]

    def pictures(self, frames: Sequence[Picture]) -> list[Picture]:
        if not self.sequence:
            return [
                Picture(image.attrib["name"], at, size=stated_size(image.get("width"), image.get("height")))
                for at, image in enumerate(self._listed)
            ]
        # Frames that were exported as images are named by their number; others count in order.
        by_name = all(re.search(r"(^|/)frame_\d+\.\w+$", frame.image) for frame in frames)
        found = {frame.key if by_name else at: frame for at, frame in enumerate(frames)}
        video = self.file.xml.findtext("meta/source") or "video.mp4"
        labelled = set(self._tracks.frames() if self._tracks else self._tracked)
        if self._tracks and labelled:  # a frame that no track is in has been labelled too, and may be given a box
            first, phase = int(self.file.xml.findtext("meta/*/start_frame") or 0), min(labelled) % self._step
            labelled |= {at for at in found if first <= at <= self._last_frame and at % self._step == phase}
        return [replace(found.get(at) or Picture(video, frame=at), key=at) for at in sorted(labelled)]

    def points(self, picture: Picture) -> Points:
        if self._tracks:
            return self._tracked_points(self._tracks, picture.key)
        found = []
        image = self._index.image(picture.key) if self._index and picture.key < len(self._listed) else None
        for shape in self._shapes(picture, image, outside=False):
            extra = _attributes(shape.element) if len(shape.element) else {}
            occluded = shape.element.get("occluded") == "1"
            flag = (HIDDEN if occluded else VISIBLE) if shape.is_joint else nan
            if occluded and not shape.is_joint:
                extra["occluded"] = "1"
            track = -1 if shape.track is None else whole_number(shape.track.get("id"))
            label = shape.label
            if len(text := shape.element.get("points", "")) > MAX_POINTS:
                self.file.limit(text.count(","), MAX_POINTS, "points in one image")
            for pair in shape.pairs:
                x, _, y = pair.partition(",")
                found.append((x, y, label, shape.instance, track, NO_SIZE, flag, extra))
        return collect(self.file, found, lambda row: f"{picture.image}, points={','.join(found[row][:2])!r:.40}")

    def change(self, picture: Picture, changes: Changes) -> None:
        if self._tracks:
            self._change_tracks(self._tracks, picture.key, changes)
            return
        shapes = self._shapes(picture, outside=False)
        pairs = [list[str | None](shape.pairs) for shape in shapes]
        places = [(index, slot) for index, slots in enumerate(pairs) for slot in range(len(slots))]

        def alone(at: int) -> bool:
            shape = shapes[places[at][0]]
            return len(pairs[places[at][0]]) == 1 and not shape.is_joint and shape.track is None

        changes = changes.refiled(lambda at: not alone(at))
        for at, point in changes.renamed.items():
            shapes[places[at][0]].element.set("label", self._declared(point))
        for at, point in changes.altered.items():
            if (shape := shapes[places[at][0]]).is_joint:
                shape.element.set("occluded", _occluded(point))
                self._make_keyframe(shape)
            elif alone(at) and point.instance >= 0:
                shape.element.set("group_id", str(point.instance))
        texts = {at: _pair(point) for at, point in changes.moved.items()} | dict.fromkeys(changes.deleted)
        for at, text in texts.items():
            pairs[places[at][0]][places[at][1]] = text
        emptied = []
        for index in {places[at][0] for at in texts}:
            shape, left = shapes[index], ";".join(filter(None, pairs[index]))
            if left or shape.is_joint or shape.track is not None:  # a skeleton or a track keeps its shape, unseen
                shape.element.set(*(("points", left) if left else ("outside", "1")))
                self._make_keyframe(shape)
            else:
                emptied.append((shape.parent, shape.element))
        remove(emptied)
        self._add(picture, changes, commonest([shape.label for shape in shapes if not shape.is_joint], ""))

    def to_bytes(self) -> bytes:
        if self._tracks:
            self._tracks.sort()
        indent(self.file.xml)
        return self.file.xml_bytes()

    def other_shapes(self) -> int:
        holders = map(self._index.image, range(len(self._listed))) if self._index else self.file.xml
        others = set(_OTHER_SHAPES) - {self._tracks.tag if self._tracks else None}
        return sum(part.tag in others for holder in holders for part in holder)

    def skeleton(self) -> Skeleton | None:
        return Skeleton.joined([*self._skeletons.values()]) if b"<skeleton" in self.file.data else None

    def admit(self, picture: Picture) -> Picture | None:
        if self.sequence:
            return None if picture.key is None else picture
        width, height = picture.size or (0, 0)
        values = {"id": next(self._ids), "name": picture.image, "width": width, "height": height}
        self._images.append(SubElement(self.file.xml, "image", {key: str(value) for key, value in values.items()}))
        return replace(picture, key=len(self._images) - 1)

    def _tracked_points(self, tracks: Tracks, frame: int) -> Points:
        found = []
        for track, part in tracks.seen(frame):
            x, y, size = tracks.place_of(part)
            extra = _attributes(part) | ({"occluded": "1"} if part.get("occluded") == "1" else {})
            found.append((x, y, track.get("label", ""), -1, whole_number(track.get("id")), size, nan, extra))
        return collect(self.file, found, lambda row: f"frame {frame}, track {found[row][4]}")

    def _change_tracks(self, tracks: Tracks, frame: int, changes: Changes) -> None:
        seen = [track for track, _ in tracks.seen(frame)]
        # A class belongs to a whole track, so a box that is given another starts a track of its own.
        leaving = {
            at: point for at, point in changes.altered.items() if point.track != whole_number(seen[at].get("id"))
        }
        leaving = {at: point._replace(track=-1) for at, point in changes.renamed.items()} | leaving
        for at, point in (changes.moved | changes.altered).items():
            if at not in leaving:
                tracks.move(seen[at], frame, point)
        for at in (*changes.deleted, *leaving):
            tracks.hide(seen[at], frame)
        usual = commonest([track.get("label", "") for track in seen or self.file.xml.iterfind("track")], "")
        for point in (*leaving.values(), *changes.added):
            part = tracks.add(frame, point, self._declared(point._replace(label=point.label or usual)))
            part.set("occluded", _occluded(point))
            _set_attributes(part, point)

    def _shapes(self, picture: Picture, image: Element | None = None, *, outside: bool) -> list[Shape]:
        if self.sequence:
            shapes = self._tracked.get(picture.key, [])
        else:
            image, shapes = self._images[picture.key] if image is None else image, []
            # Skeletons are numbered after the groups, so that the two never share an instance.
            skeletons = count(max([0, *map(whole_number, {part.get("group_id") for part in image})]) + 1)
            for part in image:
                group = whole_number(part.attrib["group_id"]) if "group_id" in part.attrib else -1
                if part.tag == "points":
                    shapes.append(Shape(part, image, group))
                elif part.tag == "skeleton":
                    shapes += _shapes_in(part, image, next(skeletons) if group < 0 else group)
        return [shape for shape in shapes if (shape.element.get("outside") == "1") == outside]

    def _add(self, picture: Picture, changes: Changes, usual_label: str) -> None:
        unseen = [shape for shape in self._shapes(picture, outside=True) if shape.is_joint]
        poses = {
            shape.instance: shape.parent for shape in [*self._shapes(picture, outside=False), *unseen] if shape.is_joint
        }
        for point in changes.added:
            unseen += self._room_for(picture, point, poses)
            vacant = {at: (shape.instance, shape.label) for at, shape in enumerate(unseen)}
            if point.label and vacant and (at := changes.vacancy(point, vacant)) is not None:
                unseen[at].element.attrib.update(points=_pair(point), outside="0", occluded=_occluded(point))
                self._make_keyframe(unseen.pop(at))
                continue
            label = self._declared(point._replace(label=point.label or usual_label))
            values = {"source": "manual", "occluded": _occluded(point)}
            values |= {"points": _pair(point), "z_order": "0"}
            if self.sequence:  # a track of one frame, which ends on the next
                track = SubElement(self.file.xml, "track", id=str(next(self._ids)), label=label, source="manual")
                element = SubElement(track, "points", values, frame=str(picture.key), outside="0", keyframe="1")
                if picture.key < self._last_frame:
                    SubElement(track, "points", values, frame=str(picture.key + self._step), outside="1", keyframe="1")
            else:
                element = SubElement(self._images[picture.key], "points", {"label": label} | values)
                if point.instance >= 0:  # CVAT takes group 0 to mean none
                    element.set("group_id", str(point.instance + (not len(changes.before))))
            _set_attributes(element, point)

    def _room_for(self, picture: Picture, point: Point, poses: dict[int, Element]) -> list[Shape]:
        """Unseen joints for a point of a new pose, or of one that leaves its joint out. `poses` gains a new one."""
        kind = next((name for name, one in self._skeletons.items() if point.label in one.joints), None)
        if kind is None or point.instance < 0:
            return []
        values = {"source": "manual", "outside": "1", "occluded": "0", "points": _pair(point)}
        values |= {"keyframe": "1"} if self.sequence else {}
        joints = self._skeletons[kind].joints

        def filled(pose: Element, names: Sequence[str]) -> list[Element]:
            return [SubElement(pose, "points", {"label": name} | values) for name in names]

        if (pose := poses.get(point.instance)) is not None:
            joints = () if any(joint.get("label") == point.label for joint in pose) else (point.label,)
        elif self.sequence:  # a track of one frame, which ends on the next
            track = SubElement(self.file.xml, "track", id=str(next(self._ids)), label=kind, source="manual")
            pose = SubElement(track, "skeleton", frame=str(picture.key), keyframe="1", z_order="0")
            if picture.key < self._last_frame:
                filled(SubElement(track, "skeleton", pose.attrib, frame=str(picture.key + self._step)), joints)
        else:
            pose = SubElement(self._images[picture.key], "skeleton", label=kind, source="manual", z_order="0")
        poses[point.instance] = pose
        return [Shape(joint, pose, point.instance) for joint in filled(pose, joints)]

    def _make_keyframe(self, shape: Shape) -> None:
        """CVAT interpolates over every frame that is not one, which would undo the edit and move its neighbours."""
        elements = [shape.element, shape.parent]
        if shape.track is not None:
            frame = int((shape.parent if shape.is_joint else shape.element).attrib["frame"])
            near = (other for step in (-self._step, self._step) for other in self._tracked.get(frame + step, ()))
            same = [other for other in near if other.track is shape.track and other.label == shape.label]
            elements += [element for other in same for element in (other.element, other.parent)]
        for element in elements:
            if "keyframe" in element.attrib:
                element.set("keyframe", "1")

    def _declared(self, point: Point) -> str:
        """The point's class, which the task's list of labels is made to have."""
        name = _NOT_IN_XML.sub("", point.label) or next(iter(self._point_labels), UNNAMED)
        if name not in self._labels and (labels := self.file.xml.find("meta/*/labels")) is not None:
            self._labels[name] = SubElement(labels, "label")
            SubElement(self._labels[name], "name").text = name
            SubElement(self._labels[name], "type").text = "any"
        return name

    @cached_property
    def _images(self) -> list[Element]:
        return self.file.xml.findall("image")

    @cached_property
    def _skeletons(self) -> dict[str, Skeleton]:
        return declared_skeletons(self._index.root if self._index else self.file.xml)

    @cached_property
    def _labels(self) -> dict[str, Element]:
        return {label.findtext("name", ""): label for label in self.file.xml.iterfind("meta/*/labels/label")}

    @cached_property
    def _point_labels(self) -> list[str]:
        """Those that the file had when it was read, and that a point may have."""
        return [name for name, label in self._labels.items() if label.findtext("type") in ("points", "any", None)]

    @cached_property
    def _ids(self) -> "count[int]":
        return count(max([-1, *(whole_number(part.get("id")) for part in self.file.xml)]) + 1)

    @cached_property
    def _step(self) -> int:
        return max(whole_number(self.file.xml.findtext("meta/*/frame_filter", "").removeprefix("step=")), 1)

    @cached_property
    def _last_frame(self) -> float:
        return float(self.file.xml.findtext("meta/*/stop_frame") or "inf")


def _attributes(shape: Element) -> dict[str, str]:
    return {part.get("name", ""): part.text or "" for part in shape.iterfind("attribute")}


def _set_attributes(shape: Element, point: Point) -> None:
    there = {part.get("name"): part for part in shape.iterfind("attribute")}
    for name, value in point.extra.items():
        if name != "occluded":
            part = there[name] if name in there else SubElement(shape, "attribute", name=_NOT_IN_XML.sub("", name))
            part.text = _NOT_IN_XML.sub("", value)


def _shapes_in(part: Element, parent: Element, instance: int) -> list[Shape]:
    if part.tag == "skeleton":
        return [Shape(joint, part, instance) for joint in part.iterfind("points")]
    return [Shape(part, parent, instance)]


def _occluded(point: Point) -> str:
    return "1" if point.extra.get("occluded") == "1" or (point.instance >= 0 and point.visibility == HIDDEN) else "0"


def _pair(point: Point) -> str:
    return f"{number(point.x)},{number(point.y)}"
