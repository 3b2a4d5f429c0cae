"""ONNX -> engine. One strongly typed builder serves classic TensorRT and TensorRT-RTX."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

from saytrack.runtime.engines import Size
from saytrack.runtime.errors import Error
from saytrack.runtime.manifest import RTX_TARGETS, TRACKS_PER_CALL
from saytrack.runtime.native.binding import MAX_PROMPTS
from saytrack.runtime.tensorrt_engines import error_log, import_tensorrt

ENGINES = ("detector", "encoder", "scorer")
WORKSPACE_BYTES = 512 << 20  # leaves room to build on a 4 GB board

Profile = dict[str, tuple[int, int, int]]  # a dynamic axis -> its least, usual and greatest length
HEAD_PROFILE: Profile = {"N": (1, 20, TRACKS_PER_CALL), "S": (1, 4, MAX_PROMPTS)}


class EngineBuilder:
    def __init__(self, target: str) -> None:
        self._target = target
        self._trt = import_tensorrt(rtx=target in RTX_TARGETS)
        self.version: str = self._trt.__version__
        self._logger = error_log(self._trt)
        try:
            self._builder = self._trt.Builder(self._logger)
        except TypeError as error:  # how the binding reports that it got no builder
            raise self._failure("start") from error

    def build_all(self, folder: Path, input_sizes: Sequence[Size]) -> None:
        """Write each engine beside its graph. The detector's has a profile for each input size."""
        sizes: list[Profile] = [{"W": (w, w, w), "H": (h, h, h)} for w, h in input_sizes]
        for name in ENGINES:
            plan = self._build(
                folder / f"{name}.onnx", sizes if name == "detector" else [HEAD_PROFILE]
            )
            (folder / f"{name}.engine").write_bytes(plan)

    def _build(self, path: Path, profiles: Sequence[Profile]) -> Any:
        trt, builder = self._trt, self._builder
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse_from_file(str(path)):
            raise self._failure(f"read {path.name}")

        config = builder.create_builder_config()
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, WORKSPACE_BYTES)
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        if self._target in RTX_TARGETS:
            capability = getattr(trt.ComputeCapability, self._target.removeprefix("rtx-").upper())
            config.num_compute_capabilities = 1
            config.set_compute_capability(capability, 0)
        inputs = onnx.load(path, load_external_data=False).graph.input
        for lengths in profiles:
            profile = builder.create_optimization_profile()
            for tensor in inputs:
                axes = tensor.type.tensor_type.shape.dim
                if any(axis.dim_param for axis in axes):
                    bounds = [lengths.get(axis.dim_param, (axis.dim_value,) * 3) for axis in axes]
                    profile.set_shape(tensor.name, *zip(*bounds, strict=True))
            config.add_optimization_profile(profile)

        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise self._failure(f"build {path.name}")
        return plan

    def _failure(self, action: str) -> Error:
        cause = self._logger.take()
        return Error(f"TensorRT {self.version} cannot {action} for {self._target}: {cause}")
