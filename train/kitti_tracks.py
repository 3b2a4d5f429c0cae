"""Real training tracks: a detector's boxes on KITTI, with facts from Refer-KITTI's expressions."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import cv2
import numpy as np
from numpy.random import Generator

from saytrack.runtime.detections import Detections
from saytrack.runtime.engines import Floats, Pixels
from saytrack.runtime.errors import UnsupportedPrompt
from saytrack.runtime.native.binding import Loop
from saytrack.runtime.video import read_image
from saytrack.train.facts import (
    COLUMN,
    FACTS,
    UNKNOWN,
    Query,
    columns_of,
    fact_table,
    mirrored,
    parse,
    truth,
)
from saytrack.train.lexicon import ATTRIBUTE_KINDS, COLOURS
from saytrack.train.metrics import NOTHING, match
from saytrack.train.noise import jitter, visibility
from saytrack.train.recording import Observation, Samples, concatenate, record
from saytrack.train.refer_kitti import FRAME_RATE, Expression, ReferKitti
from saytrack.train.scenes import LEFT_HAND_TRAFFIC


def read_rrc(kitti: ReferKitti, video: str) -> dict[int, Detections]:
    """The RRC detector's cars and people in every frame."""
    tables, labels = [], []
    for folder, label in (("Car", "car"), ("Pedestrian", "person")):
        text = (kitti.root / "detections" / "rrc" / folder / f"{video}.txt").read_text()
        tables.append(np.array(text.replace(",", " ").split(), float).reshape(-1, 6))
        labels += [label] * len(tables[-1])
    rows, names = np.concatenate(tables), np.array(labels)  # frame, corners, confidence
    chosen = {frame: rows[:, 0] == frame for frame in range(kitti.frame_count(video))}
    return {
        frame: Detections(rows[mask, 1:5], rows[mask, 5], names[mask])
        for frame, mask in chosen.items()
    }


def supported(expressions: Iterable[Expression]) -> Iterator[tuple[Query, Expression]]:
    """Expressions that pass the support check, less paraphrases that changed the meaning."""
    for expression in expressions:
        with suppress(UnsupportedPrompt):
            if (query := parse(expression.sentence)) == parse(expression.raw_sentence):
                yield query, expression


def infer_facts(
    expressions: Sequence[Expression], objects: list[tuple[int, int]], is_car: np.ndarray
) -> Floats:
    """[objects, facts] for (frame, id) pairs.

    An expression that lists an object votes for each of its facts. One that leaves it out, though
    all its other facts hold, votes against the remaining one. Some lists are wrong, so a fact needs
    two thirds of its votes. Paraphrases share one list and one vote.
    """
    table = fact_table((len(objects),), {"car": is_car, "vehicle": is_car, "person": ~is_car})
    lists: dict[Query, np.ndarray] = {}
    for query, expression in supported(expressions):
        if query not in lists and all(len(choices) == 1 for choices in query):
            ids = expression.ids_by_frame
            lists[query] = np.array([id in ids.get(frame, ()) for frame, id in objects])
    attributes = columns_of(*ATTRIBUTE_KINDS)
    for _ in range(3):  # what one round learns lets the next count more votes against
        votes = np.zeros((2, *table.shape))  # false, true
        for query, listed in lists.items():
            for choices in query:
                ((fact, holds),) = choices
                rest_holds = len(query) > 1 and truth(table, [query - {choices}])[:, 0] == 1
                votes[int(holds), :, COLUMN[fact]] += listed
                votes[int(not holds), :, COLUMN[fact]] += ~listed & rest_holds
        against, in_favour = votes[..., attributes]
        undecided = np.maximum(against, in_favour) < np.maximum(
            2 * np.minimum(against, in_favour), 1
        )
        table[:, attributes] = np.where(undecided, UNKNOWN, in_favour > against)
    for rivals in (("left", "right"), ("same", "opposite")):
        columns = [COLUMN[fact] for fact in rivals]
        table[np.ix_((table[:, columns] == 1).all(1), np.array(columns))] = UNKNOWN
    for fact, direction in (("oncoming", "opposite"), ("leaving", "same"), ("crossing", "across")):
        table[:, COLUMN[fact]] = table[:, [COLUMN[direction], COLUMN["moving"]]].min(1)
    for side in ("left", "right"):
        table[:, COLUMN[f"turning {side}"]] = table[:, COLUMN["turning"]].clip(max=UNKNOWN)
    return table


