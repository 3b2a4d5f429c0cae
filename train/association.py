"""Searches for the association defaults of `runtime/native/api.c`, on training data alone.

    python -m saytrack.train.association DATA [ROUNDS]

MOT17's detector was probably trained on the first halves, so they also run with worse detections.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from saytrack.runtime.detections import Detections
from saytrack.runtime.engines import Size
from saytrack.runtime.native.binding import Loop, default_options
from saytrack.train.metrics import NOTHING, Tracks, score
from saytrack.train.mot_challenge import MotSequence, read_sequences
from saytrack.train.motion.kitti import read_rrc
from saytrack.train.noise import jitter, visibility
from saytrack.train.refer_kitti import FRAME_RATE, ReferKitti

KITTI_VIDEOS = ("0002", "0004", "0008", "0010", "0014")
NOT_SEARCHED = ("smoothing_seconds", "hysteresis", "low")
LEAST_GAIN = 0.02  # HOTA; a smaller one is noise


@dataclass(frozen=True)
class Clip:
    frame_size: Size
    frame_rate: float
    detections: dict[int, Detections]
    pair: Callable[[Tracks], tuple[Tracks, Tracks]]

    def run(self, options: dict[str, float]) -> tuple[Tracks, Tracks]:
        loop, tracks = Loop(options), {}
        for frame, seen in self.detections.items():
            labels = [int(label == "car") for label in seen.labels]
            rows = loop.step(
                frame / self.frame_rate, None, self.frame_size, None, seen.checked, labels
            )
            tracks[frame] = rows["id"], rows["box"]
        return self.pair(tracks)


def worsen(seen: Detections, random: np.random.Generator) -> Detections:
    boxes = seen.boxes.astype(np.float64)
    shown = visibility(boxes)
    noise = random.normal(size=boxes.shape) * (0.02 + 0.04 * (1 - shown))[:, None]
    confidences = seen.confidences * (shown + random.uniform(0.2, 0.8, len(boxes))).clip(0, 1)
    kept = random.random(len(boxes)) < (0.25 + 1.5 * shown).clip(0, 0.96)
    return Detections(jitter(boxes, noise)[kept], confidences[kept], np.array(seen.labels)[kept])


def mot_clip(sequence: MotSequence) -> Clip:
    found = {
        frame: Detections(boxes, confidences, ["person"] * len(boxes))
        for frame, (boxes, confidences) in sequence.detections().items()
    }
    return Clip(sequence.frame_size, sequence.frame_rate, found, sequence.pair)


def kitti_clip(kitti: ReferKitti, video: str) -> Clip:
    truth = {
        frame: kitti.boxes(video).get(frame, NOTHING) for frame in range(kitti.frame_count(video))
    }
    return Clip(
        kitti.frame_size(video), FRAME_RATE, read_rrc(kitti, video), lambda tracks: (truth, tracks)
    )


def training_sets(data: Path) -> dict[str, list[Clip]]:
    random = np.random.default_rng(0)

    def worse(clip: Clip) -> Clip:
        seen = {frame: worsen(each, random) for frame, each in clip.detections.items()}
        return Clip(clip.frame_size, clip.frame_rate, seen, clip.pair)

    kitti = ReferKitti(data / "refer-kitti")
    mot = [mot_clip(each) for each in read_sequences(data / "mot", "first", "MOT17-*")]
    return {
        "MOT17": mot,
        "MOT17, worse": [worse(clip) for clip in mot],
        "KITTI, worse": [worse(kitti_clip(kitti, video)) for video in KITTI_VIDEOS],
    }


def search(sets: dict[str, list[Clip]], rounds: int) -> dict[str, float]:
    """Coordinate ascent on the mean HOTA of the sets, in steps that shrink each round."""

    def measure(options: dict[str, float]) -> list[float]:
        return [
            score((clip.run(options) for clip in clips), hota_only=True)["HOTA"]
            for clips in sets.values()
        ]

    best = default_options()
    scores = measure(best)
    print("defaults:", dict(zip(sets, np.round(scores, 2).tolist(), strict=True)), flush=True)
    for done in range(rounds):
        for name in [name for name in best if name not in NOT_SEARCHED]:
            step = 1 + (0.2 if name in ("high", "birth") else 0.7) / (1 + done)
            for factor in (step, 1 / step):
                trial = {**best, name: float(f"{best[name] * factor:.2g}")}
                if np.mean(found := measure(trial)) > np.mean(scores) + LEAST_GAIN:
                    best, scores = trial, found
                    print(f"{name} = {best[name]}:", np.round(scores, 2), flush=True)
                    break
    return best


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rounds", type=int, nargs="?", default=3)
    arguments = parser.parse_args()
    print(search(training_sets(arguments.data), arguments.rounds))
