"""The joints that a pose has."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Skeleton:
    """A joint is known by its name, which is the `label` of its point."""

    joints: tuple[str, ...]
    edges: tuple[tuple[str, str], ...] = ()
    pairs: tuple[tuple[str, str], ...] = ()  # left, right
