"""The things in a simulated scene: their sizes in metres, and the groups that they come in."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from saytrack.train.motion.truth import NOBODY

SIZES = {  # length (along its heading), width, height
    "car": (4.1, 1.68, 1.53),
    "truck": (6.5, 2.2, 2.7),
    "bus": (11.0, 2.5, 3.1),
    "motorcycle": (2.0, 0.7, 1.1),
    "bicycle": (1.7, 0.5, 1.0),
    "person": (0.4, 0.58, 1.72),
    "dog": (0.8, 0.3, 0.55),
    "cat": (0.45, 0.2, 0.28),
    "horse": (2.3, 0.65, 1.8),
    "cow": (2.2, 0.75, 1.45),
    "sheep": (1.1, 0.45, 0.8),
    "backpack": (0.25, 0.33, 0.46),
    "handbag": (0.32, 0.2, 0.36),
    "suitcase": (0.45, 0.38, 0.68),
    "umbrella": (0.95, 0.95, 0.35),
    "cell phone": (0.08, 0.08, 0.12),
    "skateboard": (0.8, 0.25, 0.14),
    "bench": (0.6, 1.6, 0.85),
    "chair": (0.55, 0.55, 0.9),
    "couch": (0.9, 2.0, 0.85),
    "bed": (2.0, 1.5, 0.7),
    "dining table": (0.9, 1.5, 0.75),
    "laptop": (0.25, 0.34, 0.23),
    "cup": (0.09, 0.1, 0.11),
    "bottle": (0.08, 0.08, 0.26),
    "bowl": (0.18, 0.18, 0.08),
    "book": (0.2, 0.22, 0.06),
    "potted plant": (0.5, 0.5, 0.9),
    "tv": (0.1, 1.0, 0.6),
    "traffic light": (0.3, 0.35, 0.95),
    "stop sign": (0.1, 0.7, 0.7),
    "fire hydrant": (0.35, 0.35, 0.75),
    "forklift": (2.6, 1.2, 2.1),  # these two stand for the classes of a user's own detector
    "cart": (0.9, 0.6, 0.9),
}
_CARRIED = {  # to the right, ahead, up; each of them varies
    "backpack": (0, -0.24, 0.98),
    "handbag": (0.31, 0, 0.7),
    "suitcase": (0.45, -0.3, 0),
    "umbrella": (0.08, 0.08, 1.68),
    "cell phone": (0.13, 0.2, 1.35),
    "bottle": (0.27, 0.2, 0.9),
    "dog": (0.7, 0.6, 0),
    "bicycle": (0.52, 0.15, 0),
    "cart": (0, 0.85, 0),
}
_SADDLES = {  # the rider's lowest point, and length, width and height
    "bicycle": (0.3, (0.8, 0.56, 1.45)),
    "motorcycle": (0.32, (0.85, 0.66, 1.3)),
    "horse": (0.95, (0.6, 0.75, 1.5)),
    "skateboard": (0.1, (0.65, 0.55, 1.65)),
    "bench": (0.04, (0.7, 0.55, 1.25)),
    "chair": (0.04, (0.7, 0.55, 1.25)),
    "couch": (0.1, (0.8, 0.6, 1.15)),
    "bed": (0.5, (1.6, 0.55, 0.4)),
}


class Member(NamedTuple):
    """One of a group that moves as one. `mount` and `holder` are places in the group."""

    label: str
    size: tuple[float, ...]
    right: float = 0
    ahead: float = 0
    elevation: float = 0
    mount: int = NOBODY
    holder: int = NOBODY
    sway: float = 0  # how far it strays from its place


def pick(random: Generator, shares: dict[str, float]) -> str:
    """Far quicker than `Generator.choice` with probabilities."""
    return list(shares)[
        int(
            np.searchsorted(
                np.cumsum(list(shares.values())), random.random() * sum(shares.values())
            )
        )
    ]


def thing(random: Generator, label: str, size: tuple[float, ...] | None = None) -> Member:
    spread = 0.05 if label in ("car", "person", "bicycle") else 0.3 if label == "cart" else 0.12
    scale = np.exp(random.normal(0, spread) * 0.7 + random.normal(0, spread, 3) * 0.8)
    if not size and random.random() < 0.1:  # a van, or a child
        scale *= {"car": (1.17, 1.13, 1.35), "person": (0.75, 0.75, 0.72)}.get(label, 1)
    return Member(label, tuple(scale * (size or SIZES[label])))


def _hand(random: Generator, group: list[Member], owner: int, label: str) -> None:
    person = group[owner]
    right, ahead, up = _CARRIED[label] * np.exp(random.normal(0, (0.15, 0.2, 0.09)))
    if label == "dog":
        ahead = random.normal(0.5, 0.7)
    group.append(
        thing(random, label)._replace(
            right=person.right + right * (-1) ** random.integers(2),
            ahead=person.ahead + ahead,
            elevation=up and person.elevation + person.size[2] * up / SIZES["person"][2],
            holder=owner,
            sway=0.25 if label == "dog" else 0.015,
        )
    )


def people(random: Generator, baggage: float) -> list[Member]:
    """One to three who walk or stand together. Each has something with chance `baggage`."""
    group, count = [], 1 + int(random.random() < 0.25) + int(random.random() < 0.06)
    for place in range(count):
        group.append(
            thing(random, "person")._replace(
                right=place * random.uniform(0.6, 0.95),
                ahead=place * random.normal(0, 0.3),
                sway=random.exponential(0.025),
            )
        )
    shares = dict.fromkeys(_CARRIED, 1.0) | {"backpack": 4, "handbag": 3, "bicycle": 2, "dog": 2}
    for owner in range(count):
        for label in dict.fromkeys(
            pick(random, shares) for chance in (baggage, baggage / 4) if random.random() < chance
        ):
            _hand(random, group, owner, label)
    return group


def mounted(random: Generator, label: str) -> list[Member]:
    """A thing with someone riding, sitting or lying on it."""
    lowest, size = _SADDLES[label]
    rides, base = label in ("bicycle", "motorcycle", "horse", "skateboard"), thing(random, label)
    person = thing(random, "person", size)._replace(
        right=max(base.size[1] - 0.7, 0) * random.uniform(-0.5, 0.5) * (not rides),
        ahead=random.normal(-0.1 if rides else 0.2, 0.07),
        elevation=lowest * random.uniform(0.55, 1.35),
        mount=0,
    )
    group = [base._replace(holder=1 if rides else NOBODY), person]
    if rides and random.random() < 0.15:
        _hand(random, group, 1, "backpack")
    return group


def laden(random: Generator, label: str, loads: tuple[str, ...]) -> list[Member]:
    """A piece of furniture with things on it."""
    base = thing(random, label)
    length, width, height = base.size
    return [base] + [
        thing(random, loads[random.integers(len(loads))])._replace(
            right=width * random.uniform(-0.4, 0.4),
            ahead=length * random.uniform(-0.35, 0.35),
            elevation=height if label == "dining table" else 0.55 * height,
            mount=0,
        )
        for _ in range(random.integers(1, 5) if label == "dining table" else 1)
    ]
