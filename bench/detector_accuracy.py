"""How well bundles' detectors find people and cars, on videos that no target is scored on.

python -m bench.detector_accuracy DATA BUNDLE...
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from bench.report import Row
from saytrack import Bundle
from saytrack.calib.ranges import detector_input
from saytrack.runtime.engines import Floats, Pixels
from saytrack.runtime.gate import overlaps
from saytrack.runtime.native.binding import decode
from saytrack.runtime.nouns import as_input
from saytrack.runtime.video import read_image

FRAMES = 12  # of each video
KITTI_SIZE = (1242, 375)
KITTI_LABELS = {"Car": "car", "Van": "car", "Pedestrian": "person"}
WANTED = ("car", "person")
SAME_OBJECT, IGNORED = 0.5, 0.2  # IoU with a true box, and with one of any other class


class Example(NamedTuple):
    image: Pixels
    size: tuple[int, int]  # of the frame that the boxes are in
    boxes: Floats
    labels: list[str]


def spread_files(folder: Path) -> list[Path]:
    files = sorted(folder.iterdir())
    return [files[at] for at in np.linspace(0, len(files) - 1, FRAMES, dtype=int)]


def tud(data: Path) -> Iterator[Example]:
    for name in ("TUD-Campus", "TUD-Stadtmitte"):
        table = np.loadtxt(data / "mot" / name / "gt/gt.txt", np.float32, delimiter=",")
        for path in spread_files(data / "mot" / name / "img1"):
            image, rows = read_image(path), table[table[:, 0] == int(path.stem), 2:6]
            size = image.shape[1], image.shape[0]
            boxes = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:]]).clip(0, 2 * size)
            yield Example(image, size, boxes, ["person"] * len(rows))


def kitti(data: Path) -> Iterator[Example]:
    root = data / "refer-kitti/KITTI/training"
    for name in ("0000", "0006"):
        table = np.loadtxt(root / f"label_02/{name}.txt", str)
        for path in spread_files(root / "image_02" / name):
            rows = table[table[:, 0].astype(int) == int(path.stem)]
            labels = [KITTI_LABELS.get(kind, "other") for kind in rows[:, 2]]
            yield Example(read_image(path), KITTI_SIZE, rows[:, 6:10].astype(np.float32), labels)


def measure(bundle: Bundle, examples: list[Example]) -> Row:
    manifest, names, nouns = bundle.manifest, bundle.manifest.labels, None
    if manifest.finds_any_noun:
        names, nouns = WANTED, as_input(bundle.noun_embeddings(WANTED))
    outcomes = []  # each box's confidence, and whether it is right
    for image, size, truth, labels in examples:
        outputs = bundle.engines.detect(detector_input(image, manifest.input_sizes), nouns)
        floor = manifest.confidence.low / 4
        boxes, confidences, numbers = decode(*outputs, size, floor, manifest.duplicate_overlap)
        free = np.array(labels, object)
        for iou, confidence, number in zip(
            overlaps(boxes, truth), confidences, numbers, strict=True
        ):
            own = iou * (free == names[number])
            if own.max(initial=0) >= SAME_OBJECT:
                free[own.argmax()] = "taken"
                outcomes.append((confidence, True))
            elif names[number] in WANTED and not (iou[free == "other"] > IGNORED).any():
                outcomes.append((confidence, False))
    confidences, right = np.array(sorted(outcomes, reverse=True)).T
    total = sum(label in WANTED for each in examples for label in each.labels)
    precisions = right.cumsum() / np.arange(1, len(right) + 1)
    row: Row = {"AP50": 100 * (precisions * right).sum() / total}
    for name, least in vars(manifest.confidence).items():
        kept = right[confidences >= least]
        row[f"Precision / recall from {name}"] = f"{kept.mean():.0%} / {kept.sum() / total:.0%}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds refer-kitti/ and mot/")
    parser.add_argument("bundles", type=Path, nargs="+")
    arguments = parser.parse_args()
    sets = {"TUD": list(tud(arguments.data)), "KITTI": list(kitti(arguments.data))}
    rows = [
        {"Detector": f"{bundle.manifest.family}, {bundle.manifest.precision}", "Set": name}
        | measure(bundle, examples)
        for bundle in map(Bundle, arguments.bundles)
        for name, examples in sets.items()
    ]
    print(tabulate(rows, "keys", "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
