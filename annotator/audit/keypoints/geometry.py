"""What a data set's own poses say about any one of them, with no image and no training."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from annotator.audit.keypoints.shapes import Guesses, Shapes
from annotator.labels.skeleton import Skeleton

_FOLDS = 5
_CROSS_FIT_BELOW = 30  # poses for each joint; with more, one pose has no sway over the fit
_POSES_A_KIND = 6  # for each joint
_MOST_KINDS = 6


@dataclass(frozen=True)
class Geometry:
    """A pose is judged by shapes that were fitted without it. Its key, from `Poses`, says by which."""

    skeleton: Skeleton
    folds: list[Shapes]
    two_faced: float = 0.0  # the share of poses that would fit better with every side swapped

    @classmethod
    def fitted(cls, poses: np.ndarray, keys: np.ndarray, skeleton: Skeleton, *, mixture: bool) -> Self:
        """A `mixture` is sharper, but would learn a frequent mistake as one more kind of shape."""
        count, joints = poses.shape
        kinds = int(np.clip(count / (_POSES_A_KIND * joints), 1, _MOST_KINDS)) if mixture else 1

        def shapes(own: np.ndarray) -> Shapes:
            mirrored = [own[:, skeleton.opposites].conj()] if skeleton.symmetric else []
            return Shapes.fitted(np.concatenate([own, *mirrored]), kinds)

        parts = [poses] if count >= _CROSS_FIT_BELOW * joints else [poses[keys % _FOLDS != n] for n in range(_FOLDS)]
        geometry = cls(skeleton, [shapes(part) for part in parts])
        turned = geometry.log_density(poses[:, skeleton.opposites], keys) > geometry.log_density(poses, keys)
        return replace(geometry, two_faced=float((turned.sum() + 1) / (count + 2)))

    def log_density(self, poses: np.ndarray, keys: np.ndarray) -> np.ndarray:
        densities = np.zeros(len(poses))
        for shapes, rows in self._shared_out(keys):
            densities[rows] = shapes.log_density(poses[rows])
        return densities

    def guesses(self, poses: np.ndarray, keys: np.ndarray) -> Guesses:
        shape = (*poses.shape, max(len(shapes.shares) for shapes in self.folds))
        guesses = Guesses(np.zeros(shape, complex), np.ones(shape), np.full(shape, -np.inf))
        for shapes, rows in self._shared_out(keys):
            for whole, part in zip(guesses, shapes.guesses(poses[rows]), strict=True):
                whole[rows, :, : part.shape[2]] = part
        return guesses

    def completed(self, poses: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """With each unlabelled joint where it is likeliest."""
        guesses = self.guesses(poses, keys)
        return np.where(np.isfinite(poses), poses, (guesses.places * np.exp(guesses.log_weights)).sum(2))

    def _shared_out(self, keys: np.ndarray) -> list[tuple[Shapes, np.ndarray]]:
        folds = keys % len(self.folds)
        return [(self.folds[fold], np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
