"""Runs pictures through the runtime's own C loop, and keeps its colour rows beside the truth."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from saytrack.models.facts import BODIES, COLOUR_ROWS
from saytrack.runtime.detections import Detections
from saytrack.runtime.engines import Floats, Pixels
from saytrack.runtime.images import host_picture
from saytrack.runtime.native.binding import Loop

FRAME_SECONDS = 0.1
_STILL = np.eye(2, 3, dtype=np.float32)  # given, so that the loop does not measure it


class Sighting(NamedTuple):
    id: int
    body: str
    box: Floats
    facts: Floats  # [COLOURS + LOWER_COLOURS]; NaN where unknown


class Shot(NamedTuple):
    image: Pixels  # RGB
    sightings: list[Sighting]


Clip = Sequence[Shot]


class Samples(NamedTuple):
    """One for each sighting of which something is known."""

    rows: Floats
    bodies: NDArray[np.int64]  # places in BODIES
    facts: Floats


def loosened(random: Random, box: Floats, error: float) -> Floats:
    """A detector's box: each side is off by about `error` of the box's size."""
    width, height = (box[2:] - box[:2]).tolist()
    slips = [min(max(random.gauss(0, error), -0.3), 0.3) * side for side in (width, height) * 2]
    return box + np.array(slips, np.float32)


def measure(clips: Iterable[Clip]) -> Samples:
    loop, rows, known = Loop(), [], []
    for clip in clips:
        loop.reset()
        for frame, (image, sightings) in enumerate(clip):
            if not sightings:
                continue
            ids, bodies, boxes, _ = zip(*sightings, strict=True)
            seen = Detections(boxes, [1] * len(ids), bodies, ids)
            picture = host_picture(image, "rgb")
            tracks = loop.step(
                frame * FRAME_SECONDS, picture, picture.size, _STILL, seen.checked, [0] * len(ids)
            )
            for at, track in zip(tracks["detection_index"], loop.tokens()[0], strict=True):
                if track[-1, 0] and not np.isnan(sightings[at].facts).all():
                    rows.append(track[-COLOUR_ROWS:].copy())
                    known.append(sightings[at])
    return Samples(
        np.array(rows),
        np.array([BODIES.index(each.body) for each in known]),
        np.array([each.facts for each in known]),
    )
