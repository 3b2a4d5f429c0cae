"""Real gaits: the first halves of MOT17, from fixed and carried cameras."""

import numpy as np
from numpy.random import Generator

from saytrack.runtime.mot_file import read_mot_rows
from saytrack.train.facts import UNKNOWN
from saytrack.train.mot_challenge import MotSequence
from saytrack.train.motion.clip import Clip
from saytrack.train.motion.truth import FACTS, Array, unknown_states
from saytrack.train.motion.variation import flattened, seen_as, varied

WALKING, STANDING = 0.3, 0.05  # body heights a second
_PEDESTRIAN, _STATIC_PERSON = 1, 7


def rates(values: Array, frames: Array, ids: Array, frame_rate: float) -> Array:
    """The change of `values` [rows, k] a second, over the second around each row of a track.

    It is NaN where the track lasts under half of that second.
    """
    changes, reach = np.full(values.shape, np.nan), round(frame_rate / 2)
    for id in np.unique(ids):
        rows = np.flatnonzero(ids == id)
        before = rows[np.searchsorted(frames[rows], frames[rows] - reach)]
        after = rows[np.searchsorted(frames[rows], frames[rows] + reach, "right") - 1]
        apart = frames[after] - frames[before]
        seconds = np.where(apart >= reach, apart / frame_rate, np.nan)
        changes[rows] = (values[after] - values[before]) / seconds[:, None]
    return changes


def centre_speeds(boxes: Array, frames: Array, ids: Array, frame_rate: float) -> Array:
    """In the image, in body heights a second."""
    velocities = rates((boxes[:, :2] + boxes[:, 2:]) / 2, frames, ids, frame_rate)
    return np.asarray(np.hypot(*velocities.T) / (boxes[:, 3] - boxes[:, 1]))


class MotVideo:
    """One sequence's true clip, and the same seen by its detector."""

    def __init__(self, sequence: MotSequence) -> None:
        count, rate, (width, _) = len(sequence.frames), sequence.frame_rate, sequence.frame_size
        table = read_mot_rows(sequence.folder / "gt" / "gt.txt")
        table = table[(table[:, 0] <= count) & np.isin(table[:, 7], (_PEDESTRIAN, _STATIC_PERSON))]
        frames, ids = table[:, 0].astype(int) - 1, table[:, 1].astype(int)
        boxes = np.hstack([table[:, 2:4], table[:, 2:4] + table[:, 4:6]])
        motion = np.loadtxt(sequence.folder / "gmc.txt", np.float32)[:count, 1:].reshape(-1, 2, 3)
        centre = np.append(np.divide(sequence.frame_size, 2), 1)
        pan = np.cumsum(motion[:, 0] @ centre - centre[0])

        # The offset to the side changes only by a person's own steps, once the pan is out of it.
        height = boxes[:, 3] - boxes[:, 1]
        offset = (boxes[:, 0] + boxes[:, 2] - width) / 2 / height
        signals = np.column_stack([offset, pan[frames], np.log(height)])
        aside, panning, growth = rates(signals, frames, ids, rate).T
        sideways = abs(aside - panning / height) - abs(0.3 * panning / height)
        walks, stands = sideways > 1.5 * WALKING, table[:, 7] == _STATIC_PERSON
        if np.median(abs(np.diff(pan))) * rate < 0.005 * width:  # a fixed camera
            speeds = centre_speeds(boxes, frames, ids, rate)
            walks = (speeds > WALKING) | ((speeds > 2 * STANDING) & (abs(growth) > 0.06))
            stands = (speeds < STANDING) & (abs(growth) < 0.03)
        facts = np.full((len(frames), len(FACTS)), UNKNOWN, np.float32)
        facts[stands & ~walks, FACTS.index("moving") :] = 0
        for name, value in (("moving", 1), ("walking", 1), ("running", 0)):
            facts[walks & ~stands & (sideways < 1.3), FACTS.index(name)] = value

        truth = Clip(
            sequence.frame_size,
            np.arange(count) / rate,
            frames,
            boxes.astype(np.float32),
            np.ones(len(frames), np.float32),
            np.full(len(frames), "person"),
            ids,
            unknown_states(len(frames))._replace(subject=ids),
            facts,
            camera_motion=motion,
        )
        detected, corners, confidences = flattened(sequence.detections())
        self.detected = seen_as(
            truth, detected, corners, confidences, np.full(len(corners), "person")
        )

    def varied(self, random: Generator) -> Clip:
        clip = varied(random, self.detected, random.uniform(0, 0.02))
        return clip.mirrored() if random.random() < 0.5 else clip
