"""What lies over the picture, and how the parts of it that are lines and shapes are drawn."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QBrush, QColor, QImage, QPainter, QPainterPath, QPolygonF

from annotator.gui import marks, theme
from annotator.gui.view.camera import Camera, rows_inside
from annotator.gui.view.dots import Room
from annotator.labels.findings import Finding, Kind
from annotator.labels.points import Points

MOST_SHAPES = 120  # findings marked at once, surest first; more would hide the picture
MOST_FIGURES = 80  # points in view that can each have their γ written beside them
KINDS = tuple(Kind)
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
        rows = np.flatnonzero(self.points.ids == (-1 if point_id is None else point_id))
        return tuple(self.points.xy[rows[0]].tolist()) if len(rows) else None

    @cached_property
    def partner(self) -> tuple[float, float] | None:
        return self.place_of(self.current.partner_id) if self.current else None


@dataclass(frozen=True, eq=False)
class Others:
    """The image's open findings, surest first."""

    xy: np.ndarray  # (N, 2)
    keys: np.ndarray  # (N,)
    kinds: np.ndarray  # (N,) positions in KINDS

    def marked(self, camera: Camera, seen: QRectF, room: Room) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of those that get a shape just now: their positions here, their (M, 2) places on screen and their radii."""
        rows = rows_inside(self.xy, seen)
        rows = rows[self.kinds[rows] != KINDS.index(Kind.MISMATCH)][:MOST_SHAPES]
        xy = self.xy[rows]
        places = (xy * camera.scale + (camera.left, camera.top)) / camera.density
        return rows, places, (0.4 * camera.zoom * room.at(xy)).clip(4, 20).round()


def spacing(finding: Finding) -> float:
    """The room around a finding, in pixels of the picture. A duplicate's twin makes it seem more crowded than it is."""
    return finding.spacing * (1.5 if finding.kind is Kind.DUPLICATE else 1)


def current_radius(finding: Finding, camera: Camera) -> float:
    """In logical pixels: wide enough to go around the object."""
    return min(max(0.55 * spacing(finding) * camera.zoom, 12 + 3 * camera.zoom), 56)


def draw_others(painter: QPainter, kinds: np.ndarray, places: np.ndarray, radii: np.ndarray, density: float) -> None:
    for kind, (x, y), radius in zip(kinds.tolist(), places.tolist(), radii.tolist(), strict=True):
        sprite, half = _shape_sprite(KINDS[kind], radius, density)
        painter.drawImage(QPointF(x - half, y - half), sprite)


def draw_current(painter: QPainter, scene: Scene, camera: Camera) -> None:
    finding = scene.current
    if finding and finding.kind is not Kind.MISMATCH:
        marks.draw_finding(painter, finding, camera.to_screen, current_radius(finding, camera), scene.partner)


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
def _shape_sprite(kind: Kind, radius: float, density: float) -> tuple[QImage, int]:
    half = round(1.45 * radius) + 3
    sprite = QImage(round(2 * half * density), round(2 * half * density), QImage.Format.Format_ARGB32_Premultiplied)
    sprite.setDevicePixelRatio(density)
    sprite.fill(0)
    with QPainter(sprite) as painter:
        marks.stroke(painter, marks.shape(kind, QPointF(half, half), radius), theme.BRIGHT_KINDS[kind], 1.3)
    return sprite, half
