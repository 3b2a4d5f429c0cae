"""Reads MOTChallenge sequences, and scores tracks on them as TrackEval does."""

import configparser
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from saytrack.runtime.errors import Error
from saytrack.runtime.mot_file import read_mot_rows
from saytrack.train.metrics import NOTHING, Boxes, Ids, Tracks, match

Rows = NDArray[np.float64]  # [n, columns]: frame, id, left, top, width, height, confidence, ...

_PEDESTRIAN, _NO_CLASS = 1, -1
_DISTRACTORS = (2, 7, 8, 12)  # person on a vehicle, static person, distractor, reflection
_MOT20_DISTRACTORS = (*_DISTRACTORS, 6)  # and vehicles with no motor
_MOT15_FRAME_RATE = 25.0  # of the TUD sequences, whose first release has no seqinfo.ini


@dataclass(frozen=True)
class MotSequence:
    """A sequence or half of one. Frames count from 0 at the start of the whole sequence."""

    name: str
    folder: Path
    frame_size: tuple[int, int]
    frame_rate: float
    frames: range  # the ones to track and score
    truth: Tracks  # the pedestrians that count
    labelled: dict[int, tuple[Boxes, NDArray[np.bool_]]]  # every box; which are distractors

    def detections(self) -> dict[int, tuple[Boxes, NDArray[np.float64]]]:
        """Corner boxes and confidences from `det/det.txt`, for each of `frames`, even if empty."""
        found = dict(_by_frame(_read_table(self.folder / "det" / "det.txt", 7), first_frame=1))
        rows = {frame: found.get(frame, np.empty((0, 7))) for frame in self.frames}
        return {frame: (_corners(each), each[:, 6]) for frame, each in rows.items()}

    def pair(self, tracks: Tracks) -> tuple[Tracks, Tracks]:
        """Ground truth and answer for `metrics.score`, less the boxes that follow a distractor."""
        answer = {}
        for frame in self.frames:
            ids, boxes = tracks.get(frame, NOTHING)
            if frame in self.labelled and self.labelled[frame][1].any():
                labelled, is_distractor = self.labelled[frame]
                rows, columns = match(labelled, boxes)
                excused = columns[is_distractor[rows]]
                ids, boxes = np.delete(ids, excused), np.delete(boxes, excused, axis=0)
            answer[frame] = ids, boxes
        return self.truth, answer


def read_sequences(
    root: str | os.PathLike[str], half: str | None = None, pattern: str = "*"
) -> list[MotSequence]:
    """The sequences under `root` whose names match, whole or their "first" or "second" half."""
    folders = sorted(path.parents[1] for path in Path(root).glob(f"{pattern}/gt/gt.txt"))
    if not folders:
        raise Error(f"{root} holds no MOTChallenge sequence: nothing matches {pattern}/gt/gt.txt")
    return [read_sequence(folder, half) for folder in folders]


def read_sequence(folder: Path, half: str | None = None) -> MotSequence:
    """One sequence. A second half starts at frame `length // 2`."""
    frame_size, frame_rate, length = _read_description(folder)
    middle = length // 2
    frames = {None: range(length), "first": range(middle), "second": range(middle, length)}[half]
    distractors = _MOT20_DISTRACTORS if folder.name.startswith("MOT20") else _DISTRACTORS
    path = folder / "gt" / "gt.txt"
    table = _read_table(path, 8)
    if table.shape[1] > 9:  # MOT15 has no classes: its last three columns are a world position
        table[:, 7] = _NO_CLASS
    truth, labelled = {}, {}
    for frame, rows in _by_frame(table, first_frame=1):
        if frame in frames:
            counted = rows[(rows[:, 6] != 0) & np.isin(rows[:, 7], (_PEDESTRIAN, _NO_CLASS))]
            truth[frame] = _ids(counted, path), _corners(counted)
            labelled[frame] = _corners(rows), np.isin(rows[:, 7], distractors)
    return MotSequence(folder.name, folder, frame_size, frame_rate, frames, truth, labelled)


def read_tracks(path: Path, first_frame: int = 1) -> Tracks:
    """A result file whose rows number the video's first frame `first_frame`."""
    frames = _by_frame(read_mot_rows(path), first_frame)
    return {frame: (_ids(rows, path), _corners(rows)) for frame, rows in frames}


def _read_description(folder: Path) -> tuple[tuple[int, int], float, int]:
    """Frame size, frame rate and length."""
    path = folder / "seqinfo.ini"
    if not path.exists():
        images = sorted(folder.glob("img1/*.jpg"))
        first = cv2.imread(str(images[0])) if images else None
        if first is None:
            raise Error(f"{folder} has neither seqinfo.ini nor images in img1/")
        return (first.shape[1], first.shape[0]), _MOT15_FRAME_RATE, len(images)
    try:
        parser = configparser.ConfigParser()
        parser.read(path)
        info = parser["Sequence"]
        size = int(info["imWidth"]), int(info["imHeight"])
        return size, float(info["frameRate"]), int(info["seqLength"])
    except (configparser.Error, KeyError, ValueError) as error:
        raise Error(f"{path} does not describe a sequence: {error!r}") from error


def _read_table(path: Path, columns: int) -> Rows:
    table = read_mot_rows(path)
    if table.shape[1] < columns:
        raise Error(f"{path} has fewer than {columns} columns")
    return table


def _by_frame(table: Rows, first_frame: int) -> Iterator[tuple[int, Rows]]:
    numbers, starts = np.unique(table[:, 0], return_index=True)
    for number, rows in zip(numbers, np.split(table, starts)[1:], strict=True):
        yield int(number) - first_frame, rows


def _ids(rows: Rows, path: Path) -> Ids:
    ids = rows[:, 1].astype(np.int64)
    if len(np.unique(ids)) < len(ids):
        raise Error(f"{path} uses one id twice in frame {int(rows[0, 0])}")
    return ids


def _corners(rows: Rows) -> Boxes:
    return np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]])
