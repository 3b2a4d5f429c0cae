"""Repaints and relights real crops, so that a few give every colour in every light.

A crop is BGR [SIDE, SIDE, 3] from 0 to 1.
"""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from saytrack.runtime.engines import Pixels

Crop = NDArray[np.floating[Any]]
SIDE = 48
PAINTS = {  # ranges of hue (degrees), saturation and value
    "black": ((180, 280), (0, 0.35), (0.01, 0.17)),
    "white": ((180, 260), (0, 0.08), (0.85, 1)),
    "silver": ((180, 260), (0, 0.1), (0.55, 0.72)),
    "grey": ((180, 260), (0, 0.12), (0.33, 0.5)),
    "red": ((-18, 7), (0.55, 1), (0.25, 0.95)),
    "orange": ((18, 33), (0.75, 1), (0.8, 1)),
    "yellow": ((45, 62), (0.55, 1), (0.75, 1)),
    "green": ((85, 160), (0.45, 1), (0.3, 0.85)),
    "blue": ((195, 235), (0.55, 1), (0.35, 0.95)),
    "purple": ((265, 300), (0.4, 0.9), (0.35, 0.8)),
    "pink": ((315, 345), (0.25, 0.6), (0.85, 1)),
    "brown": ((18, 35), (0.45, 0.8), (0.28, 0.52)),
}
SKY = np.array([1, 0.92, 0.85])
_Y, _X = (np.mgrid[:SIDE, :SIDE, :1][:2] + 0.5) / SIDE


def as_crop(image: NDArray[Any]) -> Crop:
    return cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def mix_paint(random: Generator, name: str) -> Crop:
    hue, saturation, value = (random.uniform(*bounds) for bounds in PAINTS[name])
    shade = np.array([[[hue % 360, saturation, value]]], np.float32)
    return np.asarray(cv2.cvtColor(shade, cv2.COLOR_HSV2BGR))


def blob(random: Generator, y: float, width: float, height: float, x: float = 0.5) -> Crop:
    """A soft, rounded mask, given roughly by its centre and half its size."""
    x, y = random.normal([x, y], [0.04, 0.025])
    width, height = random.uniform(0.8, 1.2, 2) * [width, height]
    reach = ((_X - x) / width) ** 4 + ((_Y - y) / height) ** 4
    return np.asarray(3 * (1.2 - reach)).clip(0, 1)


def blend(crop: Crop, paint: Crop, mask: Crop) -> Crop:
    return np.asarray(crop + mask * (paint - crop))


def cover(random: Generator, crop: Crop, name: str, mask: Crop) -> Crop:
    """Paints over a region, keeping some of its light and shade."""
    light = crop.mean(2, keepdims=True) + 0.1
    shade = (light * mask.sum() / (light * mask).sum()) ** random.uniform(0, 0.6)
    return blend(crop, mix_paint(random, name) * shade, mask)


def respray(random: Generator, pale_car: Crop, name: str) -> Crop:
    """A pale body times a colour is that colour. Glass and wheels stay, and gloss shows the sky."""
    light = pale_car.mean(2, keepdims=True)
    light = light / np.quantile(light, 0.85)
    body = ((light - 0.15) / 0.2).clip(0, 1) * blob(random, 0.5, 0.5, 0.5)
    gloss = random.uniform(0, 0.35) * light.clip(0, 1) ** 8 * (1 - _Y) * SKY
    return blend(pale_car, mix_paint(random, name) * light**0.7 + gloss, body)


def from_the_street(random: Generator, crop: Crop) -> Crop:
    """A car seen from a pole, as if from the road: with more glass, shadow and lamps."""
    crop = crop * (
        1 - max(random.uniform(-0.15, 0.5), 0) * _Y
    )  # upright panels catch less light than a roof
    glass = random.choice([0.06, 0.12, 0.2, 0.45]) * SKY
    crop = blend(crop, glass, blob(random, 0.24, 0.38, 0.13))
    crop = blend(crop, 0.05 * SKY, blob(random, 0.92, 0.55, random.uniform(0.1, 0.28)))
    if random.random() < 0.5:
        lamp = np.array([0.12, 0.1, 0.9]) * random.uniform(0.35, 1)
        for x in (random.uniform(0.12, 0.45), 0.86):
            crop = blend(crop, lamp, blob(random, 0.47, 0.09, 0.06, x))
    return crop


def add_glints(random: Generator, crop: Crop) -> Crop:
    """Sun on paint, sky in glass and a number plate are bright on a car of any colour."""
    for _ in range(random.integers(5)):
        x, y = random.uniform(0.1, 0.9), random.uniform(0.1, 0.75)
        patch = blob(random, y, random.uniform(0.03, 0.16), random.uniform(0.02, 0.06), x)
        crop = blend(crop, random.uniform(0.4, 1.1) * SKY, patch)
    return crop


def photograph(random: Generator, crop: Crop, gamma: tuple[float, float]) -> Pixels:
    """Another exposure, white balance, haze, saturation and size, in a margin of background."""
    tint = random.normal(0, 0.035)
    balance = np.array([1 + tint, 1, 1 - tint]) + random.normal(0, 0.015, 3)
    lit = (crop.clip(0) ** random.uniform(*gamma) * random.uniform(0.8, 1.35) * balance).clip(0, 1)
    blue_shade = random.exponential(0.02) * np.array([1, 0.5, 0])
    haze = random.exponential(0.03) * random.choice([1, 1, -1])  # some cameras crush their blacks
    lit = (lit + (1 - lit) * haze).clip(0)
    lit += (1 - lit) * blue_shade
    grey = lit.mean(2, keepdims=True)
    lit = (grey + (lit - grey) * random.triangular(0.75, 1, 1.5)).clip(0, 1)
    around = random.triangular(0, 0.25, 1.1) * random.normal(1, 0.06, 3)
    framed = np.full((SIDE * 3 // 2, SIDE * 3 // 2, 3), around, np.float32)
    framed[SIDE // 4 : -SIDE // 4, SIDE // 4 : -SIDE // 4] = lit
    side = round(np.exp(random.uniform(np.log(9), np.log(len(framed)))))
    small = cv2.resize(framed, (side, side), interpolation=cv2.INTER_AREA)
    return (255 * cv2.GaussianBlur(small, (3, 3), 0.5)).clip(0, 255).astype(np.uint8)
