"""The zoomed crop around a finding."""

import math
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QImage, QPainter

from annotator.gui import marks
from annotator.labels.findings import Finding
from annotator.labels.points import Points

_REACH = 1.6  # from the centre to the edge, in spacings: the object and its nearest neighbours
_LEAST_REACH = 20  # pixels of the image; any closer and there is nothing but blur to judge by
_FULL_MARKS = 160  # screen pixels; on a smaller crop the marks shrink, or they would hide the object
_MOST_PIXELS = 512  # on a side


@dataclass(frozen=True, eq=False)
class Crop:
    finding: Finding
    frame: QRectF  # the square on show, in the image's pixels
    image: QImage
    covered: QRectF  # where `image` lies; less than the frame at the image's edge

    def draw(self, painter: QPainter, target: QRectF, points: Points | None) -> None:
        """With the finding, its fix and the labelled points; with `points` None, the bare picture.

        Leaves the painter transformed.
        """
        shrink = min(max(target.width() / _FULL_MARKS, 0.78), 1)
        painter.translate(target.topLeft())
        painter.scale(shrink, shrink)
        side = target.width() / shrink
        zoom = side / self.frame.width()

        def to_screen(x: float, y: float) -> QPointF:
            return (QPointF(x, y) - self.frame.topLeft()) * zoom

        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(QRectF(to_screen(self.covered.x(), self.covered.y()), self.covered.size() * zoom), self.image)
        if points is None:
            return
        offsets = points.xy - (self.frame.x(), self.frame.y())
        near = offsets[((offsets >= 0) & (offsets <= self.frame.width())).all(axis=1)]
        marks.draw_points(painter, near * zoom)
        partner = next(map(tuple, points.xy[points.ids == self.finding.partner_id].tolist()), None)
        marks.draw_finding(painter, self.finding, to_screen, side * 0.19, partner)


def cut_crop(pixels: np.ndarray, finding: Finding) -> Crop:
    """Safe on any thread."""
    place, fix = np.array([finding.x, finding.y]), np.array(finding.fix or (finding.x, finding.y))
    reach = max(_REACH * finding.spacing, _LEAST_REACH, 1.5 * math.dist(place, fix))
    centre = (place + fix) / 2
    size = pixels.shape[1::-1]
    left, top = np.floor(centre - reach - 1).clip(0, size).astype(int).tolist()
    right, bottom = np.ceil(centre + reach + 1).clip(0, size).astype(int).tolist()
    part = np.ascontiguousarray(pixels[top:bottom, left:right])
    image = QImage()
    if part.size:
        image = QImage(part.data, right - left, bottom - top, 3 * (right - left), QImage.Format.Format_RGB888)
        image = image.convertToFormat(QImage.Format.Format_RGB32)
    if max(part.shape) > _MOST_PIXELS:
        smooth = Qt.TransformationMode.SmoothTransformation
        image = image.scaled(_MOST_PIXELS, _MOST_PIXELS, Qt.AspectRatioMode.KeepAspectRatio, smooth)
    frame = QRectF(centre[0] - reach, centre[1] - reach, 2 * reach, 2 * reach)
    return Crop(finding, frame, image, QRectF(left, top, right - left, bottom - top))
