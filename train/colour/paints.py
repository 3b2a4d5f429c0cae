"""Paints and dyes: how each looks, how common it is, and what people call it."""

import colorsys
from itertools import accumulate
from random import Random
from typing import NamedTuple

import numpy as np

from saytrack.models.facts import COLOURS
from saytrack.runtime.engines import Floats

Rgb = tuple[float, float, float]  # linear light
Range = tuple[float, float]
UNKNOWN = float("nan")
USES = ("vehicle", "upper", "lower", "thing", "animal", "scenery")


class Shade(NamedTuple):
    hue: Range  # degrees; with saturation and value, as an sRGB picture shows it in good light
    saturation: Range
    value: Range
    weights: tuple[float, ...]  # how common it is in each of USES
    names: dict[str, float]  # the share of people who would agree to each word


def _shade(hue: Range, saturation: Range, value: Range, *weights: float, **names: float) -> Shade:
    return Shade(hue, saturation, value, weights, names)


_ANY, _COOL = (0, 360), (195, 260)
SHADES = (
    _shade(_ANY, (0, 0.15), (0.04, 0.18), 16, 15, 21, 7, 9, 4, black=1, dark=1),
    _shade(_COOL, (0.05, 0.3), (0.05, 0.19), 12, 8, 6, 3, 2, 2, black=1, dark=1),
    _shade(_ANY, (0, 0.1), (0.2, 0.3), 4, 1.5, 3, 2, 1, 5, black=0.35, grey=0.7, dark=1),
    _shade(_ANY, (0, 0.11), (0.3, 0.46), 6, 3, 5, 3, 2, 8, grey=1, silver=0.15, dark=0.5),
    _shade(_ANY, (0, 0.08), (0.46, 0.6), 4, 3, 3, 3, 2, 10, grey=1, silver=0.7, light=0.7),
    _shade(_COOL, (0, 0.09), (0.58, 0.74), 13, 2.5, 2, 4, 1, 8, grey=0.9, silver=1, light=1),
    _shade(_COOL, (0, 0.06), (0.84, 1), 13, 14, 8, 7, 6, 8, white=1, light=1),
    _shade((25, 65), (0.02, 0.15), (0.82, 1), 2, 5, 3, 2, 3, 6, white=1, light=1),
    _shade((-12, 7), (0.72, 0.95), (0.6, 0.92), 6, 7, 3, 6, 0, 2, red=1),
    _shade((-20, 4), (0.6, 0.9), (0.3, 0.6), 4, 3, 1, 2, 0, 2, red=0.95, dark=0.5),
    _shade((17, 33), (0.75, 0.97), (0.8, 1), 1.5, 2.5, 0.7, 4, 1, 1, orange=1),
    _shade((42, 60), (0.55, 0.95), (0.72, 1), 3, 4, 1.5, 5, 0.5, 1, yellow=1, light=0.6),
    _shade((48, 62), (0.3, 0.55), (0.78, 0.97), 0.7, 1, 0.3, 1, 0, 1, yellow=0.9, light=1),
    _shade((85, 160), (0.45, 0.9), (0.42, 0.85), 2, 3.5, 1.5, 4, 0.3, 2, green=1),
    _shade((100, 172), (0.3, 0.8), (0.18, 0.42), 1.5, 2, 0.7, 1, 0, 2, green=0.9, dark=0.9),
    _shade((62, 100), (0.25, 0.65), (0.22, 0.55), 0.5, 1, 1, 1, 0, 9, green=0.85, dark=0.4),
    _shade((90, 165), (0.2, 0.4), (0.6, 0.9), 0.5, 1, 0.2, 1, 0, 1, green=0.9, light=0.9),
    _shade((172, 192), (0.45, 0.9), (0.4, 0.85), 0.5, 1, 0.3, 1, 0, 1, blue=0.6, green=0.45),
    _shade((198, 232), (0.55, 0.95), (0.42, 0.9), 4, 5, 2.5, 5, 0.2, 2, blue=1),
    _shade((212, 238), (0.4, 0.8), (0.17, 0.42), 4, 3, 6, 2, 0, 1, blue=0.85, black=0.2, dark=1),
    _shade((200, 226), (0.27, 0.55), (0.22, 0.6), 1, 3, 9, 1, 0, 2, blue=0.95, dark=0.3),
    _shade((195, 230), (0.14, 0.3), (0.22, 0.62), 0, 0.5, 9, 0, 0, 2, blue=0.85, grey=0.2),
    _shade((195, 225), (0.22, 0.5), (0.64, 0.95), 1.5, 3, 3, 2, 0, 2, blue=1, light=0.9),
    _shade((262, 305), (0.35, 0.85), (0.3, 0.8), 0.7, 2, 0.7, 3, 0, 0.5, purple=1, dark=0.3),
    _shade((318, 352), (0.22, 0.5), (0.8, 1), 0.4, 1.5, 0.5, 2, 0.3, 0.5, pink=1, light=0.8),
    _shade((315, 335), (0.55, 0.8), (0.75, 1), 0.3, 1, 0.3, 1, 0, 0.2, pink=1),
    _shade((14, 36), (0.4, 0.75), (0.22, 0.56), 1.2, 3, 2.5, 4, 12, 8, brown=1, dark=0.6),
    _shade((28, 46), (0.2, 0.45), (0.55, 0.82), 1.2, 2, 4, 2, 5, 10, brown=0.5, light=0.8),
)
_WHITE = next(shade for shade in SHADES if "white" in shade.names)
_TOTALS = {
    use: list(accumulate(shade.weights[at] for shade in SHADES)) for at, use in enumerate(USES)
}
# What a label of one word implies.
_IMPLIED: dict[str, dict[str, float]] = {
    "black": {"dark": 1},
    "white": {"light": 1},
    "silver": {"grey": 1, "light": 1},
    "grey": dict.fromkeys(("silver", "light", "dark"), UNKNOWN),
}


class Paint(NamedTuple):
    rgb: Rgb
    facts: Floats  # [COLOURS]


def facts_of(names: dict[str, float], others: float = 0) -> Floats:
    return np.array([names.get(colour, others) for colour in COLOURS], np.float32)


def facts_of_label(name: str | None) -> Floats:
    """No name leaves every colour unknown, and one that is no colour makes them all false."""
    if name not in COLOURS:
        return facts_of({}, 0 if name else UNKNOWN)
    return facts_of({name: 1, **_IMPLIED.get(name, {"light": UNKNOWN, "dark": UNKNOWN})})


def from_hsv(hue: float, saturation: float, value: float) -> Rgb:
    red, green, blue = colorsys.hsv_to_rgb(hue / 360 % 1, saturation, value)
    return red**2.2, green**2.2, blue**2.2


def mix_paint(random: Random, use: str, white_share: float = 0) -> Paint:
    """`white_share` is how often it is white whatever the use."""
    (shade,) = random.choices(SHADES, cum_weights=_TOTALS[use])
    if white_share and random.random() < white_share:
        shade = _WHITE
    return Paint(from_hsv(*(random.uniform(*span) for span in shade[:3])), facts_of(shade.names))


def grey(level: float) -> Rgb:
    return level, level, level
