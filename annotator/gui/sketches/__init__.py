"""How the labels of each task, and their findings, are drawn: in the view and on every crop."""

from annotator.gui.sketches.boxes import Boxes
from annotator.gui.sketches.plain import Sketch
from annotator.gui.sketches.poses import Poses
from annotator.labels.task import Task
from annotator.workflows.workspace import Workspace


def sketch_for(workspace: Workspace) -> Sketch:
    if workspace.task is Task.KEYPOINTS and workspace.skeleton:
        return Poses(workspace.skeleton)
    return Boxes() if workspace.task is Task.TRACKS else Sketch()
