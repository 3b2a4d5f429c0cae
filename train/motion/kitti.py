"""Real tracks from a car: KITTI's 3D labels, with what Refer-KITTI's expressions say of them.

KITTI's tracking set has no odometry, so the camera's motion is solved from what stands still.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from saytrack.runtime.detections import Detections
from saytrack.train.facts import UNKNOWN
from saytrack.train.motion.clip import Clip, Lens
from saytrack.train.motion.simulator import camera_motions
from saytrack.train.motion.staging import LEFT_HAND_TRAFFIC
from saytrack.train.motion.truth import NOBODY, VEHICLES, Array, States, facts_of, over
from saytrack.train.motion.variation import flattened, matching_rows, seen_as, varied
from saytrack.train.refer_kitti import FRAME_RATE, Expression, ReferKitti

CAMERA_HEIGHT = 1.65
USUAL_SPEED = 12.0  # for the image's motion alone, in a video where nothing stands still
_LABELS = {"Car": "car", "Van": "car", "Truck": "truck", "Tram": "bus", "Misc": "trailer"}
_LABELS |= dict.fromkeys(("Pedestrian", "Person", "Cyclist"), "person")  # a Person sits
_FILLER = re.compile(r"\b(cars|which|that|are|in|on|the|of|ours|than|camera|ego|car)\b")
_WORDS = {"front": "ahead", "parking": "parked"}
_SAID = ("left", "right", "ahead", "turning", "faster", "slower", "braking")


def read_rrc(kitti: ReferKitti, video: str) -> dict[int, Detections]:
    """The RRC detector's cars and people in every frame."""
    tables, labels = [], []
    for folder, label in (("Car", "car"), ("Pedestrian", "person")):
        text = (kitti.root / "detections" / "rrc" / folder / f"{video}.txt").read_text()
        tables.append(np.array(text.replace(",", " ").split(), float).reshape(-1, 6))
        labels += [label] * len(tables[-1])
    rows, names = np.concatenate(tables), np.array(labels)  # frame, corners, confidence
    chosen = {frame: rows[:, 0] == frame for frame in range(kitti.frame_count(video))}
    return {
        frame: Detections(rows[mask, 1:5], rows[mask, 5], names[mask])
        for frame, mask in chosen.items()
    }


def _read_objects(path: Path) -> tuple[Array, Array]:
    """KITTI's tracking format: the types, and the numbers around them, in the order of frames."""
    rows = [line.split() for line in path.read_text().splitlines() if "DontCare" not in line]
    rows.sort(key=lambda row: int(row[0]))
    numbers = np.array([row[:2] + row[6:17] for row in rows], float).reshape(-1, 13)
    return np.array([row[2] for row in rows]), numbers


def listed(expressions: Sequence[Expression], frames: Array, ids: Array) -> dict[str, Array]:
    """For each word that some expression about cars has alone: the rows that most of them list."""
    lists = defaultdict(list)
    for each in {each.raw_sentence: each for each in expressions}.values():
        if (
            "cars" in each.raw_sentence
            and len(words := _FILLER.sub("", each.raw_sentence).split()) == 1
        ):
            objects = zip(frames.tolist(), ids.tolist(), strict=True)
            lists[_WORDS.get(words[0], words[0])].append(
                [id in each.ids_by_frame.get(frame, ()) for frame, id in objects]
            )
    return {word: np.mean(votes, 0) >= 0.5 for word, votes in lists.items()}


def _rates(values: Array, frames: Array, subjects: Array) -> Array:
    """Of change a second, along each subject's track."""
    rates = np.full(len(values), np.nan)
    for subject in np.unique(subjects):
        rows = np.flatnonzero((subjects == subject) & np.isfinite(values))
        if len(rows) > 2:
            steps = np.gradient(values[rows], frames[rows] / FRAME_RATE)
            rates[rows] = gaussian_filter1d(steps, 2, mode="nearest")
    return rates


def _by_frame(values: Array, frames: Array, count: int, otherwise: float) -> tuple[Array, Array]:
    """Smoothed medians [count] with the gaps filled, and which frames had a value nearby."""
    known = np.unique(frames[np.isfinite(values)])
    if not len(known):
        return np.full(count, otherwise), np.zeros(count, bool)
    medians = [np.nanmedian(values[frames == frame]) for frame in known]
    filled = gaussian_filter1d(np.interp(np.arange(count), known, medians), 2, mode="nearest")
    return filled, abs(np.arange(count)[:, None] - known).min(1) <= FRAME_RATE


def solve_ego(
    frames: Array, count: int, position: Array, velocity: Array, heading: Array, still: Array
) -> tuple[Array, Array]:
    """Speed and yaw rate [count, 2], and where they are known. Vectors are z + ix.

    What is `still` gives both. Any other vehicle with a `heading` gives the yaw rate, as it cannot
    move sideways.
    """
    anchor_yaw = np.where(still & (position.real > 4), velocity.imag / position.real, np.nan)
    speeds = np.where(still, -velocity.real - np.nan_to_num(anchor_yaw) * position.imag, np.nan)
    # Some lists of parked cars hold oncoming ones.
    speed, known = _by_frame(np.where(speeds < 20, speeds, np.nan), frames, count, USUAL_SPEED)
    speed, back = speed.clip(0), np.exp(-1j * heading)
    lever = (position * back).real
    slip = ((velocity + speed[frames]) * back).imag / np.where(abs(lever) > 5, lever, np.nan)
    yaw_rate, _ = _by_frame(np.where(still, anchor_yaw, slip), frames, count, 0)
    return np.column_stack([speed, yaw_rate]), known


