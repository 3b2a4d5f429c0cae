"""A built bundle, ready to run. Several trackers and threads may share one."""

import json
import os
import platform
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from platformdirs import user_cache_path

from saytrack.runtime.device import has_nvidia_gpu
from saytrack.runtime.engines import Engines, Floats
from saytrack.runtime.errors import Error
from saytrack.runtime.gate import Reference, run_gate
from saytrack.runtime.gpu.engines import GpuEngines
from saytrack.runtime.manifest import (
    BUILD_COMMAND,
    FORMAT,
    FORMAT_KEY,
    MANIFEST,
    ONNX_RUNTIME_TARGETS,
    RTX_TARGETS,
    TOKEN_SHAPES,
    Manifest,
    build_command,
    read_manifest,
    shipped_weights_checksum,
)
from saytrack.runtime.nouns import NounReader
from saytrack.runtime.onnx_engines import OnnxEngines
from saytrack.runtime.paper_judge import PaperJudge
from saytrack.runtime.reader import Reader


def cache_path() -> Path:
    return Path(os.environ.get("SAYTRACK_CACHE") or user_cache_path("saytrack"))


def default_target() -> str:
    return "cuda" if has_nvidia_gpu() else "cpu"


def default_bundle_path(target: str | None = None, preset: str = "road") -> Path:
    """Where a build with no `-o` goes. With no arguments: the bundle that this device uses."""
    return cache_path() / "bundles" / f"{preset}-{target or default_target()}"


def needs_building(path: Path) -> bool:
    """Whether a default bundle is missing, or is out of date and can be replaced at no loss.

    One that is damaged, or that was built with flags, is left for `Bundle` to refuse.
    """
    try:
        content = json.loads((path / MANIFEST).read_bytes())
        is_current = (
            content[FORMAT_KEY] == FORMAT
            and tuple(content["token_shapes"]) == TOKEN_SHAPES
            and content["shipped_weights"] == shipped_weights_checksum()
        )
        return not is_current and not content.get("customised")
    except (OSError, ValueError, KeyError, TypeError):
        return not path.exists()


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
        if self.path.parent == (cache_path() / "bundles").absolute():
            self._require_current()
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
        if not self.manifest.has_token_head:
            raise Error(f"the bundle {self.path} holds the paper's model, which has no tokens")
        return Reader(self.path, self.manifest.card)

    @cached_property
    def paper(self) -> PaperJudge:
        on_gpu = self.manifest.target not in ONNX_RUNTIME_TARGETS
        return PaperJudge(self.path, self.manifest.card, on_gpu=on_gpu)

    def noun_embeddings(self, names: Sequence[str]) -> Floats:
        """[len(names), E] for a detector that finds any noun. Only a new name is slow."""
        if not self.manifest.finds_any_noun:
            raise Error(
                f"this bundle's classes are fixed; for any noun: {BUILD_COMMAND} --preset open"
            )
        return self._nouns.embeddings(names)

    @cached_property
    def _nouns(self) -> NounReader:
        return NounReader(self.path, self.manifest.labels)

    def _require_current(self) -> None:
        """An upgrade must not leave a default bundle with the old head."""
        manifest = self.manifest
        if manifest.shipped_weights not in (None, shipped_weights_checksum()):
            flags = " with its flags" if manifest.customised else ""
            raise Error(
                f"the bundle {self.path} has other weights than this saytrack ships; rebuild it"
                f"{flags}: {BUILD_COMMAND} --preset {manifest.preset} --target {manifest.target}"
            )

    def _gate_once(self, engines: Engines) -> None:
        """Engines built with no GPU have never run. A pass is kept in this machine's cache."""
        record = cache_path() / "gates" / f"{platform.node()}-{self.manifest.checksum}.json"
        if not record.exists():
            measures = run_gate(engines, Reference.load(self.path), self.manifest)
            with suppress(OSError):  # with a read-only cache, the gate runs on every load
                record.parent.mkdir(parents=True, exist_ok=True)
                record.write_text(json.dumps(measures))
