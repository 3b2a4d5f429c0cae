"""What one Refer-KITTI video asks of a tracker: its frames, sentences and right answers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from saytrack.runtime.errors import Error
from saytrack.runtime.video import Video
from saytrack.runtime.video import video as open_video
from saytrack.train.metrics import NOTHING, Tracks
from saytrack.train.mot_challenge import read_tracks
from saytrack.train.refer_kitti import FRAME_RATE, Expression, ReferKitti

_APPEARANCE = re.compile(
    r"\b(black|white|red|silver|light|blue|green|yellow|men|males|women|females)\b", re.IGNORECASE
)
_SIDE = re.compile(r"\b(left|right)(?=(most|wards?)?\b)", re.IGNORECASE)
# The folders of a NeuralSORT video, and the labels that a COCO detector gives the same objects.
_TRACK_FOLDERS = {"car": "car", "pedestrian": "person"}


@dataclass(frozen=True)
class Question:
    name: str
    sentence: str
    truth: Tracks


@dataclass(frozen=True)
class LabelledTracks:
    tracks: Tracks
    labels: dict[int, str]  # by id


@dataclass(frozen=True)
class Task:
    """One video. When it is `mirrored`, so is everything that it hands out."""

    video: str
    frame_size: tuple[int, int]
    frame_count: int
    frames_folder: Path | None
    mirrored: bool
    questions: list[Question]
    frame_rate: float = FRAME_RATE

    @property
    def sentences(self) -> list[str]:
        return list(dict.fromkeys(question.sentence for question in self.questions))

    def require_frames(self) -> Video:
        """The recording, which must be whole."""
        if self.frames_folder is None:
            raise Error(f"video {self.video} has no frames; give --tracks to score boxes alone")
        frames = open_video(self.frames_folder, fps=self.frame_rate)
        if len(frames.files) < self.frame_count:
            raise Error(
                f"{self.frames_folder} holds {len(frames.files)} of {self.frame_count} frames"
            )
        return frames

    def images(self) -> Iterator[NDArray[np.uint8]]:
        """Each frame in BGR, at the size that the ground truth refers to."""
        return (self._prepare(frame.image) for frame in self.require_frames())

    def read_tracks(self, root: Path) -> LabelledTracks:
        """Another tracker's output in NeuralSORT's layout: VIDEO/CLASS/predict.txt."""
        paths = {
            label: path
            for folder, label in _TRACK_FOLDERS.items()
            if (path := root / self.video / folder / "predict.txt").exists()
        }
        if not paths:
            raise Error(f"{root} has no {self.video}/car/predict.txt or pedestrian/predict.txt")
        tracks: Tracks = {}
        labels: dict[int, str] = {}
        for number, (label, path) in enumerate(paths.items()):
            for frame, (ids, boxes) in read_tracks(path, first_frame=0).items():
                ids = ids * len(paths) + number  # the classes' files reuse ids
                labels |= dict.fromkeys(ids.tolist(), label)
                other_ids, other_boxes = tracks.get(frame, NOTHING)
                tracks[frame] = np.hstack([other_ids, ids]), np.vstack([other_boxes, boxes])
        if self.mirrored:
            tracks = mirror_tracks(tracks, self.frame_size[0])
        return LabelledTracks(tracks, labels)

    def _prepare(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        resized = cv2.resize(image, self.frame_size)
        return np.asarray(cv2.flip(resized, 1) if self.mirrored else resized, np.uint8)


def load_task(
    data: ReferKitti,
    video: str,
    *,
    convention: str = "corrected",
    mirror: bool = False,
    no_appearance: bool = False,
) -> Task:
    """The scored expressions of a video, or only those that name no colour or sex."""
    if video not in data.videos:
        raise Error(f"{data.root} has no video {video}; it has {' '.join(data.videos)}")
    size, questions = data.frame_size(video), []
    for expression in data.scored_expressions(video):
        if no_appearance and names_appearance(expression):
            continue
        sentence, truth = expression.sentence, data.truth(video, expression, convention)
        if mirror:
            sentence, truth = mirror_sentence(sentence), mirror_tracks(truth, size[0])
        questions.append(Question(expression.name, sentence, truth))
    frames = data.frame_count(video), data.frames_folder(video)
    return Task(video, size, *frames, mirror, questions, data.frame_rate)


def names_appearance(expression: Expression) -> bool:
    """Judged on the raw sentence too, since a paraphrase may say "ebony" for "black"."""
    return bool(_APPEARANCE.search(f"{expression.sentence} {expression.raw_sentence}"))


def mirror_sentence(sentence: str) -> str:
    return _SIDE.sub(lambda side: "right" if side[1].lower() == "left" else "left", sentence)


def mirror_tracks(tracks: Tracks, width: int) -> Tracks:
    return {
        frame: (ids, boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [width, 0, width, 0])
        for frame, (ids, boxes) in tracks.items()
    }
