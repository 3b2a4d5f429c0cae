"""The only file that touches the C library. Every array it returns is a copy."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from saytrack.runtime.engines import Floats, Pixels, Size
from saytrack.runtime.errors import Error
from saytrack.runtime.images import PIXEL_FORMATS, Picture, host_picture
from saytrack.runtime.native._library import ffi, lib
from saytrack.runtime.timings import STAGES

MAX_PROMPTS: int = lib.ST_MAX_PROMPTS
MAX_TRACKS: int = lib.ST_MAX_TRACKS
NEEDS = {"colour": lib.ST_NEEDS_COLOUR, "motion": lib.ST_NEEDS_MOTION}
RANKS = {
    name: getattr(lib, f"ST_{name.upper()}")
    for name in ("nearest", "farthest", "leftmost", "rightmost", "largest", "smallest")
}
_FORMATS = {name: getattr(lib, f"ST_{name.upper()}") for name in PIXEL_FORMATS}
TRACK_ROW = np.dtype(  # st_track
    [
        ("id", "i8"),
        ("box", "f4", 4),
        ("velocity", "f4", 2),
        ("confidence", "f4"),
        ("age", "f4"),
        ("label", "i4"),
        ("detection_index", "i4"),
    ],
    align=True,
)
TRACK_TOKENS = (lib.ST_TRACK_TOKENS, lib.ST_FEATURES)
TRACK_LABELS: int = 1 + lib.ST_PARTNERS
DUPLICATE_OVERLAP = 0.8  # DETR sometimes spends two queries on one object
FRAME_TOKENS = (lib.ST_FRAME_TOKENS, lib.ST_FEATURES)
_FLOATS, _INT64S, _INT32S = ffi.typeof("float[]"), ffi.typeof("int64_t[]"), ffi.typeof("int32_t[]")

Labels = NDArray[np.int32]
Tokens = tuple[Floats, Labels, Floats]  # track features, labels, frame features
Confidence = tuple[float, float, float]  # low, high, birth


@dataclass(frozen=True)
class Detector:
    run: Callable[[Pixels], tuple[Floats, Floats]]
    input_size: Size
    queries: int
    labels: Sequence[int]  # the number of each of its classes
    confidence: Confidence
    duplicate_overlap: float = DUPLICATE_OVERLAP


class Asked(NamedTuple):
    """What the loop itself must know of a sentence."""

    needs: frozenset[str] = frozenset()
    rank: str | None = None


class Preprocessed(NamedTuple):
    """A frame that a GPU has resized, in place of its pixels."""

    size: Size
    small: Pixels  # contiguous RGB, at `small_size(size)`
    detect: Callable[[], tuple[Floats, Floats]] | None  # in place of `Detector.run`


def _check(status: int, subject: str = "") -> None:
    if status != lib.ST_OK:
        raise Error(subject + ffi.string(lib.st_status_text(status)).decode())


def _copy(pointer: Any, dtype: Any, *shape: int) -> NDArray[Any]:
    """A read-only copy of C memory."""
    return np.ndarray(
        shape, dtype, ffi.buffer(pointer, math.prod(shape) * np.dtype(dtype).itemsize)[:]
    )


def _describe(target: Any, picture: Picture) -> list[Pixels]:
    """Points an st_image at a picture, and returns the arrays that must outlive its use."""
    planes = [
        plane if plane[0].flags.c_contiguous and plane.strides[0] >= plane[0].size else plane.copy()
        for plane in picture.planes
    ]
    first, last = planes[0], planes[-1]
    target.width, target.height = picture.size
    target.format = _FORMATS[picture.pixel_format]
    target.pixels, target.stride = ffi.cast("uint8_t *", first.ctypes.data), first.strides[0]
    if last is not first:
        target.chroma = ffi.cast("uint8_t *", last.ctypes.data)
        target.chroma_stride = last.strides[0]
    return planes


class CheckedDetections:
    """An st_detections over contiguous arrays that do not change afterwards."""

    __slots__ = ("_buffers", "fields")

    def __init__(self, boxes: Floats, confidences: Floats, ids: NDArray[np.int64] | None) -> None:
        self._buffers = corners, sureness, numbers = (
            ffi.from_buffer(_FLOATS, boxes),
            ffi.from_buffer(_FLOATS, confidences),
            ffi.NULL if ids is None else ffi.from_buffer(_INT64S, ids),
        )
        self.fields = (len(boxes), corners, sureness, ffi.NULL, numbers)
        faulty = ffi.new("int32_t *")
        if status := lib.st_check_detections(ffi.new("st_detections *", self.fields), faulty):
            at = faulty[0]
            subject = f"detection {at} (box {boxes[at].tolist()}, confidence {confidences[at]:g}): "
            _check(status, subject if at >= 0 else "")


class _Callbacks:
    """What the C loop calls back into. It is apart from `Loop`, so that no cycle delays freeing."""

    def __init__(self) -> None:
        self.detect: Callable[[Preprocessed | None], None] | None = None
        self.preprocessed: Preprocessed | None = None
        self.watcher: Callable[[str], object] | None = None
        self.score: Callable[[Floats, Labels, Floats], Floats] | None = None
        self.failure: BaseException | None = None


def _keep_failure(kind: object, failure: BaseException, traceback: Any) -> None:
    """An exception, Ctrl-C included, cannot cross C: `Loop.step` raises it afterwards."""
    ffi.from_handle(traceback.tb_frame.f_locals["context"]).failure = failure


def _read_tokens(tokens: Any) -> Tokens:
    return (
        _copy(tokens.track_features, np.float32, tokens.count, *TRACK_TOKENS),
        _copy(tokens.labels, np.int32, tokens.count, TRACK_LABELS),
        _copy(tokens.frame_features, np.float32, *FRAME_TOKENS),
    )


def detect_callback(context: Any) -> int:
    callbacks = ffi.from_handle(context)
    callbacks.detect(callbacks.preprocessed)
    return 0


def score_callback(context: Any, tokens: Any, logits: Any) -> int:
    scored = np.ascontiguousarray(ffi.from_handle(context).score(*_read_tokens(tokens)), np.float32)
    ffi.memmove(logits, scored, scored.nbytes)
    return 0


def stage_callback(context: Any, stage: int) -> None:
    if 0 < stage < len(STAGES):  # the caller begins the first stage and ends the last
        ffi.from_handle(context).watcher(STAGES[stage])


for _callback in (detect_callback, score_callback):
    ffi.def_extern(error=1, onerror=_keep_failure)(_callback)
ffi.def_extern(onerror=_keep_failure)(stage_callback)


def _option_fields(options: Any) -> dict[str, Any]:
    """The struct that holds each number of an st_options, by the number's name."""
    parts = (options.confidence, options)
    return {name: part for part in parts for name in dir(part) if name != "confidence"}


