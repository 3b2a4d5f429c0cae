"""Real clips as other detectors and cameras would have seen them, so that few go a long way."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from saytrack.train.facts import UNKNOWN
from saytrack.train.metrics import match
from saytrack.train.motion.clip import Clip, Lens
from saytrack.train.motion.simulator import box_errors
from saytrack.train.motion.truth import NOBODY, Array, States, unknown_states
from saytrack.train.noise import jitter

MOST_SECONDS = 16


def flattened(by_frame: Mapping[int, tuple[Array, Array]]) -> tuple[Array, Array, Array]:
    """Each row's frame, and the two kinds of rows joined up."""
    first, second = map(np.concatenate, zip(*by_frame.values(), strict=True))
    return np.repeat(list(by_frame), [len(each) for each, _ in by_frame.values()]), first, second


def matching_rows(frames: Array, boxes: Array, true_frames: Array, true_boxes: Array) -> Array:
    """For each box, the row of the true box that it lies on, or NOBODY."""
    rows = np.full(len(frames), NOBODY)
    for frame in np.intersect1d(frames, true_frames):
        own, true = np.flatnonzero(frames == frame), np.flatnonzero(true_frames == frame)
        found, lies_on = match(boxes[own], true_boxes[true])
        rows[own[found]] = true[lies_on]
    return rows


def seen_as(truth: Clip, frames: Array, boxes: Array, confidences: Array, labels: Array) -> Clip:
    """A detector's boxes, each with what is true of the object that it lies on."""
    rows = matching_rows(frames, boxes, truth.frames, truth.boxes)
    states = States(*map(np.concatenate, zip(truth.states, unknown_states(1), strict=True)))
    return replace(
        truth,
        frames=frames,
        boxes=boxes.astype(np.float32),
        confidences=confidences.astype(np.float32),
        labels=labels,
        ids=None,
        states=states.take(rows),
        facts=np.where(rows[:, None] == NOBODY, np.float32(UNKNOWN), truth.facts[rows]),
    ).take(frames < len(truth.times))


def excerpt(clip: Clip, first: int, stop: int, stride: int) -> Clip:
    """Every `stride`th of those frames."""
    chosen = np.arange(first, stop, stride)
    clip = clip.take(np.isin(clip.frames, chosen))
    motion = None
    if clip.camera_motion is not None:
        motion = clip.camera_motion[chosen]
        for back in range(1, stride):
            earlier = clip.camera_motion[(chosen - back).clip(0)]
            shift, motion = motion[:, :, 2], motion[:, :, :2] @ earlier
            motion[:, :, 2] += shift
    return replace(
        clip,
        times=clip.times[chosen],
        frames=(clip.frames - first) // stride,
        ego=None if clip.ego is None else clip.ego[chosen],
        camera_motion=motion,
    )


def _reframed(clip: Clip, margins: Array) -> Clip:
    """With pixels added to the left, top, right and bottom, or taken away."""
    width, height = (clip.frame_size + margins[:2] + margins[2:]).tolist()
    boxes = clip.boxes + np.tile(margins[:2], 2).astype(np.float32)
    # What the old frame cut stays cut.
    boxes[:, 3] += margins[3] * (clip.boxes[:, 3] > clip.frame_size[1] - 4)
    lens, motion = clip.lens, clip.camera_motion
    if lens:
        focal_length = clip.frame_size[0] / 2 / np.tan(lens.field_of_view / 2)
        pitch = lens.pitch + (margins[3] - margins[1]) / 2 / focal_length
        lens = Lens(2 * np.arctan(width / 2 / focal_length), lens.height, pitch)
    if motion is not None:
        motion = motion.copy()
        motion[:, :, 2] += margins[:2] - motion[:, :, :2] @ margins[:2]
    boxes = boxes.clip(0, np.array([width, height] * 2, np.float32))
    return replace(clip, frame_size=(width, height), boxes=boxes, lens=lens, camera_motion=motion)


def varied(random: Generator, clip: Clip, noise: float) -> Clip:
    """A part of it, at another rate, pace and framing, with objects resized and left out.

    `noise` is a share of each box's size. Facts stay as they are, so each change is a mild one.
    """
    step = clip.times[1] - clip.times[0]
    length = int(MOST_SECONDS / step)
    first = int(random.integers(-length // 2, len(clip.times) - length // 4))
    stride = int(random.integers(1, 0.2 / step + 1.01)) if random.random() < 0.5 else 1
    clip = excerpt(clip, max(first, 0), min(first + length, len(clip.times)), stride)
    pace = random.uniform(0.8, 1.25)
    clip = replace(clip, times=clip.times / pace, ego=None if clip.ego is None else clip.ego * pace)

    subjects, (width, height) = clip.states.subject + 1, clip.frame_size
    count = subjects.max(initial=0) + 1
    errors = box_errors(random, clip.times, clip.frames, subjects) * noise
    errors += (random.normal(0, 0.03, 4) + random.normal(0, 0.025, (count, 4)))[subjects]
    errors[(clip.boxes < 2) | (clip.boxes > (width - 3, height - 3) * 2)] = 0
    boxes = jitter(clip.boxes.astype(np.float64), errors, 0.012 * width)
    clip = replace(clip, boxes=boxes.astype(np.float32))
    if random.random() < 0.4:
        aside, (above, below) = -random.uniform(0, 0.2) * width, random.uniform(0, 0.4, 2) * height
        clip = _reframed(clip, np.array([aside, above, aside, below], int))

    sides = clip.boxes[:, 2:] - clip.boxes[:, :2]
    kept = (sides > (0.005 * width, random.uniform(0, 0.02) * width)).all(1)
    kept &= (random.random(count) > random.uniform(-0.3, 0.6))[subjects]
    kept &= random.random(len(kept)) > random.uniform(-0.05, 0.1)
    return (clip if random.random() < 0.6 else replace(clip, ids=None)).take(kept)
