"""Writes tiny data sets in the layouts of Refer-KITTI and MOTChallenge."""

import json

import numpy as np

WIDTH, HEIGHT = 1242, 375  # of Refer-KITTI's videos 0000 to 0013


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_rows(path, rows):
    write_text(path, "".join(",".join(map(str, row)) + "\n" for row in rows))


def write_labels(root, video, boxes, classes=None):
    """`boxes` is {frame: {id: corners in pixels}}, and `classes` has a number for each id."""
    for frame, objects in boxes.items():
        lines = [
            f"{classes[id] if classes else 0} {id} {x1 / WIDTH} {y1 / HEIGHT} "
            f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
            for id, (x1, y1, x2, y2) in objects.items()
        ]
        path = root / "KITTI/labels_with_ids/image_02" / video / f"{frame:06d}.txt"
        write_text(path, "".join(lines))


def write_expression(root, video, sentence, ids_by_frame, **more):
    record = {"label": ids_by_frame, "ignore": {}, "sentence": sentence, **more}
    path = root / "expression" / video / f"{sentence.replace(' ', '-')}.json"
    write_text(path, json.dumps(record))


def street_boxes(frame):
    """A car on the left, id 1, and a person on the right, id 2."""
    return {1: (100 + 2 * frame, 180, 300 + 2 * frame, 290), 2: (1000, 160, 1050, 300)}


def write_street(root, video="0005", frames=12):
    """Labels, three expressions, and exact tracks in `root/tracks` that both use id 7."""
    write_labels(root, video, {frame: street_boxes(frame) for frame in range(frames)})
    for sentence, id in (("cars in left", 1), ("people", 2), ("black cars", 1)):
        write_expression(root, video, sentence, {frame: [id] for frame in range(frames)})
    for folder, id in (("car", 1), ("pedestrian", 2)):
        corners = (street_boxes(frame)[id] for frame in range(frames))
        rows = [(f, 7, x1, y1, x2 - x1, y2 - y1, 1) for f, (x1, y1, x2, y2) in enumerate(corners)]
        write_rows(root / "tracks" / video / folder / "predict.txt", rows)


def write_sequence(folder, length, truth, detections=()):
    info = f"[Sequence]\nframeRate=30\nseqLength={length}\nimWidth=640\nimHeight=480\n"
    write_text(folder / "seqinfo.ini", info)
    write_rows(folder / "gt/gt.txt", truth)
    write_rows(folder / "det/det.txt", detections)


def crowd(seed, length):
    """Ground truth with distractors and ignored boxes, and a result with every kind of error."""
    random = np.random.default_rng(seed)
    truth, result = [], []
    for id, kind in enumerate([1, 1, 1, 1, 1, 1, 2, 3, 6, 7, 8, 12], start=1):
        start, velocity = random.uniform(50, 250, 2), random.normal(0, 3, 2)
        counts = int(kind == 1 and id != 6)
        for frame in range(random.integers(1, 8), length + 1 - random.integers(0, 8)):
            box = np.hstack([start + frame * velocity, 40, 90])
            truth.append((frame, id, *box, counts, kind, 1))
            if random.random() < 0.85:
                given = id + 100 * (id % 2 and frame > length // 3)
                result.append((frame, given, *(box + random.normal(0, 4, 4)), 1, -1, -1, -1))
    result += [(frame, 999, 500, 300, 40, 90, 1, -1, -1, -1) for frame in range(3, 9)]
    return truth, result
