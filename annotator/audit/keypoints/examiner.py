"""The findings for the poses of one image."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import expit, logit

from annotator.audit.directions import way
from annotator.audit.keypoints.finder import Finder
from annotator.audit.keypoints.joint_odds import RATES, Verdicts
from annotator.audit.keypoints.logistic import applied
from annotator.audit.keypoints.norms import Norms, some_poses
from annotator.audit.task import ShouldStop, Survey
from annotator.labels.findings import Finding, ImageAudit, Kind
from annotator.labels.points import Points
from annotator.learning.keypoints.poses import Poses, extents
from annotator.learning.keypoints.prediction import Sightings
from annotator.learning.model import Model

_LISTED = -5.0  # the lowest score that makes a finding
_SETTLED = 200  # poses, from which more labels would change the norms little
_GROWTH = 1.25  # below that, they are fitted again when the poses have grown by this factor


@dataclass(frozen=True, eq=False)
class Seen:
    """An image. The crops follow the labels, so the network runs again, though only for a pose that has changed."""

    pixels: np.ndarray
    sightings: dict[bytes, Sightings] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        return self.pixels.nbytes


class PoseExaminer:
    """With a model that is not for these joints, as when one has just been added, it goes by shape alone."""

    def __init__(self, model: Model, data: Survey) -> None:
        assert data.skeleton
        self.data, self.finder = data, Finder.of(model, data.skeleton)
        self.skeleton = self.finder.skeleton if self.finder else data.skeleton
        self._norms: Norms | None = None
        self._revision = data.revision

    def look(self, name: str, pixels: np.ndarray, should_stop: ShouldStop) -> Seen:
        return Seen(pixels)

    def find(self, name: str, sight: Seen, points: Points) -> ImageAudit:
        poses, findings = Poses.of(name, points, self.skeleton), list[Finding]()
        if len(poses.places):
            verdicts, missing = self._verdicts(name, sight, poses)
            height, width = sight.pixels.shape[:2]
            x, y = verdicts.places.real, verdicts.places.imag
            missing[(x < 0) | (x > width) | (y < 0) | (y > height)] = -np.inf
            verdicts = verdicts._replace(places=x.clip(0, width) + 1j * y.clip(0, height))
            for row in range(len(poses.places)):
                findings += self._worded(points, poses, verdicts, missing, row)
        findings.sort(key=lambda one: -one.score)
        return ImageAudit(tuple(findings), np.full(len(points), np.nan, np.float32), math.nan, math.nan)

    def _current_norms(self) -> Norms:
        known = len(self._norms.poses.places) if self._norms else 0
        if self._norms is None or (known < _SETTLED and self._revision != self.data.revision):
            self._revision, poses = self.data.revision, some_poses(self.data, self.data.names, self.skeleton)
            if self._norms is None or len(poses.places) > _GROWTH * known:
                self._norms = Norms.fitted(poses, self.skeleton)
        return self._norms

    def _verdicts(self, name: str, sight: Seen, poses: Poses) -> tuple[Verdicts, np.ndarray]:
        """With honest scores, and the (N, K) score of each joint as a missing one."""
        norms, finder = self._current_norms(), self.finder
        if finder and finder.accuracy:
            sightings = _sightings(finder, name, sight, norms.cleaned(poses).wholes)
            looks = finder.accuracy.looks(sightings, poses.hidden)
            overlooked, lines = expit(finder.accuracy.shown(sightings) + math.log(RATES[Kind.MISSING])), finder.lines
        else:
            looks, overlooked, lines = None, norms.overlooked, norms.lines
        raw = norms.judge.verdicts(poses.places, poses.keys, looks)

        def honest(kind: Kind, scores: np.ndarray) -> np.ndarray:
            return applied(lines[kind], scores) if kind in lines else scores

        verdicts = raw._replace(shifted=honest(Kind.SHIFTED, raw.shifted), swapped=honest(Kind.SWAPPED, raw.swapped))
        # A joint whose label merely has the other side's name is not missing.
        chance = overlooked * raw.placed * expit(-verdicts.swapped) * norms.belonging(poses)
        return verdicts, np.where(np.isfinite(poses.places), -np.inf, logit(chance.clip(max=1 - 1e-6)))

    def _worded(
        self, points: Points, poses: Poses, verdicts: Verdicts, missing: np.ndarray, row: int
    ) -> Iterator[Finding]:
        """A point gets the likelier of being shifted and being swapped. If both are likely, the names come first."""
        names, rows, instance = self.skeleton.joints, poses.rows[row], int(poses.instance[row])
        shifted, swapped, places, _, sighted = (column[row] for column in verdicts)
        spacing = float(extents(np.where(rows < 0, places, poses.places[row])[None])[0]) / 4
        finding = partial(Finding, poses.image[row], spacing=spacing, instance=instance if instance >= 0 else None)
        for joint, other in enumerate(self.skeleton.opposites):
            name, place = names[joint], complex(places[joint])
            if rows[joint] < 0:
                if (score := float(missing[row, joint])) > _LISTED:
                    reason = _missing(name, sighted[joint])
                    yield finding(Kind.MISSING, place.real, place.imag, score, reason=reason, label=name)
                continue
            x, y = points.xy[rows[joint]].tolist()
            about = partial(finding, x=x, y=y, label=name, point_id=int(points.ids[rows[joint]]))
            if swapped[joint] > np.clip(max(shifted[joint], shifted[other]), _LISTED, 0):
                swap = partial(about, Kind.SWAPPED, score=float(swapped[joint]))
                if rows[other] < 0:
                    yield swap(reason=_misnamed(name, names[other]), new_label=names[other])
                elif joint < other:
                    reason = _exchanged(name, names[other], self.finder is not None)
                    yield swap(reason=reason, partner_id=int(points.ids[rows[other]]))
            elif shifted[joint] > _LISTED:
                reason = _shifted(name, place - complex(x, y), sighted[joint])
                yield about(Kind.SHIFTED, score=float(shifted[joint]), reason=reason, fix=(place.real, place.imag))


def _sightings(finder: Finder, name: str, sight: Seen, wholes: np.ndarray) -> Sightings:
    keys = [whole.round(3).tobytes() for whole in wholes]
    known = {key: sight.sightings[key] for key in keys if key in sight.sightings}
    if new := [row for row, key in enumerate(keys) if key not in known]:
        found = finder.sight(name, sight.pixels, wholes[new])
        known |= {keys[row]: found.take(np.array([at])) for at, row in enumerate(new)}
    sight.sightings.clear()
    sight.sightings.update(known)
    return Sightings.joined([known[key] for key in keys])


def _shifted(name: str, offset: complex, sighted: bool) -> str:
    move = way(offset.real, offset.imag)
    if sighted:
        return f"This point misses its joint: the model sees “{name}” {move}."
    return f"This “{name}” does not fit the rest of its pose, which puts it about {move}."


def _exchanged(name: str, other: str, sighted: bool) -> str:
    fits = "The pose fits the image and the other poses better" if sighted else "The pose is more like the others"
    return f"“{name}” and “{other}” seem to have each other's names. {fits} with the two exchanged."


def _misnamed(name: str, other: str) -> str:
    return f"This “{name}” lies where “{other}” would be, and that has no point."


def _missing(name: str, sighted: bool) -> str:
    if sighted:
        return f"The model sees “{name}” here, and this pose has no point for it."
    return f"This pose has no “{name}”. Its other joints put it about here."
