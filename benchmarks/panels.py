"""Times the contact sheet, the overview, the spot check and the report, on 5,000 images with 200,000 findings.

xvfb-run -s "-screen 0 1920x1080x24" python benchmarks/panels.py
"""

import os
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from window import LEFT, Times, made_up_findings, opened, report, rng, timed

from annotator.gui.window import MainWindow
from annotator.scenes.crowd import crowd_scene
from annotator.workflows.queue import Filter
from annotator.workflows.report import write_report
from annotator.workflows.workspace import Workspace


def many_images(folder: Path) -> Path:
    """Of 1024×768, so that each crop on a page needs an image of its own decoded."""
    folder.mkdir()
    cv2.imwrite(str(folder / "0.jpg"), crowd_scene(rng, 1024, 768).pixels[..., ::-1])
    for number in range(5000):
        if number:
            (folder / f"{number}.jpg").hardlink_to(folder / "0.jpg")
        np.savetxt(folder / f"{number}.txt", rng.random((60, 2)) * (1010, 760), fmt="%.1f")
    with Workspace.open(folder) as workspace:
        made_up_findings(workspace, 40)
    return folder


def time_pages(window: MainWindow) -> Times:
    desk, times = window.desk, {}
    desk.session.background.pause()
    for page in ("overview", "spot_check", "sheet"):
        times[f"first turn to the {page.replace('_', ' ')}"] = [timed(partial(desk.turn_to, page))]
    sheet, spot = desk.panels["sheet"], desk.panels["spot_check"]
    times["the sheet's first crops, all there"] = [timed(lambda: None, sheet.accept.isEnabled, rest=0)]
    strike = partial(QTest.keyClick, sheet, Qt.Key.Key_X)
    times["strike out a finding"] = [timed(strike) for _ in range(10)]
    accept = partial(QTest.keyClick, sheet, Qt.Key.Key_Return)
    title = f"accept a page of {len(sheet.grid.tiles)}, to the next one"
    times[title] = [timed(accept, sheet.accept.isEnabled, rest=1.5) for _ in range(5)]
    desk.turn_to("overview")
    times["refresh the overview"] = [timed(desk.panels["overview"].refresh) for _ in range(10)]
    desk.turn_to("spot_check")
    times["start a spot check"] = [timed(partial(QTest.mouseClick, spot.start, LEFT), lambda: spot.view.shown)]
    following = partial(QTest.keyClick, spot, Qt.Key.Key_Return)
    times["next patch, saved"] = [timed(following, lambda: spot.view.shown) for _ in range(10)]
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME"), scratch)
        with opened(many_images(Path(scratch, "many"))) as window:
            times = time_pages(window)
            workspace = window.desk.session.workspace
            accepted = workspace.review.accept_all(workspace.review.plan(Filter(min_confidence=0.97)))
            write = partial(write_report, workspace, Path(scratch, "report.html"))
            times[f"write the report, with {accepted:,} changes"] = [timed(write, rest=1)]
        report("5,000 images and 200,000 findings", times, {})


if __name__ == "__main__":
    main()
