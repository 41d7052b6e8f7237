"""Changing points and marks. Each call is one step, saved before it returns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from annotator.errors import InputError
from annotator.labels.edits import BY_HAND, Change, Edit, Mark, MarkKind, PointState, states_of
from annotator.project.history import Import, net
from annotator.project.log import Action
from annotator.workflows.events import Topic
from annotator.workflows.ranking import Entry

if TYPE_CHECKING:
    from annotator.workflows.workspace import Workspace


class Undone(NamedTuple):
    """What an undo or a redo did, and where to look."""

    title: str
    image: str | None
    place: tuple[float, float] | None
    entry: Entry | None  # the finding that is open again


class Editor:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace

    def add(self, name: str, xy: ArrayLike, label: str = "") -> np.ndarray:
        """Returns the new points' ids."""
        with self._workspace.lock:
            self._workspace.points(name)  # merging a changed file may use up ids
            changes = additions(name, self._workspace.log.history(name).next_id, xy, label)
            self.commit(Edit(f"Add {_points(changes)}", changes))
        return np.array([change.point_id for change in changes], np.int64)

    def move(self, name: str, ids: ArrayLike, xy: ArrayLike) -> None:
        with self._workspace.lock:
            targets = zip(self._existing(name, ids), places(xy), strict=True)
            changes = net(
                Change(name, point_id, state, state._replace(x=x, y=y)) for (point_id, state), (x, y) in targets
            )
            self.commit(Edit(f"Move {_points(changes)}", changes))

    def delete(self, name: str, ids: ArrayLike) -> None:
        with self._workspace.lock:
            changes = net(Change(name, point_id, state, None) for point_id, state in self._existing(name, ids))
            self.commit(Edit(f"Delete {_points(changes)}", changes))

    def set_class(self, name: str, ids: ArrayLike, label: str) -> None:
        with self._workspace.lock:
            existing = self._existing(name, ids)
            changes = net(Change(name, point_id, state, state._replace(label=label)) for point_id, state in existing)
            self.commit(Edit(f"Set the class of {_points(changes)}", changes))

    def set_regions(self, name: str, polygons: Sequence[ArrayLike]) -> None:
        """The regions to ignore: they get no findings, and training does not look at them."""
        corners = [places(polygon) for polygon in polygons]
        if any(len(polygon) < 3 for polygon in corners):
            raise InputError(f"{name}: a region to ignore needs at least three corners")
        self._mark("Change the regions to ignore", Mark(MarkKind.REGIONS, name, corners))

    def set_done(self, name: str, done: bool = True) -> None:
        self._mark("Mark an image done" if done else "Reopen an image", Mark(MarkKind.DONE, name, bool(done)))

    def set_locked(self, folder: str, locked: bool = True) -> None:
        """A locked folder, with those inside it, is kept from training and from bulk accepts."""
        folder = "/".join(part for part in folder.split("/") if part not in ("", "."))
        if locked and folder and not any(name.startswith(f"{folder}/") for name in self._workspace.names):
            raise InputError(f"{folder}: the data set has no images in such a folder")
        self._mark("Lock a folder" if locked else "Unlock a folder", Mark(MarkKind.LOCKED, folder, bool(locked)))

    @property
    def undo_title(self) -> str | None:
        return self._title(self._workspace.log.undoable)

    @property
    def redo_title(self) -> str | None:
        return self._title(self._workspace.log.redoable)

    def undo(self) -> Undone | None:
        with self._workspace.lock:
            log = self._workspace.log
            return self._reverse("undo", log.undoable[-1], log.undoable[-1]) if log.undoable else None

    def redo(self) -> Undone | None:
        with self._workspace.lock:
            log = self._workspace.log
            return self._reverse("redo", log.redoable[-1], log.undo_of(log.redoable[-1])) if log.redoable else None

    def commit(self, edit: Edit, action: Action = "do", target: int | None = None) -> None:
        """Save a step and then make it. The caller holds the workspace's lock."""
        workspace = self._workspace
        workspace.require_writer()
        if action == "do" and not (edit.changes or edit.decisions or edit.marks):
            return
        queue = workspace.queue  # loaded first, because loading it applies whatever the log holds
        labels = {name: workspace.labels.of(name) for name in edit.images()}
        untouched = {name: labels[name].file for name in labels if workspace.log.history(name).imported is None}
        imports = {name: Import(file.points, file.digest) for name, file in untouched.items()}
        workspace.log.append(edit, imports, action, target)
        changes = defaultdict(list)
        for change in edit.changes:
            changes[change.image].append(change)
        for name in changes:
            workspace.labels.apply(name, labels[name], changes[name])
        queue.follow(edit, undone=action == "undo")
        if changes:
            workspace.announce(Topic.POINTS, changes)
        if edit.marks:
            workspace.announce(Topic.MARKS, labels)
        if labels:
            workspace.announce(Topic.FINDINGS, labels)

    def _reverse(self, action: Action, target: int, last_made: int) -> Undone:
        """Take back the changes of step `last_made`, from wherever the points are now."""
        workspace = self._workspace
        edit = workspace.log.edit_of(target)
        if gone := [name for name in edit.images() if not workspace.has_image(name)]:
            raise InputError(f"{gone[0]}: is no longer in the data set. Put it back to {action} “{edit.title}”.")
        per_image = defaultdict(list)
        for change in edit.changes if last_made == target else workspace.log.edit_of(last_made).changes:
            per_image[change.image].append(change)
        changes = []
        for name, made in per_image.items():
            now = states_of(workspace.points(name), [change.point_id for change in made])
            changes += net(old._replace(before=state, after=old.before) for old, state in zip(made, now, strict=True))
        self.commit(replace(edit, changes=changes), action, target)

        images = edit.images()
        if len(edit.decisions) == 1:
            finding = edit.decisions[0].finding
            return Undone(edit.title, finding.image, (finding.x, finding.y), workspace.queue.find(finding))
        state = changes[0].after or changes[0].before if changes and len(images) == 1 else None
        return Undone(edit.title, images[0] if len(images) == 1 else None, state.place if state else None, None)

    def _mark(self, title: str, mark: Mark) -> None:
        with self._workspace.lock:
            if (self._workspace.log.mark(mark.kind, mark.target) or None) != (mark.value or None):
                self.commit(Edit(title, marks=[mark]))

    def _existing(self, name: str, ids: ArrayLike) -> list[tuple[int, PointState]]:
        wanted = np.asarray(ids, np.int64).ravel().tolist()
        states = states_of(self._workspace.points(name), wanted)
        if None in states:
            raise InputError(f"{name}: has no point {wanted[states.index(None)]}")
        return list(zip(wanted, filter(None, states), strict=True))

    def _title(self, steps: list[int]) -> str | None:
        with self._workspace.lock:
            return self._workspace.log.steps[steps[-1]].title if steps else None


def places(xy: ArrayLike) -> list[list[float]]:
    pairs = np.asarray(xy, np.float64).reshape(-1, 2)
    if not np.isfinite(pairs).all():
        raise InputError("A point's x and y must be finite numbers")
    return pairs.tolist()


def additions(name: str, first_id: int, xy: ArrayLike, label: str = "", cause: str = BY_HAND) -> list[Change]:
    numbered = enumerate(places(xy), first_id)
    return [Change(name, point_id, None, PointState(x, y, label), cause) for point_id, (x, y) in numbered]


def _points(changes: Sequence[Change]) -> str:
    return "a point" if len(changes) == 1 else f"{len(changes):,} points"
