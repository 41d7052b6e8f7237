"""Random edits, decisions, undos, write-backs and restarts, against undo by copying everything."""

import tempfile
from copy import deepcopy
from math import dist
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from PIL import Image

from annotator.labels.findings import Finding, ImageAudit, Kind
from annotator.workflows.workspace import Workspace

NAME = "a.png"
PLACES = st.tuples(st.integers(0, 12), st.integers(0, 3)).map(lambda cell: (cell[0] * 7.0, cell[1] * 7.0))
PICKS = st.integers(0, 1000)


class Session(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        Image.new("RGB", (100, 100)).save(self.folder / NAME)
        self.now = {"points": {0: (7.0, 7.0), 1: (7.0, 7.0), 2: (49.0, 14.0)}, "rejected": []}
        np.savetxt(self.folder / "a.txt", list(self.now["points"].values()), fmt="%g")
        self.past, self.future = [], []
        self.workspace = Workspace.open(self.folder)

    def teardown(self):
        self.workspace.close()
        self.scratch.cleanup()

    def step(self):
        self.past.append(deepcopy(self.now))
        self.future.clear()
        return self.now["points"]

    def some_id(self, pick):
        return sorted(self.now["points"])[pick % len(self.now["points"])]

    def some_entry(self, pick):
        view = self.workspace.queue.view()
        return view[pick % len(view)]

    @rule(place=PLACES)
    def add(self, place):
        self.step()[int(self.workspace.edit.add(NAME, place)[0])] = place

    @precondition(lambda self: self.now["points"])
    @rule(pick=PICKS, place=PLACES)
    def move(self, pick, place):
        self.workspace.edit.move(NAME, point := self.some_id(pick), place)
        if self.now["points"][point] != place:
            self.step()[point] = place

    @precondition(lambda self: self.now["points"])
    @rule(pick=PICKS)
    def delete(self, pick):
        self.workspace.edit.delete(NAME, point := self.some_id(pick))
        del self.step()[point]

    @rule(missing=st.lists(PLACES, max_size=3), fix=PLACES)
    def audit(self, missing, fix):
        findings = [Finding(NAME, Kind.MISSING, *place, 1.0, 16.0, "") for place in missing]
        for point, place in self.now["points"].items():
            kind = Kind.SHIFTED if point % 2 else Kind.STRAY
            findings.append(Finding(NAME, kind, *place, 1.0, 16.0, "", point, fix=fix if point % 2 else None))
        self.workspace.queue.put(NAME, ImageAudit(tuple(findings), np.ones(len(self.now["points"])), 3.0, 1.0))

    @precondition(lambda self: len(self.workspace.queue.view()))
    @rule(pick=PICKS)
    def accept(self, pick):
        entry = self.some_entry(pick)
        assert self.workspace.review.accept(entry)
        assert not self.workspace.review.accept(entry)
        points, finding = self.step(), entry.finding
        if finding.kind == Kind.MISSING:
            points[int(self.workspace.points(NAME).ids.max())] = (finding.x, finding.y)
        elif finding.kind == Kind.SHIFTED:
            points[finding.point_id] = finding.fix
        else:
            del points[finding.point_id]

    @precondition(lambda self: len(self.workspace.queue.view()))
    @rule(pick=PICKS)
    def reject(self, pick):
        entry = self.some_entry(pick)
        assert self.workspace.review.reject(entry)
        self.step()
        self.now["rejected"].append(entry.finding)

    @rule()
    def undo(self):
        assert bool(self.workspace.edit.undo()) == bool(self.past)
        if self.past:
            self.future.append(self.now)
            self.now = self.past.pop()

    @rule()
    def redo(self):
        assert bool(self.workspace.edit.redo()) == bool(self.future)
        if self.future:
            self.past.append(self.now)
            self.now = self.future.pop()

    @precondition(lambda self: self.now["points"])
    @rule()
    def write_back(self):
        np.savetxt(self.folder / "a.txt", self.workspace.points_of(self.workspace.sample(NAME)).xy, fmt="%g")
        self.workspace.reload()

    @rule(crash=st.booleans())
    def restart(self, crash):
        if crash:
            self.workspace.cache.close()
        self.workspace.close()
        self.workspace = Workspace.open(self.folder)

    @invariant()
    def the_points_agree(self):
        points = self.workspace.points(NAME)
        assert dict(zip(points.ids.tolist(), map(tuple, points.xy.tolist()), strict=True)) == self.now["points"]

    @invariant()
    def the_queue_holds_only_what_can_be_accepted(self):
        for entry in self.workspace.queue.view():
            assert self.workspace.review.stands(entry)
            finding = entry.finding
            for rejected in self.now["rejected"]:
                if (rejected.kind, rejected.point_id) == (finding.kind, finding.point_id):
                    assert finding.kind == Kind.MISSING
                    assert dist((finding.x, finding.y), (rejected.x, rejected.y)) > 8


TestRandomSessions = Session.TestCase
TestRandomSessions.settings = settings(
    max_examples=25, stateful_step_count=40, deadline=None, database=None, derandomize=True
)
