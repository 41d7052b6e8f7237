"""What surrounds a crowd: the ground, the buildings behind it, and things that are not people."""

import cv2
import numpy as np

from annotator.scenes.sprite import Colour, Place, Sprite, light_map, shaded
from annotator.scenes.textures import clouds, pick, to_bytes

_GROUNDS = [(168, 164, 156), (112, 112, 116), (186, 172, 148), (158, 124, 108), (198, 196, 192), (140, 144, 150)]
_GRASS = (98, 124, 70)
_WALLS = [(190, 176, 154), (150, 92, 74), (204, 202, 196), (120, 126, 134), (176, 150, 110), (92, 84, 82)]
_PAINTS = [(170, 48, 44), (40, 84, 140), (44, 98, 70), (214, 176, 60), (220, 220, 214), (52, 54, 58)]
_METAL = (58, 62, 66)


def draw_ground(rng: np.random.Generator, width: int, height: int, nearness: float) -> np.ndarray:
    """(height, width, 3) float32. `nearness` is how much larger things are at the bottom than at the top."""
    side = 1024
    tiles = int(rng.integers(28, 72))
    tone = 1 + 0.035 * clouds(rng, side, side, 90) + 0.025 * clouds(rng, side, side, 5)
    surface = rng.random()
    if surface < 0.65:  # paving
        slabs = rng.normal(1, rng.uniform(0.015, 0.06), (tiles, tiles)).astype(np.float32)
        slabs[:: int(rng.integers(4, 12))] *= rng.uniform(0.75, 1.1)
        tone *= cv2.resize(slabs, (side, side), interpolation=cv2.INTER_NEAREST)
        joints = np.ceil(np.arange(tiles) * side / tiles).astype(int)
        tone[joints] *= 0.84
        tone[:, joints] *= 0.84
    elif surface < 0.82:  # a road with a crossing
        row = int(rng.integers(300, 700))
        tone[row : row + 110, np.arange(side) % 44 < 20] *= 1.45
    colour = _GRASS if surface > 0.9 else pick(rng, _GROUNDS)
    plan = cv2.merge([cv2.convertScaleAbs(tone, alpha=level) for level in colour])
    if rng.random() < 0.4:  # a lawn or another paving along one side
        edge = int(rng.integers(250, 430))
        plan[:, :edge] = to_bytes(tone[:, :edge, None] * np.array(pick(rng, [_GRASS, *_GROUNDS[:3]]), np.float32))
        plan[:, edge : edge + 4] = 190

    seen = np.array([(-1, -1), (1, -1), (1 / nearness, 1), (-1 / nearness, 1)]) * side * 0.45
    angle = rng.normal(0, 0.5)
    seen = seen @ np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))]) + side / 2
    frame = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    view = cv2.getPerspectiveTransform(seen.astype(np.float32), frame)
    ground = cv2.warpPerspective(cv2.GaussianBlur(plan, (3, 3), 0.6), view, (width, height), borderMode=cv2.BORDER_WRAP)
    return ground.astype(np.float32)


def draw_buildings(rng: np.random.Generator, width: int, height: int, unit: float) -> np.ndarray:
    """A row of shop fronts, (height, width, 3) float32, for people whose heads are `unit` pixels high."""
    wall = Sprite((0, height), unit, (0, -height / unit, width / unit, 0))
    left = -rng.uniform(0, 10)
    while left < width / unit:
        bay, bays = rng.uniform(4, 7), int(rng.integers(2, 6))
        colour, sign = pick(rng, _WALLS), pick(rng, _PAINTS)
        wall.block(left, -height / unit - 1, left + bay * bays, 1, colour)
        wall.block(left, -height / unit - 1, left + 0.2, 1, shaded(colour, 0.6))
        wall.block(left + 0.6, -11, left + bay * bays - 0.6, -8.8, sign)
        for x in np.arange(left + 2, left + bay * bays - 2.5, 1.1).tolist():
            if rng.random() < 0.7:
                wall.block(x, -10.4, x + rng.uniform(0.3, 0.8), rng.uniform(-9.8, -9.3), (232, 226, 206))
        for x in (left + bay * np.arange(bays)).tolist():
            for top, bottom in ((-8.2, -0.8), (-18, -13), (-26, -21)):
                wall.block(x + 0.6, top, x + bay - 0.6, bottom, shaded(colour, 0.55))
                wall.block(x + 0.9, top + 0.3, x + bay - 0.9, bottom - 0.3, shaded((58, 70, 82), rng.uniform(0.5, 1.5)))
                wall.line((x + bay / 2, top), (x + bay / 2, bottom), 0.15, shaded(colour, 0.8))
        left += bay * bays
    return wall.pixels[..., :3] * (1 + 0.06 * clouds(rng, width, height, 2 * unit))[..., None]


