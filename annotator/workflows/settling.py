"""Which findings an edit or a decision has dealt with. Only geometry counts, so no model is needed."""

from collections import defaultdict
from collections.abc import Sequence
from math import dist

import numpy as np

from annotator.labels.edits import Change, Decision, Verdict, rows_of
from annotator.labels.findings import Finding, Kind
from annotator.labels.points import Points
from annotator.project.finding_table import CODES, KINDS, FindingTable, State
from annotator.project.history import History

SAME_OBJECT = 0.5  # spacings: two places this close are one object


def settled(records: np.ndarray, changes: Sequence[Change]) -> np.ndarray:
    """Mask of the findings that these changes have fixed, or whose fix is no longer safe."""
    moves = [change for change in changes if _place(change.before) != _place(change.after)]
    kind, reach = records["kind"], records["spacing"] * SAME_OBJECT
    touched = np.array([change.point_id for change in moves], np.int64)
    mask = (_look_up(records["point_id"], touched) >= 0) | (_look_up(records["partner_id"], touched) >= 0)
    if (swapped := kind == CODES[Kind.SWAPPED]).any():
        mask |= swapped & np.isin(records["point_id"], [change.point_id for change in changes])

    here, shifted = _places(records), kind == CODES[Kind.SHIFTED]
    if arrivals := [change.after.place for change in moves if change.after]:  # the object has its point now
        rows = np.flatnonzero(shifted | (kind == CODES[Kind.MISSING]))
        targets = np.where(shifted[:, None], _places(records, ("fix_x", "fix_y")), here).take(rows, axis=0)
        mask[rows[_close_pairs(targets, np.array(arrivals), reach[rows])[0]]] = True
    if departures := [change.before.place for change in moves if change.before]:  # it may be down to its last point
        rows = np.flatnonzero(shifted | (kind == CODES[Kind.DUPLICATE]))
        mask[rows[_close_pairs(here.take(rows, axis=0), np.array(departures), reach[rows])[0]]] = True
    return mask


def settled_since(records: np.ndarray, history: History) -> np.ndarray:
    """The same, by all that has changed since each finding was made."""
    mask = np.zeros(len(records), bool)
    for edit in np.unique(records["edit"]).tolist():
        if changes := history.since(edit):
            rows = records["edit"] == edit
            mask[rows] = settled(records[rows], changes)
    return mask


def may_interfere(records: np.ndarray) -> dict[int, np.ndarray]:
    """For each finding that has any, the rows of the others that its fix could settle. Most have none."""
    if len(records) < 2:
        return {}
    rows = np.concatenate([np.arange(len(records)), np.flatnonzero(~np.isnan(records["fix_x"]))])
    places = np.concatenate([_places(records), _places(records, ("fix_x", "fix_y"))[rows[len(records) :]]])
    one_end, other_end, _ = _close_pairs(places, places, SAME_OBJECT * records["spacing"][rows])
    pairs = list(zip(rows[one_end].tolist(), rows[other_end].tolist(), strict=True))
    naming: dict[int, list[int]] = defaultdict(list)
    for row, ids in enumerate(records[["point_id", "partner_id"]].tolist()):
        for point_id in set(ids) - {-1}:
            pairs += [(row, other) for other in naming[point_id]]
            naming[point_id].append(row)
    others = defaultdict(list)
    for one, other in pairs:
        if one != other:
            others[one].append(other)
            others[other].append(one)
    return {row: np.unique(near) for row, near in others.items()}


