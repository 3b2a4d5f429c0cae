"""A user's videos in Refer-KITTI's layout, replayed through the C loop for fine-tuning.

N rows (a track in a frame), S sentences.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from tqdm import tqdm

from saytrack.runtime.detections import Detections
from saytrack.runtime.engines import Floats
from saytrack.runtime.errors import Error
from saytrack.runtime.images import host_picture
from saytrack.runtime.labels import UNKNOWN_CLASS, LabelTable
from saytrack.runtime.native.binding import Labels, Loop
from saytrack.runtime.video import read_image
from saytrack.runtime.vocabulary import Vocabulary, words_of
from saytrack.train.metrics import NOTHING
from saytrack.train.refer_kitti import Expression, ReferKitti

CLASS_NAMES = "classes.txt"
BOX_ERRORS = (0, 0.015)  # of a box's size: as labelled, and as a detector would give them
MOST_ROWS = 40_000  # of a video
HISTORY_SECONDS = 0.2  # what motion words need


@dataclass(frozen=True)
class Recording:
    video: str
    expressions: list[Expression]
    track_features: NDArray[np.float16]
    frame_features: NDArray[np.float16]
    labels: Labels  # [N, 1 + partners], places in the table
    evidence: dict[str, NDArray[np.bool_]]  # [N] for "colour" and "motion"
    referred: NDArray[np.bool_]  # [N, S]


def class_names(data: ReferKitti) -> list[str]:
    """What the first column of the labels numbers, if the data say."""
    path = data.root / CLASS_NAMES
    lines = path.read_text("utf-8-sig").splitlines() if path.exists() else []
    return [line.strip() for line in lines if line.strip()]


def object_labels(
    data: ReferKitti, video: str, vocabulary: Vocabulary, groups: Mapping[str, Sequence[str]]
) -> dict[int, str]:
    """By id: from `CLASS_NAMES`, or else the class that its expressions name most often."""
    numbers, names = data.class_numbers(video), class_names(data)
    if names:
        if odd := [number for number in numbers.values() if number not in range(len(names))]:
            raise Error(f"video {video} has class {odd[0]}, and {CLASS_NAMES} names {len(names)}")
        return {id: names[number] for id, number in numbers.items()}
    votes: dict[int, Counter[str]] = defaultdict(Counter)
    for expression in data.expressions(video):
        reading = vocabulary.attempt(expression.sentence)
        if not (reading and reading.query):  # a new word may stand beside a known noun
            nouns = filter(None, map(vocabulary.attempt, words_of(expression.sentence)))
            reading = next((each for each in nouns if each.query), None)
        asked = reading.query.asked if reading and reading.query else frozenset()
        for id in set().union(*expression.ids_by_frame.values()):
            for name in sorted(asked & groups.keys()):
                votes[id].update(dict.fromkeys(groups[name], 1 / len(groups[name])))
    return {id: max(votes[id], key=votes[id].__getitem__, default=UNKNOWN_CLASS) for id in numbers}


def record(
    data: ReferKitti, video: str, labels: Mapping[int, str], table: LabelTable, random: Generator
) -> Recording:
    """With the video's images in the frames that have one."""
    tracks, files, expressions = data.boxes(video), data.frame_files(video), data.expressions(video)
    size, loops = data.frame_size(video), [Loop() for _ in BOX_ERRORS]
    seen_size = host_picture(read_image(files[min(files)]), "bgr").size if files else size
    kept_share = MOST_ROWS / len(loops) / sum(len(ids) for ids, _ in tracks.values())
    rows: list[tuple[np.ndarray, ...]] = []
    for frame in tqdm(sorted({*tracks, *files}), video, leave=False, disable=None):
        ids, boxes = tracks.get(frame, NOTHING)
        picture = host_picture(read_image(files[frame]), "bgr") if frame in files else None
        names = [labels[id] for id in ids.tolist()]
        for loop, error in zip(loops, BOX_ERRORS, strict=True):
            sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
            seen = (boxes + sides * random.normal(0, error, boxes.shape)) * np.tile(
                np.divide(seen_size, size), 2
            )
            try:
                found = Detections(seen, np.ones(len(ids)), names, ids).checked
                time = frame / data.frame_rate
                tracked = loop.step(time, picture, seen_size, None, found, table.numbers(names))
            except Error as fault:
                raise Error(f"video {video}, frame {frame}: {fault}") from fault
            if len(ids) and (not rows or random.random() < kept_share):
                features, numbers, scene = loop.tokens()
                listed = [
                    np.isin(tracked["id"], each.ids_by_frame.get(frame, ())) for each in expressions
                ]
                rows.append(
                    (
                        _halves(features),
                        _halves(np.broadcast_to(scene, (len(ids), *scene.shape))),
                        numbers,
                        np.full(len(ids), picture is not None),
                        tracked["age"] >= HISTORY_SECONDS,
                        np.array(listed, bool).reshape(len(expressions), len(ids)).T,
                    )
                )
    features, scenes, numbers, coloured, old, referred = map(
        np.concatenate, zip(*rows, strict=True)
    )
    evidence = {"colour": coloured, "motion": old}
    return Recording(
        video, expressions, _halves(features), _halves(scenes), numbers, evidence, referred
    )


def _halves(features: Floats) -> NDArray[np.float16]:
    return features.astype(np.float16, copy=False)
