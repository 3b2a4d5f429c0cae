"""A picture in linear light that remembers which part of which object each pixel shows."""

from collections.abc import Sequence
from functools import cache
from random import Random

import cv2
import numpy as np
from numpy.typing import ArrayLike

from saytrack.runtime.engines import Floats
from saytrack.train.colour.paints import Rgb

WIDTH, HEIGHT = 144, 108
MAIN, LOWER, OTHER, PARTS = 1, 2, 3, 4  # an object's paint or upper clothing, and so on
Point = tuple[float, float]
_BITS = 4  # of a coordinate's fraction


def _fixed(point: Point) -> tuple[int, int]:
    return int(point[0] * (1 << _BITS)), int(point[1] * (1 << _BITS))


class Canvas:
    """Shapes are drawn in `light`, as parts of object number `owner`; 0 is the scenery."""

    def __init__(self) -> None:
        self.layers = np.zeros((HEIGHT, WIDTH, 4), np.float32)  # red, green, blue, part
        self.light: Sequence[float] = (1, 1, 1)
        self.owner = 0

    def _ink(self, rgb: Sequence[float], part: int) -> tuple[float, ...]:
        red, green, blue = self.light
        return rgb[0] * red, rgb[1] * green, rgb[2] * blue, self.owner * PARTS + part

    def polygon(self, corners: ArrayLike, rgb: Sequence[float], part: int = OTHER) -> None:
        fixed = (np.asarray(corners) * (1 << _BITS)).astype(np.int32)
        cv2.fillConvexPoly(self.layers, fixed, self._ink(rgb, part), shift=_BITS)

    def rectangle(self, first: Point, last: Point, rgb: Rgb, part: int = OTHER) -> None:
        cv2.rectangle(
            self.layers, _fixed(first), _fixed(last), self._ink(rgb, part), -1, shift=_BITS
        )

    def line(self, start: Point, end: Point, width: float, rgb: Rgb, part: int = OTHER) -> None:
        ink, thickness = self._ink(rgb, part), max(1, int(width))
        cv2.line(self.layers, _fixed(start), _fixed(end), ink, thickness, shift=_BITS)

    def oval(self, centre: Point, radii: Point, rgb: Rgb, part: int = OTHER) -> None:
        self.polygon(_CIRCLE * radii + centre, rgb, part)


_CIRCLE = np.array([(np.cos(turn), np.sin(turn)) for turn in np.arange(10) * np.pi / 5])


@cache
def _noise() -> Floats:
    """Three channels of smooth noise of several grains, with a deviation of 1."""
    random, side = np.random.default_rng(0), 768
    noise = sum(
        cv2.resize(
            random.standard_normal((side // grain, side // grain, 3), np.float32), (side, side)
        )
        for grain in (2, 4, 8, 16, 32)
    )
    return np.asarray(noise / np.std(noise))


def mottling(random: Random) -> Floats:
    """[HEIGHT, WIDTH, 3]"""
    top, left = (random.randrange(len(_noise()) - WIDTH) for _ in range(2))
    return _noise()[top : top + HEIGHT, left : left + WIDTH]
