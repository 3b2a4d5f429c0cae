"""Reads Refer-KITTI, v1 or v2, in its publishers' layout."""

import json
import os
import re
from dataclasses import dataclass
from math import isclose
from pathlib import Path

import numpy as np

from saytrack.runtime.engines import Size
from saytrack.runtime.errors import Error
from saytrack.runtime.video import check_rate, is_image, read_image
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
    """The data set under `root`, the folder that holds `expression/` and `KITTI/`.

    For a user's own videos in that layout, `frame_size` is that of the ones with no images.
    """

    def __init__(
        self, root: str | os.PathLike[str], frame_size: Size | None = None, fps: float | None = None
    ) -> None:
        self.root, self.frame_rate = (
            Path(root),
            FRAME_RATE if fps is None else check_rate(fps, "--fps"),
        )
        self.videos = tuple(
            sorted(path.name for path in self.root.glob("expression/[!.]*/") if path.is_dir())
        )
        if not self.videos:
            raise Error(f"{root} is not Refer-KITTI: it has no folder like expression/0005")
        self._frame_size = frame_size
        self._labels: dict[str, tuple[Tracks, dict[int, int]]] = {}

    def frame_size(self, video: str) -> Size:
        """Width and height that `boxes` refers to. KITTI's images may be smaller copies."""
        usual = self._frame_size or _FRAME_SIZES.get(video)
        if files := self.frame_files(video):
            height, width, _ = read_image(files[min(files)]).shape
            return (
                usual
                if usual and isclose(usual[0] / usual[1], width / height, rel_tol=0.02)
                else (width, height)
            )
        if usual is None:
            raise Error(f"video {video} has no images; give its size with --frame-size")
        return usual

    def frame_count(self, video: str) -> int:
        """The number of frames up to the last that has a label or an image."""
        return max(max(self.boxes(video)) + 1, len(self.frame_files(video)))

    def frames_folder(self, video: str) -> Path | None:
        """Where the video's images are, if it has any. They may be fewer or smaller copies."""
        return next((path.parent for path in self.frame_files(video).values()), None)

    def frame_files(self, video: str) -> dict[int, Path]:
        """By the frame number that is each one's name."""
        files = sorted(filter(is_image, (self.root / "KITTI/training/image_02" / video).glob("*")))
        if odd := [path for path in files if not path.stem.isdecimal()]:
            raise Error(f"{odd[0]} is not named by its frame number, as 000000.png is")
        return {int(path.stem): path for path in files}

    def boxes(self, video: str) -> Tracks:
        """Every labelled object. Frames with none are absent. Read once: do not change it."""
        return self._read(video)[0]

    def class_numbers(self, video: str) -> dict[int, int]:
        """By id. Refer-KITTI's own are all 0."""
        return self._read(video)[1]

    def _read(self, video: str) -> tuple[Tracks, dict[int, int]]:
        if video not in self._labels:
            folder = self.root / "KITTI" / "labels_with_ids" / "image_02" / video
            self._labels[video] = _read_labels(folder, self.frame_size(video))
        return self._labels[video]

    def listed(self) -> list[tuple[str, str]]:
        """The video and expression of each line of `seqmap.txt`: the test split."""
        seqmap = self.root / "seqmap.txt"
        lines = seqmap.read_text("utf-8-sig").splitlines() if seqmap.exists() else []
        return [line.strip().partition("+")[::2] for line in lines if "+" in line]

    def expressions(self, video: str) -> list[Expression]:
        """All of the video's expressions, by name."""
        paths = (self.root / "expression" / video).glob("[!.]*.json")
        return [_read_expression(path) for path in sorted(paths, key=lambda path: path.stem)]

    def scored_expressions(self, video: str) -> list[Expression]:
        """The expressions that `seqmap.txt` lists for the video; all of them if it lists none."""
        listed = {name for each, name in self.listed() if each == video}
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


def _read_labels(folder: Path, frame_size: Size) -> tuple[Tracks, dict[int, int]]:
    tracks: Tracks = {}
    classes: dict[int, int] = {}
    for path in sorted(folder.glob("[!.]*.txt")):
        try:
            # class, id, left, top, width, height; the last four as fractions of the frame
            lines = re.sub("[,;]", " ", path.read_text("utf-8-sig")).splitlines()
            fields = [
                line.split() for line in lines if re.search(r"\s[-.\d]", f" {line}")
            ]  # not a header
            rows = np.array(fields, np.float64).reshape(len(fields), 6)
            frame = int(path.stem)
            if not (abs(rows[:, 2:]) <= 2).all() or (rows[:, 4:] < 0).any():
                raise ValueError("its boxes must be left, top, width and height, from 0 to 1")
        except ValueError as error:
            raise Error(f"{path} is not a Refer-KITTI label file: {error}") from error
        if len(rows):
            corners = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])
            tracks[frame] = rows[:, 1].astype(np.int64), corners * np.tile(frame_size, 2)
            classes.update(rows[:, [1, 0]].astype(int).tolist())
    if not tracks:
        raise Error(f"{folder} holds no labels")
    return tracks, classes


def _read_expression(path: Path) -> Expression:
    try:
        record = json.loads(path.read_bytes())
        ids_by_frame = {int(frame): list(map(int, ids)) for frame, ids in record["label"].items()}
        sentence = record["sentence"].strip()
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Error(f"{path} is not a Refer-KITTI expression: {error!r}") from error
    return Expression(path.stem, sentence, record.get("raw_sentence", sentence), ids_by_frame)
