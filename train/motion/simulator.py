"""Sees simulated scenes as a camera and a detector would. R rows: one object in one frame."""

from itertools import product

import numpy as np
from numpy.random import Generator

from saytrack.runtime.engines import Floats, Size
from saytrack.train.motion.clip import Clip, Lens
from saytrack.train.motion.scenes import Scene, make_scene
from saytrack.train.motion.staging import wander
from saytrack.train.motion.truth import NOBODY, Array, States, facts_of
from saytrack.train.noise import jitter

_CORNERS = np.array(list(product((-0.5, 0.5), repeat=2)))  # of a footprint: ahead, right
_CONFUSED = {"car": "truck", "truck": "car", "bus": "truck"}


def project(scene: Scene, states: States, pitch: Array) -> Array:
    """Boxes [R, 4], which may reach out of the frame."""
    corners = states.size[:, 0] * _CORNERS[:, :1] + 1j * states.size[:, 1] * _CORNERS[:, 1:]
    footprint = states.z + 1j * states.x + corners * np.exp(1j * states.heading)  # [4, R]
    drop = scene.camera_height - states.elevation - states.size[:, 2] * np.array([[[0]], [[1]]])
    sine, cosine = np.sin(pitch), np.cos(pitch)
    scale = scene.focal_length / (footprint.real * cosine + drop * sine).clip(0.2)  # [2, 4, R]
    x, y = footprint.imag * scale, (drop * cosine - footprint.real * sine) * scale
    edges = [x.min((0, 1)), y.min((0, 1)), x.max((0, 1)), y.max((0, 1))]
    return np.asarray(np.stack(edges, 1) + np.tile(scene.frame_size, 2) / 2)


def pairs_within(first: Array, counts: Array) -> tuple[Array, Array]:
    """Each index beside each of the `counts` rows from its `first` on."""
    index = np.arange(len(first)).repeat(counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts - first)[index]


def _hide(boxes: Array, frames: Array, depths: Array, groups: Array) -> tuple[Array, Array]:
    """The share of each box that the one before it leaves, and the box around that part."""
    first = np.searchsorted(frames, frames)
    counts = np.searchsorted(frames, frames, "right") - first
    own, other = pairs_within(first, counts)
    left, top, right, bottom = np.ascontiguousarray(boxes.T, np.float32)
    across = np.minimum(right[own], right[other]) - np.maximum(left[own], left[other])
    hides = np.flatnonzero(
        (across > 0) & (depths[other] < depths[own]) & (groups[own] != groups[other])
    )
    own, other, across = own[hides], other[hides], across[hides]
    down = np.minimum(bottom[own], bottom[other]) - np.maximum(top[own], top[other])
    shares = np.stack([across, down.clip(0)], 1) / (boxes[own, 2:] - boxes[own, :2])
    order = np.argsort(shares.prod(1))  # the worst is assigned last
    own, other, shares = own[order], other[order], shares[order]
    shown, visible = np.ones(len(boxes)), boxes.copy()
    shown[own] = 1 - shares.prod(1)
    for axis in (0, 1):
        covers = shares[:, 1 - axis] > 0.8
        for edge, sign in ((axis, 1), (axis + 2, -1)):
            cut = covers & (sign * (boxes[other, edge] - boxes[own, edge]) <= 0)
            visible[own[cut], edge] = boxes[other[cut], (edge + 2) % 4]
    return shown, visible


def camera_motions(
    random: Generator, times: Array, ego: Array, pitch: Array, focal_length: float, frame_size: Size
) -> Floats:
    """[T, 2, 3], as the runtime would measure it on a background at some depth."""
    step, (speed, yaw_rate) = np.gradient(times), ego.T
    depth = np.maximum(speed.mean(), 5) * np.exp(
        random.uniform(0.1, 1.7) + 0.25 * wander(random, times, 1.5)
    )
    zoom = speed * step / depth
    turns = np.stack([yaw_rate * step, -np.diff(pitch, prepend=pitch[0])], 1)
    # More background on one side than the other looks like a slow pan.
    lean = 0.04 * max(frame_size) * zoom[:, None] * wander(random, times, 4, (2,))
    tremor = random.normal(0, random.uniform(0, 6e-5) * max(frame_size), turns.shape)
    shift = turns * focal_length * random.uniform(1, 1.2) + lean + tremor
    scale = np.exp(zoom + random.normal(0, 1e-4, len(times)))
    motions = np.zeros((len(times), 2, 3), np.float32)
    motions[:, 0, 0] = motions[:, 1, 1] = scale
    motions[:, :, 2] = shift + (1 - scale[:, None]) * np.divide(frame_size, 2)
    return motions


