"""Frames a second from image file to tracks, for one sentence, with a detector on every frame."""

import time
from collections.abc import Callable
from itertools import count, islice

from bench.peer_models import Detector, Detr, Image, OwlVit
from bench.peer_trackers import ThresholdedByteTrack
from bench.referring import DETR, DETR_THRESHOLDS, OWL, OWL_THRESHOLDS, SAYTRACK, VIDEO
from bench.report import Findings, Row, Setup, Target
from saytrack import Tracker
from saytrack.train.refer_kitti import FRAME_RATE, ReferKitti
from saytrack.train.referring_task import Task, load_task

SENTENCE = "black cars on the left"
WARM_UP_FRAMES, TIMED_FRAMES = 2, 24
TARGET_RATIO = 3.5


def frames_a_second(setup: Setup) -> Findings:
    task = load_task(ReferKitti(setup.data / "refer-kitti"), VIDEO)
    with Tracker([SENTENCE], bundle=setup.bundle) as tracker:
        times = count(0.0, 1 / FRAME_RATE)
        ours = _rate(task, lambda image: tracker.step(image, next(times)).matching(SENTENCE))
    # The highest thresholds leave ByteTrack the least to do.
    rates = {
        SAYTRACK: ours,
        OWL: _peer_rate(task, OwlVit([SENTENCE]), max(OWL_THRESHOLDS)),
        DETR: _peer_rate(task, Detr(), max(DETR_THRESHOLDS)),
    }
    rows: list[Row] = [
        {"System": name, "Frames a second": rate, "ms a frame": 1000 / rate}
        for name, rate in rates.items()
    ]
    ratio = ours / rates[OWL]
    target = Target(
        f"Frames a second on video {VIDEO}, detector on every frame",
        f"{TARGET_RATIO:g} times the peer",
        f"{ours:.2f}, {ratio:.2f} times",
        f"OWL-ViT + ByteTrack: {rates[OWL]:.2f}",
        ratio >= TARGET_RATIO,
    )
    return Findings(f"Speed on {TIMED_FRAMES} frames of video {VIDEO}, end to end", rows, [target])


def _peer_rate(task: Task, detector: Detector, threshold: float) -> float:
    tracker = ThresholdedByteTrack(threshold)

    def step(image: Image) -> object:
        boxes, scores = detector(image)
        return tracker.step(boxes, scores[:, 0])

    return _rate(task, step)


def _rate(task: Task, step: Callable[[Image], object]) -> float:
    images = task.images()
    for image in islice(images, WARM_UP_FRAMES):
        step(image)
    start = time.perf_counter()
    results = [step(image) for image in islice(images, TIMED_FRAMES)]
    return len(results) / (time.perf_counter() - start)
