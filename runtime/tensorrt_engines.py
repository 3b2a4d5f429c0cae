"""The TensorRT back end: one runner for TensorRT 10.3, 11 and RTX, on memory that CuPy owns.

Importing this module loads neither CuPy nor TensorRT.
"""

import shlex
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from importlib import import_module
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from saytrack.kernels.mex_attention import AXES, DeviceArray, Shape, mex_attention
from saytrack.runtime.engines import EncodedPrompts, Floats, Pixels, Size
from saytrack.runtime.errors import Error
from saytrack.runtime.manifest import BUILD_COMMAND, TRACKS_PER_CALL

CACHED_PROMPT_SETS = 16  # one for each camera; at most 4.3 MB each at a width of 128
SIGNATURES = {  # inputs, outputs
    "detector": (("image",), ("logits", "boxes")),
    "encoder": (
        ("track_features", "classes", "frame_features"),
        (*(name for name in AXES if not name.startswith("word")), "summaries"),
    ),
    "scorer": (("fused", "summaries", "sentences", "offsets"), ("logits",)),
}

Tensors = dict[str, DeviceArray]


def one_line(message: object) -> str:
    return " ".join(str(message).split())


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except (ImportError, OSError) as error:  # TensorRT's wheels load their libraries with ctypes
        install = f"pip install 'saytrack[{extra}]'"
        raise Error(f"cannot import {module} ({one_line(error)}): {install}") from error


def import_tensorrt(rtx: bool) -> ModuleType:
    """TensorRT-RTX or classic TensorRT, whose Python interfaces are alike."""
    return import_extra("tensorrt_rtx", "rtx") if rtx else import_extra("tensorrt", "cuda")


def tensor_dtype(name: str) -> np.dtype[Any]:
    """Engines take and give FP32, whatever precision they compute in."""
    return np.dtype(np.uint8 if name == "image" else np.float32)


@cache  # TensorRT keeps using the first logger that it is given
def error_log(tensorrt: ModuleType) -> Any:
    """A failed TensorRT call returns False or None, and gives its reason only to the logger."""

    class ErrorLog(tensorrt.ILogger):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            tensorrt.ILogger.__init__(self)
            self.first_error = ""  # the later ones follow from it

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(tensorrt.ILogger.Severity.ERROR):
                self.first_error = self.first_error or message

        def take(self) -> str:
            error, self.first_error = self.first_error, ""
            return one_line(error) or "no reason given"

    return ErrorLog()


class Buffers:
    """Named device arrays that only grow. A view is borrowed until its name is asked for again."""

    def __init__(self, cupy: ModuleType) -> None:
        self._cupy = cupy
        self._flat: Tensors = {}

    def view(self, name: str, shape: Shape, dtype: DTypeLike = np.float32) -> DeviceArray:
        size = prod(shape)
        if name not in self._flat or self._flat[name].size < size:
            self._flat[name] = self._cupy.empty(1 << (size - 1).bit_length(), dtype)
        return self._flat[name][:size].reshape(shape)

    def upload(self, **arrays: NDArray[Any]) -> Tensors:
        """Queues the copies on the current stream."""
        views = {}
        for name, array in arrays.items():
            if array.dtype != tensor_dtype(name):
                raise Error(f"{name} must be {tensor_dtype(name)}, not {array.dtype}")
            views[name] = self.view(name, array.shape, array.dtype)
            views[name].set(array)
        return views


def upload_prompts(cupy: ModuleType, prompts: EncodedPrompts) -> Tensors:
    return Buffers(cupy).upload(**vars(prompts))


