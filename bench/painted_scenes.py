"""Simulated scenes as pictures, dressed for some sentences, with the right answer to each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from saytrack import Detections
from saytrack.models.facts import COLOURS, RANKS
from saytrack.runtime.engines import Floats, Pixels
from saytrack.runtime.query import Query
from saytrack.train.facts import UNKNOWN, truth
from saytrack.train.lexicon import BODY_OF, GROUPS
from saytrack.train.motion.clip import Clip, Frame

LONGER_SIDE = 640
PAINTS: dict[str, tuple[tuple[int, int, int], dict[str, float]]] = {  # RGB, and further facts
    "black": ((22, 22, 25), {"dark": 1}),
    "white": ((238, 238, 235), {"light": 1}),
    "silver": ((172, 175, 180), {"grey": UNKNOWN, "light": 1}),
    "grey": ((105, 106, 108), dict.fromkeys(("silver", "dark", "light"), UNKNOWN)),
    "red": ((190, 30, 35), {"dark": UNKNOWN}),
    "orange": ((240, 125, 25), {"light": UNKNOWN}),
    "yellow": ((235, 205, 40), {"light": UNKNOWN}),
    "green": ((45, 145, 65), {"dark": UNKNOWN}),
    "blue": ((35, 75, 185), {"dark": UNKNOWN}),
    "purple": ((120, 50, 160), {"dark": UNKNOWN}),
    "pink": ((240, 145, 180), {"light": UNKNOWN}),
    "brown": ((110, 70, 40), {"dark": UNKNOWN}),
}
_PAINT_FACTS = np.array(
    [[{name: 1, **more}.get(colour, 0) for colour in COLOURS] for name, (_, more) in PAINTS.items()]
)
_RGB = np.array([rgb for rgb, _ in PAINTS.values()])
CLEAR_LEAD = 0.1  # by which the first of a rank must lead, in logarithms or in frame widths


class Shot(NamedTuple):
    frame: Frame
    image: Pixels  # RGB, at `LONGER_SIDE`
    detections: Detections  # in its pixels
    camera_motion: Floats | None
    answers: Floats  # [detections, sentences]: 1, 0 or UNKNOWN


class _Facts(dict[str, Floats]):
    def __init__(self, frame: Frame, labels: np.ndarray, colours: Floats) -> None:
        super().__init__(frame.facts)
        for half, prefix in enumerate(("", "lower ")):
            self.update(zip((prefix + x for x in COLOURS), colours[:, half].T, strict=True))
        self._relations, self._labels = frame.relations, labels

    def __missing__(self, fact: str) -> Floats:
        relation, _, group = fact.rpartition(":")
        inside = np.isin(self._labels, GROUPS[group]) | (group == "anything")
        if relation:
            return np.asarray((self._relations[relation] * inside).max(1, initial=0))
        return np.asarray(inside, np.float32)


def _ranked(fits: Floats, rank: str, frame: Frame, width: int) -> Floats:
    boxes = frame.detections.boxes
    keys = (
        np.log(frame.distances),
        (boxes[:, 0] + boxes[:, 2]) / width,
        -np.log((boxes[:, 2:] - boxes[:, :2]).prod(1).clip(1)) / 2,
    )
    key = keys[RANKS.index(rank) // 2] * (-1) ** RANKS.index(rank)
    rivals = key - key[:, None]  # by how much each row leads each column
    np.fill_diagonal(rivals, np.inf)
    beaten = ((rivals < -CLEAR_LEAD) & (fits == 1)).any(1)
    unclear = ((rivals < CLEAR_LEAD) & (fits > 0)).any(1)
    return np.minimum(fits, np.where(beaten, 0, np.where(unclear, UNKNOWN, 1)), dtype=np.float32)


def _dress(
    random: Generator, clip: Clip, queries: Sequence[Query]
) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's label and two paints. Half are those that a sentence names."""
    named = sorted({fact.rpartition(":")[2] for query in queries for fact, _ in query.literals})
    classes = sorted(
        {member for name in named if name != "anything" for member in GROUPS.get(name, ())}
    )
    paints = [at for at, name in enumerate(PAINTS) if name in named or f"lower {name}" in named]
    _, first, subjects = np.unique(clip.states.subject, return_index=True, return_inverse=True)
    labels = clip.labels[first].astype(object)
    for at, label in enumerate(labels):
        alike = [name for name in classes if BODY_OF.get(name) == BODY_OF.get(label, "other")]
        held = clip.states.holder[first[at]] >= 0
        if alike and not held and random.random() < 0.5:
            labels[at] = random.choice(alike)
    chosen = random.integers(len(PAINTS), size=(len(first), 2))
    chosen = (
        np.where(random.random(chosen.shape) < 0.5, random.choice(paints, chosen.shape), chosen)
        if paints
        else chosen
    )
    chosen[:, 1] = np.where(labels == "person", chosen[:, 1], chosen[:, 0])
    return labels[subjects].astype(str), chosen[subjects]


def _paint(
    background: Pixels, boxes: Floats, depths: Floats, paints: np.ndarray
) -> tuple[Pixels, Floats]:
    """Far to near, in two halves. Also the share of each box that stays in view."""
    image, owners = background.copy(), np.full(background.shape[:2], -1)
    corners = boxes.clip(0).round().astype(int)
    for row in np.argsort(-depths):
        left, top, right, bottom = corners[row]
        image[top:bottom, left:right] = _RGB[paints[row, 0]]
        image[(top + bottom) // 2 : bottom, left:right] = _RGB[paints[row, 1]]
        owners[top:bottom, left:right] = row
    shown = np.bincount(owners.ravel() + 1, minlength=len(boxes) + 1)[1:]
    return image, shown / (corners[:, 2:] - corners[:, :2]).prod(1).clip(1)


def shots(random: Generator, clip: Clip, queries: Sequence[Query]) -> Iterator[Shot]:
    """The colour of a box that is mostly hidden is unknown, and so is a lower one of no person."""
    labels, paints = _dress(random, clip, queries)
    scale, starts = LONGER_SIDE / max(clip.frame_size), clip.starts
    width, height = (round(side * scale) for side in clip.frame_size)
    patches = random.integers(40, 215, (height // 16 + 1, width // 16 + 1, 1), np.uint8)
    background = patches.repeat(16, 0).repeat(16, 1).repeat(3, 2)[:height, :width]
    for frame, start, stop in zip(clip.replay(), starts, starts[1:], strict=False):
        seen, names, own = frame.detections, labels[start:stop], paints[start:stop]
        image, shown = _paint(background, seen.boxes * scale, frame.distances, own)
        colours = np.where(shown[:, None, None] > 0.7, _PAINT_FACTS[own], UNKNOWN)
        colours[names != "person", 1] = UNKNOWN
        facts = _Facts(frame, names, colours)
        answers = [truth(query, facts) for query in queries]
        for at, query in enumerate(queries):
            if query.rank:
                answers[at] = _ranked(answers[at], query.rank, frame, clip.frame_size[0])
        motion = frame.camera_motion
        yield Shot(
            frame,
            image,
            Detections(seen.boxes * scale, seen.confidences, names, seen.ids),
            None if motion is None else motion * np.array([1, 1, scale], np.float32),
            np.stack(answers, 1),
        )
