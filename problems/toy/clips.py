"""Draws the clips. Each of five shapes crosses the screen once, alone, in a random colour."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from t2t_avsd.data.dialogue import Span
from t2t_avsd.extractors.extractor import Picture

Plane = npt.NDArray[np.floating]

BACKGROUND = (20, 22, 30)
COLOURS = {
    "red": (240, 50, 50),
    "green": (40, 215, 70),
    "blue": (45, 70, 250),
    "yellow": (250, 220, 45),
    "purple": (190, 55, 240),
    "white": (240, 240, 240),
}
DIRECTIONS = {"right": (1, 0), "down": (0, 1), "left": (-1, 0), "up": (0, -1)}
TICK = 0.25  # Seconds. Every segment starts and ends on a tick.
_TRAVEL = 0.36  # How far a shape moves, in picture widths.


def _beyond(x: Plane, y: Plane, sides: int, distance: float) -> Plane:
    """How far a point lies beyond each side of an upright regular polygon: [sides, ...]."""
    angles = [2 * math.pi * side / sides for side in range(sides)]
    return np.stack([x * math.sin(angle) + y * math.cos(angle) - distance for angle in angles])


def _star(x: Plane, y: Plane) -> Plane:
    """A pentagram holds the points that are beyond at most one of its five lines."""
    first = second = np.full((), -np.inf, np.float32)
    for beyond in _beyond(x, 0.1 - y, 5, 0.34):
        first, second = np.maximum(first, beyond), np.maximum(second, np.minimum(first, beyond))
    return second


def _cross(x: Plane, y: Plane) -> Plane:
    rising, falling = abs(x - y) / math.sqrt(2), abs(x + y) / math.sqrt(2)
    return np.maximum(np.minimum(rising, falling) - 0.22, np.maximum(rising, falling) - 1.1)


# Each gives a point's distance outside the shape, which has a radius of about 1. y points down.
SHAPES: dict[str, Callable[[Plane, Plane], Plane]] = {
    "circle": lambda x, y: abs(np.sqrt(x * x + y * y) - 0.8) - 0.2,
    "square": lambda x, y: np.maximum(abs(x), abs(y)) - 0.8,
    "triangle": lambda x, y: _beyond(x, y - 0.28, 3, 0.56).max(axis=0),
    "cross": _cross,
    "star": _star,
}


@dataclass(frozen=True)
class Segment:
    """One shape's time on screen. Lengths are in picture widths."""

    shape: str
    colour: str
    direction: str
    span: Span
    midway: tuple[float, float]  # x and y
    radius: float

    def coverage(self, times: Plane, side: int) -> Plane:
        """How much of each pixel the shape covers at these times: [time, y, x]."""
        start, end = self.span
        moved = _TRAVEL * ((times[:, None] - start) / (end - start) - 0.5)
        pixels = (np.arange(side, dtype=np.float32) + 0.5) / side
        x, y = (
            (pixels - middle - step * moved) / self.radius
            for middle, step in zip(self.midway, DIRECTIONS[self.direction], strict=True)
        )
        outside = SHAPES[self.shape](x[:, None, :], y[:, :, None])
        return np.clip(0.5 - outside * self.radius * side, 0, 1)


@dataclass(frozen=True)
class Clip:
    segments: tuple[Segment, ...]
    seconds: float

    def pictures(self, side: int = 256, rate: float = 24.0) -> Iterator[Picture]:
        """The clip as square pictures, `rate` a second, starting at time 0."""
        times = (np.arange(round(self.seconds * rate)) / rate).astype(np.float32)
        shades = np.linspace(0, 1, 256)[:, None]
        blank = np.full((side, side, 3), BACKGROUND, np.uint8)
        drawn = 0
        for segment in self.segments:
            first, last = np.searchsorted(times, segment.span)
            yield from (blank.copy() for _ in range(drawn, first))
            palette = (1 - shades) * BACKGROUND + shades * COLOURS[segment.colour]
            levels = (255 * segment.coverage(times[first:last], side)).astype(np.uint8)
            yield from palette.round().astype(np.uint8).take(levels, axis=0)
            drawn = last
        yield from (blank.copy() for _ in range(drawn, len(times)))


def clip(video_id: str) -> Clip:
    """The clip that an id seeds. One shape's colour tells nothing of another's."""
    chance = random.Random(f"clip {video_id}")
    segments, end = [], 0.0
    for shape in chance.sample(list(SHAPES), len(SHAPES)):
        start = end + TICK * chance.randint(1, 2)
        end = start + TICK * chance.randint(4, 5)
        direction = chance.choice(list(DIRECTIONS))
        # Across its way a shape can be anywhere; along it, it needs the room to move.
        x, y = (0.5 + chance.uniform(-1, 1) * (0.02 if s else 0.2) for s in DIRECTIONS[direction])
        colour, radius = chance.choice(list(COLOURS)), chance.uniform(0.22, 0.27)
        segments.append(Segment(shape, colour, direction, (start, end), (x, y), radius))
    return Clip(tuple(segments), end + TICK * chance.randint(1, 2))