class KittiVideo:
    """One video's detections and their facts, to be replayed with variations."""

    def __init__(self, kitti: ReferKitti, video: str, expressions: Sequence[Expression]) -> None:
        self.frame_size = kitti.frame_size(video)
        self.detections = read_rrc(kitti, video)
        places, objects, is_car = [], [], []
        for frame, seen in self.detections.items():
            ids, boxes = kitti.boxes(video).get(frame, NOTHING)
            for labelled, row in zip(*match(boxes, seen.boxes.astype(np.float64)), strict=True):
                places.append((frame, row))
                objects.append((frame, int(ids[labelled])))
                is_car.append(seen.labels[row] == "car")
        self.facts = {
            frame: np.full((len(seen), len(FACTS)), np.nan, np.float32)
            for frame, seen in self.detections.items()
        }
        for (frame, row), facts in zip(
            places, infer_facts(expressions, objects, np.array(is_car)), strict=True
        ):
            self.facts[frame][row] = facts
        folder = kitti.frames_folder(video)
        paths = {int(path.stem): path for path in sorted(folder.glob("*.png"))} if folder else {}
        self.images = {
            frame: np.asarray(cv2.resize(read_image(path), self.frame_size), np.uint8)
            for frame, path in paths.items()
            if frame in self.detections
        }
        self._cars = [
            (*place, id) for place, (_, id), car in zip(places, objects, is_car, strict=True) if car
        ]

    def car_views(self) -> Iterator[tuple[str, list[Pixels]]]:
        """Each car that has one known colour, with its unhidden crops."""
        views: dict[tuple[int, str], list[Pixels]] = {}
        for frame, row, id in self._cars:
            boxes, facts = self.detections[frame].boxes, self.facts[frame][row]
            colours = [name for name in COLOURS if facts[COLUMN[name]] == 1]
            # Refer-KITTI's "light" is white or silver, and it seldom says white.
            colours = [name for name in colours if name != "light"] or ["white"] * len(colours)
            if (
                frame in self.images
                and len(colours) == 1
                and visibility(boxes.astype(np.float64))[row] > 0.75
            ):
                left, top, right, bottom = boxes[row].clip(0).astype(int)
                views.setdefault((id, colours[0]), []).append(
                    self.images[frame][top:bottom, left:right].copy()
                )
        return ((colour, crops) for (_, colour), crops in views.items())

    def plain(self, loop: Loop) -> Samples:
        """Every frame as it is, from boxes alone."""
        frames = (
            Observation(frame / FRAME_RATE, seen, self.facts[frame])
            for frame, seen in self.detections.items()
        )
        return concatenate(record(frames, self.frame_size, [True] * len(self.detections), loop))

    def varied(self, random: Generator, loop: Loop, with_images: bool) -> Samples:
        """Mirrored or not, at another speed and rate, through another lens and a worse detector."""
        width, height = self.frame_size
        margin = int(random.choice([0, 0, random.uniform(0, 0.25)]) * width)
        width -= 2 * margin
        # With no image to match, the frame can also be taller.
        above, below = (
            random.uniform(0, 0.6 * height, 2).astype(int) * (not with_images) * random.integers(2)
        )
        height += int(above + below)
        mirror, rate = random.random() < LEFT_HAND_TRAFFIC, FRAME_RATE * random.uniform(0.8, 1.25)
        noise, misses, least_height = random.uniform(0, [0.03, 0.12, 25])
        frames = list(self.images if with_images else self.detections)
        frames = frames[:: random.choice([1, 1, 1, 1, 2])]

        def observe(frame: int) -> Observation:
            seen, facts = self.detections[frame], self.facts[frame]
            errors = random.normal(0, noise, seen.boxes.shape)
            boxes = jitter(seen.boxes.astype(np.float64), errors, 25)
            boxes[:, ::2] = (boxes[:, ::2] - margin).clip(0, width)
            boxes[:, 1::2] += above
            image = self.images[frame][:, margin : margin + width] if with_images else None
            if mirror:
                boxes[:, ::2], facts = width - boxes[:, 2::-2], mirrored(facts)
                image = None if image is None else np.asarray(cv2.flip(image, 1), np.uint8)
            large = (boxes[:, 2:] - boxes[:, :2] > [12, least_height]).all(1)
            kept = large & (random.random(len(boxes)) > misses)
            found = Detections(boxes[kept], seen.confidences[kept], np.array(seen.labels)[kept])
            return Observation(frame / rate, found, facts[kept], image)

        keep = random.random(len(frames)) < 0.4
        return concatenate(record(map(observe, frames), (width, height), keep, loop))
