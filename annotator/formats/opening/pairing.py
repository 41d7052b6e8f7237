"""Which image a label file belongs to: by its own name, by the names inside it, or by frame number."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from annotator.formats.opening.listing import IMAGE_FOLDER, folder_of, stem_of, suffix_of
from annotator.formats.opening.naming import folded, pair_stems, words
from annotator.imaging.decoding import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_SPLIT = re.compile(r"(train|test|val|dev)(ing|id|idation)?(set|data)?")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # which Label Studio puts before the name of each image
_TIERS = 4  # of ever less likely image folders that a label folder tries at each level


class Match(NamedTuple):
    """An image that a label file's text may mean. The greater of two is the likelier."""

    exact: bool
    shared_folders: int  # at the end of both paths
    closeness: tuple[int, int]
    image: str


def natural_key(name: str) -> list[str]:
    """IMG_2 comes before IMG_10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), folded(name).replace("/", "\0")), name]


def is_picture_file(name: str) -> bool:
    return "." in name and (suffix_of(name) in IMAGE_SUFFIXES or suffix_of(name) in VIDEO_SUFFIXES)


class Images:
    """The names of a data set's images, indexed for each way of pairing."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = names
        self._in: dict[str, list[str]] = defaultdict(list)
        self._under: dict[str, list[str]] = defaultdict(list)  # the image folders at or below each folder
        self._called: dict[str, list[str]] = {}
        for name in sorted(names):
            self._in[folder_of(name)].append(name)
        for folder in self._in:
            for parent in _lineage(folder):
                self._under[parent].append(folder)

    def by_stem(self, labels: Iterable[str], taken: Collection[str]) -> dict[str, str]:
        """The image of each label file that has one. A folder of images goes to the closest folder of labels."""
        waiting: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for label in labels:
            waiting[folder_of(label)].setdefault(folded(stem_of(label)), []).append(label)
        paired: dict[str, str] = {}
        used, owner = set(taken), dict[str, tuple[int, int]]()
        seen: dict[str, set[str]] = defaultdict(set)  # the stems that each label folder has paired
        for depth in range(max((len(_lineage(folder)) for folder in waiting), default=0), 0, -1):
            for rank, folder, tier in sorted(self._tiers(waiting, depth), reverse=True):
                free: dict[str, list[str]] = defaultdict(list)
                for image in (name for one in tier if owner.get(one, rank) <= rank for name in self._in[one]):
                    if image not in used:
                        free[folded(stem_of(image))].append(image)
                if seen[folder] & free.keys():  # the same names again: another split, whose labels are not these
                    continue
                for stem, image_stem in pair_stems(waiting[folder], free, plain_only=bool(seen[folder])).items():
                    rivals = free[image_stem]
                    if len({folder_of(image) for image in rivals}) > 1:
                        continue
                    for label in waiting[folder].pop(stem)[: len(rivals)]:
                        paired[label] = image = max(rivals, key=lambda image, name=label: stem_of(image) in name)  # type: ignore[misc]
                        rivals.remove(image)
                        used.add(image)
                        owner.setdefault(folder_of(image), rank)
                    seen[folder].add(image_stem)
        return paired

    def by_name(self, name: str, label: str) -> Match | None:
        """The image that `label` means by `name`, which may be a path on another machine. None if it is in doubt."""
        name, folder = posixpath.normpath(name.replace("\\", "/")), folder_of(label)
        for parent in reversed(_lineage(folder)):
            if (image := posixpath.normpath(posixpath.join(parent, name))) in self.names:
                return Match(True, 0, (0, 0), image)
        base = folded(name.rpartition("/")[2])
        keys = [base, _UPLOAD_PREFIX.sub("", base), stem_of(base) if is_picture_file(base) else base]
        rivals = next((found for key in keys if (found := self._index().get(key))), [])
        matches = sorted(
            Match(False, _shared_ending(name, image), _closeness(label.rpartition(".")[0], folder_of(image)), image)
            for image in rivals
            if not _conflict(folder, folder_of(image)) and not _conflict(folder_of(name), folder_of(image))
        )
        in_doubt = len(matches) > 1 and matches[-1][:3] == matches[-2][:3]
        return matches[-1] if matches and not in_doubt else None

    def frames_near(self, label: str) -> list[str]:
        """The images of the closest folder that has any, in order."""
        folder = folder_of(label)
        for parent in reversed(_lineage(folder)):
            if candidates := [one for one in self._under.get(parent, ()) if not _conflict(folder, one)]:
                closest = max(
                    candidates, key=lambda one: (_closeness(label.rpartition(".")[0], one), len(self._in[one]))
                )
                # Above its own sequence's folder, only a folder that shares its name can hold a label file's frames.
                if len(_lineage(folder)) - len(_lineage(parent)) < 2 or _closeness(label, closest)[1] > 1:
                    return sorted(self._in[closest], key=natural_key)
        return []

    def _index(self) -> dict[str, list[str]]:
        for name in () if self._called else self.names:
            base = folded(name.rpartition("/")[2])
            for key in {base, _UPLOAD_PREFIX.sub("", base), stem_of(base)}:
                self._called.setdefault(key, []).append(name)
        return self._called

    def _tiers(
        self, waiting: dict[str, dict[str, list[str]]], depth: int
    ) -> Iterable[tuple[tuple[int, int], str, list[str]]]:
        """For each label folder, the image folders that it first meets at this depth, in groups of equal closeness."""
        for folder in (folder for folder, stems in waiting.items() if stems and len(_lineage(folder)) >= depth):
            ranked = sorted(
                ((_closeness(folder, one), one) for one in self._under.get(_lineage(folder)[depth - 1], ())),
                reverse=True,
            )
            fresh = ((rank, one) for rank, one in ranked if rank[0] == depth and not _conflict(folder, one))
            for _, (rank, tier) in zip(range(_TIERS), groupby(fresh, key=lambda pair: pair[0]), strict=False):
                yield rank, folder, [one for _, one in tier]


@lru_cache(maxsize=2**14)
def _lineage(folder: str) -> Sequence[str]:
    """From the root, which is "", down to the folder."""
    return [*_lineage(folder_of(folder)), folder] if folder else [""]


@lru_cache(maxsize=2**14)
def _words(path: str) -> frozenset[str]:
    return frozenset(words(path))


@lru_cache(maxsize=2**14)
def _closeness(labels: str, images: str) -> tuple[int, int]:
    """How many folders two paths start with, then how alike they are, with a point for being called images."""
    depth = sum(one == other for one, other in zip(_lineage(labels), _lineage(images), strict=False))
    if labels == images:
        return depth, 1000
    return depth, 2 * len(_words(labels) & _words(images)) + bool(IMAGE_FOLDER.search(images))


@lru_cache(maxsize=2**14)
def _conflict(one: str, other: str) -> bool:
    """Whether two folders are of different splits or sequences: train and test, or seq1 and seq2."""
    splits = [{split[1] for word in _words(path) if (split := _SPLIT.fullmatch(word))} for path in (one, other)]
    if all(splits) and not splits[0] & splits[1]:
        return True
    mine, theirs = (set(folded(path).split("/")) for path in (one, other))
    shapes = [{re.sub(r"\d+", "0", part) for part in side} for side in (mine - theirs, theirs - mine)]
    return bool(shapes[0] & shapes[1])


def _shared_ending(one: str, other: str) -> int:
    pairs = zip(*(reversed(folded(path).split("/")[:-1]) for path in (one, other)), strict=False)
    return next((count for count, (mine, theirs) in enumerate([*pairs, (0, 1)]) if mine != theirs))
