"""Reads Refer-KITTI, v1 or v2, in its publishers' layout."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from saytrack.runtime.errors import Error
from saytrack.train.metrics import Tracks

TEST_VIDEOS = ("0005", "0011", "0013")
VALIDATION_VIDEOS = ("0003", "0017")  # this project's choice: the data set names none
FRAME_RATE = 10.0

# How many frames an expression's list of ids lags behind the boxes that it selects.
CONVENTIONS = {"corrected": 0, "legacy": 1}

# KITTI's image size changes with the day of recording, and the labels are normalised by it.
_FRAME_SIZES = {
    f"{number:04d}": size
    for numbers, size in (
        (range(14), (1242, 375)),
        (range(14, 18), (1224, 370)),
        (range(18, 20), (1238, 374)),
        (range(20, 21), (1241, 376)),
    )
    for number in numbers
}


@dataclass(frozen=True)
class Expression:
    """A sentence, and the objects that it refers to in one video."""

    name: str  # of its file, as in seqmap.txt
    sentence: str
    raw_sentence: str  # what a v2 paraphrase was made from; otherwise the sentence itself
    ids_by_frame: dict[int, list[int]]  # frames from 0; v2 cites some ids that have no box


class ReferKitti:
    """The data set under `root`, the folder that holds `expression/` and `KITTI/`."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root)
        self.videos = tuple(
            video for video in _FRAME_SIZES if (self.root / "expression" / video).is_dir()
        )
        if not self.videos:
            raise Error(f"{root} is not Refer-KITTI: it has no folder like expression/0005")
        self._boxes: dict[str, Tracks] = {}

    def frame_size(self, video: str) -> tuple[int, int]:
        """Width and height of the original frames, which `boxes` refers to."""
        return _FRAME_SIZES[video]

    def frame_count(self, video: str) -> int:
        """The number of frames up to the last that has a label or an image."""
        folder = self.frames_folder(video)
        images = len(list(folder.glob("*.png"))) if folder else 0
        return max(max(self.boxes(video)) + 1, images)

    def frames_folder(self, video: str) -> Path | None:
        """Where the video's images are, if it has any. They may be fewer or smaller copies."""
        folder = self.root / "KITTI" / "training" / "image_02" / video
        return folder if any(folder.glob("*.png")) else None

    def boxes(self, video: str) -> Tracks:
        """Every labelled object. Frames with none are absent. Read once: do not change it."""
        if video not in self._boxes:
            folder = self.root / "KITTI" / "labels_with_ids" / "image_02" / video
            self._boxes[video] = _read_labels(folder, self.frame_size(video))
        return self._boxes[video]

    def expressions(self, video: str) -> list[Expression]:
        """All of the video's expressions, by name."""
        paths = (self.root / "expression" / video).glob("*.json")
        return [_read_expression(path) for path in sorted(paths, key=lambda path: path.stem)]

    def scored_expressions(self, video: str) -> list[Expression]:
        """The expressions that `seqmap.txt` lists for the video; all of them if it lists none."""
        seqmap = self.root / "seqmap.txt"
        lines = seqmap.read_text().splitlines() if seqmap.exists() else []
        listed = {line.strip().partition("+")[2] for line in lines if line.startswith(f"{video}+")}
        return [each for each in self.expressions(video) if each.name in listed or not listed]

    def truth(self, video: str, expression: Expression, convention: str = "corrected") -> Tracks:
        """The boxes that the expression refers to, by the image (from 0) that they lie in."""
        boxes, truth = self.boxes(video), {}
        for listed_at, listed in expression.ids_by_frame.items():
            frame = listed_at + CONVENTIONS[convention]
            if frame in boxes:
                ids, corners = boxes[frame]
                referred = np.isin(ids, listed)
                if referred.any():
                    truth[frame] = ids[referred], corners[referred]
        return truth


def _read_labels(folder: Path, frame_size: tuple[int, int]) -> Tracks:
    tracks: Tracks = {}
    for path in sorted(folder.glob("*.txt")):
        try:
            # class, id, left, top, width, height; the last four as fractions of the frame
            rows = np.array(path.read_text().split(), np.float64).reshape(-1, 6)
            frame = int(path.stem)
        except ValueError as error:
            raise Error(f"{path} is not a Refer-KITTI label file: {error}") from error
        if len(rows):
            corners = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])
            tracks[frame] = rows[:, 1].astype(np.int64), corners * np.tile(frame_size, 2)
    if not tracks:
        raise Error(f"{folder} holds no labels")
    return tracks


def _read_expression(path: Path) -> Expression:
    try:
        record = json.loads(path.read_text())
        ids_by_frame = {int(frame): ids for frame, ids in record["label"].items()}
        sentence = record["sentence"]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Error(f"{path} is not a Refer-KITTI expression: {error!r}") from error
    return Expression(path.stem, sentence, record.get("raw_sentence", sentence), ids_by_frame)
