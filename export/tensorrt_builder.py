"""ONNX -> engine. One strongly typed builder serves TensorRT 10.3 to 11, and TensorRT-RTX.

TensorRT keeps the first logger that a process gives it, so call these through `isolated`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import onnx

from saytrack.export.progress import engine_bar, progress_monitor
from saytrack.export.rtx_layout import lay_out_for_rtx
from saytrack.export.timing_cache import attach_timings, store_timings, timing_cache_path
from saytrack.runtime.errors import Error, one_line
from saytrack.runtime.gpu.cuda import cuda_errors, import_extra
from saytrack.runtime.manifest import RTX_TARGETS, TILE_SENTENCES, TILE_TRACKS, Manifest
from saytrack.runtime.tensorrt_engines import OLDEST_TENSORRT, import_tensorrt

# A layer's scratch memory stays allocated while an engine is loaded, so the bound is tight.
WORKSPACE_BYTES, WORKSPACE_BYTES_A_PIXEL = 256 << 20, 512
MEMORY_REPORT = re.compile(r"Total (Weights|Activation) Memory: (\d+)")  # activations by profile
PROBE_KERNEL = '#include <cuda_fp16.h>\nextern "C" __global__ void probe() {}'

Profile = dict[str, int]  # one fixed shape: each dynamic axis -> its length
HEAD_PROFILE = {"N": TILE_TRACKS, "S": TILE_SENTENCES}
Listener = Callable[[str], object]


def build_log(tensorrt: ModuleType, listener: Listener | None) -> Any:
    class BuildLog(tensorrt.ILogger):  # type: ignore[name-defined,misc]
        def __init__(self) -> None:
            tensorrt.ILogger.__init__(self)
            self.errors: list[str] = []
            self.memory: dict[str, int] = {}

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(tensorrt.ILogger.Severity.ERROR):
                self.errors.append(message)
            elif match := MEMORY_REPORT.match(message):
                kind = "weights" if match[1] == "Weights" else "activations"
                self.memory[kind] = max(self.memory.get(kind, 0), int(match[2]))
            if listener:
                listener(message)

    return BuildLog()


def describe_gpu() -> str:
    """The current GPU, once CuPy has shown that it can compile a kernel for it."""
    cupy = import_extra("cupy", "cuda")
    with cuda_errors(cupy):
        gpu = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        cupy.RawKernel(PROBE_KERNEL, "probe").compile()
    return f"sm_{gpu['major']}{gpu['minor']} ({gpu['name'].decode()})"


class EngineBuilder:
    def __init__(self, target: str, listener: Listener | None = None) -> None:
        """The listener is given every message of TensorRT's verbose log."""
        self._rtx = target in RTX_TARGETS
        self._trt = import_tensorrt(self._rtx)
        self.version: str = self._trt.__version__
        self._target = target
        if not self._rtx and tuple(map(int, self.version.split(".")[:2])) < OLDEST_TENSORRT:
            raise Error(f"TensorRT {self.version} is too old: use 10.3 (JetPack 6.1) or later")
        self.gpu = target.replace("rtx-sm", "sm_") if self._rtx else describe_gpu()
        self._log = build_log(self._trt, listener)
        try:
            self._builder = self._trt.Builder(self._log)
        except TypeError as error:  # how the binding reports that it got no builder
            raise self._failure("start") from error

    def build(self, graph: Path, profiles: Sequence[Profile]) -> dict[str, int]:
        """Write the engine beside its graph, and return its weights and activations in bytes."""
        trt, builder, log = self._trt, self._builder, self._log
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, log)  # it owns the weights until the build has ended
        model = onnx.load(graph, load_external_data=False)
        if self._rtx:
            lay_out_for_rtx(model.graph)
        log.errors.clear()
        if not parser.parse(model.SerializeToString(), str(graph)):  # weights lie beside the path
            log.errors += [str(parser.get_error(i)) for i in range(parser.num_errors)]
            raise self._failure(f"read {graph.name}")

        config = self._configure(model.graph, profiles)
        timings_path = timing_cache_path(self.gpu, self.version)
        timings = attach_timings(config, timings_path)
        log.errors, log.memory = [], {}  # steps that succeed log errors too
        with engine_bar(graph.stem) as bar:
            config.progress_monitor = monitor = progress_monitor(trt, bar)
            plan = builder.build_serialized_network(network, config)
            del monitor  # the config only borrows it
        if plan is None:
            raise self._failure(f"build {graph.name}")
        graph.with_suffix(".engine").write_bytes(plan)
        store_timings(timings, timings_path)
        return dict(sorted(log.memory.items(), reverse=True))

    def _configure(self, graph: onnx.GraphProto, profiles: Sequence[Profile]) -> Any:
        trt = self._trt
        config = self._builder.create_builder_config()
        pixels = max(each.get("W", 0) * each.get("H", 0) for each in profiles)
        workspace = max(WORKSPACE_BYTES, WORKSPACE_BYTES_A_PIXEL * pixels)
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace)
        config.max_aux_streams = 0  # layers on parallel streams cannot share activation memory
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        if self._rtx:
            capability = getattr(trt.ComputeCapability, self._target.removeprefix("rtx-").upper())
            config.num_compute_capabilities = 1
            config.set_compute_capability(capability, 0)
        for lengths in profiles:
            profile = self._builder.create_optimization_profile()
            for tensor in graph.input:
                axes = tensor.type.tensor_type.shape.dim
                if any(axis.dim_param for axis in axes):
                    shape = tuple(lengths.get(axis.dim_param, axis.dim_value) for axis in axes)
                    profile.set_shape(tensor.name, min=shape, opt=shape, max=shape)
            config.add_optimization_profile(profile)
        return config

    def _failure(self, action: str) -> Error:
        # The first error is often a kernel that was passed over, and the last only a summary.
        errors = dict.fromkeys(self._log.errors[:1] + self._log.errors[-1:])
        cause = one_line("; ".join(errors)) or "no reason given"
        return Error(f"TensorRT {self.version} cannot {action} for {self._target}: {cause}")


def check_tensorrt(target: str) -> None:
    """Raises at once what a broken set-up would raise only after minutes of work."""
    EngineBuilder(target)


def build_engines(folder: Path, manifest: Manifest, listener: Listener | None = None) -> Manifest:
    """Write each engine beside its graph. The detector's has a profile for each input size."""
    builder = EngineBuilder(manifest.target, listener)
    sizes = [{"W": width, "H": height} for width, height in manifest.input_sizes]
    profiles = {"detector": sizes}
    if manifest.has_token_head:
        profiles |= {"encoder": [HEAD_PROFILE], "scorer": [HEAD_PROFILE]}
    memory = {name: builder.build(folder / f"{name}.onnx", profiles[name]) for name in profiles}
    return replace(manifest, tensorrt=builder.version, gpu=builder.gpu, engines=memory)