def default_options() -> dict[str, float]:
    options = lib.st_default_options()
    return {name: round(getattr(part, name), 6) for name, part in _option_fields(options).items()}


class Loop:
    """One st_loop. `options` replaces some of `default_options`."""

    def __init__(self, options: Mapping[str, float] | None = None) -> None:
        settings = lib.st_default_options()
        for name, value in (options or {}).items():
            setattr(_option_fields(settings)[name], name, value)
        self._loop = ffi.gc(lib.st_create(ffi.addressof(settings)), lib.st_destroy)
        if not self._loop:
            raise MemoryError("no memory for a frame loop")
        self._result = lib.st_get_result(self._loop)
        self._stage_times = ffi.buffer(self._result.stage_times)
        self._frame = ffi.new("st_frame *")
        self._image = self._frame.image
        self._detections = ffi.new("st_detections *")
        self._callbacks = _Callbacks()
        self._context = ffi.new_handle(self._callbacks)
        table = {
            "context": self._context,
            "detect": lib.detect_callback,
            "score": lib.score_callback,
        }
        self._engines = ffi.new("st_engines *", table)

    def reset(self) -> None:
        lib.st_reset(self._loop)

    def watch(self, watcher: Callable[[str], object] | None) -> None:
        self._callbacks.watcher = watcher
        lib.st_watch(self._loop, lib.stage_callback if watcher else ffi.NULL, self._context)

    def set_detector(self, detector: Detector) -> None:
        width, height = detector.input_size
        image = np.empty((height, width, 3), np.uint8)
        logits = np.empty((detector.queries, len(detector.labels) + 1), np.float32)
        boxes = np.empty((detector.queries, 4), np.float32)

        def detect(frame: Preprocessed | None) -> None:
            logits[:], boxes[:] = frame.detect() if frame and frame.detect else detector.run(image)

        self._callbacks.detect = detect
        engines = self._engines
        engines.input_width, engines.input_height = width, height
        engines.queries, engines.classes = detector.queries, len(detector.labels)
        engines.labels = self._detector_labels = ffi.new(_INT32S, detector.labels)
        engines.confidence = detector.confidence
        engines.duplicate_overlap = detector.duplicate_overlap
        engines.input = ffi.from_buffer("uint8_t[]", image)
        engines.logits, engines.boxes = (ffi.from_buffer(_FLOATS, each) for each in (logits, boxes))

    def set_prompts(
        self,
        score: Callable[[Floats, Labels, Floats], Floats] | None,
        asked: Sequence[Asked],
        previous: Sequence[int],
        threshold: float,
    ) -> None:
        """`score` turns tokens into logits [tracks, len(asked)]."""
        prompts = [
            (sum(NEEDS[name] for name in needs), RANKS[rank] if rank else lib.ST_EVERY, place)
            for (needs, rank), place in zip(asked, previous, strict=True)
        ]
        _check(lib.st_set_prompts(self._loop, len(prompts), prompts, threshold))
        self._callbacks.score = score

    def set_camera(self, field_of_view: float, height: float = 0, pitch: float = 0) -> None:
        """Radians and metres; a height of 0 is unknown. It holds until the loop is freed."""
        _check(lib.st_set_camera(self._loop, [(field_of_view, height, pitch)]))

    def forget_camera(self) -> None:
        _check(lib.st_set_camera(self._loop, ffi.NULL))

    def step(
        self,
        time: float,
        image: Picture | Preprocessed | None,
        frame_size: Size,
        camera_motion: Floats | None = None,
        detections: CheckedDetections | None = None,
        labels: Sequence[int] = (),
        ego: tuple[float, float] | None = None,
    ) -> NDArray[np.void]:
        """Runs a frame and returns its `TRACK_ROW`s. `frame_size` stands in for a missing image."""
        frame, target, callbacks = self._frame, self._image, self._callbacks
        frame.time = time
        frame.camera_motion = (
            ffi.NULL if camera_motion is None else ffi.from_buffer(_FLOATS, camera_motion)
        )
        target.pixels = frame.small = frame.ego = ffi.NULL
        if ego is not None:
            frame.ego = odometry = ffi.new("st_ego *", ego)  # noqa: F841 (it owns the memory)
        callbacks.preprocessed = None
        target.width, target.height = image.size if image else frame_size
        if isinstance(image, Picture):
            planes = _describe(target, image)  # noqa: F841 (they own the memory)
        elif image:
            frame.small, callbacks.preprocessed = ffi.from_buffer("uint8_t[]", image.small), image
        supplied = ffi.NULL
        if detections is not None:
            supplied = self._detections
            supplied[0] = detections.fields
            supplied.labels = numbers = ffi.new(_INT32S, labels)  # noqa: F841 (it owns the memory)
        status = lib.st_step(self._loop, self._engines, frame, supplied)
        if status or callbacks.failure:
            failure, callbacks.failure = callbacks.failure, None
            if failure is not None:
                raise failure
            _check(status, f"at {time:g} s: ")
        return self.rows()

    def rows(self) -> NDArray[np.void]:
        """The latest frame's `TRACK_ROW`s, also while it is being scored."""
        result = self._result
        return np.frombuffer(
            ffi.buffer(result.tracks, result.count * TRACK_ROW.itemsize)[:], TRACK_ROW
        )

    def scores(self) -> tuple[Floats, NDArray[np.bool_]]:
        """The last frame's scores and matches, each [tracks, sentences]."""
        result = self._result
        shape = result.count, result.prompts
        return _copy(result.scores, np.float32, *shape), _copy(result.matches, np.bool_, *shape)

    def stage_times(self) -> bytes:
        return self._stage_times[:]  # type: ignore[no-any-return]

    def tokens(self) -> Tokens:
        tokens = ffi.new("st_tokens *")
        _check(lib.st_read_tokens(self._loop, tokens))
        return _read_tokens(tokens)