class Engine:
    """One engine file, its execution context and its output buffers. It takes no lock."""

    def __init__(
        self, path: Path, role: str, tensorrt: ModuleType, cupy: ModuleType, stream: Any
    ) -> None:
        self._path = path
        self._stream = stream
        self._inputs, self._outputs = SIGNATURES[role]
        self._buffers = Buffers(cupy)
        self._log = error_log(tensorrt)
        self._profile = 0

        try:
            self._runtime = tensorrt.Runtime(self._log)
        except TypeError as error:  # how pybind11 reports a constructor that gave null
            raise Error(f"TensorRT cannot start: {self._log.take()}") from error
        try:
            engine = self._runtime.deserialize_cuda_engine(path.read_bytes())
        except OSError as error:
            raise self._unusable(f"cannot be read ({error.strerror})") from error
        if engine is None:
            raise self._unusable(
                f"is damaged, or was not built for this GPU and TensorRT {tensorrt.__version__}"
                f" ({self._log.take()})"
            )
        names = (engine.get_tensor_name(index) for index in range(engine.num_io_tensors))
        found = {name: np.dtype(tensorrt.nptype(engine.get_tensor_dtype(name))) for name in names}
        if found != {name: tensor_dtype(name) for name in (*self._inputs, *self._outputs)}:
            tensors = ", ".join(f"{dtype} {name}" for name, dtype in found.items())
            raise self._unusable(f"is no {role}: its tensors are {tensors}")
        self._context = engine.create_execution_context()
        if self._context is None:  # TensorRT-RTX compiles for the GPU here
            raise self._unusable(f"does not fit this GPU or its free memory ({self._log.take()})")

    def __call__(self, tensors: Mapping[str, DeviceArray], profile: int = 0) -> Tensors:
        """Queue a run on those of the tensors that it takes. The next run reuses the outputs."""
        context, stream = self._context, self._stream.ptr
        if profile != self._profile:
            selected = context.set_optimization_profile_async(profile, stream)
            self._check(selected, f"select profile {profile}")
            self._profile = profile
        inputs = {name: tensors[name] for name in self._inputs}
        for name, array in inputs.items():
            accepted = context.set_input_shape(name, array.shape)
            self._check(accepted, f"take {name} of shape {list(array.shape)}")
        outputs = {}
        for name in self._outputs:
            dims = context.get_tensor_shape(name)
            # A failure has a rank of -1, which `len` and `tuple` would answer with a ValueError.
            resolved = dims.__len__() > 0 and min(dims) > 0
            self._check(resolved, f"work out the shape of {name}")
            outputs[name] = self._buffers.view(name, tuple(dims))
        for name, array in (inputs | outputs).items():
            self._check(context.set_tensor_address(name, array.data.ptr), f"bind {name}")
        self._check(context.execute_async_v3(stream), "run")
        return outputs

    def _check(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            raise Error(f"the engine {self._path} cannot {action}: {self._log.take()}")

    def _unusable(self, cause: str) -> Error:
        command = f"{BUILD_COMMAND} --target cuda -o {shlex.quote(str(self._path.parent))}"
        return Error(f"the engine {self._path} {cause}; rebuild it: {command}")


@contextmanager
def cuda_errors(cupy: ModuleType) -> Iterator[None]:
    """CUDA's errors are RuntimeErrors, and the launcher refuses arrays with a ValueError."""
    try:
        yield
    except (RuntimeError, MemoryError, ValueError, cupy.cuda.compiler.CompileException) as error:
        raise Error(f"cannot run on the GPU: {one_line(error)}") from error


class TensorRtEngines:
    """`Engines` on the current CUDA device. Calls take turns on one stream of their own."""

    def __init__(
        self,
        detector: Path,
        encoder: Path,
        scorer: Path,
        *,
        input_sizes: Sequence[Size],
        heads: int,
        rtx: bool,
    ) -> None:
        """The detector has one optimisation profile for each of `input_sizes`, in that order."""
        tensorrt = import_tensorrt(rtx)
        self._cupy = cupy = import_extra("cupy", "cuda")
        self._profiles = {(height, width, 3): i for i, (width, height) in enumerate(input_sizes)}
        self._heads = heads
        self._lock = threading.Lock()
        self._buffers = Buffers(cupy)
        # Keyed by identity. It keeps its keys alive, so a new set never passes for an old one.
        self._on_device = lru_cache(CACHED_PROMPT_SETS)(partial(upload_prompts, cupy))
        with cuda_errors(cupy):
            self._device = cupy.cuda.Device()
            self._stream = cupy.cuda.Stream(non_blocking=True)
        load = partial(Engine, tensorrt=tensorrt, cupy=cupy, stream=self._stream)
        with self._turn():
            self._encoder = load(encoder, "encoder")
            self._scorer = load(scorer, "scorer")
        # A caller with its own detections never pays for the detector's memory.
        self._detector = cache(partial(load, detector, "detector"))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """The current device and stream belong to the thread, so every call sets them."""
        with self._lock, cuda_errors(self._cupy), self._device, self._stream:
            yield

    def detect(self, image: Pixels) -> tuple[Floats, Floats]:
        if image.shape not in self._profiles:
            shapes = " or ".join(str(list(shape)) for shape in self._profiles)
            raise Error(f"the detector takes an image of shape {shapes}, not {list(image.shape)}")
        with self._turn():
            inputs = self._buffers.upload(image=image[None])
            outputs = self._detector()(inputs, self._profiles[image.shape])
            return outputs["logits"].get()[0], outputs["boxes"].get()[0]  # `get` waits

    def score(
        self,
        track_features: Floats,
        classes: Floats,
        frame_features: Floats,
        prompts: EncodedPrompts,
    ) -> Floats:
        logits = []
        with self._turn():
            shared = self._on_device(prompts) | self._buffers.upload(frame_features=frame_features)
            for start in range(0, len(classes), TRACKS_PER_CALL):
                chunk = slice(start, start + TRACKS_PER_CALL)
                tracks = self._buffers.upload(
                    track_features=track_features[chunk], classes=classes[chunk]
                )
                logits.append(self._run_head(shared | tracks).get())
        return np.concatenate(logits)

    def _run_head(self, tensors: Tensors) -> DeviceArray:
        """Encoder, MEX kernel and scorer, queued with no wait between them."""
        tensors = tensors | self._encoder(tensors)
        tracks, width = tensors["summaries"].shape
        fused = self._buffers.view("fused", (tracks, tensors["sentences"].shape[0], width))
        inputs = (tensors[name] for name in AXES)
        mex_attention(*inputs, heads=self._heads, stream=self._stream, out=fused)
        return self._scorer(tensors | {"fused": fused})["logits"]
