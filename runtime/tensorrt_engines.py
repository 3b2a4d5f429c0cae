"""One runner for TensorRT 10.3, 11 and RTX, on memory that CuPy owns.

Importing this module loads neither CuPy nor TensorRT.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from saytrack.kernels.launch import DeviceArray
from saytrack.kernels.mex_attention import AXES
from saytrack.runtime.errors import Error, one_line
from saytrack.runtime.gpu.cuda import ASK_DOCTOR, GpuQueue, address, import_extra
from saytrack.runtime.manifest import RTX_TARGETS, Manifest

OLDEST_TENSORRT = (10, 3)
SIGNATURES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {  # inputs, outputs
    "detector": (("image",), ("logits", "boxes")),
    "encoder": (
        ("track_features", "classes", "frame_features"),
        (*(name for name in AXES if not name.startswith("word")), "summaries"),
    ),
    "scorer": (("fused", "summaries", "sentences", "offsets"), ("logits",)),
}


def import_tensorrt(rtx: bool) -> ModuleType:
    """TensorRT-RTX or classic TensorRT, whose Python interfaces are alike."""
    return import_extra("tensorrt_rtx", "rtx") if rtx else import_extra("tensorrt", "cuda")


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


class Engine:
    """One engine file. Use it inside a turn of `gpu`, whose stream runs all its contexts."""

    def __init__(self, folder: Path, role: str, manifest: Manifest, gpu: GpuQueue) -> None:
        self._path, self._manifest, self._gpu = folder / f"{role}.engine", manifest, gpu
        self._inputs, self._outputs = SIGNATURES[role]
        if role == "detector" and manifest.finds_any_noun:
            self._inputs += ("nouns",)
        self._trt = tensorrt = import_tensorrt(manifest.target in RTX_TARGETS)
        self._log = error_log(tensorrt)
        self._log.take()
        try:
            self._runtime = tensorrt.Runtime(self._log)
        except TypeError as error:  # how pybind11 reports a constructor that gave null
            raise Error(f"TensorRT cannot start: {self._log.take()}; {ASK_DOCTOR}") from error
        try:
            self._engine = engine = self._runtime.deserialize_cuda_engine(self._path.read_bytes())
        except OSError as error:
            raise self._unusable(f"cannot be read ({error.strerror})") from error
        if engine is None:
            raise self._misfit()
        names = (engine.get_tensor_name(index) for index in range(engine.num_io_tensors))
        self.dtypes = {x: np.dtype(tensorrt.nptype(engine.get_tensor_dtype(x))) for x in names}
        if self.dtypes.keys() != {*self._inputs, *self._outputs}:
            raise self._unusable(f"is no {role}: its tensors are {', '.join(self.dtypes)}")
        self._scratch = gpu.zeros((engine.device_memory_size_v2,))
        self._kept: list[Any] = []  # a graph depends on its context, and that on its config

    def bind(self, tensors: dict[str, DeviceArray], profile: int = 0) -> Callable[[], None]:
        """Returns what queues a run on these arrays. Outputs that `tensors` lacks are added to it.

        Each binding has a context of its own, since a captured context must never change.
        """
        context, stream = self._new_context(), self._gpu.stream.ptr
        context.set_device_memory(address(self._scratch), self._scratch.nbytes)
        self._check(context.set_optimization_profile_async(profile, stream), "select its profile")
        for name in self._inputs:
            shape = tensors[name].shape
            self._check(context.set_input_shape(name, shape), f"take {name} of shape {list(shape)}")
        for name in (*self._inputs, *self._outputs):
            dims, dtype = context.get_tensor_shape(name), self.dtypes[name]
            # A failure has a rank of -1, which `len` and `tuple` would answer with a ValueError.
            self._check(dims.__len__() > 0 and min(dims) > 0, f"work out the shape of {name}")
            if name not in tensors:
                tensors[name] = self._gpu.zeros(tuple(dims), dtype)
            if (tensors[name].shape, tensors[name].dtype) != (tuple(dims), dtype):
                raise self._unusable(f"does not suit its bundle: {name} is {dtype} {list(dims)}")
            self._check(context.set_tensor_address(name, address(tensors[name])), f"bind {name}")
        self._kept.append(context)
        return lambda: self._check(context.execute_async_v3(stream), "run")

    def _new_context(self) -> Any:
        tensorrt = self._trt
        settings = tensorrt.ExecutionContextAllocationStrategy.USER_MANAGED
        if self._manifest.target in RTX_TARGETS:
            # Left to itself it starts on slow general kernels, which a graph would keep for good.
            config = self._engine.create_runtime_config()
            config.set_execution_context_allocation_strategy(settings)
            specialisation = tensorrt.DynamicShapesKernelSpecializationStrategy.EAGER
            config.dynamic_shapes_kernel_specialization_strategy = specialisation
            self._kept.append(config)
            settings = config
        context = self._engine.create_execution_context(settings)
        if context is None:  # TensorRT-RTX compiles for the GPU here
            raise self._misfit()
        return context

    def _check(self, succeeded: bool, action: str) -> None:
        reason = self._log.take()  # calls that succeed may log errors too
        if not succeeded:
            raise Error(f"the engine {self._path} cannot {action}: {reason}")

    def _misfit(self) -> Error:
        manifest, device = self._manifest, self._gpu.cupy.cuda.Device(self._gpu.device)
        return self._unusable(
            f"was built for {manifest.gpu} with TensorRT {manifest.tensorrt}, and does not load on"
            f" sm_{device.compute_capability} with TensorRT {self._trt.__version__}"
            f" ({self._log.take()})"
        )

    def _unusable(self, cause: str) -> Error:
        command = self._manifest.rebuild_command(self._path.parent)
        return Error(f"the engine {self._path} {cause}; rebuild it: {command}")
