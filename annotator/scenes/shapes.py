"""The looks of small objects. Each draws all the objects of a scene at once, on one square stamp for each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from annotator.scenes.textures import clouds, log_uniform


@dataclass(frozen=True, eq=False)
class Stamps:
    """Coordinates within each object, (N, side, side) float32, scaled so that its outline is at `radius` 1."""

    along: np.ndarray  # on its long axis
    across: np.ndarray
    radius: np.ndarray
    sunward: np.ndarray  # towards the light, which is the same for all objects
    diameter: float  # the median, in pixels

    def each(self, rng: np.random.Generator, low: float, high: float) -> np.ndarray:
        """One random number for each object."""
        return rng.uniform(low, high, (len(self.radius), 1, 1)).astype(np.float32)

    def texture(self, rng: np.random.Generator, grain: float) -> np.ndarray:
        count, side, _ = self.radius.shape
        patterns = clouds(rng, side, 48 * side, max(grain, 1.2)).reshape(48, side, side)
        return patterns[rng.integers(0, 48, count)]

    def inside(self, rng: np.random.Generator, radius: np.ndarray | None = None) -> np.ndarray:
        """1 within the outline and 0 outside, with an edge of random softness."""
        edge = min(2 / self.diameter + log_uniform(rng, 0.01, 0.35), 0.7)
        return np.clip(0.5 + (1 - (self.radius if radius is None else radius)) / edge, 0, 1)

    def dome(self) -> np.ndarray:
        return np.sqrt(np.clip(1 - self.radius**2, 0, 1))


Drawing = tuple[np.ndarray, np.ndarray]  # how much of each pixel an object covers, and its tone there (about 1)


def _blob(rng: np.random.Generator, s: Stamps) -> Drawing:
    cover = np.maximum(np.exp(-rng.uniform(1.4, 1.9) * s.radius ** rng.uniform(2, 4)) - 0.03, 0)
    return cover, 1 + rng.uniform(0, 0.15) * s.texture(rng, s.diameter / 3)


def _spot(rng: np.random.Generator, s: Stamps) -> Drawing:
    airy_ring = rng.uniform(0, 0.07) * np.exp(-25 * (s.radius - 1.35) ** 2)
    return np.exp(-2.2 * s.radius**2) + airy_ring, s.each(rng, 0.9, 1.1)


def _disc(rng: np.random.Generator, s: Stamps) -> Drawing:
    return s.inside(rng), 1 + rng.uniform(-0.5, 0.3) * np.minimum(s.radius, 1) ** 4


def _ring(rng: np.random.Generator, s: Stamps) -> Drawing:
    wall = np.exp(-(((s.radius - 0.8) / (rng.uniform(0.1, 0.3) + 0.7 / s.diameter)) ** 2))
    core = rng.choice([0, 0, 1]) * np.exp(-12 * s.radius**2).astype(np.float32)
    hollow = rng.uniform(-0.3, 0.5)
    return s.inside(rng), hollow + (1 - hollow) * wall * (1 + rng.uniform(0, 0.4) * s.sunward) + 0.8 * core


def _pebble(rng: np.random.Generator, s: Stamps) -> Drawing:
    lit = 0.55 + 0.45 * s.dome() + rng.uniform(0.1, 0.6) * s.sunward
    return s.inside(rng), lit * (1 + rng.uniform(0, 0.25) * s.texture(rng, s.diameter / rng.uniform(3, 8)))


def _relief(rng: np.random.Generator, s: Stamps) -> Drawing:
    """A bump in slanting light, as interference contrast shows a clear cell."""
    return s.inside(rng), rng.uniform(0.1, 0.5) + s.sunward + 0.1 * s.texture(rng, 2)


def _nucleus(rng: np.random.Generator, s: Stamps) -> Drawing:
    speckle = rng.uniform(0.08, 0.3) * s.texture(rng, rng.uniform(1.3, 3.5))
    nucleoli = rng.uniform(-0.8, 0.8) * np.maximum(s.texture(rng, s.diameter / 5) - 0.9, 0)
    return s.inside(rng), 0.75 + rng.uniform(-0.1, 0.35) * s.dome() + speckle + nucleoli


def _cell(rng: np.random.Generator, s: Stamps) -> Drawing:
    off_centre = (s.along - s.each(rng, -0.2, 0.2)) ** 2 + s.across**2
    nucleus = np.exp(-((off_centre / rng.uniform(0.15, 0.4)) ** 2))
    body = rng.uniform(0.25, 0.5) if rng.random() < 0.7 else 1.0
    return s.inside(rng), body + (0.7 if body < 1 else -0.7) * nucleus + 0.07 * s.texture(rng, 2)


def _rod(rng: np.random.Generator, s: Stamps) -> Drawing:
    bent = s.across + s.each(rng, -0.4, 0.4) * (s.along**2 - 0.3)
    radius = np.sqrt(np.square(np.square(s.along)) ** 1.5 + bent**2)
    return s.inside(rng, radius), 1.1 - rng.uniform(0, 0.6) * np.minimum(radius, 1) ** 2


def _seed(rng: np.random.Generator, s: Stamps) -> Drawing:
    radius = np.hypot(s.along, s.across * (1 + rng.uniform(0, 0.4) * np.clip(s.along, -1, 1)))
    groove = rng.uniform(0, 0.5) * np.exp(-25 * s.across**2)
    return s.inside(rng, radius), 0.65 + 0.4 * s.dome() + 0.25 * s.sunward - groove + 0.05 * s.texture(rng, 2)


def _colony(rng: np.random.Generator, s: Stamps) -> Drawing:
    glint = rng.uniform(-0.7, 0.9) * np.exp(-18 * np.abs(s.radius**2 - 0.8 * s.sunward + 0.16))
    terraces = rng.uniform(0, 0.15) * np.cos(s.radius * rng.uniform(5, 10))
    return s.inside(rng), 0.7 + 0.3 * s.dome() + glint + terraces


def _crown(rng: np.random.Generator, s: Stamps) -> Drawing:
    leaves = s.texture(rng, s.diameter / rng.uniform(5, 10))
    fronds = rng.uniform(0, 0.2) * np.cos(int(rng.integers(5, 10)) * np.arctan2(s.across, s.along)) * s.radius
    return s.inside(rng, s.radius + 0.1 * leaves + fronds), 0.55 + 0.45 * s.dome() + 0.35 * s.sunward + 0.17 * leaves


def _tile(rng: np.random.Generator, s: Stamps) -> Drawing:
    peak = rng.uniform(0, 1)
    tone = 1 - peak + 1.3 * peak * np.exp(-rng.uniform(1, 3) * s.radius**2)
    return s.inside(rng, s.radius / 1.25), tone + rng.uniform(0, 0.12) * s.texture(rng, 2)


@dataclass(frozen=True)
class Style:
    draw: Callable[[np.random.Generator, Stamps], Drawing]
    diameters: tuple[float, float]  # the range of a scene's median, in pixels
    elongation: tuple[float, float]  # the range of a scene's greatest ratio of length to width
    lumpiness: float = 0.0  # the most that an outline departs from an ellipse, as a part of the radius
    glows: float = 0.0  # the chance that overlapping objects add up rather than hide each other
    presses: float = 0.0  # the chance that touching objects flatten against each other
    casts_shadow: bool = False
    packed: bool = False


STYLES = (
    Style(_blob, (5, 22), (1, 1.6), lumpiness=0.12, glows=0.8),
    Style(_blob, (5, 22), (1, 1.3), lumpiness=0.08, glows=0.6, packed=True),
    Style(_spot, (4, 9), (1, 1.15), glows=1),
    Style(_spot, (4, 12), (1, 1.4), glows=1),
    Style(_disc, (5, 26), (1, 1.4), lumpiness=0.08, glows=0.4, presses=0.2),
    Style(_ring, (8, 28), (1, 1.4), lumpiness=0.08, glows=0.4, presses=0.3),
    Style(_pebble, (7, 28), (1, 1.9), lumpiness=0.16, glows=0.1, casts_shadow=True),
    Style(_relief, (9, 26), (1, 1.5), lumpiness=0.1, presses=0.3),
    Style(_nucleus, (8, 28), (1.1, 1.8), lumpiness=0.14, glows=0.5, presses=0.3),
    Style(_cell, (11, 28), (1, 1.6), lumpiness=0.2, glows=0.4, presses=0.5),
    Style(_rod, (6, 14), (2.2, 3.8), glows=0.4, presses=0.4),
    Style(_seed, (7, 20), (1.5, 2.6), casts_shadow=True),
    Style(_colony, (6, 26), (1, 1.1), lumpiness=0.05, presses=0.5, casts_shadow=True),
    Style(_crown, (10, 28), (1, 1.3), lumpiness=0.15, casts_shadow=True),
    Style(_tile, (6, 16), (1, 1.3), lumpiness=0.1, presses=1, packed=True),
    Style(_tile, (9, 26), (1, 1.5), lumpiness=0.1, presses=1, packed=True),
)
