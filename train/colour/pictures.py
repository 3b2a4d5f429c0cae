"""Real pictures of known colour: vehicle-colour's crops, labelled photographs and KITTI's cars."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from saytrack.models.facts import COLOURS
from saytrack.runtime.engines import Floats, Pixels
from saytrack.runtime.native.binding import small_size
from saytrack.runtime.video import read_image
from saytrack.train.colour.camera import Retouch
from saytrack.train.colour.measuring import Clip, Shot, Sighting, loosened
from saytrack.train.colour.paints import UNKNOWN, facts_of, facts_of_label
from saytrack.train.refer_kitti import ReferKitti

LABELS = Path(__file__).with_name("labels.json")
KITTI_VIDEOS = ("0000", "0001", "0006")  # the training videos whose frames this project has
_NO_LOWER = facts_of_label("out of view")
_NOTHING_KNOWN = np.tile(facts_of_label(None), 2)
_MOSAIC, _TILE = 3, 48
_CAR_IN_TILE = np.array([0.06, 0.12, 0.94, 0.9], np.float32)


class Label(NamedTuple):
    """A row of a label file. A colour is None where it cannot be told."""

    picture: str  # inside the data folder
    body: str
    box: list[int]
    colour: str | None
    lower_colour: str | None


def read_labels(path: Path) -> dict[str, list[Label]]:
    by_picture = defaultdict(list)
    for row in json.loads(path.read_text()):
        by_picture[row[0]].append(Label(*row))
    return dict(by_picture)


def _shrunk(path: Path, sightings: list[Sighting], size: tuple[int, int] | None = None) -> Shot:
    """As small as the loop would make it. The boxes are in an image of `size`, or in this one."""
    image = read_image(path)
    size = size or (image.shape[1], image.shape[0])
    small = cv2.resize(image, small_size(size), interpolation=cv2.INTER_AREA)
    scale = np.tile(np.divide(small_size(size), size), 2).astype(np.float32)
    rgb: Pixels = np.asarray(cv2.cvtColor(small, cv2.COLOR_BGR2RGB))
    return Shot(rgb, [each._replace(box=each.box * scale) for each in sightings])


def labelled_shots(data: Path, path: Path = LABELS) -> dict[str, Shot]:
    def sighting(id: int, label: Label) -> Sighting:
        lower = facts_of_label(label.lower_colour) if label.body == "person" else _NO_LOWER
        facts = np.concatenate([facts_of_label(label.colour), lower])
        return Sighting(id, label.body, np.array(label.box, np.float32), facts)

    return {
        picture: _shrunk(data / picture, [sighting(*each) for each in enumerate(labels)])
        for picture, labels in read_labels(path).items()
    }


def pole_camera_clips(random: Random, folder: Path, count: int) -> Iterator[Clip]:
    """Mosaics of vehicle-colour's crops, with the rare colours more often than they occur."""
    tiles = defaultdict(list)
    with (folder / "labels.csv").open() as table:
        for row in csv.DictReader(table):
            image = read_image(folder / row["file"])[..., ::-1]
            tiles[row["colour"]].append(
                cv2.resize(image, (_TILE, _TILE), interpolation=cv2.INTER_AREA)
            )
    weights = [len(each) ** 0.5 for each in tiles.values()]
    for _ in range(count):
        image, sightings = np.empty((_MOSAIC * _TILE, _MOSAIC * _TILE, 3), np.uint8), []
        for id, colour in enumerate(random.choices(list(tiles), weights, k=_MOSAIC**2)):
            top, left = (_TILE * at for at in divmod(id, _MOSAIC))
            image[top : top + _TILE, left : left + _TILE] = random.choice(tiles[colour])
            box = _CAR_IN_TILE * _TILE + np.array([left, top] * 2, np.float32)
            sightings.append(
                Sighting(id, "car", box, np.concatenate([facts_of_label(colour), _NO_LOWER]))
            )
        yield retaken(random, [Shot(image, sightings)], gamma=(0.9, 1.7))


def _kitti_colours(kitti: ReferKitti, video: str) -> dict[int, Floats]:
    """The facts of each car that has a colour word. The video's other words are false of it."""
    named: dict[str, set[int]] = defaultdict(set)
    for expression in kitti.expressions(video):
        words = set(re.findall(r"[a-z]+", expression.raw_sentence))
        # 0006 lists its light cars under "red moving cars" and "red turning cars".
        if "cars" in words and not words & {"moving", "turning"}:
            for colour in words.intersection(COLOURS):
                named[colour].update(*expression.ids_by_frame.values())
    facts = {}
    for id in set().union(*named.values()):
        names = {colour: float(id in ids) for colour, ids in named.items()}
        could_be = ("white", "silver", "grey") if names.get("light") else ("dark",)
        known = facts_of(dict.fromkeys(could_be, UNKNOWN) | names)
        facts[id] = np.concatenate([known, _NO_LOWER])
    return facts


def kitti_clip(kitti: ReferKitti, video: str) -> Clip:
    """The frames that have an image and a car of known colour."""
    colours, folder, shots = _kitti_colours(kitti, video), kitti.frames_folder(video), []
    for frame, (ids, boxes) in sorted(kitti.boxes(video).items()):
        sightings = [
            Sighting(id, "car", box.astype(np.float32), colours.get(id, _NOTHING_KNOWN))
            for id, box in zip(ids.tolist(), boxes, strict=True)
        ]
        if colours.keys() & set(ids) and folder and (path := folder / f"{frame:06d}.png").exists():
            shots.append(_shrunk(path, sightings, kitti.frame_size(video)))
    return shots


def excerpts(random: Random, clips: Sequence[Clip], count: int) -> Iterator[Clip]:
    """Short stretches, forwards or backwards, each through another camera."""
    for _ in range(count):
        clip = random.choice(clips)
        shots = clip[random.randrange(len(clip)) :: random.choice([-4, -2, 2, 4])]
        yield retaken(random, shots[: random.randint(1, 6)], gamma=(0.75, 1.2))


def retaken(random: Random, clip: Clip, gamma: tuple[float, float]) -> Clip:
    """Retouched, smaller, perhaps mirrored, and with a detector's boxes."""
    retouch, is_mirrored = Retouch(random, gamma), random.random() < 0.5
    shrink, shots = min(1, random.uniform(0.4, 1.4)), []
    for image, sightings in clip:
        small: Pixels = np.asarray(cv2.resize(image, None, fx=shrink, fy=shrink), np.uint8)
        boxes = [loosened(random, each.box * shrink, 0.04) for each in sightings]
        if is_mirrored:
            small, width = np.asarray(cv2.flip(small, 1)), small.shape[1]
            boxes = [np.array([width - b[2], b[1], width - b[0], b[3]], np.float32) for b in boxes]
        shots.append(
            Shot(
                retouch(small),
                [each._replace(box=box) for each, box in zip(sightings, boxes, strict=True)],
            )
        )
    return shots
