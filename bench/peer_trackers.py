"""Feeds the `trackers` package, and reads its output."""

from collections.abc import Iterable

import numpy as np
import supervision
import trackers
from numpy.typing import NDArray

from saytrack.train.metrics import NOTHING, Boxes, Ids, Tracks
from saytrack.train.refer_kitti import FRAME_RATE

# OWL-ViT puts several boxes on one object, and each would start a track.
_DUPLICATE_OVERLAP = 0.5


class ThresholdedByteTrack:
    """ByteTrack on the candidates that score `threshold` or more, on that detector's own scale."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._tracker = trackers.ByteTrackTracker(
            frame_rate=FRAME_RATE,
            track_activation_threshold=threshold,
            high_conf_det_threshold=threshold,
        )

    def step(self, boxes: NDArray[np.float32], scores: NDArray[np.float32]) -> tuple[Ids, Boxes]:
        kept = scores >= self._threshold
        detections = supervision.Detections(boxes[kept], confidence=scores[kept])
        distinct = detections.with_nms(_DUPLICATE_OVERLAP, class_agnostic=True)
        return confirmed(self._tracker.update(distinct))


def track_query(
    candidates: Iterable[tuple[NDArray[np.float32], NDArray[np.float32]]],
    query: int,
    threshold: float,
) -> Tracks:
    """Track one column of a detector's scores through a video."""
    tracker = ThresholdedByteTrack(threshold)
    return dict(enumerate(tracker.step(boxes, scores[:, query]) for boxes, scores in candidates))


def confirmed(output: supervision.Detections) -> tuple[Ids, Boxes]:
    """The boxes that have an ID; the package returns the others with -1."""
    if output.tracker_id is None:
        return NOTHING
    kept = output.tracker_id >= 0
    return output.tracker_id[kept].astype(np.int64), output.xyxy[kept].astype(np.float64)
