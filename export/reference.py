"""Chooses the gate's frames from a video, and records what the FP32 graphs make of them.

The video is cut into stretches that go to the gate and to calibration in turn. Calibration keeps
to the middle of its own, because frames that are close in time are near copies.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from tqdm import tqdm

from saytrack import Detections, Tracker
from saytrack.calib.ranges import detector_input
from saytrack.runtime.bundle import Bundle
from saytrack.runtime.engines import EncodedPrompts, Pixels, Size
from saytrack.runtime.errors import Error
from saytrack.runtime.gate import MIN_TRACKS, DetectorCase, HeadCase, Reference, objects
from saytrack.runtime.native import binding
from saytrack.runtime.video import Frame, Video, video

STRETCHES, SHORTEST_STRETCH = 6, 10  # a video with too few frames for that is cut in two
PLACES = 24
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


def stretches(source: Video) -> list[range]:
    """Frame numbers: the gate's stretches are the even ones."""
    # What a file declares may be missing or wrong.
    count = sum(
        1
        for _ in tqdm(
            source.times(), "Counting frames", source.frame_count, leave=False, disable=None
        )
    )
    parts = STRETCHES if count >= STRETCHES * SHORTEST_STRETCH else min(2, count)
    edges = np.linspace(0, count, parts + 1, dtype=int)
    return [range(start, stop) for start, stop in pairwise(edges)]


def evenly(indices: list[int], count: int) -> list[int]:
    return sorted({indices[at] for at in np.linspace(0, len(indices) - 1, count, dtype=int)})


def calibration_frames(path: Path) -> tuple[Iterator[Pixels], int]:
    """The images, and how many frames the nearest of them is from any that the gate may take."""
    own = stretches(video(path))[1::2]
    if not own:
        raise Error(f"{path} has one frame; calibration and the gate each need their own")
    margin = min(map(len, own)) // 4
    indices = [index for stretch in own for index in stretch[margin : len(stretch) - margin]]
    frames = video(path).pick(evenly(indices, CALIBRATION_FRAMES))
    return (frame.image for frame in frames), margin + 1


def gate_clips(source: Video, count_objects: Callable[[Frame], int]) -> list[Frame]:
    """Short clips from the busiest of some places that are spread over the gate's stretches."""
    clips = {}  # by their first frame
    for stretch in stretches(source)[::2]:
        step = 2 if len(stretch) >= SHORTEST_STRETCH else 1
        for start in stretch[: max(len(stretch) - step * (CLIP_FRAMES - 1), 1)]:
            clips[start] = range(start, stretch.stop, step)[:CLIP_FRAMES]
    places = source.pick(evenly(list(clips), PLACES))
    counts = {frame.index: count_objects(frame) for frame in places}
    starts = sorted(counts, key=lambda index: -counts[index])[:CLIPS]
    return list(source.pick(index for start in starts for index in clips[start]))


def crop_around(image: Pixels, x: float, y: float, aspect: Size) -> Pixels:
    """The largest crop of that shape, as near to centred on (x, y), from 0 to 1, as fits."""
    rows, columns, _ = image.shape
    height = max(1, min(rows, columns * aspect[1] // aspect[0]))
    width = max(1, min(columns, rows * aspect[0] // aspect[1]))
    top = int(np.clip(y * rows - height / 2, 0, rows - height))
    left = int(np.clip(x * columns - width / 2, 0, columns - width))
    return np.ascontiguousarray(image[top : top + height, left : left + width])


def head_cases(
    bundle: Bundle, prompts: EncodedPrompts, seen: list[tuple[Frame, DetectorCase]], *, stills: bool
) -> list[HeadCase]:
    """From the tracks of the sure boxes, or as `stills` from each frame's likeliest boxes."""
    manifest, cases = bundle.manifest, []
    floor, most = (0, MIN_TRACKS) if stills else (manifest.confidence.high, None)
    with Tracker([], bundle=bundle) as tracker:
        size = (0, 0)
        for frame, case in seen:
            if size != (size := (frame.image.shape[1], frame.image.shape[0])) or stills:
                tracker.reset()  # a folder of images may hold any sizes
            found = binding.decode(case.logits, case.boxes, size, floor, manifest.duplicate_overlap)
            boxes, names = found[0][:most], [manifest.labels[label] for label in found[2][:most]]
            tracker.step(frame.image, frame.time, Detections(boxes, np.ones(len(boxes)), names))
            tokens = tracker.tokens()
            if len(tokens[0]):
                cases.append(HeadCase(*tokens, bundle.engines.score(*tokens, prompts)))
    return cases


def record_reference(bundle: Bundle, source: Video) -> Reference:
    """Track clips of the video with an FP32 bundle."""
    manifest, engines = bundle.manifest, bundle.engines

    def detect(image: Pixels) -> DetectorCase:
        return DetectorCase(image, *engines.detect(image))

    seen: dict[int, DetectorCase] = {}

    def look(frame: Frame) -> DetectorCase:
        if frame.index not in seen:
            seen[frame.index] = detect(detector_input(frame.image, manifest.input_sizes))
        return seen[frame.index]

    def count_objects(frame: Frame) -> int:
        return len(objects(look(frame), manifest.confidence.high, manifest.duplicate_overlap).boxes)

    frames = gate_clips(source, count_objects)
    cases = [look(frame) for frame in frames]
    detector = [seen[index] for index in sorted(seen)]

    # Every input size is a profile of its own, so each of the others gets the surest object.
    logits = np.stack([case.logits for case in cases])
    doubts = logits[..., -1] - np.logaddexp.reduce(logits, -1)
    index, query = np.unravel_index(doubts.argmin(), doubts.shape)
    image, (x, y, _, _) = frames[index].image, cases[index].boxes[query]
    used = {case.image.shape[1::-1] for case in detector}
    for size in manifest.input_sizes:
        if size not in used:
            detector.append(detect(binding.resize(crop_around(image, x, y, size), size)))

    if not manifest.has_token_head:
        return Reference(detector, [], None)
    prompts, clips = bundle.reader.encode(SENTENCES), list(zip(frames, cases, strict=True))
    head = head_cases(bundle, prompts, clips, stills=False)
    if sum(len(case.classes) for case in head) < MIN_TRACKS:
        head += head_cases(bundle, prompts, clips, stills=True)
    return Reference(detector, head, prompts)