class KittiVideo:
    """One video's true clip, and the same seen by two detectors."""

    def __init__(self, kitti: ReferKitti, video: str, expressions: Sequence[Expression]) -> None:
        folder, frame_size = kitti.root / "KITTI" / "training", kitti.frame_size(video)
        types, table = _read_objects(folder / "label_02" / f"{video}.txt")
        frames, subjects, boxes = table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2:6]
        count, labels = frames[-1] + 1, np.array([_LABELS[each] for each in types])
        projection = (folder / "calib" / f"{video}.txt").read_text().split()
        self.focal_length, horizon = float(projection[1]), float(projection[7])

        referred_frames, ids, referred_boxes = flattened(kitti.boxes(video))
        rows = matching_rows(frames, boxes, referred_frames, referred_boxes)
        voted = (rows != NOBODY) & (labels == "car")
        lists = listed(expressions, frames, np.where(voted, ids[rows], NOBODY))
        parked, driving = (lists.get(word, np.zeros_like(voted)) for word in ("parked", "moving"))

        position, heading = table[:, 11] + 1j * table[:, 9], table[:, 12] + np.pi / 2
        for subject in np.unique(subjects):
            heading[subjects == subject] = np.unwrap(heading[subjects == subject])
        velocity = _rates(position.real, frames, subjects) + 1j * _rates(
            position.imag, frames, subjects
        )
        on_wheels, still = np.isin(labels, VEHICLES), (parked & ~driving) | (types == "Person")
        if not expressions:  # a street of walkers, whose median is about at rest
            usual, _ = _by_frame(velocity.real, frames, count, 0)
            still |= (labels != "person") & (abs(velocity.real - usual[frames]) < 1.5)
        self.ego, known = solve_ego(
            frames, count, position, velocity, np.where(on_wheels, heading, np.nan), still
        )
        ego_speed, yaw_rate = self.ego[frames].T
        own = velocity + ego_speed - 1j * yaw_rate * position
        # The labels and the solved motion are good to about 0.3 m/s, and less in a turn.
        error = 0.15 + 0.04 * ego_speed + 0.25 * abs(yaw_rate * position)
        speed = np.where(
            known[frames] & ((abs(own) > 2 * error) | (error < 0.5) | on_wheels), abs(own), np.nan
        )
        speed = np.where(still | (speed < error), 0, speed)
        nobody = np.full(len(frames), NOBODY)
        states = States(
            subjects,
            np.where(np.isin(types, ("Cyclist", "Person")), subjects.max() + 1, NOBODY),
            nobody,
            table[:, 8:5:-1],
            position.imag,
            position.real,
            np.zeros(len(frames)),
            position.imag,
            heading,
            speed,
            abs(own) - ego_speed,
            _rates(heading, frames, subjects) - yaw_rate,
            _rates(np.where(known[frames], abs(own), np.nan), frames, subjects),
        )
        said = {name: np.where(voted, lists[name], UNKNOWN) for name in _SAID if name in lists}
        said["moving"] = np.where(parked == driving, UNKNOWN, driving)
        said["moving"][(said["moving"] == 1 - over(speed, 0.12, 3)) | (parked & (abs(own) > 8))] = (
            UNKNOWN
        )
        said["moving"][(types == "Cyclist") & np.isnan(speed)] = 1
        facts = facts_of(states, labels, boxes, frame_size, self.focal_length, said)
        self.truth = Clip(
            frame_size,
            np.arange(count) / FRAME_RATE,
            frames,
            boxes.astype(np.float32),
            np.ones(len(frames), np.float32),
            labels,
            subjects,
            states,
            facts,
            Lens(
                2 * np.arctan(frame_size[0] / 2 / self.focal_length),
                CAMERA_HEIGHT,
                (frame_size[1] / 2 - horizon) / self.focal_length,
            ),
            np.where(known[:, None], self.ego, np.nan),
        )

        found = read_rrc(kitti, video)
        self.detected = seen_as(
            self.truth,
            np.repeat(list(found), list(map(len, found.values()))),
            np.concatenate([each.boxes for each in found.values()]),
            np.concatenate([each.confidences for each in found.values()]),
            np.array([label for each in found.values() for label in each.labels]),
        )
        types, table = _read_objects(kitti.root / "tracks" / "YOLOX-OC-SORT" / f"{video}.txt")
        self.tracked = seen_as(
            self.truth,
            table[:, 0].astype(int),
            table[:, 2:6],
            np.ones(len(table)),
            np.array([_LABELS[each] for each in types]),
        )

    def varied(self, random: Generator) -> Clip:
        source = (self.truth, self.detected, self.tracked)[random.choice(3, p=(0.45, 0.4, 0.15))]
        times, size = source.times, source.frame_size
        motion = camera_motions(
            random, times, self.ego, np.zeros_like(times), self.focal_length, size
        )
        noise = random.uniform(0.003, 0.045) if source is self.truth else random.uniform(0, 0.02)
        clip = varied(random, replace(source, camera_motion=motion), noise)
        return clip.mirrored() if random.random() < LEFT_HAND_TRAFFIC else clip
