"""Cameras, from an industrial one with a linear response to a phone."""

from random import Random

import cv2
import numpy as np

from saytrack.runtime.engines import Floats, Pixels
from saytrack.train.colour.canvas import mottling

_LEVELS = np.linspace(0, 1, 256)[:, None]
_CHROMA = np.array([[0.7, 0.5, 0], [0, -0.4, 0], [-0.7, 0.5, 0]])  # noise that keeps the brightness
_HEADROOM = 1.5  # the brightest light that is told apart, over white


def _table(levels: Floats) -> Pixels:
    return np.asarray(255 * levels.clip(0, 1) + 0.5, np.uint8)[:, None]


def _balance(random: Random, spread: float) -> Floats:
    warmth = random.gauss(0, spread)
    return np.exp([warmth, random.gauss(0, spread / 3), -warmth])


def _saturated(image: Pixels, saturation: float) -> Pixels:
    mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.3, 0.55, 0.15])
    return np.asarray(cv2.transform(image, mixing))


class Camera:
    def __init__(self, random: Random, linear_share: float) -> None:
        is_linear = random.random() < linear_share
        gamma = random.uniform(0.9, 1.5) if is_linear else random.uniform(1.7, 2.4)
        # The light that exposure brings an average scene to.
        dusk = random.uniform(0.4, 0.8) if random.random() < 0.06 else 1
        self._key = (dusk * random.lognormvariate(-0.85 if is_linear else -0.75, 0.2)) ** gamma
        balance = _balance(random, random.choice([0.04, 0.04, 0.08, 0.2]))
        levels = (_HEADROOM * _LEVELS**2 * balance) ** (1 / gamma)
        if not is_linear:
            toe = levels.clip(0, 1)
            levels = levels + random.uniform(0, 0.7) * (toe * toe * (3 - 2 * toe) - toe)
            levels = np.minimum(levels, 0.8 + (levels - 0.8) * random.uniform(0.4, 1))
        flare = random.expovariate(1 / 0.025) - 0.015
        shadows = [random.gauss(*each) for each in ((0, 0.009), (0, 0.004), (0.01, 0.014))]
        unlit = (1 - levels).clip(0)
        self._curve = _table(levels + flare * unlit + shadows * unlit**2)
        self._fringes = random.uniform(1, 5.5)
        self._saturation = random.triangular(0.6, 1.2 if is_linear else 1.5, 1)
        if random.random() < 0.02:
            self._saturation = 0
        self._adaptation = random.uniform(0, 0.6)
        self._scale = min(1, random.uniform(0.35, 1.4))

    def photograph(self, random: Random, light: Floats, usual_level: float) -> Pixels:
        """RGB from linear light, exposed partly for this scene and partly for the usual one."""
        mean = float(np.minimum(light[::6, ::6], 5 * usual_level).mean())
        exposure = self._key / mean**self._adaptation / usual_level ** (1 - self._adaptation)
        encoded = cv2.convertScaleAbs(cv2.sqrt(light), alpha=255 * (exposure / _HEADROOM) ** 0.5)
        image = cv2.GaussianBlur(cv2.LUT(encoded, self._curve), (3, 3), 0.6)
        stains = cv2.transform(mottling(random), self._fringes * _CHROMA)
        image = cv2.add(image, stains, dtype=cv2.CV_8U)
        image = cv2.resize(
            image, None, fx=self._scale, fy=self._scale, interpolation=cv2.INTER_AREA
        )
        return _saturated(np.asarray(image), self._saturation)


class Retouch:
    """A real picture as a slightly different camera would have taken it."""

    def __init__(self, random: Random, gamma: tuple[float, float]) -> None:
        gain = random.lognormvariate(0, 0.13) * _balance(random, 0.035)
        levels = _LEVELS ** random.uniform(*gamma) * gain
        self._curve = _table(levels + random.uniform(-0.02, 0.03) * (1 - levels))
        self._saturation = random.uniform(0.75, 1.3)

    def __call__(self, image: Pixels) -> Pixels:
        return _saturated(np.asarray(cv2.LUT(image, self._curve)), self._saturation)
