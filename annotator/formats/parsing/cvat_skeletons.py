"""The skeleton labels that a CVAT file declares."""

import re
from html import unescape
from xml.etree.ElementTree import Element

from annotator.labels.skeleton import COCO_FLAGS, Skeleton

_SHAPE = re.compile(r"<(circle|line)\b([^<>]*)>")
_DATUM = re.compile(r'data-([\w-]{1,20})="([^"]*)"')


def declared_skeletons(root: Element) -> dict[str, Skeleton]:
    """By the label's name. The joints are labels of their own, and the edges are lines in a drawing."""
    labels, skeletons = root.findall("meta/*/labels/label"), {}
    for label in labels:
        if label.findtext("type") == "skeleton":
            name = label.findtext("name", "")
            drawn = [(tag, dict(_DATUM.findall(rest))) for tag, rest in _SHAPE.findall(label.findtext("svg", ""))]
            nodes = {
                data.get("node-id"): unescape(data.get("label-name", "")) for tag, data in drawn if tag == "circle"
            }
            lines = [data for tag, data in drawn if tag == "line"]
            edges = [(nodes.get(line.get("node-from"), ""), nodes.get(line.get("node-to"), "")) for line in lines]
            joints = [part.findtext("name", "") for part in labels if part.findtext("parent") == name]
            skeletons[name] = Skeleton.of(joints or nodes.values(), edges, (), *COCO_FLAGS)
    return skeletons
