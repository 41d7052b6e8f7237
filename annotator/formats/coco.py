"""COCO and CrowdPose: keypoints, and the centre of each box that has no `keypoints` list."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np

from annotator.formats.parsing.changes import (
    NO_EXTRA,
    NO_SIZE,
    UNNAMED,
    Changes,
    Point,
    collect,
    commonest,
    labels_of,
    number,
)
from annotator.formats.parsing.document import (
    ALL_COLUMNS,
    Fit,
    JsonDocument,
    Picture,
    attributes,
    first,
    has_keys,
    remove,
    stated_size,
    whole_number,
)
from annotator.formats.parsing.files import INDEXED_FROM, File
from annotator.formats.parsing.point_table import NEW_BOX
from annotator.formats.parsing.settings import links
from annotator.labels.points import Points
from annotator.labels.skeleton import COCO_FLAGS, HIDDEN, VISIBLE, Skeleton

if TYPE_CHECKING:
    from annotator.formats.parsing.coco_index import CocoIndex

Annotation = dict[str, Any]
Place = tuple[Annotation, int | None]  # an annotation and one of its keypoints, or None for its box

_POSE = "object"  # the category of converted poses


def _index(file: File) -> "CocoIndex | None":
    if len(file.data) < INDEXED_FROM:
        return None
    from annotator.formats.parsing.coco_index import index_coco

    return index_coco(file)


class Coco(JsonDocument):
    name = "coco"
    title = "COCO JSON"
    blank = b'{"info":{},"licenses":[],"images":[],"annotations":[],"categories":[]}\n'
    holds = ALL_COLUMNS
    whole_set = "annotations.json"

    @classmethod
    def fit(cls, file: File) -> Fit:
        if index := file.view(_index):
            some = index.annotations(next(iter(index.rows), 0))
        elif has_keys(file.json, "images", "annotations"):
            some = file.json["annotations"]
        else:
            return Fit.NO
        return Fit.NO if has_keys(first(some), "caption") else Fit.SURE

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._index = index = file.view(_index)  # for reading; a change has the whole file parsed
        self._images = index.images if index else file.json["images"]
        categories = index.categories if index else file.json.get("categories", [])
        self._categories = {category["id"]: category for category in categories}
        self._emptied: list[Annotation] = []
        if unlisted := (index.rows if index else self._annotations).keys() - {image["id"] for image in self._images}:
            self.remarks.append(f"has annotations for {len(unlisted)} image ids that `images` does not list")

    def pictures(self, frames: Sequence[Picture]) -> list[Picture]:
        return [
            Picture(str(image["file_name"]), image["id"], size=stated_size(image.get("width"), image.get("height")))
            for image in self._images
        ]

    def points(self, picture: Picture) -> Points:
        annotations = self._index.annotations(picture.key) if self._index else self._annotations.get(picture.key, [])
        return self._points(self._places(annotations))

    def change(self, picture: Picture, changes: Changes) -> None:
        places = self._places(self._annotations[picture.key])
        changes = changes.refiled(lambda at: _is_pose(places[at][0]))
        for at, point in changes.moved.items():
            self._move(*places[at], point, changes.before.xy[at].tolist())
        for at, point in changes.renamed.items():
            annotation, joint = places[at]
            annotation["category_id"] = self._category(point.label or UNNAMED, boxes=joint is None)["id"]
        for at, point in changes.altered.items():
            _alter(*places[at], point)
        for annotation, joint in (places[at] for at in changes.deleted):
            if joint is not None and _is_pose(annotation):
                _set_joint(annotation, joint, [0, 0, 0])
            else:
                self._emptied.append(annotation)
        poses = [annotation for annotation in self._annotations[picture.key] if _is_pose(annotation)]
        instances = {whole_number(pose.get("id")): pose for pose in poses}
        singles = [
            name for name, place in zip(labels_of(changes.before), places, strict=True) if not _is_pose(place[0])
        ]
        label, size = commonest(singles, self._usual_label), changes.usual_size
        for point in changes.added:
            if not self._add_joint(picture, point, instances, changes):
                sized = point if point.has_size else point._replace(size=size)
                self._add_single(picture, sized._replace(label=point.label or label))

    def to_bytes(self) -> bytes:
        remove((self.file.json["annotations"], annotation) for annotation in self._emptied)
        return super().to_bytes()

    def other_shapes(self) -> int:
        groups = map(self._index.annotations, self._index.rows) if self._index else self._annotations.values()
        return sum(bool(one.get("segmentation")) + _is_pose(one) for group in groups for one in group)

    def skeleton(self) -> Skeleton | None:
        kinds = [one for one in self._categories.values() if len(one.get("keypoints") or []) > 1]
        return Skeleton.joined([_skeleton(category) for category in kinds])

    def expect(self, everything: Iterable[Points]) -> None:
        """Named points that share an instance become poses, which need their joints declared."""
        joints: dict[str, None] = {}
        for points in everything:
            if points.label is not None and points.instance is not None:
                joints |= dict.fromkeys(points.label[(points.instance >= 0) & (points.label != "")])
        if len(joints) > 1:
            self._declare({"name": _POSE, "keypoints": list(joints), "skeleton": []})

    def admit(self, picture: Picture) -> Picture:
        width, height = picture.size or (0, 0)
        image = {"id": next(self._image_ids), "file_name": picture.image, "width": width, "height": height}
        self.file.json["images"].append(image)
        return replace(picture, key=image["id"])

    def _places(self, annotations: Iterable[Annotation]) -> list[Place]:
        places: list[Place] = []
        for annotation in annotations:
            if not (keypoints := annotation.get("keypoints")):
                if annotation.get("bbox") and not annotation.get("iscrowd"):
                    places.append((annotation, None))
                continue
            if len(keypoints) % 3:
                raise self.file.error(f"annotation {annotation.get('id')}: keypoints are not triples of x, y, v")
            for joint in range(len(keypoints) // 3):
                if keypoints[3 * joint + 2] > 0:
                    places.append((annotation, joint))
        return places

    def _points(self, places: list[Place]) -> Points:
        """A lone keypoint or a box takes its category's name and its box's size; a joint has its own name."""
        names = {key: str(category.get("name", "")) for key, category in self._categories.items()}
        found = []
        for annotation, joint in places:
            left, top, width, height = annotation.get("bbox") or (0, 0, 0, 0)
            if joint is None:
                x, y, flag = left + width / 2, top + height / 2, nan
            else:
                x, y, flag = annotation["keypoints"][3 * joint : 3 * joint + 3]
            track = whole_number(annotation["track_id"]) if "track_id" in annotation else -1
            extra = attributes(annotation["attributes"]) if "attributes" in annotation else NO_EXTRA
            if joint is not None and len(annotation["keypoints"]) > 3:
                label, instance = self._joint_names(annotation)[joint], whole_number(annotation.get("id"))
                found.append((x, y, label, instance, track, NO_SIZE, flag, extra))
            else:
                size = (width, height) if width or height else NO_SIZE
                found.append((x, y, names.get(annotation.get("category_id"), ""), -1, track, size, flag, extra))
        return collect(self.file, found, lambda row: f"annotation {places[row][0].get('id')}")

    def _joint_names(self, annotation: Annotation) -> list[str]:
        names = self._categories.get(annotation.get("category_id"), {}).get("keypoints") or []
        joints = len(annotation["keypoints"]) // 3
        return names if len(names) == joints else [str(joint) for joint in range(joints)]

    def _move(self, annotation: Annotation, joint: int | None, point: Point, old: list[float]) -> None:
        if joint is not None:
            annotation["keypoints"][3 * joint : 3 * joint + 2] = number(point.x), number(point.y)
        if not _is_pose(annotation) and (box := annotation.get("bbox")):
            box[:2] = number(round(box[0] + point.x - old[0], 9)), number(round(box[1] + point.y - old[1], 9))

    def _add_joint(self, picture: Picture, point: Point, poses: dict[int, Annotation], changes: Changes) -> bool:
        """Put a point in the pose that lacks it, or in a new pose. False if it is no joint."""
        if not point.label:
            return False
        candidates = {point.instance: poses[point.instance]} if point.instance in poses else poses
        vacant = {
            (instance, joint): (instance, name)
            for instance, pose in candidates.items()
            for joint, name in enumerate(self._joint_names(pose))
            if name == point.label and not pose["keypoints"][3 * joint + 2]
        }
        if (place := changes.vacancy(point, vacant)) is None:
            kinds = [one for one in self._categories.values() if len(one.get("keypoints") or []) > 1]
            if (category := next((one for one in kinds if point.label in one["keypoints"]), None)) is None:
                return False
            pose = self._annotate(picture, category, point._replace(size=(0, 0)))
            pose |= {"keypoints": [0] * 3 * len(category["keypoints"]), "num_keypoints": 0}
            instance = point.instance if point.instance >= 0 and point.instance not in poses else -1 - len(poses)
            poses[instance] = pose
            place = instance, category["keypoints"].index(point.label)
        pose = poses[place[0]]
        _set_joint(pose, place[1], _triple(point))
        if whole_number(pose.get("id")) >= self._first_new_id:  # a new pose has the box that its joints span
            joints = np.reshape(pose["keypoints"], (-1, 3))
            xy = joints[joints[:, 2] > 0, :2]
            pose["bbox"] = [*xy.min(axis=0).tolist(), *np.ptp(xy, axis=0).tolist()]
            pose["area"] = pose["bbox"][2] * pose["bbox"][3]
        return True

    def _add_single(self, picture: Picture, point: Point) -> None:
        if not point.has_size:
            point = point._replace(size=NEW_BOX if self._boxes_only else (0, 0))
        annotation = self._annotate(picture, self._category(point.label, boxes=self._boxes_only), point)
        if not self._boxes_only:
            annotation["keypoints"], annotation["num_keypoints"] = _triple(point), 1

    def _annotate(self, picture: Picture, category: dict[str, Any], point: Point) -> Annotation:
        width, height = point.size
        annotation = {
            "id": next(self._annotation_ids),
            "image_id": picture.key,
            "category_id": category["id"],
            "bbox": [point.x - width / 2, point.y - height / 2, width, height],
            "area": width * height,
            "iscrowd": 0,
        }
        if point.track >= 0:
            annotation["track_id"] = point.track
        if point.extra:
            annotation["attributes"] = dict(point.extra)
        self.file.json["annotations"].append(annotation)
        return annotation

    def _category(self, name: str, *, boxes: bool) -> dict[str, Any]:
        for category in self._categories.values():
            if category.get("name") == name and (boxes or len(category.get("keypoints") or []) < 2):
                return category
        return self._declare({"name": name} if boxes else {"name": name, "keypoints": [name], "skeleton": []})

    def _declare(self, category: dict[str, Any]) -> dict[str, Any]:
        category = {"id": max([0, *map(whole_number, self._categories)]) + 1, "supercategory": ""} | category
        self._categories[category["id"]] = category
        self.file.json.setdefault("categories", []).append(category)
        return category

    @cached_property
    def _annotations(self) -> dict[Any, list[Annotation]]:
        """Those that the file had, by image."""
        by_image = defaultdict(list)
        for annotation in self.file.json["annotations"]:
            by_image[annotation["image_id"]].append(annotation)
        return by_image

    @cached_property
    def _usual_label(self) -> str:
        plain = [one["name"] for one in self._categories.values() if len(one.get("keypoints") or []) < 2]
        return plain[0] if len(plain) == 1 and any(self._annotations.values()) else UNNAMED

    @cached_property
    def _boxes_only(self) -> bool:
        read = [annotation for annotations in self._annotations.values() for annotation in annotations]
        return bool(read) and not any(annotation.get("keypoints") for annotation in read)

    @cached_property
    def _first_new_id(self) -> int:
        read = (annotation for annotations in self._annotations.values() for annotation in annotations)
        return max([0, *(whole_number(annotation.get("id")) for annotation in read)]) + 1

    @cached_property
    def _annotation_ids(self) -> "count[int]":
        return count(self._first_new_id)

    @cached_property
    def _image_ids(self) -> "count[int]":
        return count(max([0, *(whole_number(image["id"]) for image in self.file.json["images"])]) + 1)


def _is_pose(annotation: Annotation) -> bool:
    return len(annotation.get("keypoints") or ()) > 3


def _skeleton(category: dict[str, Any]) -> Skeleton:
    edges = [(whole_number(one), whole_number(other)) for one, other in links(category.get("skeleton"))]
    ends = {end for edge in edges for end in edge}
    names = dict(enumerate(map(str, category["keypoints"]), 0 if 0 in ends else 1))  # COCO counts from 1; not all do
    fitting = edges if ends <= names.keys() else []  # CrowdPose carries COCO's edges, for other joints
    return Skeleton.of(names.values(), [(names[one], names[other]) for one, other in fitting], (), *COCO_FLAGS)


def _alter(annotation: Annotation, joint: int | None, point: Point) -> None:
    if joint is not None:
        _set_joint(annotation, joint, _triple(point))
    if point.track >= 0:
        annotation["track_id"] = point.track
    if point.has_size and not _is_pose(annotation):
        width, height = point.size
        if [width, height] != (annotation.get("bbox") or [])[2:]:
            box = (point.x - width / 2, point.y - height / 2, width, height)
            annotation["bbox"] = [number(round(value, 9)) for value in box]
            if not annotation.get("segmentation"):  # whose area it would be
                annotation["area"] = width * height


def _triple(point: Point) -> list[float]:
    flag = HIDDEN if point.visibility < VISIBLE else VISIBLE
    return [number(point.x), number(point.y), flag]


def _set_joint(pose: Annotation, joint: int, triple: list[float]) -> None:
    gained = (triple[2] > 0) - (pose["keypoints"][3 * joint + 2] > 0)
    pose["keypoints"][3 * joint : 3 * joint + 3] = triple
    if "num_keypoints" in pose:  # CrowdPose leaves its last two joints out of this count
        pose["num_keypoints"] = max(pose["num_keypoints"] + gained, 0)
