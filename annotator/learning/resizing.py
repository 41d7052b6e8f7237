"""Resizing an image so that a point at x lands at exactly x × scale."""

import cv2
import numpy as np


def resized(pixels: np.ndarray, scale: float) -> np.ndarray:
    if scale == 1:
        return pixels
    shortest = 1 / min(pixels.shape[:2])  # a side never shrinks to nothing
    scale = max(scale, shortest)
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
