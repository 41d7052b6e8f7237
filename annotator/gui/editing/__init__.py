"""Turns the view's gestures and the editing commands into saved edits, as each task needs them."""

from annotator.gui.editing.boxes import BoxEditing
from annotator.gui.editing.joints import JointEditing
from annotator.gui.editing.points import Editing
from annotator.gui.sketches.boxes import Boxes
from annotator.gui.sketches.poses import Poses
from annotator.gui.stage import Stage


def editing_for(stage: Stage) -> Editing:
    sketch = stage.view.sketch
    if isinstance(sketch, Poses):
        return JointEditing(stage, sketch)
    return BoxEditing(stage) if isinstance(sketch, Boxes) else Editing(stage)
