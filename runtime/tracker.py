"""`Tracker`: the Python face of the C frame loop, for one camera."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from time import monotonic

import numpy as np
from numpy.typing import ArrayLike, NDArray

from saytrack.runtime.bundle import Bundle
from saytrack.runtime.camera import Camera, Ego, lens_of, odometry_of
from saytrack.runtime.detections import Detections, numbers
from saytrack.runtime.engines import Floats, Size
from saytrack.runtime.errors import Error
from saytrack.runtime.front_end import FrontEnd
from saytrack.runtime.images import MAX_SIDE
from saytrack.runtime.judge import ClassTokens, Judge
from saytrack.runtime.labels import LabelTable
from saytrack.runtime.native.binding import MAX_TRACKS, Loop
from saytrack.runtime.paper_judge import PaperJudge
from saytrack.runtime.paper_scoring import PaperScoring
from saytrack.runtime.prompts import clean_sentences
from saytrack.runtime.result import Result
from saytrack.runtime.timings import STAGES, Stamps

_NO_SCORES: Floats = np.ndarray((MAX_TRACKS, 0), np.float32, b"")
_NO_MATCHES = np.ndarray(_NO_SCORES.shape, np.bool_, b"")


def _checked_size(size: object) -> Size:
    sides = list(size) if isinstance(size, Iterable) else []
    if len(sides) != 2 or not all(
        isinstance(side, Real) and side in range(1, MAX_SIDE + 1) for side in sides
    ):
        raise Error(f"frame_size must be (width, height), each from 1 to {MAX_SIDE}, not {size!r}")
    return int(sides[0]), int(sides[1])


def _checked_labels(labels: object) -> tuple[str, ...]:
    labels = labels.values() if isinstance(labels, Mapping) else labels
    names = [labels] if isinstance(labels, str) or not isinstance(labels, Iterable) else [*labels]
    if odd := [name for name in names if not isinstance(name, str)]:
        raise Error(f"labels must be names, such as 'forklift', not {odd[0]!r}")
    return tuple(map(str, names))


class Tracker:
    """Tracks everything in view, and scores each track against each sentence in `prompts`.

    The bundle is loaded when a sentence or the detector first needs it, so a plain tracker of the
    caller's own detections needs none. Calls from several threads take turns.
    """

    def __init__(
        self,
        prompts: Iterable[str] = (),
        *,
        bundle: Bundle | str | os.PathLike[str] | None = None,
        frame_size: Size | None = None,
        pixel_format: str = "bgr",
        threshold: float | None = None,
        camera: Camera | tuple[float, ...] | None = None,
        labels: Iterable[str] = (),
    ) -> None:
        if threshold is not None and not (
            isinstance(threshold, Real) and 0 < np.float32(threshold) < 1
        ):
            raise Error(f"threshold must be between 0 and 1, not {threshold!r}")
        if not isinstance(bundle, Bundle | str | os.PathLike | None):
            raise Error(f"bundle must be a path or a saytrack.Bundle, not {type(bundle).__name__}")
        self._threshold = threshold
        self._frame_size = (0, 0) if frame_size is None else _checked_size(frame_size)
        sentences = clean_sentences(prompts)
        self._declared = _checked_labels(labels)
        self._bundle = Bundle(bundle) if isinstance(bundle, str | os.PathLike) else bundle
        self._lock = threading.Lock()
        self._loop: Loop | None = Loop()
        if camera is not None:
            self._loop.set_camera(*lens_of(camera))
        self._labels = LabelTable()
        self._labels.numbers(self._declared)
        self._front_end: FrontEnd | None = FrontEnd(
            self._loop, self._labels, pixel_format, self._frame_size
        )
        self._watcher: Callable[[str | None], object] | None = None
        self._frames = 0
        self._prompts: tuple[str, ...] = ()
        self._judge: Judge | PaperScoring | None = None
        self._paper: PaperJudge | None = None
        self._pixel_format = str(pixel_format).lower()
        self.prompts = sentences

    @property
    def bundle(self) -> Bundle:
        self._open_loop()
        if self._bundle is None:
            self._bundle = Bundle()
        return self._bundle

    @property
    def prompts(self) -> tuple[str, ...]:
        """Set it between frames, and IDs stay. If one sentence is refused, the old set stays."""
        return self._prompts

    @prompts.setter
    def prompts(self, prompts: Iterable[str]) -> None:
        sentences = clean_sentences(prompts)
        judge = self._judge_of(sentences) if sentences else None
        threshold = self._threshold or (self.bundle.manifest.card["threshold"] if judge else 0.5)
        nouns = judge.nouns if judge else ()
        if finds_any_noun := self._bundle is not None and self._bundle.manifest.finds_any_noun:
            self.bundle.noun_embeddings(nouns)  # slow the first time, so frames go on meanwhile
        with self._lock:
            loop = self._open_loop()
            if finds_any_noun and self._front_end:
                self._front_end.look_for(self.bundle, nouns)
            places = {sentence: place for place, sentence in enumerate(self._prompts)}
            previous = [places.get(sentence, -1) for sentence in sentences]
            asked = judge.asked if judge else ()
            loop.set_prompts(judge.score if judge else None, asked, previous, float(threshold))
            self._prompts, self._judge = sentences, judge

    def _judge_of(self, sentences: Sequence[str]) -> Judge | PaperScoring:
        bundle = self.bundle
        if bundle.manifest.has_token_head:
            return Judge(bundle, sentences, self._labels, self._declared)
        self._paper = self._paper or bundle.paper.for_another_camera()
        return PaperScoring(self._paper, sentences, self._open_loop(), bundle.manifest.labels)

    def needs(self, sentence: str) -> frozenset[str]:
        """The evidence a sentence depends on, out of "colour" (an image) and "motion" (history)."""
        return self._judge_of(clean_sentences([sentence])).asked[0].needs

    def step(
        self,
        image: object,
        time: float,
        detections: Detections | None = None,
        *,
        ego: Ego | ArrayLike | None = None,
        camera_motion: ArrayLike | None = None,
        stream: object = None,
    ) -> Result:
        """Track one frame, captured at `time` seconds: a uint8 array on the host or the GPU.

        With `detections` the detector does not run, and the image may be None. `camera_motion` is a
        2x3 transform from the last frame's pixels to this one's; without it the image is measured.
        `ego` is the camera's speed and yaw rate. `stream` is the CUDA stream that fills the image.
        A frame that is refused changes nothing.
        """
        start = monotonic()
        if type(time) is not float:
            if not isinstance(time, Real):
                raise Error(f"time must be a number of seconds, not {type(time).__name__}")
            time = float(time)
        motion = None if camera_motion is None else numbers(camera_motion, "camera_motion")
        if motion is not None and motion.shape != (2, 3):
            raise Error(f"camera_motion must have shape (2, 3), not {motion.shape}")
        odometry = None if ego is None else odometry_of(ego)
        if not (detections is None or isinstance(detections, Detections)):
            raise Error(f"detections must be saytrack.Detections, not {type(detections).__name__}")
        with self._lock:
            loop, watcher = self._open_loop(), self._watcher
            if watcher:
                watcher(STAGES[0])
            try:
                rows, gpu_detect = self._run_loop(
                    loop, image, time, detections, motion, odometry, stream
                )
                count = len(rows)
                scores, matches = (
                    loop.scores() if self._prompts else (_NO_SCORES[:count], _NO_MATCHES[:count])
                )
                frame, self._frames = self._frames, self._frames + 1
                stamps = Stamps(start, loop.stage_times(), monotonic(), gpu_detect)
                return Result(
                    frame, time, self._prompts, rows, self._labels.names, scores, matches, stamps
                )
            finally:
                if watcher:
                    watcher(None)

    def _run_loop(
        self,
        loop: Loop,
        image: object,
        time: float,
        detections: Detections | None,
        motion: Floats | None,
        ego: tuple[float, float] | None,
        stream: object,
    ) -> tuple[NDArray[np.void], float | None]:
        """The frame's tracks, and the detector's time on a GPU."""
        front_end, frame = self._front_end, None
        assert front_end
        if isinstance(self._judge, PaperScoring):
            self._judge.show(image, self._pixel_format, time)
        elif self._judge:
            self._judge.check(supplied=detections is not None)
        if image is not None:
            frame = front_end.prepare(image, stream, self.bundle if detections is None else None)
        supplied = None if detections is None else detections.checked
        labels = () if detections is None else self._labels.numbers(detections.labels)
        rows = loop.step(time, frame, self._frame_size, motion, supplied, labels, ego)
        return rows, front_end.detection.seconds if front_end.detection and not supplied else None

    def watch(self, watcher: Callable[[str | None], object] | None) -> None:
        """For a profiler: it is given each stage's name as it begins, and None as `step` ends."""
        with self._lock:
            self._open_loop().watch(watcher)
            self._watcher = watcher

    def tokens(self) -> tuple[Floats, Floats, Floats]:
        """What the head sees of the last frame: track features, class tokens and frame features."""
        with self._lock:
            track_features, labels, frame_features = self._open_loop().tokens()
            classes = ClassTokens(self.bundle, self._labels, {})[labels]
        return track_features, classes, frame_features

    def reset(self) -> None:
        """Forget the tracks, the clock and the frame count. No ID is used again."""
        with self._lock:
            self._open_loop().reset()
            self._frames = 0
            if self._paper:
                self._paper.reset()

    def close(self) -> None:
        """Free the loop, and the bundle unless it is shared."""
        with self._lock:
            self._loop = self._front_end = self._bundle = self._judge = self._paper = None

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_loop(self) -> Loop:
        if self._loop is None:
            raise Error("this tracker is closed")
        return self._loop
