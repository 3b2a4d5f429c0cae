"""A stretch of detections with what is true of them, whether it is simulated or real."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from saytrack.models.facts import RELATIONS
from saytrack.runtime.detections import Detections
from saytrack.runtime.engines import Floats, Size
from saytrack.train.motion.truth import FACTS, Array, States, mirrored_facts, relations_of


class Lens(NamedTuple):
    field_of_view: float  # radians, from the left edge to the right
    height: float  # metres; 0 where it is not told
    pitch: float  # radians, downward


class Frame(NamedTuple):
    """What to give `Tracker.step`, and the truth about each of its n detections."""

    time: float
    detections: Detections
    ego: tuple[float, float] | None
    camera_motion: Floats | None
    facts: dict[str, Floats]  # [n] each: 1, 0 or UNKNOWN
    relations: dict[str, Floats]  # [n, n] each: of a row to a column
    distances: Floats  # [n], metres


@dataclass(frozen=True)
class Clip:
    """T frames, and R detections in the order of their frames."""

    frame_size: Size
    times: Array  # [T]
    frames: Array  # [R]
    boxes: Floats  # [R, 4]
    confidences: Floats  # [R]
    labels: Array  # [R], names
    ids: Array | None  # [R], where the caller brings a tracker
    states: States
    facts: Floats  # [R, FACTS]
    lens: Lens | None = None
    ego: Array | None = None  # [T, 2], NaN where it is not known
    camera_motion: Floats | None = None  # [T, 2, 3]

    @property
    def starts(self) -> Array:
        """[T + 1]: each frame's first row."""
        return np.searchsorted(self.frames, np.arange(len(self.times) + 1))

    def ego_at(self, frame: int) -> tuple[float, float] | None:
        if self.ego is None or np.isnan(self.ego[frame, 0]):
            return None
        return float(self.ego[frame, 0]), float(self.ego[frame, 1])

    def relations(self, rows: Array, others: Array) -> Floats:
        """[pairs, RELATIONS]. Nothing is related to itself."""
        a, b = self.states.take(rows), self.states.take(others)
        related = relations_of(a, b, self.boxes[rows], self.boxes[others])
        related[rows == others] = 0
        return related

    def replay(self) -> Iterator[Frame]:
        starts = self.starts
        for frame, time in enumerate(self.times.tolist()):
            rows = np.arange(starts[frame], starts[frame + 1])
            count, ids = len(rows), None if self.ids is None else self.ids[rows]
            related = self.relations(rows.repeat(count), np.tile(rows, count))
            yield Frame(
                time,
                Detections(self.boxes[rows], self.confidences[rows], self.labels[rows], ids),
                self.ego_at(frame),
                None if self.camera_motion is None else self.camera_motion[frame],
                dict(zip(FACTS, self.facts[rows].T, strict=True)),
                dict(zip(RELATIONS, related.T.reshape(len(RELATIONS), count, count), strict=True)),
                np.hypot(self.states.x[rows], self.states.z[rows]).astype(np.float32),
            )

    def take(self, rows: Array) -> "Clip":
        return replace(
            self,
            frames=self.frames[rows],
            boxes=self.boxes[rows],
            confidences=self.confidences[rows],
            labels=self.labels[rows],
            ids=None if self.ids is None else self.ids[rows],
            states=self.states.take(rows),
            facts=self.facts[rows],
        )

    def mirrored(self) -> "Clip":
        width, motion = self.frame_size[0], self.camera_motion
        if motion is not None:
            flip = np.array([[-1, 0, width], [0, 1, 0], [0, 0, 1]], np.float32)
            motion = flip[:2, :2] @ motion @ flip
            motion[:, 0, 2] += width
        boxes = self.boxes.copy()
        boxes[:, ::2] = width - self.boxes[:, 2::-2]
        return replace(
            self,
            boxes=boxes,
            states=self.states.mirrored(),
            facts=mirrored_facts(self.facts),
            ego=None if self.ego is None else self.ego * [1, -1],
            camera_motion=motion,
        )

    def told(self, *, image: bool, ego: bool, lens: bool) -> "Clip":
        """Without what the caller does not give. An image gives the camera's motion."""
        return replace(
            self,
            camera_motion=self.camera_motion if image else None,
            ego=self.ego if ego else None,
            lens=self.lens if lens else None,
        )

    def partly_told(self, random: Generator) -> "Clip":
        image, ego = random.random(2) < (0.55, 0.22)
        clip = self.told(image=image, ego=ego, lens=random.random() < (0.75 if ego else 0.12))
        if clip.lens and random.random() < 0.25:
            return replace(clip, lens=clip.lens._replace(height=0))
        return clip