def draw_thing(rng: np.random.Generator, foot: Place, unit: float) -> Sprite:
    """A piece of street furniture that stands on `foot`."""
    sprite = Sprite(foot, unit, (-4, -14, 4, 1))
    pick(rng, [_tree, _lamp, _bin, _bench, _sign, _bollards, _planter])(sprite, rng, pick(rng, _PAINTS))
    sprite.light(light_map(1 + 0.08 * clouds(rng, 64, 120, 3) + np.linspace(0.2, -0.2, 64)))
    return sprite


def _leaves(sprite: Sprite, rng: np.random.Generator, centre: Place, radii: Place) -> None:
    green = rng.uniform(50, 90), rng.uniform(92, 120), rng.uniform(40, 60)
    sprite.oval(centre, (0.85 * radii[0], 0.85 * radii[1]), shaded(green, 0.5))
    for angle, reach, gain in rng.random((int(40 * radii[0] * radii[1]), 3)).tolist():
        x, y = reach**0.5 * np.cos(angle * 2 * np.pi), reach**0.5 * np.sin(angle * 2 * np.pi)
        place = centre[0] + x * radii[0], centre[1] + y * radii[1]
        sprite.oval(place, (0.3, 0.15), shaded(green, 0.6 + 0.7 * gain - 0.25 * y), gain * 900)


def _tree(sprite: Sprite, rng: np.random.Generator, paint: Colour) -> None:
    sprite.oval((0, 0), (1.3, 0.5), (72, 62, 52))
    sprite.line((0, 0), (rng.normal(0, 0.2), -8), 0.5, (84, 66, 50))
    _leaves(sprite, rng, (0, -9.5), (rng.uniform(2.2, 3.5), rng.uniform(2.5, 3.5)))


def _planter(sprite: Sprite, rng: np.random.Generator, paint: Colour) -> None:
    sprite.polygon([(-2, -1.6), (2, -1.6), (1.7, 0), (-1.7, 0)], pick(rng, _WALLS))
    _leaves(sprite, rng, (0, -2.3), (2, 1.1))


def _lamp(sprite: Sprite, rng: np.random.Generator, paint: Colour) -> None:
    sprite.line((0, 0), (0, -12.5), 0.2, _METAL)
    sprite.line((0, 0), (0, -2), 0.42, _METAL)
    sprite.line((-1, -12), (1, -12), 0.14, _METAL)
    sprite.block(0.2, -10.8, 1.4, -8, paint)
    for x in (-1, 1):
        sprite.oval((x, -12.45), (0.42, 0.45), (232, 230, 216))


def _bin(sprite: Sprite, rng: np.random.Generator, paint: Colour) -> None:
    sprite.oval((0, 0), (0.75, 0.35), shaded(paint, 0.7))
    sprite.block(-0.75, -2.4, 0.75, 0, shaded(paint, 0.7))
    sprite.oval((0, -2.4), (0.8, 0.42), paint)
    sprite.oval((0, -2.4), (0.55, 0.26), (22, 22, 24))


def _bench(sprite: Sprite, rng: np.random.Generator, paint: Colour) -> None:
    for x in (-2.4, 2.4):
        sprite.line((x, 0), (x, -2.8), 0.2, _METAL)
    for y in (-2.8, -2.35, -1.6, -1.3, -1):
        sprite.block(-3, y, 3, y + 0.24, shaded((146, 104, 66), rng.uniform(0.8, 1.1)))


def _sign(sprite: Sprite, rng: np.random.Generator, paint: Colour) -> None:
    sprite.line((0, 0), (0, -8), 0.16, _METAL)
    sprite.oval((0, -8), (0.9, 0.85), paint)
    sprite.block(-0.6, -8.14, 0.6, -7.86, (236, 236, 232))


def _bollards(sprite: Sprite, rng: np.random.Generator, paint: Colour) -> None:
    for x in (-3, 0, 3):
        sprite.line((x, 0), (x, -2), 0.36, _METAL)
        sprite.oval((x, -2.2), (0.3, 0.3), _METAL)
