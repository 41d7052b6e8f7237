"""With the shipped model, on small generated crowds."""

import os

import numpy as np
import pytest

from annotator.errors import CancelledError
from annotator.labels.findings import Kind
from annotator.workflows.auditing import audit
from annotator.workflows.queue import Filter


def audited_now(workspace):
    """How many images an audit had to look at."""
    reports = []
    audit(workspace, on_progress=reports.append)
    return max(len(reports) - 1, 0)


def test_an_audit_resumes_and_then_touches_only_what_changed(reopen, crowd_folder):
    def stop_after_one(progress):
        if progress.done == 1:
            raise CancelledError

    with pytest.raises(CancelledError):
        audit(reopen(crowd_folder), on_progress=stop_after_one)
    assert audited_now(reopen(crowd_folder)) == 3
    for path in crowd_folder.glob("crowd_*"):
        os.utime(path, (1, 1))
    assert audited_now(reopen(crowd_folder)) == 0
    reopen(crowd_folder).edit.delete("crowd_1.jpg", 0)
    np.savetxt(crowd_folder / "crowd_2.txt", np.loadtxt(crowd_folder / "crowd_2.txt")[1:])
    assert audited_now(reopen(crowd_folder)) == 2


def test_a_mismatch_is_one_finding_and_rejecting_it_brings_the_ordinary_ones(reopen, crowd_folder):
    xy = np.loadtxt(crowd_folder / "crowd_1.txt")
    np.savetxt(crowd_folder / "crowd_1.txt", (384, 288) - xy)
    workspace, own = reopen(crowd_folder), Filter(image="crowd_1.jpg")
    audit(workspace)
    (entry,) = workspace.queue.view(own)
    assert entry.finding.kind == Kind.MISMATCH
    workspace.review.reject(entry)
    audit(workspace)
    kinds = [other.finding.kind for other in workspace.queue.view(own)]
    assert kinds
    assert Kind.MISMATCH not in kinds
    assert workspace.edit.undo().entry.finding == entry.finding
    assert len(workspace.queue.view(own)) == 1
