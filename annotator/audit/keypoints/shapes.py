"""The shapes that a data set's poses take, wherever they lie and however they are turned or sized.

A pose is a vector of complex numbers, drawn from a mixture of complex Gaussians with an unknown origin and an unknown
scale. Turning a pose multiplies it by a number of length 1, which such a Gaussian cannot tell, so nothing is aligned
first. A joint without a label is simply left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from cachetools import LRUCache
from scipy.special import softmax

from annotator.learning.keypoints.poses import extents

TAILS = 2.5  # half the degrees of freedom of a joint's scatter: real poses stray further than a Gaussian allows
_CACHED_BYTES = 2**25
_TINY = 1e-9
_MOST_PATTERNS = 200  # of labelled joints, in a fit; each costs a matrix inversion in each step


class Guesses(NamedTuple):
    """For each joint, a mixture of C places. All are (N, K, C)."""

    places: np.ndarray
    spreads: np.ndarray  # px², see `log_scatter`
    log_weights: np.ndarray

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in self))

    def along_with(self, other: Self) -> Self:
        return type(self)(*(np.concatenate(parts, 2) for parts in zip(self, other, strict=True)))


def log_scatter(offsets: np.ndarray, spread: np.ndarray, tails: float = TAILS) -> np.ndarray:
    """The log density of Student's t in the plane. A share (1 + r²/spread)^-tails of it lies further out than r."""
    return np.log(tails / (np.pi * spread)) - (tails + 1) * np.log1p(np.abs(offsets) ** 2 / spread)


class _Given(NamedTuple):
    """The C Gaussians, for poses that have one set of joints labelled."""

    precision: np.ndarray  # (C, K, K), zero for the other joints
    log_weights: np.ndarray  # (C,) less the log determinant
    completion: np.ndarray  # (C, K, K): takes the labelled joints to all of them
    doubt: np.ndarray  # (C, K, K) the covariance of its error


