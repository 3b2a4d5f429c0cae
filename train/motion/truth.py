"""What each place, motion and relation fact means, for objects whose state in 3D is known.

Metres and seconds, from the camera: x is to the right and z ahead. A heading of 0 is along z, and
it grows in a turn to the right. NaN is a state that is not known, and gives UNKNOWN facts.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from saytrack.models.facts import MOTION, PLACE, RELATIONS
from saytrack.runtime.engines import Floats, Size
from saytrack.train.facts import UNKNOWN

Array = NDArray[Any]
FACTS = (*PLACE, *MOTION)
HALF_LANE = 1.7  # Refer-KITTI's "left", "right" and "in front" part at about this offset
VEHICLES = ("car", "truck", "bus", "motorcycle", "bicycle")
ANIMALS = ("dog", "cat", "horse", "cow", "sheep")
NOBODY = -1


class States(NamedTuple):
    """Each row is one object at one moment."""

    subject: Array  # which object
    mount: Array  # the subject that it rides or rests on, or NOBODY
    holder: Array  # the subject that carries, leads, pushes or rides it, or NOBODY
    size: Array  # [rows, 3]: length, width, height
    x: Array
    z: Array
    elevation: Array  # of its underside
    offset: Array  # to the right of the camera's course, which may bend
    heading: Array
    speed: Array
    gain: Array  # its speed less the camera's
    turn: Array  # radians a second
    acceleration: Array

    def take(self, rows: Array) -> "States":
        return States(*(part[rows] for part in self))

    def mirrored(self) -> "States":
        return self._replace(x=-self.x, offset=-self.offset, heading=-self.heading, turn=-self.turn)


def unknown_states(count: int) -> States:
    nobody, unknown = np.full(count, NOBODY), np.full(count, np.nan)
    return States(nobody, nobody, nobody, np.full((count, 3), np.nan), *[unknown] * 9)


def over(value: Array, no: Array | float, yes: Array | float) -> Array:
    """1 above `yes`, 0 below `no`, and unknown between, where people would not agree."""
    return np.where(value > yes, 1, np.where(value < no, 0, UNKNOWN))


def _all(*facts: Array) -> Array:
    return np.asarray(np.minimum.reduce(facts))


def mirrored_facts(facts: Floats) -> Floats:
    swapped = (
        name.replace("left", "right") if "left" in name else name.replace("right", "left")
        for name in FACTS
    )
    return facts[:, [FACTS.index(name) for name in swapped]]


def _place(
    states: States, on_wheels: Array, boxes: Array, frame_size: Size, focal_length: float
) -> dict[str, Array]:
    height = states.size[:, 2]
    in_lanes = states.offset / (HALF_LANE * (height / 1.5).clip(0.3, 1))
    in_picture = ((boxes[:, 0] + boxes[:, 2]) / frame_size[0] - 1) / 0.28
    rightness = np.where(abs(in_lanes) < abs(in_picture), in_picture, in_lanes)
    # A vehicle in our lane is on neither side. Anything else is, once it is off the centre.
    side = np.where(on_wheels, 0.85, 0.15), np.where(on_wheels, 1.15, 0.55)
    # A long lens makes things look nearer than they are, and people go by both.
    lens = np.sqrt(0.6 * max(frame_size) / focal_length)
    heights_away = lens * np.hypot(states.x, states.z) / height.clip(0.25, 1.7)
    return {
        "left": over(-rightness, *side),
        "right": over(rightness, *side),
        "ahead": 1 - over(abs(rightness), 0.85, 1.15),
        "near": 1 - over(heights_away, 8, 12),
        "far": over(heights_away, 15, 22),
    }


def facts_of(
    states: States,
    labels: Array,
    boxes: Array,
    frame_size: Size,
    focal_length: float,
    said: Mapping[str, Array] | None = None,
) -> Floats:
    """[rows, FACTS]. What is `said` of a fact goes before the geometry, where it is known."""

    def heard(name: str, measured: Array) -> Array:
        told = (said or {}).get(name)
        return measured if told is None else np.where(told == UNKNOWN, measured, told)

    on_wheels, speed, heading = np.isin(labels, VEHICLES), states.speed, states.heading
    on_foot = np.isin(labels, ("person", *ANIMALS)) & (states.mount == NOBODY)
    moving = heard("moving", over(speed, 0.12, np.where(on_wheels, 1, 0.5)))
    faces = np.where(on_wheels, 1, moving)  # a parked car still points somewhere
    same, opposite, rightward, leftward = (
        _all(over(np.cos(heading - angle), 0.55, 0.8), faces)
        for angle in (0, np.pi, np.pi / 2, -np.pi / 2)
    )
    across, running = np.maximum(leftward, rightward), over(speed, 2, 2.9)
    outward = np.cos(heading - np.arctan2(states.x, states.z))
    turning = heard("turning", _all(moving, over(abs(states.turn), 0.07, 0.2)))
    facts = _place(states, on_wheels, boxes, frame_size, focal_length) | {
        "moving": moving,
        "walking": _all(moving, 1 - running, on_foot),
        "running": _all(moving, running, on_foot),
        "same": same,
        "opposite": opposite,
        "across": across,
        "oncoming": _all(opposite, moving),
        "approaching": _all(np.maximum(opposite, over(-outward, 0.35, 0.75)), moving),
        "leaving": _all(np.maximum(same, over(outward, 0.35, 0.75)), moving),
        "crossing": _all(across, moving),
        "leftward": _all(leftward, moving),
        "rightward": _all(rightward, moving),
        "turning": turning,
        "turning left": _all(turning, over(-states.turn, 0, 0.05)),
        "turning right": _all(turning, over(states.turn, 0, 0.05)),
        "faster": _all(same, moving, over(states.gain, 0, 0.9)),
        "slower": _all(same, moving, over(-states.gain, 0, 0.9)),
        "braking": _all(moving, over(-states.acceleration, 0.5, 1.3)),
    }
    return np.stack([heard(name, facts[name]) for name in FACTS], 1).astype(np.float32)


def _reach(states: States, direction: Array | float) -> Array:
    """From the centre to the edge of the footprint, along a heading."""
    angle = states.heading - direction
    length, width, _ = states.size.T
    return np.asarray((abs(np.cos(angle)) * length + abs(np.sin(angle)) * width) / 2)


def relations_of(a: States, b: States, a_boxes: Array, b_boxes: Array) -> Floats:
    """[pairs, RELATIONS]: whether each of `a` is on, with or next to its `b`, and so on."""
    x, z = a.x - b.x, a.z - b.z
    widths, depths = (_reach(a, angle) + _reach(b, angle) for angle in (np.pi / 2, 0))
    gap_x, gap_z = (abs(x) - widths).clip(0), (abs(z) - depths).clip(0)
    gap_y = np.maximum(
        a.elevation - b.elevation - b.size[:, 2], b.elevation - a.elevation - a.size[:, 2]
    )
    # "Close" is further for two cars than for two cups.
    scale = np.maximum(a.size.max(1), b.size.max(1)).clip(max=6) ** 0.7
    gap = np.sqrt(gap_x**2 + gap_z**2 + gap_y.clip(0) ** 2) / scale

    known = (a.subject != NOBODY) & (b.subject != NOBODY)
    on, under = known & (a.mount == b.subject), known & (b.mount == a.subject)
    held, holds = known & (a.holder == b.subject), known & (b.holder == a.subject)
    carried = (held & (a.elevation > 0.2)) | (holds & (b.elevation > 0.2))
    apart = np.where(on | under | carried, UNKNOWN, 1)  # a rider is hardly beside the bicycle
    together = _all(
        1 - over(gap, 0.4, 0.4),
        ~(abs(a.speed * np.exp(1j * a.heading) - b.speed * np.exp(1j * b.heading)) > 0.4),
        (a.holder == NOBODY) & (b.holder == NOBODY),
        np.full(len(x), UNKNOWN),
    )

    centres = a_boxes[:, 0] + a_boxes[:, 2] - b_boxes[:, 0] - b_boxes[:, 2]
    seen_right = centres / (a_boxes[:, 2] + b_boxes[:, 2] - a_boxes[:, 0] - b_boxes[:, 0] + 1)
    level = _all(
        1 - over(gap_z / (scale + 0.04 * (a.z + b.z)), 0.8, 2.2), 1 - over(gap_x / scale, 3, np.inf)
    )

    def beside(sign: int) -> Array:
        truly = over(sign * x / widths, -np.inf, 0.7)
        return _all(over(sign * seen_right, 0.15, 0.6), truly, level, apart)

    def in_line(sign: int, direction: Array) -> Array:
        along = sign * (x * np.sin(direction) + z * np.cos(direction))
        aside = abs(x * np.cos(direction) - z * np.sin(direction))
        breadth = _reach(a, direction + np.pi / 2) + _reach(b, direction + np.pi / 2)
        return _all(
            over(along / (_reach(a, direction) + _reach(b, direction)), 0.3, 0.9),
            1 - over(aside - breadth, 0.1 * scale, 0.6 * scale + 0.05 * abs(along)),
            1 - over(along, 4 * scale + b.speed, np.inf),
            apart,
        )

    def ahead(sign: int) -> Array:
        travelling, still = in_line(sign, b.heading), in_line(sign, np.arctan2(-b.x, -b.z))
        either = np.where(travelling == still, still, UNKNOWN)
        return np.where(b.speed > 0.6, travelling, np.where(b.speed < 0.15, still, either))

    relations = {
        "on": np.where(on, 1, np.where(carried & held | ~known, UNKNOWN, 0)),
        "with": np.where(held | holds, 1, np.where(on | under, UNKNOWN, together)),
        "next to": _all(1 - over(gap, 0.7, 1.6), apart),
        "left of": beside(-1),
        "right of": beside(1),
        "behind": ahead(-1),
        "in front of": ahead(1),
    }
    return np.stack([relations[name] for name in RELATIONS], 1).astype(np.float32)
