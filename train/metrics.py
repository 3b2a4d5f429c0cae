"""HOTA, DetA, AssA, MOTA and IDF1 of tracks held in memory, from TrackEval's metric classes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from trackeval.datasets import MotChallenge2DBox
from trackeval.metrics import CLEAR, HOTA, Identity

Ids = NDArray[np.int64]  # [n]
Boxes = NDArray[np.float64]  # [n, 4], corners in pixels
Tracks = dict[int, tuple[Ids, Boxes]]  # by frame from 0; a frame with no objects may be absent
Scores = dict[str, float]  # percentages, by the metric's name

NOTHING: tuple[Ids, Boxes] = (np.empty(0, np.int64), np.empty((0, 4)))

_METRICS = {
    "HOTA": HOTA(),
    "CLEAR": CLEAR({"PRINT_CONFIG": False}),
    "Identity": Identity({"PRINT_CONFIG": False}),
}
_REPORTED = ("HOTA", "DetA", "AssA", "MOTA", "IDF1")


def score(sequences: Iterable[tuple[Tracks, Tracks]], *, hota_only: bool = False) -> Scores:
    """Score (ground truth, answer) pairs, with counts pooled as in TrackEval's combined row.

    `hota_only` leaves out MOTA and IDF1, for searches that score many times.
    """
    return pool([count(truth, answer, hota_only=hota_only) for truth, answer in sequences])


def count(truth: Tracks, answer: Tracks, *, hota_only: bool = False) -> dict[str, Any]:
    """TrackEval's counts for one sequence, which `pool` turns into scores."""
    frames = sorted(truth.keys() | answer.keys())
    data: dict[str, Any] = {
        "num_timesteps": len(frames),
        "similarity_scores": [
            overlaps(truth.get(frame, NOTHING)[1], answer.get(frame, NOTHING)[1])
            for frame in frames
        ],
    }
    for side, tracks in (("gt", truth), ("tracker", answer)):
        ids = [tracks.get(frame, NOTHING)[0] for frame in frames]
        distinct = np.unique(np.concatenate([NOTHING[0], *ids]))
        data[f"{side}_ids"] = [np.searchsorted(distinct, row) for row in ids]
        data[f"num_{side}_ids"] = len(distinct)
        data[f"num_{side}_dets"] = sum(map(len, ids))
    names = ["HOTA"] if hota_only else list(_METRICS)
    return {name: _METRICS[name].eval_sequence(data) for name in names}


def pool(counts: list[dict[str, Any]]) -> Scores:
    """The scores of one or more sequences taken together."""
    fields: dict[str, Any] = {}
    for name in counts[0]:
        fields |= _METRICS[name].combine_sequences(dict(enumerate(each[name] for each in counts)))
    # The HOTA family has a value for each overlap threshold; the headline is their mean.
    return {name: 100 * float(np.mean(fields[name])) for name in _REPORTED if name in fields}


def overlaps(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """Intersection over union of every pair: [len(first), len(second)]."""
    return np.asarray(
        MotChallenge2DBox._calculate_box_ious(
            np.asarray(first, np.float64), np.asarray(second, np.float64), box_format="x0y0x1y1"
        )
    )


def match(first: Boxes, second: Boxes) -> tuple[Ids, Ids]:
    """Indices of the pairs that overlap by half or more, in the best one-to-one assignment."""
    overlap = overlaps(first, second)
    overlap[overlap < 0.5 - np.finfo(float).eps] = 0
    rows, columns = linear_sum_assignment(-overlap)
    paired = overlap[rows, columns] > 0
    return rows[paired], columns[paired]
