"""A small data set on a grid, and findings for it that need no model."""

import numpy as np
import pytest
from PIL import Image

from annotator.labels.findings import Finding, ImageAudit, Kind
from annotator.workflows.workspace import Workspace

GRID = [(x, y) for y in (20.0, 60.0) for x in (20.0, 60.0, 100.0)]  # ids 0 to 5


@pytest.fixture
def folder(tmp_path):
    """a.png, b.png and test/c.png have the grid's points; bare.png has no labels."""
    root = tmp_path / "set"
    (root / "test").mkdir(parents=True)
    for shade, name in enumerate(("a", "b", "test/c", "bare")):
        Image.new("RGB", (160, 120), (shade, 0, 0)).save(root / f"{name}.png")
        if name != "bare":
            np.savetxt(root / f"{name}.txt", GRID, fmt="%g")
    return root


@pytest.fixture
def reopen(folder):
    """Closes the workspace that it last opened, and opens another."""
    opened = []

    def again(path=folder, **options):
        if opened:
            opened.pop().close()
        opened.append(Workspace.open(path, **options))
        return opened[-1]

    yield again
    if opened:
        opened.pop().close()


@pytest.fixture
def workspace(reopen):
    return reopen()


class Finder:
    """Makes findings on the grid, and hands them to a workspace as an audit would."""

    def missing(self, x, y, score=2.0, image="a.png", **more):
        return Finding(image, Kind.MISSING, x, y, score, 20.0, "nobody labelled this", **more)

    def on(self, kind, point_id, score=2.0, image="a.png", **more):
        return Finding(image, Kind(kind), *GRID[point_id], score, 20.0, "this looks wrong", point_id, **more)

    def mismatch(self, score=5.0, image="a.png", **more):
        return Finding(image, Kind.MISMATCH, 80.0, 60.0, score, 20.0, "these labels do not fit", **more)

    def audit(self, workspace, findings, image="a.png"):
        points = workspace.points(image)
        return ImageAudit(tuple(findings), np.linspace(0.5, 1, len(points), dtype=np.float32), 7.0, 0.9)

    def put(self, workspace, *findings):
        for image in dict.fromkeys(finding.image for finding in findings):
            own = [finding for finding in findings if finding.image == image]
            workspace.queue.put(image, self.audit(workspace, own, image))
        return [workspace.queue.find(finding) for finding in findings]


@pytest.fixture
def finder():
    return Finder()
