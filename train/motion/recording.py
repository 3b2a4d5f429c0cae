"""Runs clips through the runtime's own C loop, and keeps its tokens beside what is true."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from saytrack.models.facts import BODIES, FEATURES, MOTION_ROWS, PARTNERS, PLACE, RELATIONS
from saytrack.runtime.native.binding import TRACK_ROW, CheckedDetections, Loop
from saytrack.train.facts import UNKNOWN
from saytrack.train.lexicon import BODY_OF
from saytrack.train.motion.clip import Clip
from saytrack.train.motion.simulator import pairs_within
from saytrack.train.motion.truth import Array

FIRST_SPAN = 1  # the row that is present once a track has motion


class Samples(NamedTuple):
    """One detected track in one frame. Half precision, to save memory."""

    rows: Array  # [N, MOTION_ROWS, FEATURES]
    bodies: Array  # [N, 1 + PARTNERS], places in BODIES
    facts: Array  # [N, FACTS]
    relations: Array  # [N, PARTNERS, RELATIONS]: to any detection with the partner's label
    detections: Array  # [N], rows of its clip
    ids: Array  # [N]

    def take(self, rows: Array | slice) -> "Samples":
        return Samples(*(part[rows] for part in self))

    def draw(self, random: Generator, count: int) -> "Samples":
        return self.take(random.integers(len(self.rows), size=count))


def concatenate(parts: Iterable[Samples]) -> Samples:
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


def _relations(clip: Clip, numbers: Array, detections: Array, partners: Array) -> Array:
    """[N, PARTNERS, RELATIONS]. A partner that is predicted, and not detected, has none known."""
    keys = clip.frames * (numbers.max(initial=0) + 1) + numbers
    order = np.argsort(keys, kind="stable")
    wanted = ((keys - numbers)[detections, None] + partners).ravel()
    first = np.searchsorted(keys[order], wanted)
    counts = (np.searchsorted(keys[order], wanted, "right") - first) * (partners.ravel() >= 0)
    slots, others = pairs_within(first, counts)
    related = clip.relations(detections[slots // PARTNERS], order[others])
    relations = np.full((len(wanted), len(RELATIONS)), UNKNOWN, np.float16)
    if len(related):
        starts = (np.cumsum(counts) - counts)[counts > 0]
        relations[counts > 0] = np.maximum.reduceat(related, starts)
    return relations.reshape(-1, PARTNERS, len(RELATIONS))


def record(clip: Clip, keep: Array, loop: Loop) -> Samples:
    """Samples of the frames that `keep` [T] marks."""
    loop.reset()
    loop.set_camera(*clip.lens) if clip.lens else loop.forget_camera()
    names, numbers = np.unique(clip.labels, return_inverse=True)
    starts, numbered, motions = clip.starts.tolist(), numbers.tolist(), clip.camera_motion
    boxes = np.ascontiguousarray(clip.boxes)
    tracks, offsets = [np.empty(0, TRACK_ROW)], [0]
    rows = [np.empty((0, MOTION_ROWS, FEATURES), np.float32)]
    labels = [np.empty((0, 1 + PARTNERS), np.int32)]
    for frame, (time, kept) in enumerate(zip(clip.times.tolist(), keep.tolist(), strict=True)):
        span = slice(starts[frame], starts[frame + 1])
        ids = None if clip.ids is None else clip.ids[span]
        reported = loop.step(
            time,
            None,
            clip.frame_size,
            None if motions is None else motions[frame],
            CheckedDetections(boxes[span], clip.confidences[span], ids),
            numbered[span],
            clip.ego_at(frame),
        )
        if kept and len(reported):
            features, own_and_partners, _ = loop.tokens()
            tracks.append(reported)
            offsets.append(span.start)
            rows.append(features[:, :MOTION_ROWS])
            labels.append(own_and_partners)

    index = np.concatenate([each["detection_index"] for each in tracks])
    found = index >= 0
    detections = (index + np.repeat(offsets, list(map(len, tracks))))[found]
    features, labelled = np.concatenate(rows)[found], np.concatenate(labels)[found]
    facts = clip.facts[detections].astype(np.float16)
    facts[features[:, FIRST_SPAN, 0] == 0, len(PLACE) :] = UNKNOWN
    partners = np.where(features[:, -PARTNERS:, 0] > 0, labelled[:, 1:], -1)
    return Samples(
        features.astype(np.float16),
        np.array([BODIES.index(BODY_OF.get(name, "other")) for name in names], np.int8)[labelled],
        facts,
        _relations(clip, numbers, detections, partners),
        detections,
        np.concatenate([each["id"] for each in tracks])[found],
    )
