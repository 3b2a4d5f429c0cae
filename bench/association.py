"""Association alone on MOT17 second halves: the same detections through each tracker.

Every tracker's inputs are built beforehand and its outputs are read afterwards, so the clock
sees only `step` or `update`.
"""

import time
from collections.abc import Callable
from functools import partial

import supervision
import trackers

from bench.peer_trackers import confirmed
from bench.report import Findings, Row, Setup, Target
from saytrack import Tracker
from saytrack.train.evaluation import report_tracking, sequence_detections, tracks_of
from saytrack.train.metrics import Tracks
from saytrack.train.mot_challenge import MotSequence, read_sequences

PEERS = {
    "ByteTrack": trackers.ByteTrackTracker,
    "OC-SORT": trackers.OCSORTTracker,
    "BoT-SORT": trackers.BoTSORTTracker,
}
TARGET_HOTA, TARGET_RATIO = 67.8, 10
ROUNDS = 2  # the quickest counts, for every tracker

Run = Callable[[MotSequence], tuple[Tracks, float]]  # tracks, seconds


def association(setup: Setup) -> Findings:
    sequences = read_sequences(setup.data / "mot", "second", "MOT17-*")
    frames = sum(len(sequence.frames) for sequence in sequences)
    runs: dict[str, Run] = {"saytrack": run_saytrack}
    runs |= {name: partial(run_peer, name) for name in PEERS}

    rows: list[Row] = []
    hota, microseconds = {}, {}
    for name, run in runs.items():
        tracks, seconds = zip(*(_quickest(run, sequence) for sequence in sequences), strict=True)
        scores = report_tracking(zip(sequences, tracks, strict=True))["combined"]
        hota[name], microseconds[name] = scores["HOTA"], 1e6 * sum(seconds) / frames
        rows.append({"Tracker": name, **scores, "µs a frame": microseconds[name]})

    ratio = microseconds["ByteTrack"] / microseconds["saytrack"]
    best = max(PEERS, key=hota.__getitem__)
    target = Target(
        "Association on MOT17 second halves",
        f"HOTA {TARGET_HOTA}, at {TARGET_RATIO} times ByteTrack's speed",
        f"{hota['saytrack']:.1f} in {microseconds['saytrack']:.0f} µs, {ratio:.1f} times",
        f"ByteTrack: {hota['ByteTrack']:.1f} in {microseconds['ByteTrack']:.0f} µs; "
        f"best, {best}: {hota[best]:.1f}",
        hota["saytrack"] >= TARGET_HOTA and ratio >= TARGET_RATIO,
    )
    return Findings("MOT17 second halves, supplied detections, no frames", rows, [target])


def run_peer(name: str, sequence: MotSequence) -> tuple[Tracks, float]:
    tracker = PEERS[name](frame_rate=sequence.frame_rate)
    found = sequence.detections().values()
    inputs = [supervision.Detections(boxes, confidence=scores) for boxes, scores in found]
    start = time.perf_counter()
    outputs = [tracker.update(each) for each in inputs]
    seconds = time.perf_counter() - start
    return dict(zip(sequence.frames, map(confirmed, outputs), strict=True)), seconds


def run_saytrack(sequence: MotSequence) -> tuple[Tracks, float]:
    moments = (frame / sequence.frame_rate for frame in sequence.frames)
    inputs = list(zip(moments, sequence_detections(sequence), strict=True))
    with Tracker(frame_size=sequence.frame_size) as tracker:
        start = time.perf_counter()
        results = [tracker.step(None, moment, detections=each) for moment, each in inputs]
        seconds = time.perf_counter() - start
    return dict(zip(sequence.frames, map(tracks_of, results), strict=True)), seconds


def _quickest(run: Run, sequence: MotSequence) -> tuple[Tracks, float]:
    return min((run(sequence) for _ in range(ROUNDS)), key=lambda each: each[1])
