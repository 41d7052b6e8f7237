"""The default finder: the critic's signals, turned into one suspect for each likely mistake."""

import numpy as np
from scipy.special import logit

from annotator.audit.peaks import strongest
from annotator.audit.signals import Box, Signals, signals
from annotator.audit.suspects import DUPLICATE, KINDS, MISSING, SHIFTED, STRAY, Suspects, local_scale
from annotator.learning import critic
from annotator.learning.marks import LINKS
from annotator.learning.model import Model
from annotator.learning.prediction import Prediction

LEAST_SCORE = -5.0  # below this, a chance of 0.7%, nothing is listed
SAME_OBJECT = 0.6  # in spacings: of two places this near, only the surer can be missing
PEAK_SHARE = 0.5  # of a missing point's score; the rest comes from the chance of an object within reach
PEAK_OFFSET = 0.6  # a peak is lower than its chance by about this much in log-odds, as its place is unsure


def find(model: Model, prediction: Prediction, xy: np.ndarray, box: Box) -> Suspects:
    found = Suspects.joined(part for tile in signals(model, prediction, xy, box) for part in _suspects(tile, xy))
    slopes, offsets = np.array([model.settings.lines.get(kind, (1.0, 0.0)) for kind in KINDS]).T
    found = found._replace(score=slopes[found.kind] * found.score + offsets[found.kind])
    return found.take(found.score > LEAST_SCORE).one_for_each_point()


def _suspects(tile: Signals, xy: np.ndarray) -> list[Suspects]:
    rows, fates = tile.rows[tile.inside], tile.fates[tile.inside]
    return [
        _missing(tile, xy[tile.rows]),
        _duplicates(tile, xy),
        Suspects.of(SHIFTED, _odds(fates[:, critic.SHIFTED]), tile.fix[tile.inside], rows),
        Suspects.of(STRAY, _odds(fates[:, critic.STRAY]), xy[rows], rows),
    ]


def _odds(chance: np.ndarray) -> np.ndarray:
    return logit(chance.clip(1e-9, 1 - 1e-9))


def _missing(tile: Signals, xy: np.ndarray) -> Suspects:
    peak, near = tile.gap_logits.T
    score = PEAK_SHARE * (peak + PEAK_OFFSET) + (1 - PEAK_SHARE) * near
    kept = strongest(tile.gaps, score, SAME_OBJECT * local_scale(xy, tile.gaps))
    return Suspects.of(MISSING, score[kept], tile.gaps[kept])


def _duplicates(tile: Signals, xy: np.ndarray) -> Suspects:
    """Both points of a pair give their view of it; the pair is listed under the one that is more likely the copy."""
    own = np.arange(len(tile.rows))[:, None]
    copy, copied = (tile.fates[:, start : start + LINKS] for start in (critic.COPY_OF, critic.COPIED_BY))
    back = tile.links[tile.links] == own[..., None]  # (P, LINKS, LINKS): where the neighbour links back
    copy, copied = copy + (copied[tile.links] * back).sum(-1), copied + (copy[tile.links] * back).sum(-1)
    listed = (copy > copied) | ((copy == copied) & (own > tile.links))
    point, link = np.nonzero(listed & tile.inside[:, None] & (copy + copied > 1e-3))
    rows = tile.rows[point]
    chance = (copy + copied)[point, link] / 2
    return Suspects.of(DUPLICATE, _odds(chance), xy[rows], rows, tile.rows[tile.links[point, link]])
