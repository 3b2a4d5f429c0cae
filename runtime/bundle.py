"""A built bundle, ready to run. Several trackers and threads may share one."""

import json
import os
import platform
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from platformdirs import user_cache_path

from saytrack.runtime.device import has_nvidia_gpu
from saytrack.runtime.engines import Engines
from saytrack.runtime.errors import Error
from saytrack.runtime.gate import Reference, run_gate
from saytrack.runtime.gpu.engines import GpuEngines
from saytrack.runtime.manifest import (
    BUILD_COMMAND,
    ONNX_RUNTIME_TARGETS,
    RTX_TARGETS,
    Manifest,
    build_command,
    read_manifest,
)
from saytrack.runtime.onnx_engines import OnnxEngines
from saytrack.runtime.reader import Reader


def cache_path() -> Path:
    return Path(os.environ.get("SAYTRACK_CACHE") or user_cache_path("saytrack"))


def default_target() -> str:
    return "cuda" if has_nvidia_gpu() else "cpu"


def default_bundle_path(target: str | None = None, preset: str = "road") -> Path:
    """Where a build with no `-o` goes. With no arguments: the bundle that this device uses."""
    return cache_path() / "bundles" / f"{preset}-{target or default_target()}"


def open_engines(folder: Path, manifest: Manifest) -> Engines:
    on_cpu = manifest.target in ONNX_RUNTIME_TARGETS
    return OnnxEngines(folder) if on_cpu else GpuEngines(folder, manifest)


class Bundle:
    """The bundle in a folder, or with no path the default one for this device.

    Every file is checked against its checksum here. Networks are loaded when first used.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = (default_bundle_path() if path is None else Path(path)).absolute()
        if not self.path.exists():
            command = BUILD_COMMAND if path is None else build_command(self.path)
            raise Error(f"there is no bundle at {self.path}; build it: {command}")
        self.manifest = read_manifest(self.path)
        self._lock = threading.Lock()
        self._engines: Engines | None = None

    def __repr__(self) -> str:
        return f"Bundle({str(self.path)!r})"

    @property
    def engines(self) -> Engines:
        with self._lock:
            if self._engines is None:
                engines = open_engines(self.path, self.manifest)
                if self.manifest.target in RTX_TARGETS:
                    self._gate_once(engines)
                self._engines = engines
            return self._engines

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.path, self.manifest.card)

    def _gate_once(self, engines: Engines) -> None:
        """Engines built with no GPU have never run. A pass is kept in this machine's cache."""
        record = cache_path() / "gates" / f"{platform.node()}-{self.manifest.checksum}.json"
        if not record.exists():
            measures = run_gate(engines, Reference.load(self.path), self.manifest)
            with suppress(OSError):  # with a read-only cache, the gate runs on every load
                record.parent.mkdir(parents=True, exist_ok=True)
                record.write_text(json.dumps(measures))
