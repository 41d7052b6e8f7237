"""What lies over the picture, and how the parts of it that are lines and shapes are drawn."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QImage, QPainter, QPainterPath, QPolygonF

from annotator.gui import marks, theme
from annotator.gui.view.camera import Camera, rows_inside
from annotator.labels.findings import Finding, Kind
from annotator.labels.points import Points

MOST_SHAPES = 120  # findings marked at once, surest first; more would hide the picture
MOST_FIGURES = 80  # points in view that can each have their γ written beside them
NO_POINTS = Points.at([])


@dataclass(frozen=True, eq=False)
class Scene:
    points: Points = NO_POINTS
    gamma: np.ndarray | None = None  # (N,), NaN where unknown
    by_gamma: bool = False  # colour the points by γ, not by class
    classes: tuple[str, ...] = ()
    selected: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # point ids
    ghosts: np.ndarray | None = None  # (M, 2): where a proposal would put points
    regions: tuple[np.ndarray, ...] = ()  # (K, 2) polygons to ignore
    current: Finding | None = None
    current_key: int | None = None

    def place_of(self, point_id: int | None) -> tuple[float, float] | None:
        rows = np.flatnonzero(self.points.ids == point_id) if point_id is not None else ()
        return tuple(self.points.xy[rows[0]].tolist()) if len(rows) else None

    @cached_property
    def partner(self) -> tuple[float, float] | None:
        return self.place_of(self.current.partner_id) if self.current else None


@dataclass(frozen=True, eq=False)
class Others:
    """The image's open findings, surest first."""

    xy: np.ndarray  # (N, 2)
    keys: np.ndarray  # (N,)
    finding: Callable[[int], Finding]  # by position; asked only for those in view

    def marked(self, seen: QRectF) -> list[tuple[int, Finding]]:
        """Those that get a shape when this part of the picture is in view, with their positions."""
        found = ((position, self.finding(position)) for position in rows_inside(self.xy, seen)[:MOST_SHAPES].tolist())
        return [(position, finding) for position, finding in found if finding.kind is not Kind.MISMATCH]


def shape_radius(finding: Finding, camera: Camera, bold: bool) -> float:
    """In logical pixels: wide enough to go around the object."""
    radius = 0.55 * finding.spacing * camera.zoom
    return min(max(radius, 15), 64) if bold else min(max(0.75 * radius, 4), 22)


def draw_others(painter: QPainter, others: Others, current_key: int | None, camera: Camera, seen: QRectF) -> None:
    for position, finding in others.marked(seen):
        if others.keys[position] == current_key:
            continue
        sprite = _shape_sprite(finding.kind, round(shape_radius(finding, camera, False)), camera.density)
        half = sprite.width() / camera.density / 2
        painter.drawImage(camera.to_screen(finding.x, finding.y) - QPointF(half, half), sprite)


def draw_current(painter: QPainter, scene: Scene, camera: Camera) -> None:
    finding = scene.current
    if finding and finding.kind is not Kind.MISMATCH:
        marks.draw_finding(painter, finding, camera.to_screen, shape_radius(finding, camera, True), scene.partner)


def draw_regions(painter: QPainter, regions: tuple[np.ndarray, ...], camera: Camera) -> None:
    for region in regions:
        path = outline([camera.to_screen(x, y) for x, y in region.tolist()])
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.fillPath(path, QColor(0, 0, 0, 110))
        painter.fillPath(path, QBrush(QColor(255, 255, 255, 70), Qt.BrushStyle.BDiagPattern))
        marks.stroke(painter, path, "#d0d4da", 1)


def draw_gamma_figures(painter: QPainter, scene: Scene, camera: Camera, seen: QRectF) -> None:
    rows = rows_inside(scene.points.xy, seen)
    if scene.gamma is not None and len(rows) <= MOST_FIGURES:
        for (x, y), gamma in zip(scene.points.xy[rows].tolist(), scene.gamma[rows].tolist(), strict=True):
            if not np.isnan(gamma):
                draw_tag(painter, camera.to_screen(x, y) + QPointF(7, 5), f"{gamma:.2f}")


def draw_tag(painter: QPainter, corner: QPointF, text: str) -> None:
    metrics = painter.fontMetrics()
    box = QRectF(corner.x(), corner.y(), metrics.horizontalAdvance(text) + 8, metrics.height())
    painter.fillRect(box, marks.SHADOW)
    painter.setPen(QColor("white"))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)


def outline(corners: list[QPointF]) -> QPainterPath:
    path = QPainterPath()
    path.addPolygon(QPolygonF(corners))
    path.closeSubpath()
    return path


@lru_cache(maxsize=256)
def _shape_sprite(kind: Kind, radius: int, density: float) -> QImage:
    half = round(1.45 * radius) + 3
    sprite = QImage(round(2 * half * density), round(2 * half * density), QImage.Format.Format_ARGB32_Premultiplied)
    sprite.setDevicePixelRatio(density)
    sprite.fill(0)
    with QPainter(sprite) as painter:
        painter.setOpacity(0.85)
        marks.stroke(painter, marks.shape(kind, QPointF(half, half), radius), theme.BRIGHT_KINDS[kind], 1.1)
    return sprite