@dataclass(frozen=True, eq=False)
class Shapes:
    covariances: np.ndarray  # (C, K, K) complex, centred, with a trace of 1
    shares: np.ndarray  # (C,)
    _known: LRUCache[bytes, _Given] = field(
        default_factory=lambda: LRUCache(_CACHED_BYTES, lambda given: min(3 * given.doubt.nbytes, _CACHED_BYTES))
    )

    @classmethod
    def fitted(cls, poses: np.ndarray, kinds: int = 1) -> "Shapes":
        """By expectation and maximisation, on (N, K) poses with NaN for no label."""
        joints = poses.shape[1]
        shapes = cls(np.eye(joints, dtype=complex)[None] / joints, np.ones(1))
        poses = usable(poses)
        if not len(poses):
            return shapes
        for _ in range(5):
            shapes = shapes.improved(poses)
        if kinds > 1:
            seeds = poses[np.random.default_rng(0).choice(len(poses), kinds)]
            shapes = cls(
                np.concatenate([shapes.covariances + shapes.improved(seed[None]).covariances for seed in seeds]) / 2,
                np.full(kinds, 1 / kinds),
            )
            for _ in range(8):
                shapes = shapes.improved(poses)
        return shapes

    def log_density(self, poses: np.ndarray) -> np.ndarray:
        """(N,) up to a term that depends only on how many joints are labelled."""
        densities = np.zeros(len(poses))
        for rows, seen, given, _, _, misfit in self._groups(poses, 3):
            densities[rows] = np.logaddexp.reduce(given.log_weights - (seen.sum() - 1) * np.log(misfit), 1)
        return densities

    def guesses(self, poses: np.ndarray) -> Guesses:
        """Where the rest of each pose puts each joint, labelled or not. It takes two others to tell."""
        shape, extent = (*poses.shape, len(self.shares)), extents(poses)[:, None, None]
        middle = np.nanmean(poses, 1)[:, None, None]
        places, spreads = np.zeros(shape, complex), np.full(shape, TAILS)
        log_weights = np.zeros(shape)
        for rows, seen, given, centred, pull, misfit in self._groups(poses, 2):
            # Leaving a labelled joint out changes each of these by one term.
            stiffness = np.where(seen, np.einsum("ckk->ck", given.precision).real.clip(_TINY), 1)
            off = pull / stiffness
            rest = (misfit[..., None] - np.abs(off) ** 2 * stiffness).clip(_TINY)
            freedom = seen.sum() - 1 - seen
            variance = np.where(seen, 1 / stiffness, np.einsum("ckk->ck", given.doubt).real)
            place = np.einsum("cjk,nk->ncj", given.completion, centred) - off
            told = freedom > 0
            places[rows] = np.where(told, place, 0).transpose(0, 2, 1)
            spreads[rows] = np.where(told, TAILS * variance * rest / freedom.clip(1), TAILS).transpose(0, 2, 1)
            fit = given.log_weights[:, None] - np.log(stiffness) - freedom * np.log(rest)
            log_weights[rows] = fit.transpose(0, 2, 1)
        log_weights -= np.logaddexp.reduce(log_weights, 2, keepdims=True)
        return Guesses(middle + places * extent, spreads * extent**2 + 1, log_weights)

    @cached_property
    def gaps(self) -> np.ndarray:
        """(K, K) the mean square distance between joints, in units of the pose's size."""
        return _gaps(np.einsum("c,cjk->jk", self.shares, self.covariances))

    def _groups(
        self, poses: np.ndarray, fewest: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray, _Given, np.ndarray, np.ndarray, np.ndarray]]:
        """The rows that have the same joints labelled, and those joints; the Gaussians for them; the (n, K) poses,
        centred and of size 1; the (n, C, K) precision times these; and their (n, C) squared Mahalanobis lengths."""
        labelled, groups = np.isfinite(poses), dict[bytes, list[int]]()
        units = np.nan_to_num((poses - np.nanmean(poses, 1, keepdims=True)) / extents(poses)[:, None])
        for row, seen in enumerate(labelled):
            groups.setdefault(seen.tobytes(), []).append(row)
        for key, rows in groups.items():
            if (seen := labelled[rows[0]]).sum() < fewest:
                continue
            given = self._known[key] = self._known.get(key) or self._given(seen)
            centred = units[rows]
            pull = (given.precision @ centred.T).transpose(2, 0, 1)
            misfit = (pull * centred.conj()[:, None]).real.sum(2).clip(_TINY)
            yield np.array(rows), seen, given, centred, pull, misfit

    def _given(self, seen: np.ndarray) -> _Given:
        """Ordinary kriging, which is the Gaussian's conditional when its origin may be anywhere."""
        whole, both, identity = self.covariances + 1, np.outer(seen, seen), np.eye(len(seen))
        part = np.where(both, whole, identity)
        inverse = np.linalg.inv(part) * both
        sums = inverse.sum(1)[:, None]
        total = sums.sum(2, keepdims=True).real
        precision = inverse - sums.conj().mT @ sums / total
        completion = whole @ precision + sums / total
        error = identity - completion
        log_weights = np.log(self.shares) - np.linalg.slogdet(part)[1] - np.log(total[:, 0, 0])
        return _Given(precision, log_weights, completion, error @ whole @ error.conj().mT)

    def improved(self, poses: np.ndarray) -> "Shapes":
        """One step. As in Tyler's estimator, each pose counts the same however far off it is."""
        joints = poses.shape[1]
        sums, counts = np.zeros_like(self.covariances), np.zeros(len(self.shares))
        for _, seen, given, centred, _, misfit in self._groups(poses, 3):
            freedom = seen.sum() - 1
            fits = given.log_weights - freedom * np.log(misfit)
            shares = softmax(fits, 1).T
            whole = given.completion @ centred.T
            sums += (whole * (shares * freedom / misfit.T)[:, None]) @ whole.conj().mT
            sums += given.doubt * shares.sum(1)[:, None, None]
            counts += shares.sum(1)
        centring = np.eye(joints) - 1 / joints
        sums = centring @ (sums + _TINY * self.covariances) @ centring
        sums /= np.einsum("ckk->c", sums).real.clip(1e-300)[:, None, None]
        # With few poses to go by, a joint may be about anywhere within reach of its nearest neighbour.
        nearest = (_gaps(sums) + np.eye(joints) * 1e9).min(2) + 1e-3 / joints
        slack = 1e-3 + (joints / (joints + counts)) ** 2
        return Shapes(sums + np.eye(joints) * (slack[:, None] * nearest)[:, None], (counts + 1) / (counts + 1).sum())


def usable(poses: np.ndarray) -> np.ndarray:
    """For fitting: those with three joints or more, and with the commonest patterns of labelled joints."""
    poses = poses[np.isfinite(poses).sum(1) > 2]
    _, pattern, counts = np.unique(np.isfinite(poses), axis=0, return_inverse=True, return_counts=True)
    # Of patterns that are equally common, the later ones have more joints.
    return poses[np.isin(pattern.ravel(), np.argsort(counts, kind="stable")[-_MOST_PATTERNS:])]


def _gaps(covariances: np.ndarray) -> np.ndarray:
    own = np.einsum("...kk->...k", covariances).real
    return (own[..., None] + own[..., None, :] - 2 * covariances.real).clip(0)
