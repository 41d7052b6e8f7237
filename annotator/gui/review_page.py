"""The page where findings are reviewed: the image in the middle, the images on the left, the queue on the right."""

from dataclasses import replace

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow, QWidget

from annotator.gui.editing import Editing
from annotator.gui.finding_bar import FindingBar
from annotator.gui.image_list import ImageList
from annotator.gui.overlays import Overlays
from annotator.gui.queue_panel import QueuePanel
from annotator.gui.reviewing import Reviewing
from annotator.gui.session import Session
from annotator.gui.stage import Stage
from annotator.gui.view.editor import Editor
from annotator.gui.view.insets import Minimap, Tones
from annotator.gui.widgets import column, counted, dock
from annotator.labels.findings import Kind
from annotator.workflows.overview import Overview

NUDGE = 2  # logical pixels on screen for each press of an arrow key; five times that with Shift
_ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}


class ReviewPage(QMainWindow):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setWindowFlags(Qt.WindowType.Widget)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self._session = session
        self.view = Editor()
        self.minimap = Minimap(self.view)
        self.tones = Tones(self.view)
        self.stage = Stage(session, self.view)
        self.editing = Editing(session, self.view)
        self.overlays = Overlays(self.stage)
        self.reviewing = Reviewing(self.stage)
        self.bar = FindingBar(self.stage, self.reviewing, self.overlays)
        self.images = ImageList(session, self.editing)
        self.findings = QueuePanel(session, self.reviewing)

        middle = QWidget()
        middle.setLayout(column(self.view, self.bar, gap=0))
        self.setCentralWidget(middle)
        self.setFocusProxy(self.view)
        self.docks: dict[str, QDockWidget] = {
            "images": dock(self, "Images", self.images, Qt.DockWidgetArea.LeftDockWidgetArea),
            "findings": dock(self, "Findings", self.findings, Qt.DockWidgetArea.RightDockWidgetArea),
        }

    def refresh(self, figures: Overview) -> None:
        # The counts by image and by kind leave out what is too faint for the queue, but not other images and kinds.
        counted_over = replace(self._session.filter, kinds=None, image=None, by_image=False)
        workspace = self._session.workspace
        findings = self._session.queue if counted_over == self._session.filter else workspace.queue.view(counted_over)
        self.images.refresh(replace(figures, open_findings=np.bincount(findings.images, minlength=len(figures.done))))
        self.findings.refresh(np.bincount(findings.kinds, minlength=len(Kind)), int(figures.open_findings.sum()))

    def whereabouts(self) -> str:
        name, points = self._session.image, self.view.scene.points
        return f"{name}   {counted(len(points), 'point')}" if name and self.view.picture else name or ""

    def toggle_fit(self) -> None:
        if self.view.fitted and self.reviewing.entry:
            self.view.frame(self.reviewing.entry.finding)
        else:
            self.view.fit()

    def toggle_regions(self) -> None:
        self.view.drawing_regions = not self.view.drawing_regions
        if self.view.drawing_regions:
            self._session.say(
                "Drag a box, or draw around a region to ignore. Right-click one to remove it. R ends this."
            )

    def find_image(self) -> None:
        self.docks["images"].show()
        self.images.search.setFocus()
        self.images.search.selectAll()

    def escape(self) -> None:
        """Drop whatever is under way."""
        self.bar.drop_note()
        self.view.let_go()
        self.view.select()
        self.view.setFocus()
        self.view.drawing_regions = False
        self.overlays.drop_proposals()
        self.reviewing.drop_nudge()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key == Qt.Key.Key_Space:
            self.view.hide_marks(True)
        elif event.text().isdecimal():
            self.editing.choose_class_number(int(event.text()))
        elif key in _ARROWS and self.view.hasFocus():
            step = NUDGE * (5 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1) / self.view.camera.zoom
            across, down = (step * way for way in _ARROWS[key])
            if len(self.view.scene.selected):
                self.editing.nudge_selection(across, down)
            else:
                self.reviewing.nudge_by(across, down)
        else:
            super().keyPressEvent(event)

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and not event.isAutoRepeat():
            self.view.hide_marks(False)
