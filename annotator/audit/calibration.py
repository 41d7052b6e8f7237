"""Making confidences mean what they say on one data set.

A score is the log-odds that a finding is right in labels with the reference rate of mistakes. Two things then move it:
the set's own rate, estimated from all its scores, and what the user has accepted and rejected.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from annotator.labels.findings import Calibration, Kind

REFERENCE_RATES = {Kind.MISSING: 0.05, Kind.DUPLICATE: 0.05, Kind.SHIFTED: 0.05, Kind.STRAY: 0.01}
LISTED = 0.93  # the share of mistakes that become findings, however faint
_RATE_BELIEF = 3.0  # the reference rate counts as much as this many mistakes
_LINE_BELIEF = 30.0  # the scores count as much as this many decisions
_ANCHORS = np.linspace(-4, 4, 9)  # log-odds at which they do

Decided = tuple[np.ndarray, np.ndarray]  # scores, and whether each was accepted


def calibrate(
    scores: Mapping[Kind, np.ndarray],
    points: int,
    decided: Mapping[Kind, Decided],
    references: Mapping[Kind, float] = REFERENCE_RATES,
) -> Calibration:
    """`scores` are those of the open findings, and `points` is the number of labels in the audited images."""
    lines, rates, unseen = {}, {}, {}
    for kind, reference in references.items():
        seen, accepted = decided.get(kind, (np.empty(0), np.empty(0, bool)))
        # Findings that were settled still tell of the rate; without them, cleaning would lower the rest's confidence.
        ratio = _rate_ratio(scores.get(kind, np.empty(0)), int(accepted.sum()), reference * LISTED * points)
        slope, offset = fitted_line(seen + math.log(ratio), accepted)
        lines[kind] = (slope, slope * math.log(ratio) + offset)
        rates[kind] = reference * ratio
        unseen[kind] = rates[kind] * (1 - LISTED)
    return Calibration(lines, rates, unseen)


def _rate_ratio(scores: np.ndarray, confirmed: int, expected: float) -> float:
    """The set's rate over the reference rate: the one at which the findings' chances add up to that very rate."""

    def surplus(log_ratio: float) -> float:
        found = expit(scores + log_ratio).sum() + confirmed
        return found + _RATE_BELIEF - math.exp(log_ratio) * (expected + _RATE_BELIEF)

    highest = 2.5
    return math.exp(brentq(surplus, -20, highest, xtol=1e-3) if surplus(highest) < 0 else highest)


def fitted_line(log_odds: np.ndarray, right: np.ndarray) -> tuple[float, float]:
    """Slope and offset of a logistic fit to which findings were right, held towards leaving the log-odds alone."""
    if not len(right):
        return 1.0, 0.0
    from sklearn.linear_model import LogisticRegression  # slow to import, and not needed before the first decision

    share = expit(_ANCHORS) * _LINE_BELIEF / len(_ANCHORS)
    fit = LogisticRegression(C=1e3).fit(
        np.concatenate([log_odds.clip(-6, 6), _ANCHORS, _ANCHORS])[:, None],
        np.concatenate([right, np.ones(len(share), bool), np.zeros(len(share), bool)]),
        np.concatenate([np.ones(len(right)), share, share[::-1]]),
    )
    # Decisions may flatten the ranking, but never turn it upside down.
    return max(float(fit.coef_[0, 0]), 0.1), float(fit.intercept_[0])
