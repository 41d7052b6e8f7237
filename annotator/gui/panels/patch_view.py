"""One patch of a spot check, in which the person clicks on each mistake."""

from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QImage,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPolygonF,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QSizePolicy, QWidget

from annotator.gui import marks, theme
from annotator.gui.pictures import Loaded
from annotator.gui.view.camera import Camera
from annotator.gui.view.picture import draw_grid
from annotator.labels.findings import Kind
from annotator.workflows.spot_check import Answer, Box, Place, in_box

_PICK_RADIUS = 9  # screen pixels
_MARK_RADIUS = 13
_MOST_ZOOM = 24
_MOST_FIT = 8  # any closer and a dense crowd is only blur


@dataclass(frozen=True, eq=False)
class Shown:
    name: str
    edit: int  # the image's edit number when its points were read
    loaded: Loaded
    xy: np.ndarray  # all the image's points
    box: Box
    ignored: tuple[np.ndarray, ...]  # polygons


class PatchView(QWidget):
    marked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.shown: Shown | None = None
        self.message = ""
        self.bare = False
        self.camera = Camera()
        self._wrong: list[int] = []  # rows of shown.xy
        self._missing: list[Place] = []
        self._pressed = self._dragged = QPointF()
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_patch(self, shown: Shown | None, answer: Answer | None = None, message: str = "") -> None:
        self.shown, self.message = shown, message
        self._wrong, self._missing = [], []
        if shown and answer:
            self._missing = list(answer.missing)
            for place in answer.wrong:
                rows = np.flatnonzero((shown.xy == place).all(axis=1)).tolist()
                self._wrong += [row for row in rows if row not in self._wrong][:1]
        self.fit()

    def answer(self) -> Answer | None:
        if self.shown is None:
            return None
        wrong = tuple((x, y) for x, y in self.shown.xy[self._wrong].tolist())
        return Answer(int(in_box(self.shown.xy, self.shown.box).sum()), wrong, tuple(self._missing))

    def fit(self) -> None:
        """The whole patch, with enough around it to judge the objects on its edge."""
        if self.shown:
            left, top, right, bottom = self.shown.box
            zoom = 0.84 * min(self.width() / max(right - left, 1), self.height() / max(bottom - top, 1))
            middle = QRectF(self.rect()).center()
            camera = Camera(density=self.devicePixelRatioF())
            self.camera = camera.placing((left + right) / 2, (top + bottom) / 2, middle, min(zoom, _MOST_FIT))
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.fit()

    def wheelEvent(self, event: QWheelEvent) -> None:
        zoom = float(np.clip(self.camera.zoom * 1.25 ** (event.angleDelta().y() / 120), 0.02, _MOST_ZOOM))
        self.camera = self.camera.placing(*self.camera.to_picture(event.position()), event.position(), zoom)
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = self._dragged = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._dragged != self._pressed or (event.position() - self._pressed).manhattanLength() > 6:
            held = self.camera.to_picture(self._dragged)
            self.camera, self._dragged = (
                self.camera.placing(*held, event.position(), self.camera.zoom),
                event.position(),
            )
            self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self.shown and self._dragged == self._pressed and event.button() == Qt.MouseButton.LeftButton:
            self._mark(self.shown, self.camera.to_picture(event.position()))
            self.marked.emit()
            self.update()

    def _mark(self, shown: Shown, place: Place) -> None:
        """A click on a point or on a mark turns it on or off; one elsewhere in the patch marks a missing point."""
        places = np.concatenate([shown.xy, np.reshape(self._missing, (-1, 2))])
        distances = np.hypot(*(places - place).T) * self.camera.zoom
        if distances.min(initial=np.inf) > _PICK_RADIUS:
            if in_box(np.array(place), shown.box):
                self._missing.append(place)
        elif (row := int(distances.argmin())) >= len(shown.xy):
            del self._missing[row - len(shown.xy)]
        elif row in self._wrong:
            self._wrong.remove(row)
        elif in_box(shown.xy[row], shown.box):
            self._wrong.append(row)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.current().canvas))
            if self.shown is None:
                painter.setPen(QColor(theme.current().muted))
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.message)
                return
            camera, loaded = self.camera, self.shown.loaded
            area = QRect(self.rect().topLeft(), self.size() * camera.density)
            painter.scale(1 / camera.density, 1 / camera.density)
            loaded.picture.draw(painter, camera, area)
            if shade := loaded.outside:
                draw_grid(painter, shade.cells, shade.map.cell, camera, area, QImage.Format.Format_ARGB32_Premultiplied)
            painter.resetTransform()
            if not self.bare:
                self._paint_marks(painter, self.shown)

    def _paint_marks(self, painter: QPainter, shown: Shown) -> None:
        to_screen = self.camera.to_screen
        origin = to_screen(0, 0)
        screen = shown.xy * self.camera.zoom + (origin.x(), origin.y())
        marks.draw_points(painter, screen[in_box(screen, (0, 0, self.width(), self.height()))])
        _number_stacked(painter, screen[in_box(shown.xy, shown.box)])

        patch, around = QPainterPath(), QPainterPath()
        patch.addRect(QRectF(to_screen(*shown.box[:2]), to_screen(*shown.box[2:])))
        around.addRect(QRectF(self.rect()))
        judged = patch
        for polygon in shown.ignored:
            ignored = QPainterPath()
            ignored.addPolygon(QPolygonF([to_screen(x, y) for x, y in polygon.tolist()]))
            judged = judged.subtracted(ignored)
        shade = QColor(theme.current().canvas)
        shade.setAlpha(125)
        painter.fillPath(around.subtracted(judged), shade)
        marks.stroke(painter, patch, "#ffffff", 1.2)
        for kind, places in ((Kind.STRAY, shown.xy[self._wrong].tolist()), (Kind.MISSING, self._missing)):
            for place in places:
                marks.stroke(painter, marks.shape(kind, to_screen(*place), _MARK_RADIUS), theme.BRIGHT_KINDS[kind], 2)


def _number_stacked(painter: QPainter, screen: np.ndarray) -> None:
    """Points that lie on top of each other look like one, so a duplicate would pass unseen without this."""
    close = np.linalg.norm(screen[:, None] - screen, axis=2) < 4
    for row in np.flatnonzero((close.sum(axis=1) > 1) & ~np.tril(close, -1).any(axis=1)).tolist():
        text = QPainterPath()
        text.addText(QPointF(*screen[row]) + QPointF(11, -9), painter.font(), f"×{close[row].sum()}")
        painter.fillRect(text.boundingRect().adjusted(-3, -3, 3, 3), marks.SHADOW)
        painter.fillPath(text, QColor(marks.POINT_COLOUR))
