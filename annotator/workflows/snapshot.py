"""The labels as training takes them, frozen so that edits may go on."""

from collections import Counter
from contextlib import suppress
from functools import partial

import numpy as np

from annotator.errors import InputError
from annotator.imaging.decoding import image_size
from annotator.labels.edits import BY_HAND, Change, Verdict
from annotator.labels.findings import Kind
from annotator.learning.examples import Example
from annotator.workflows.checking import can_audit, nothing_usable
from annotator.workflows.workspace import Workspace


def snapshot(workspace: Workspace) -> list[Example]:
    """Every labelled image that can be read and is not in a locked folder."""
    usable = [name for name in workspace.names if can_audit(workspace, name)]
    free = [name for name in usable if not workspace.is_locked(name)]
    if usable and not free:
        raise InputError(f"{workspace.dataset.root}: every labelled image is in a locked folder. Unlock one to train.")
    examples = []
    for name in free:
        with suppress(InputError), workspace.noting_problems(name):
            image_size(workspace.image_file(name))  # tells most broken images, at no cost
            examples.append(_example(workspace, name))
    if not examples:
        raise nothing_usable(workspace, "train on")
    return examples


def _example(workspace: Workspace, name: str) -> Example:
    region = workspace.dataset.read_region(workspace.sample(name))
    with workspace.lock:
        log, points = workspace.log, workspace.points(name)
        rejected = [made.finding for _, made in log.decisions_on(name) if made.verdict == Verdict.REJECTED]
        unseen = {step for step, made in log.decisions_on(name) if made.bulk}
        # A point is trusted if a person put it where it is, or said that it is right. Bulk accepts and whole images
        # of proposals are the model's own word, and trusting them would teach it only what it believes already.
        changes = [(step, change) for step, change in log.history(name).changes if log.in_force(step)]
        added = Counter(step for step, change in changes if change.before is None and change.cause == BY_HAND)
        trusted = [
            change.point_id
            for step, change in changes
            if step not in unseen and added[step] <= 1 and change.cause != Kind.MISMATCH and _placed(change)
        ]
        trusted += [finding.point_id for finding in rejected if finding.point_id is not None]
        trusted += [finding.partner_id for finding in rejected if finding.partner_id is not None]
        return Example(
            name,
            partial(workspace.decode, name),
            points.xy,
            trusted=np.isin(points.ids, trusted),
            done=workspace.is_done(name),
            cleared=np.array([(one.x, one.y) for one in rejected if one.kind == Kind.MISSING]).reshape(-1, 2),
            ignore=workspace.regions(name),
            region=region,
        )


def _placed(change: Change) -> bool:
    return change.after is not None and (change.before is None or change.before.place != change.after.place)
