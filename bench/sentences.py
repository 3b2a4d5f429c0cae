"""What 32 sentences cost over one, in a crowd.

No clip in the data has frames with 20 objects, so each frame is a mosaic of four moments of the
street in TUD-Stadtmitte. The detector finds the crowd itself; only frames in which it has 20
tracks or more count. The clip plays forwards, backwards and forwards again.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from bench.report import Findings, Row, Setup, Target
from saytrack import Bundle, Detections, Error, Result, Tracker, video
from saytrack.train.evaluation import find_refusals
from saytrack.train.refer_kitti import TEST_VIDEOS, ReferKitti

SENTENCES, TRACKS = 32, 20
FRAMES, WARM_UP_FRAMES = 44, 4
TILE_STARTS = (0, 45, 90, 135)
PAVEMENT = np.s_[20:380, 80:]  # the rows and columns where people walk
FRAME_RATE = 25
TARGET_PERCENT = 10


@dataclass(frozen=True)
class Comparison:
    seconds: NDArray[np.float64]  # [timed frames, 2]: with one sentence, and with many
    tracks: float  # the mean over those frames
    results: list[Result]  # of every frame

    @property
    def milliseconds(self) -> list[float]:
        return [1000 * float(np.median(column)) for column in self.seconds.T]

    @property
    def percent(self) -> float:
        return 100 * float(np.median(self.seconds[:, 1] / self.seconds[:, 0] - 1))

    def row(self, name: str) -> Row:
        return {
            "Boxes from": name,
            "Frames": len(self.seconds),
            "Tracks a frame": self.tracks,
            "1 sentence, ms": self.milliseconds[0],
            f"{SENTENCES} sentences, ms": self.milliseconds[1],
            "More time, %": self.percent,
        }


def many_sentences(setup: Setup) -> Findings:
    sentences = _accepted_sentences(setup)
    images = _mosaics(setup)
    whole = _compare(setup.bundle, sentences, images, [None] * len(images))
    replayed = [
        Detections(each.boxes, each.confidences, each.labels, each.ids) for each in whole.results
    ]
    head = _compare(setup.bundle, sentences, images, replayed)

    target = Target(
        f"{SENTENCES} sentences instead of one, at {TRACKS} tracks",
        f"under {TARGET_PERCENT}% more time a frame",
        f"{whole.percent:+.1f}% at {whole.tracks:.1f} tracks",
        f"itself with one sentence: {whole.milliseconds[0]:.0f} ms",
        whole.percent < TARGET_PERCENT,
    )
    rows = [whole.row("the detector, on every frame"), head.row("supplied detections (head only)")]
    return Findings("Many sentences, on a mosaic of TUD-Stadtmitte", rows, [target])


def _accepted_sentences(setup: Setup) -> list[str]:
    """An even spread of Refer-KITTI's sentences, so that colour, place and motion all occur."""
    data = ReferKitti(setup.data / "refer-kitti")
    every = sorted({each.sentence for name in TEST_VIDEOS for each in data.expressions(name)})
    refusals = find_refusals(every, setup.bundle, has_pixels=True)
    accepted = [sentence for sentence in every if sentence not in refusals]
    if len(accepted) < SENTENCES:
        raise Error(f"the bundle accepts {len(accepted)} test sentences; {SENTENCES} are needed")
    spread = [accepted[index * len(accepted) // SENTENCES] for index in range(SENTENCES)]
    # The first is timed alone. The least demanding one makes the others' cost the plainest.
    with Tracker(bundle=setup.bundle) as tracker:
        return sorted(spread, key=lambda sentence: len(tracker.needs(sentence)))


def _mosaics(setup: Setup) -> list[NDArray[np.uint8]]:
    street = [frame.image[PAVEMENT] for frame in video(setup.data / "mot/TUD-Stadtmitte/img1")]
    tiles = zip(*(street[start : start + FRAMES] for start in TILE_STARTS), strict=True)
    clip = [np.vstack([np.hstack(four[:2]), np.hstack(four[2:])]) for four in tiles]
    return clip + clip[::-1] + clip


def _compare(
    bundle: Bundle,
    sentences: list[str],
    images: list[NDArray[np.uint8]],
    detections: Sequence[Detections | None],
) -> Comparison:
    """Both trackers take each frame, in alternating order, so that drift hits them alike."""
    seconds, results = np.zeros((len(images), 2)), []
    with Tracker(sentences[:1], bundle=bundle) as one, Tracker(sentences, bundle=bundle) as many:
        for frame, order in zip(range(len(images)), cycle([(0, 1), (1, 0)])):
            for column in order:
                start = time.perf_counter()
                result = (one, many)[column].step(
                    images[frame], frame / FRAME_RATE, detections=detections[frame]
                )
                seconds[frame, column] = time.perf_counter() - start
            results.append(result)
    counts = np.array([len(result.ids) for result in results])
    crowded = (counts >= TRACKS) & (np.arange(len(counts)) >= WARM_UP_FRAMES)
    if not crowded.any():
        raise Error(f"the mosaic never has {TRACKS} tracks with this bundle, only {counts.max()}")
    return Comparison(seconds[crowded], float(counts[crowded].mean()), results)