def small_size(frame_size: Size) -> Size:
    """The size of the one image that colour and camera motion read."""
    sides = ffi.new("int32_t[2]")
    lib.st_small_size(*frame_size, sides, sides + 1)
    return sides[0], sides[1]


def resize(image: object, size: Size, pixel_format: str = "bgr") -> Pixels:
    """The loop's preprocessing alone: an image stretched to `size`, as RGB."""
    source, rgb = ffi.new("st_image *"), np.empty((size[1], size[0], 3), np.uint8)
    _planes, loop = _describe(source, host_picture(image, pixel_format)), Loop()
    _check(lib.st_resize(loop._loop, source, ffi.from_buffer("uint8_t[]", rgb), *size))
    return rgb


def decode(
    logits: Floats,
    boxes: Floats,
    frame_size: Size,
    floor: float,
    duplicate_overlap: float = DUPLICATE_OVERLAP,
) -> tuple[Floats, Floats, Labels]:
    """The loop's decoding alone: corners, confidences from `floor` up and labels, surest first."""
    if logits.ndim != 2 or boxes.shape != (len(logits), 4):
        raise Error(f"logits {logits.shape} and boxes {boxes.shape} are not one detector's output")
    raw = [
        ffi.from_buffer(_FLOATS, np.ascontiguousarray(each, np.float32)) for each in (logits, boxes)
    ]
    table = {
        "queries": len(logits),
        "classes": logits.shape[1] - 1,
        "logits": raw[0],
        "boxes": raw[1],
        "duplicate_overlap": duplicate_overlap,
    }
    detector = ffi.new("st_engines *", {**table, "confidence": {"low": floor}})
    found, loop = ffi.new("st_detections *"), Loop()
    _check(lib.st_decode(loop._loop, detector, *frame_size, found))
    return (
        _copy(found.boxes, np.float32, found.count, 4),
        _copy(found.confidences, np.float32, found.count),
        _copy(found.labels, np.int32, found.count),
    )


def nearest_size(sizes: Sequence[Size], frame_size: Size) -> Size:
    """The input size whose shape is closest to the frame's."""
    width, height = frame_size
    return min(sizes, key=lambda size: abs(math.log(size[0] * height / (size[1] * width))))
