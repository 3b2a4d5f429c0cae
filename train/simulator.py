"""Sees simulated scenes as a camera and a detector would, and defines place and motion facts."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.random import Generator
from tqdm import trange

from saytrack.runtime.detections import Detections
from saytrack.runtime.engines import Floats
from saytrack.runtime.native.binding import Loop
from saytrack.train.facts import UNKNOWN, fact_table
from saytrack.train.noise import jitter, visibility
from saytrack.train.recording import Observation, Samples, concatenate, record
from saytrack.train.scenes import Array, Scene, make_scene, rotate, wander

HALF_LANE = 1.7  # metres; Refer-KITTI's "left", "right" and "in front" part at about this offset
SAMPLES_A_SECOND = 2.5
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=2)))  # of a footprint: (x, z)


def _stacked(scene: Scene, field: str) -> Array:
    return np.stack([getattr(path, field) for path in scene.paths], 1)


def _relative(scene: Scene) -> tuple[Array, Array]:
    """Positions [T, N, 2] and headings [T, N] as seen from the camera."""
    camera = scene.camera
    position = rotate(
        _stacked(scene, "position") - camera.position[:, None], -camera.heading[:, None]
    )
    return position, _stacked(scene, "heading") - camera.heading[:, None]


def project(scene: Scene) -> tuple[Array, Array]:
    """Boxes [T, N, 4] cut to the frame, and the share [T, N] of each that is inside it."""
    position, heading = _relative(scene)
    footprint = position[:, :, None] + rotate(
        _CORNERS * scene.sizes[:, None, [1, 0]], heading[..., None]
    )
    drop = scene.camera_height - scene.sizes[:, 2, None, None] * np.array([0, 1])  # [N, 1, 2]
    x, z = footprint[..., 0, None], footprint[..., 1, None]
    sine, cosine = (wave(scene.pitch)[:, None, None, None] for wave in (np.sin, np.cos))
    depth = z * cosine + drop * sine
    scale = scene.focal_length / depth.clip(0.3)
    pixels = np.stack([x * scale, (drop * cosine - z * sine) * scale], -1) + np.divide(
        scene.frame_size, 2
    )
    whole = np.concatenate([pixels.min((2, 3)), pixels.max((2, 3))], -1)
    boxes = whole.clip(0, np.tile(scene.frame_size, 2))
    inside = (boxes[..., 2:] - boxes[..., :2]).prod(-1) / (whole[..., 2:] - whole[..., :2]).prod(
        -1
    ).clip(1e-6)
    return boxes, inside * (depth.min((2, 3)) > 0.3)


def _over(value: Array, no: Array | float, yes: Array | float) -> Array:
    """1 above `yes`, 0 below `no`, and unknown between, where people would not agree."""
    return np.where(value > yes, 1, np.where(value < no, 0, UNKNOWN))


def scene_facts(scene: Scene, boxes: Array) -> Floats:
    """[T, N, facts]"""
    position, heading = _relative(scene)
    speed, turn, height = _stacked(scene, "speed"), _stacked(scene, "turn"), scene.sizes[:, 2]
    offset = position[..., 0] / (HALF_LANE * (height / 1.5).clip(max=1))
    across = (boxes[..., 0] + boxes[..., 2]) / scene.frame_size[0] - 1
    rightness = np.where(abs(offset) > abs(across) / 0.28, offset, across / 0.28)
    heights_away = np.hypot(position[..., 0], position[..., 1]) / height.clip(max=1.7)

    on_wheels = ~np.isin(scene.labels, ["person", "object"])
    moving = _over(speed, 0.1, np.where(on_wheels, 1, 0.45))
    faces = np.where(on_wheels, 1, moving)  # a parked car still points somewhere

    def pointing(angle: float) -> Array:
        return np.minimum(_over(np.cos(heading - angle), 0.55, 0.8), faces)

    same, opposite, rightward, leftward = (
        pointing(angle) for angle in (0, np.pi, np.pi / 2, -np.pi / 2)
    )
    sideways = np.maximum(leftward, rightward)
    gain = speed - scene.camera.speed[:, None]
    known = {
        "left": _over(-rightness, 0.9, 1.1),
        "right": _over(rightness, 0.9, 1.1),
        "ahead": 1 - _over(abs(rightness), 0.9, 1.1),
        "near": 1 - _over(heights_away, 8, 12),
        "far": _over(heights_away, 15, 22),
        "moving": moving,
        "walking": np.minimum(moving, 1 - _over(speed, 2.1, 2.9)),
        "same": same,
        "opposite": opposite,
        "across": sideways,
        "oncoming": np.minimum(opposite, moving),
        "leaving": np.minimum(same, moving),
        "crossing": np.minimum(sideways, moving),
        "leftward": np.minimum(leftward, moving),
        "rightward": np.minimum(rightward, moving),
        "turning": _over(abs(turn), 0.05, 0.2),
        "turning left": _over(-turn, 0.05, 0.2),
        "turning right": _over(turn, 0.05, 0.2),
        "faster": np.minimum.reduce([same, moving, _over(gain, 0, 1)]),
        "slower": np.minimum.reduce([same, moving, _over(-gain, 0, 1)]),
    }
    return fact_table(speed.shape, known)


def camera_motions(scene: Scene, random: Generator) -> Floats:
    """[T, 2, 3], as the runtime would measure it on a background at some depth."""
    times, camera, step = scene.times, scene.camera, scene.times[1]
    depth = max(camera.speed.mean(), 5) * np.exp(
        random.uniform(0.1, 1.6) + 0.2 * wander(random, times, 1.5)
    )
    zoom = camera.speed * step / depth
    turns = np.diff(
        np.stack([camera.heading, scene.pitch], 1),
        axis=0,
        prepend=[[camera.heading[0], scene.pitch[0]]],
    )
    # More background on one side than the other looks like a slow pan.
    lean = 0.04 * max(scene.frame_size) * zoom[:, None] * wander(random, times, 4, (2,))
    shift = (
        -turns * scene.focal_length * random.uniform(1, 1.2)
        + lean
        + random.normal(0, 0.03, turns.shape)
    )
    scale = np.exp(zoom + random.normal(0, 1e-4, len(times)))
    motions = np.zeros((len(times), 2, 3), np.float32)
    motions[:, 0, 0] = motions[:, 1, 1] = scale
    motions[:, :, 2] = shift + (1 - scale[:, None]) * np.divide(scene.frame_size, 2)
    return motions


def observe(scene: Scene, random: Generator) -> Iterator[Observation]:
    boxes, inside = project(scene)
    facts, side = scene_facts(scene, boxes), max(scene.frame_size)
    in_view = (inside > 0.2) & (boxes[..., 3] - boxes[..., 1] > side * random.uniform(0.01, 0.02))
    shown = visibility(boxes * in_view[..., None])
    shape, times = boxes.shape[1:], scene.times
    noise = (
        0.7 * random.normal(size=boxes.shape)
        + 0.5 * wander(random, times, 0.3, shape)
        + 0.7 * wander(random, times, 1.5, shape)
    )
    # A caller's own tracks may be as smooth as ground truth.
    noise *= np.exp(random.uniform(np.log(0.003), np.log(0.03))) * (random.random() > 0.08)
    noise *= 3 - 2 * shown[..., None]
    seen = jitter(boxes, noise, 0.025 * side)
    legs = (
        (np.array(scene.labels) == "person")
        * _stacked(scene, "speed").clip(max=1.5)
        * abs(np.sin(_relative(scene)[1]))
    )
    stride = legs * (1 + np.sin(12 * times[:, None] + random.uniform(0, 7, len(scene.labels))))
    seen[..., ::2] += (stride * (boxes[..., 3] - boxes[..., 1]) * random.uniform(0, 0.035))[
        ..., None
    ] * [-1, 1]
    detected = in_view & (shown > 0.25) & (random.random(shown.shape) > random.uniform(0, 0.1))
    motions = camera_motions(scene, random) if random.random() < 0.7 else None
    labels, own_ids = np.array(scene.labels), random.random() < 0.3
    for frame, time in enumerate(times):
        rows = np.flatnonzero(detected[frame])
        detections = Detections(
            seen[frame, rows], np.full(len(rows), 0.9), labels[rows], rows if own_ids else None
        )
        yield Observation(
            time, detections, facts[frame, rows], None, None if motions is None else motions[frame]
        )


def simulate(scenes: int, seed: int) -> Samples:
    random, loop, recorded = np.random.default_rng(seed), Loop(), []
    for _ in trange(scenes, desc="simulating", disable=None):
        scene = make_scene(random)
        keep = random.random(len(scene.times)) < SAMPLES_A_SECOND * scene.times[1]
        if parts := record(observe(scene, random), scene.frame_size, keep, loop):
            recorded.append(concatenate(parts))
    return concatenate(recorded)
