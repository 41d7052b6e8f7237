"""A process is killed at a random moment while it edits."""

import os
import random
import subprocess
import sys
import time

from annotator.workflows.history import decisions
from annotator.workflows.workspace import Workspace

KILLS = int(os.environ.get("ANNOTATOR_KILLS", 20))

EDITOR = """
import sys
import numpy as np
from annotator.labels.findings import Finding, ImageAudit, Kind
from annotator.workflows.workspace import Workspace

workspace = Workspace.open(sys.argv[1])
while True:
    count = len(workspace.points("a.png"))
    finding = Finding("a.png", Kind.MISSING, 100.0 * count, 0.0, 1.0, 8.0, "")
    workspace.queue.put("a.png", ImageAudit((finding,), np.ones(count), count, 1.0))
    assert workspace.review.accept(workspace.queue.view()[0])
    print(count + 1, flush=True)
"""


def test_every_acknowledged_accept_survives_whole(folder):
    rng = random.Random(0)
    for _ in range(KILLS):
        with subprocess.Popen([sys.executable, "-c", EDITOR, folder], stdout=subprocess.PIPE, text=True) as editor:
            first = editor.stdout.readline()
            time.sleep(rng.uniform(0, 0.03))
            editor.kill()
            acknowledged = int((first + editor.stdout.read()).split()[-1])
        with Workspace.open(folder) as workspace:
            count = len(workspace.points("a.png"))
            assert not workspace.read_only, "the dead process still holds the project"
            assert acknowledged <= count <= acknowledged + 1
            assert len(decisions(workspace)) == count - 6, "a point was saved without its decision, or the reverse"
            assert all(map(workspace.review.stands, workspace.queue.view()))
