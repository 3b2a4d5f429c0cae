"""Walking or standing, on saytrack's tracks of MOT17's supplied detections, with no frames.

The truth is the speed of the labelled box's centre over a second. A track counts in each frame
where it lies on a pedestrian who clearly walks or stands, and a missing score there is a miss.
"""

import numpy as np
from numpy.typing import NDArray

from bench.report import Findings, Row, Setup, Target
from saytrack import Bundle, Tracker
from saytrack.train.evaluation import sequence_detections
from saytrack.train.mot_challenge import MotSequence, read_sequence
from saytrack.train.motion.mot import STANDING, WALKING, centre_speeds
from saytrack.train.motion.truth import NOBODY
from saytrack.train.motion.variation import flattened, matching_rows

SEQUENCES = ("MOT17-02", "MOT17-04", "MOT17-09")  # the ones with a fixed camera
SENTENCES = ("people walking", "people standing")
TARGET_F1 = 0.9

Flags = NDArray[np.bool_]  # [tracks in all frames, SENTENCES]


def gait(setup: Setup) -> Findings:
    judged = {
        name: judge(read_sequence(setup.data / "mot" / name, "second"), setup.bundle)
        for name in SEQUENCES
    }
    truth, answers = map(np.concatenate, zip(*judged.values(), strict=True))
    rows = [_row(name, *pair) for name, pair in {**judged, "All": (truth, answers)}.items()]
    macro = float(f1(truth, answers).mean())
    target = Target(
        "Walking or standing on MOT17-02, 04 and 09, second halves",
        f"macro F1 {TARGET_F1}",
        f"macro F1 {macro:.3f}",
        "",
        macro >= TARGET_F1,
    )
    return Findings("Walking or standing on MOT17 second halves (F1 in percent)", rows, [target])


def judge(sequence: MotSequence, bundle: Bundle) -> tuple[Flags, Flags]:
    """What is true, and what the tracker said."""
    with Tracker(SENTENCES, bundle=bundle, frame_size=sequence.frame_size) as tracker:
        results = {
            frame: tracker.step(None, frame / sequence.frame_rate, detections=detections)
            for frame, detections in zip(
                sequence.frames, sequence_detections(sequence), strict=True
            )
        }
    frames, _, boxes = flattened({frame: (each.ids, each.boxes) for frame, each in results.items()})
    true_frames, ids, true_boxes = flattened(sequence.truth)
    rows = matching_rows(frames, boxes, true_frames, true_boxes)
    speeds = centre_speeds(true_boxes, true_frames, ids, sequence.frame_rate)[rows]
    truth = np.column_stack([speeds > WALKING, speeds < STANDING])
    counted = truth.any(1) & (rows != NOBODY)
    return truth[counted], np.concatenate([each.matches for each in results.values()])[counted]


def f1(truth: Flags, answers: Flags) -> NDArray[np.float64]:
    """Of each sentence."""
    return np.asarray(2 * (truth & answers).sum(0) / (truth.sum(0) + answers.sum(0)).clip(1))


def _row(name: str, truth: Flags, answers: Flags) -> Row:
    walking, standing = (100 * f1(truth, answers)).tolist()
    return {
        "Sequence": name,
        "Boxes walking, standing": "{}, {}".format(*truth.sum(0)),
        "Walking": walking,
        "Standing": standing,
        "Macro": (walking + standing) / 2,
    }