def box_errors(random: Generator, times: Array, frames: Array, subjects: Array) -> Array:
    """[R, 4] of about unit size. As with real detectors, much of an error lasts a while."""
    shape = (subjects.max(initial=0) + 1, 4)
    lasting = wander(random, times, 0.35, shape) * 0.6 + wander(random, times, 1.6, shape) * 0.7
    fresh = random.standard_normal((len(frames), 4)) * random.uniform(0.3, 0.9)
    errors = lasting[frames, subjects] + fresh
    return np.asarray(errors * np.where(random.random((len(frames), 1)) < 0.03, 2.5, 1))


def observe(scene: Scene, random: Generator) -> Clip:
    """With the lens, `ego` and the camera's motion: `Clip.told` takes them away."""
    times, count, (width, height) = scene.times, len(scene.labels), scene.frame_size
    side, every = max(width, height), scene.states
    reach = every.z * width / 2 / scene.focal_length + every.size[:, 0] + scene.camera_height
    rows = np.flatnonzero((every.z > 0.5) & (every.z < 90) & (abs(every.x) < reach))
    states, frames = every.take(rows), rows // count

    # Legs part and close, at about two steps a second.
    walks = (scene.labels == "person")[states.subject] & (states.mount == NOBODY)
    phase = (
        times[frames] * (4.5 + states.speed.clip(max=4))
        + random.uniform(0, 7, count)[states.subject]
    )
    stride = states.speed.clip(max=2) * (0.12 + random.uniform(0.05, 0.25) * abs(np.sin(phase)))
    size = states.size * [random.uniform(0.85, 1), 1, 1]  # real things have round corners
    size[:, 0] += walks * stride
    whole = project(scene, states._replace(size=size), scene.pitch[frames])
    boxes = whole.clip(0, [width, height] * 2)
    sides = boxes[:, 2:] - boxes[:, :2]
    inside = sides.prod(1) / (whole[:, 2:] - whole[:, :2]).prod(1)
    least = (
        side * random.uniform(0.008, 0.022) * np.exp(random.normal(0, 0.2, count))[states.subject]
    )
    seen = ((inside > 0.25) | (sides.min(1) > 0.07 * side)) & (
        sides[:, 1] > least * (states.size[:, 2] / 1.5).clip(0.4, 1)
    )
    states, frames, boxes = states.take(seen), frames[seen], boxes[seen]
    subjects, labels = states.subject, scene.labels[states.subject]
    facts = facts_of(states, labels, boxes, scene.frame_size, scene.focal_length)

    shown, visible = _hide(boxes, frames, states.z, scene.groups[subjects])
    level = np.exp(random.triangular(np.log(0.002), np.log(0.025), np.log(0.05)))
    if random.random() < 0.5:  # some detectors box only what they see
        boxes = np.where(shown[:, None] > 0.3, visible, boxes)
    errors = box_errors(random, times, frames, subjects) * level * (2 - shown[:, None])
    errors += (random.normal(0, 0.025, 4) + random.normal(0, 0.02, (count, 4)))[subjects]
    at_edge = (boxes <= 0) | (boxes >= [width, height] * 2)
    boxes = jitter(boxes, errors * np.where(at_edge, 0.03, 1), 0.012 * side)
    # Misses come in runs, and most often of what is hidden or carried.
    luck = 0.8 * wander(random, times, 0.6, (count,))[frames, subjects] + random.normal(
        0, 0.6, len(frames)
    )
    ease = random.uniform(1.5, 3.5) - 3.5 * (1 - shown) ** 2 - 0.6 * (states.holder != NOBODY)
    found = (luck < ease) & (shown > random.uniform(0.05, 0.3))
    if scene.ego[:, 0].max() > 2 and random.random() < 0.3:  # a detector made for the road
        found &= np.isin(labels, ("car", "person")) & (states.mount == NOBODY)
    names = [_CONFUSED.get(name, name) if random.random() < 0.04 else name for name in scene.labels]

    angle = 2 * np.arctan(width / 2 / scene.focal_length * random.normal(1, 0.015))
    pitch = scene.pitch.mean() + random.normal(0, 0.006)
    odometry = scene.ego * random.normal(1, 0.02, 2)
    odometry += random.normal(0, (0.04, 0.004), odometry.shape) * scene.ego.any()
    clip = Clip(
        scene.frame_size,
        times,
        frames,
        boxes.astype(np.float32),
        (1 - (1 - shown) * random.uniform(0, 0.5) - random.uniform(0, 0.15)).astype(np.float32),
        np.array(names)[subjects],
        subjects if random.random() < 0.4 else None,
        states,
        facts,
        Lens(float(angle), scene.camera_height * random.normal(1, 0.03), float(pitch)),
        odometry.clip((-100, -7), (100, 7)),
        camera_motions(random, times, scene.ego, scene.pitch, scene.focal_length, scene.frame_size),
    )
    return clip.take(found)


def simulate(random: Generator, setting: str | None = None) -> Clip:
    """A new scene, in one of `staging.SETTINGS` or in any."""
    return observe(make_scene(random, setting), random)
