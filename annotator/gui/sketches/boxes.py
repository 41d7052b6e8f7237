"""Boxes with their centres, in the colours of their tracks, and the trails that they leave."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QPainterPath, QPolygonF

from annotator.gui import marks, theme
from annotator.gui.sketches.plain import Sheet, Sketch, accepted, ends, row_of, square_around
from annotator.gui.view.camera import Camera
from annotator.gui.view.colours import class_colour
from annotator.labels.findings import Finding, Kind
from annotator.labels.points import Points

_HANDLE = 7  # logical pixels within which the mouse is on a corner
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
_OTHERS = 0.45  # the opacity of the tracks that a finding is not about


def tracks(points: Points) -> np.ndarray:
    return np.full(len(points), -1) if points.track is None else points.track


def sizes(points: Points) -> np.ndarray:
    """(N, 2); zero for a point with no box."""
    return np.zeros((len(points), 2)) if points.size is None else np.nan_to_num(points.size)


def track_of(finding: Finding | None, points: Points) -> int | None:
    if finding is None:
        return None
    row = row_of(points, finding.point_id)
    return finding.track if row is None else int(tracks(points)[row])


class Boxes(Sketch):
    noun = "box"
    kinds = (Kind.MISSING, Kind.SHIFTED)
    stamped = False
    trail = 15

    def draw(self, sheet: Sheet, points: Points, finding: Finding | None = None) -> None:
        painter, chosen = sheet.painter, track_of(finding, points)
        numbered = sheet.worded and len(points) > 1
        for box, track in zip(_boxes(sheet, points), tracks(points).tolist(), strict=True):
            if box.adjusted(-4, -4, 4, 4).intersects(sheet.area):
                painter.setOpacity(1 if chosen in (None, track) else _OTHERS)
                marks.stroke(painter, _outline(box), class_colour(track), 1.4)
                marks.draw_dot(painter, box.center(), class_colour(track), 3.5 if sheet.worded else 2.5)
                if numbered and track >= 0 and box.width() >= 14:
                    corner = box.topLeft() - QPointF(0, painter.fontMetrics().height() + 1)
                    marks.draw_tag(painter, corner, str(track), class_colour(track))
        painter.setOpacity(1)

    def draw_trails(self, sheet: Sheet, frames: Sequence[Points], now: int, finding: Finding | None) -> None:
        """Through the centres in consecutive `frames`: solid up to the one at `now`, dashed from there on."""
        painter, chosen = sheet.painter, track_of(finding, frames[now])
        track, places = np.concatenate(list(map(tracks, frames))), np.concatenate([each.xy for each in frames])
        when, places = np.repeat(np.arange(len(frames)), list(map(len, frames))), sheet.camera.places(places)
        shown = {*tracks(frames[now]).tolist(), -1 if chosen is None else chosen} - {-1}
        for number in shown:
            painter.setOpacity(0.9 if chosen in (None, number) else _OTHERS / 2)
            for part, dashed in ((when <= now, False), (when >= now, True)):
                path = QPainterPath()
                path.addPolygon(QPolygonF([QPointF(x, y) for x, y in places[part & (track == number)].tolist()]))
                marks.stroke(painter, path, class_colour(number), 1, dashed)
            if number == chosen or len(shown) == 1:
                for x, y in places[track == number].tolist():
                    marks.draw_dot(painter, QPointF(x, y), class_colour(number), 2)
        painter.setOpacity(1)

    def draw_finding(self, sheet: Sheet, points: Points, finding: Finding, radius: float) -> None:
        after, changed = accepted(finding, points)
        for box in _boxes(sheet, after.take(changed)):
            marks.stroke(sheet.painter, _outline(box), theme.BRIGHT_KINDS[finding.kind], 2, dashed=True)
        super().draw_finding(sheet, points, finding, radius)

    def radius(self, finding: Finding, zoom: float) -> float:
        return 10

    def crop_radius(self, side: float) -> float:
        return 4.5

    def surroundings(self, finding: Finding, points: Points) -> QRectF:
        return square_around(_corners(finding, points), 2.6, 120)

    def close_up(self, finding: Finding, points: Points) -> QRectF:
        return square_around(_corners(finding, points), 1.4)

    def close_up_nearby(self, finding: Finding, points: Points, nearby: Points) -> QRectF:
        """It follows the track, for a quick target would leave a square that stood still."""
        square = square_around(_corners(finding, points), 1.6)
        if nearby is not points and len(rows := np.flatnonzero(tracks(nearby) == track_of(finding, points))):
            square.moveCenter(QPointF(*nearby.xy[rows[0]]))
        return square

    def handle_at(self, camera: Camera, points: Points, place: QPointF) -> tuple[int, np.ndarray] | None:
        corners = points.xy[:, None] + _CORNERS * sizes(points)[:, None] / 2
        apart = np.linalg.norm(camera.places(corners) - place.toTuple(), axis=2)
        apart[sizes(points).min(axis=1) * camera.zoom < 3 * _HANDLE] = np.inf  # too small to tell corner from centre
        if apart.min(initial=np.inf) > _HANDLE:
            return None
        row, corner = divmod(int(apart.argmin()), 4)
        return row, corners[row, corner - 2]

    def caption(self, points: Points, row: int) -> str:
        track, (width, height) = tracks(points)[row], sizes(points)[row]
        parts = (
            super().caption(points, row),
            f"track {track}" if track >= 0 else "",
            f"{width:.0f}×{height:.0f}" if width else "",
        )
        return "  ".join(filter(None, parts))


def _boxes(sheet: Sheet, points: Points) -> list[QRectF]:
    extent = sizes(points) * sheet.camera.zoom
    return [QRectF(*box) for box in np.hstack([sheet.camera.places(points.xy) - extent / 2, extent]).tolist()]


def _outline(box: QRectF) -> QPainterPath:
    path = QPainterPath()
    path.addRect(box)
    return path


def _corners(finding: Finding, points: Points) -> np.ndarray:
    """Of the box where it is, and where it belongs."""
    row = row_of(points, finding.point_id)
    half = (np.array(finding.size or (0, 0)) if row is None else sizes(points)[row]) / 2
    half = half if half.any() else np.full(2, finding.spacing)
    return np.concatenate([ends(finding) - half, ends(finding) + half])
