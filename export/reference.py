"""Chooses the gate's frames from a video, and records what the FP32 graphs make of them.

The gate takes even frames and calibration takes odd ones, so neither sees the other's.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from saytrack import Detections, Tracker
from saytrack.calib.ranges import detector_input
from saytrack.runtime.bundle import Bundle
from saytrack.runtime.engines import Pixels, Size
from saytrack.runtime.errors import Error
from saytrack.runtime.gate import DetectorCase, HeadCase, Reference, objects, require_evidence
from saytrack.runtime.native import binding
from saytrack.runtime.prompts import encode_prompts
from saytrack.runtime.video import Frame, Video, video

PLACES = 16
CLIPS = 4
CLIP_FRAMES = 3  # tracks need a few frames to have motion
CALIBRATION_FRAMES = 32
SENTENCES = (
    "cars",
    "people",
    "red cars on the left",
    "black cars on the right",
    "moving cars",
    "parked vehicles",
    "bicycles that are not moving",
    "people who are walking on the left",
)


def count_frames(source: Video) -> int:
    """By reading them all: what a file declares may be missing or wrong."""
    return sum(1 for _ in source)


def pick(source: Video, indices: Iterable[int]) -> Iterator[Frame]:
    wanted = set(indices)
    return (frame for frame in islice(source, int(max(wanted)) + 1) if frame.index in wanted)


def calibration_frames(path: Path) -> Iterator[Pixels]:
    source = video(path)
    pairs = count_frames(source) // 2
    if pairs == 0:
        raise Error(f"{path} has one frame; calibration and the gate each need their own")
    indices = 2 * np.linspace(0, pairs, CALIBRATION_FRAMES, endpoint=False, dtype=int) + 1
    return (frame.image for frame in pick(source, indices))


def gate_frames(source: Video, count_objects: Callable[[Frame], int]) -> list[Frame]:
    """Short clips from the busiest of some places that are spread over the video."""
    evens = (count_frames(source) + 1) // 2
    places = 2 * np.linspace(0, max(evens - CLIP_FRAMES, 0), PLACES, dtype=int)
    counts = {frame.index: count_objects(frame) for frame in pick(source, places)}
    starts = sorted(counts, key=lambda index: -counts[index])[:CLIPS]
    return list(pick(source, (start + 2 * i for start in starts for i in range(CLIP_FRAMES))))


def crop_around(image: Pixels, x: float, y: float, aspect: Size) -> Pixels:
    """The largest crop of that shape, as near to centred on (x, y), from 0 to 1, as fits."""
    rows, columns, _ = image.shape
    height = max(1, min(rows, columns * aspect[1] // aspect[0]))
    width = max(1, min(columns, rows * aspect[0] // aspect[1]))
    top = int(np.clip(y * rows - height / 2, 0, rows - height))
    left = int(np.clip(x * columns - width / 2, 0, columns - width))
    return np.ascontiguousarray(image[top : top + height, left : left + width])


def record_reference(bundle: Bundle, source: Video) -> Reference:
    """Track clips of the video with an FP32 bundle. Raises Error if they hold too few objects."""
    manifest, engines = bundle.manifest, bundle.engines
    prompts = encode_prompts(bundle, SENTENCES).encoded

    def detect(image: Pixels) -> DetectorCase:
        return DetectorCase(image, *engines.detect(image))

    seen: dict[int, DetectorCase] = {}

    def look(frame: Frame) -> DetectorCase:
        if frame.index not in seen:
            seen[frame.index] = detect(detector_input(frame.image, manifest.input_sizes))
        return seen[frame.index]

    def count_objects(frame: Frame) -> int:
        return len(objects(look(frame), manifest.confidence.high).boxes)

    frames = gate_frames(source, count_objects)
    detector = [look(frame) for frame in frames]
    head = []
    with Tracker([], bundle=bundle) as tracker:
        for frame, case in zip(frames, detector, strict=True):
            boxes, confidences, labels = binding.decode(
                case.logits, case.boxes, source.size, manifest.confidence.low
            )
            names = [manifest.labels[label] for label in labels]
            tracker.step(frame.image, frame.time, detections=Detections(boxes, confidences, names))
            tokens = tracker.tokens()
            if len(tokens[0]):
                head.append(HeadCase(*tokens, engines.score(*tokens, prompts)))

    # Every input size is a profile of its own, so each of the others gets the surest object.
    logits = np.stack([case.logits for case in detector])
    doubts = logits[..., -1] - np.logaddexp.reduce(logits, -1)
    index, query = np.unravel_index(doubts.argmin(), doubts.shape)
    image, (x, y, _, _) = frames[index].image, detector[index].boxes[query]
    used = binding.nearest_size(manifest.input_sizes, source.size)
    for size in manifest.input_sizes:
        if size != used:
            detector.append(detect(binding.resize(crop_around(image, x, y, size), size)))

    reference = Reference(detector, head, prompts)
    require_evidence(reference, manifest.confidence)
    return reference
