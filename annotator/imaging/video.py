"""Frames of a video file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from annotator.errors import InputError


def frame_size(path: Path) -> tuple[int, int]:
    with _opened(path) as video:
        return int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))


def frame_count(path: Path) -> int:
    with _opened(path) as video:
        return int(video.get(cv2.CAP_PROP_FRAME_COUNT))


def read_frame(path: Path, frame: int) -> np.ndarray:
    """(H, W, 3) uint8 RGB; frames count from 0."""
    with _opened(path) as video:
        video.set(cv2.CAP_PROP_POS_FRAMES, frame)
        decoded, pixels = video.read()
    if not decoded:
        raise InputError(f"{path}: frame {frame} is past the end of the video, or damaged")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    video = cv2.VideoCapture(str(path.absolute()))
    try:
        if not video.isOpened():
            raise InputError(f"{path}: is damaged, or is not a video")
        yield video
    finally:
        video.release()
