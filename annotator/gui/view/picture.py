"""A decoded image, ready to draw at any zoom."""

import math
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QRect, QRectF
from PySide6.QtGui import QImage, QPainter

from annotator.gui.view.camera import Camera

SMALLEST_LEVEL = 320  # pixels on the longer side; enough for the minimap


class Picture:
    """The image at full size and at each halving, so that drawing costs the same at every zoom."""

    def __init__(self, rgb: np.ndarray) -> None:
        import cv2  # 150 ms, which the first paint need not wait for

        self.height, self.width = rgb.shape[:2]
        level = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA)
        self.levels = [level]
        while max(level.shape[:2]) >= 2 * SMALLEST_LEVEL and min(level.shape[:2]) >= 2:
            rows, columns = level.shape[0] // 2, level.shape[1] // 2
            level = cv2.resize(level[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
            self.levels.append(level)
        self.nbytes = sum(level.nbytes for level in self.levels)

    def draw(self, painter: QPainter, camera: Camera, area: QRect) -> None:
        halvings = min(max(math.floor(-math.log2(camera.scale)), 0), len(self.levels) - 1)
        draw_grid(painter, self.levels[halvings], 2**halvings, camera, area, QImage.Format.Format_RGB32)


@dataclass(frozen=True, eq=False)
class Shade:
    """Over what the data set leaves unlabelled."""

    cells: np.ndarray  # (rows, columns, 4) premultiplied BGRA
    cell: float  # the side of one, in pixels of the picture


def draw_grid(
    painter: QPainter, cells: np.ndarray, side: float, camera: Camera, area: QRect, layout: QImage.Format
) -> None:
    """Draw the BGRA cells, each `side` pixels of the picture, that fall in an area of device pixels."""
    seen = camera.covered(area)
    wanted = QRectF(seen.topLeft() / side, seen.size() / side).toAlignedRect().adjusted(-1, -1, 1, 1)
    part = wanted & QRect(0, 0, cells.shape[1], cells.shape[0])
    if part.isEmpty():
        return
    # Qt cannot transform an image of more than 32,767 pixels a side, so it is given only the part in view.
    memory = cells.reshape(-1)[part.y() * cells.strides[0] + part.x() * 4 :]
    image = QImage(memory.data, part.width(), part.height(), cells.strides[0], layout)
    step = side * camera.scale
    target = QRectF(
        camera.left + part.x() * step, camera.top + part.y() * step, part.width() * step, part.height() * step
    )
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    painter.drawImage(target, image)


def as_image(pixels: np.ndarray, layout: QImage.Format = QImage.Format.Format_RGB32) -> QImage:
    """A QImage on the memory of a contiguous array of 32-bit pixels, which must outlive it."""
    return QImage(pixels.data, pixels.shape[1], pixels.shape[0], pixels.strides[0], layout)