def same_mistake(records: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each finding, the row among `others` of the same kind on the same point or place, or -1."""
    found = np.full(len(records), -1)
    if not len(records) or not len(others):
        return found
    rows = _look_up(_subject(records, "point_id"), _subject(others, "point_id"))
    # Another model may propose to drop the other point of a pair.
    mirrored = _look_up(_subject(records, "point_id"), _subject(others, "partner_id"))
    pair = (mirrored >= 0) & (records["partner_id"] >= 0) & (others["point_id"][mirrored] == records["partner_id"])
    found = np.where((rows < 0) & pair, mirrored, rows)

    ours, theirs = (np.flatnonzero(table["kind"] == CODES[Kind.MISSING]) for table in (records, others))
    found[ours] = -1
    if len(ours) and len(theirs):
        reach = SAME_OBJECT * others["spacing"][theirs]
        their, our, distances = _close_pairs(_places(others)[theirs], _places(records)[ours], reach)
        nearest_last = np.lexsort((-their, -distances))
        found[ours[our[nearest_last]]] = theirs[their[nearest_last]]
    return found


def decided(records: np.ndarray, decisions: Sequence[Decision]) -> np.ndarray:
    """The state that these decisions give each finding."""
    states = np.full(len(records), State.OPEN, np.int8)
    for state, unsure in ((State.UNSURE, True), (State.CLOSED, False)):
        if findings := [made.finding for made in decisions if (made.verdict == Verdict.UNSURE) == unsure]:
            states[same_mistake(records, FindingTable.of(findings, 0).records) >= 0] = state
    return states


def in_regions(records: np.ndarray, polygons: Sequence[np.ndarray]) -> np.ndarray:
    """Mask of the findings inside any polygon. A mismatch is about the whole image, so it is in none."""
    mask = np.zeros(len(records), bool)
    x, y = records["x"][:, None], records["y"][:, None]
    for polygon in polygons:
        (x0, y0), (x1, y1) = polygon.T, np.roll(polygon, 1, axis=0).T
        left = ((x - x0) * (y1 - y0) < (y - y0) * (x1 - x0)) == (y1 > y0)
        mask |= (((y0 > y) != (y1 > y)) & left).sum(axis=1) % 2 == 1  # edges that a ray to the right crosses
    return mask & (records["kind"] != CODES[Kind.MISMATCH])


def anchored(finding: Finding, points: Points) -> bool:
    """Whether the points that a finding names are there, which a label file changed outside may have undone."""
    ids = [point_id for point_id in (finding.point_id, finding.partner_id) if point_id is not None]
    rows = rows_of(points, ids)
    if (rows < 0).any():
        return False
    return not ids or dist(points.xy[rows[0]], (finding.x, finding.y)) < 1.5  # px; a write-back may round


def _place(state: Sequence | None) -> Sequence | None:
    return state and state[:2]


def _places(records: np.ndarray, columns: tuple[str, str] = ("x", "y")) -> np.ndarray:
    return np.array([records[column] for column in columns]).T


def _subject(records: np.ndarray, column: str) -> np.ndarray:
    return records[column] * len(KINDS) + records["kind"]


def _look_up(wanted: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The first row that holds each wanted value, or -1."""
    if len(values) < 2:
        return np.where(wanted == values, 0, -1) if len(values) else np.full(len(wanted), -1)
    order = np.argsort(values, kind="stable")
    rows = order.take(np.searchsorted(values, wanted, sorter=order), mode="clip")
    return np.where(values[rows] == wanted, rows, -1)


def _close_pairs(places: np.ndarray, others: np.ndarray, reach: np.ndarray | float) -> tuple[np.ndarray, ...]:
    """Rows of `places`, rows of `others` within their reach, and the distances.

    A sweep along x and no k-d tree, because importing SciPy would hold up a key press for a third of a second.
    """
    order = np.argsort(others[:, 0])
    start = np.searchsorted(others[:, 0], places[:, 0] - reach, "left", order)
    counts = np.searchsorted(others[:, 0], places[:, 0] + reach, "right", order) - start
    rows = np.repeat(np.arange(len(places)), counts)
    found = order[np.arange(len(rows)) + np.repeat(start + counts - np.cumsum(counts), counts)]
    distances = np.hypot(*(places.take(rows, axis=0) - others.take(found, axis=0)).T)
    close = distances <= (reach[rows] if isinstance(reach, np.ndarray) else reach)
    return rows[close], found[close], distances[close]
