"""From FP32 graphs to a gated bundle, in one precision or in the fastest of several."""

import shutil
import statistics
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from saytrack.export.isolated import isolated
from saytrack.export.options import BuildOptions
from saytrack.export.precision import convert
from saytrack.export.progress import announce
from saytrack.export.tensorrt_builder import build_engines
from saytrack.runtime.bundle import open_engines
from saytrack.runtime.engines import Engines, Pixels
from saytrack.runtime.errors import Error
from saytrack.runtime.gate import Reference, gate_floors, run_gate
from saytrack.runtime.manifest import ONNX_RUNTIME_TARGETS, Manifest
from saytrack.runtime.onnx_engines import OnnxEngines

WARM_UP_SECONDS = 2.0  # an idle GPU, and a Jetson's most of all, takes a while to raise its clocks
TIMED_FRAMES = 50


def time_detector(engines: Engines, image: Pixels) -> float:
    """The median, in milliseconds."""

    def seconds() -> float:
        start = perf_counter()
        engines.detect(image)
        return perf_counter() - start

    warmed = seconds()
    while warmed < WARM_UP_SECONDS:
        warmed += seconds()
    return round(1e3 * statistics.median(seconds() for _ in range(TIMED_FRAMES)), 3)


def try_on_device(folder: Path, manifest: Manifest) -> Manifest:
    engines, reference = open_engines(folder, manifest), Reference.load(folder)
    measures = run_gate(engines, reference, manifest)
    trial = {"detect_ms": time_detector(engines, reference.detector[0].image)}
    return replace(
        manifest, accuracy={"tensorrt": measures}, candidates={manifest.precision: trial}
    )


def build_candidate(
    folder: Path, manifest: Manifest, precision: str, options: BuildOptions
) -> Manifest:
    """The gate runs the engines if they are for this device, and otherwise their graphs."""
    if precision != manifest.precision:
        announce(f"Converting to {precision}")
        manifest = replace(manifest, precision=precision)
        manifest = convert(folder, manifest, options.calib, options.calib_method)
    if manifest.target not in ONNX_RUNTIME_TARGETS:
        gate_floors(Reference.load(folder).detector, manifest)  # refuses before the slow work
        announce(f"Building {precision} engines")
        manifest = isolated(build_engines, folder, manifest)
    announce("Checking accuracy")
    if manifest.target == "cuda":
        return isolated(try_on_device, folder, manifest)
    measures = run_gate(OnnxEngines(folder), Reference.load(folder), manifest)
    return replace(manifest, accuracy={"onnxruntime": measures})


def build_fastest(
    folder: Path, manifest: Manifest, precisions: tuple[str, ...], options: BuildOptions
) -> Manifest:
    """Leave the fastest precision that passes in the folder. Only it and one other are on disk.

    The CPU's come fastest first, so they are not timed.
    """
    if len(precisions) == 1:
        return build_candidate(folder, manifest, *precisions, options)
    trials: dict[str, dict[str, Any]] = {}
    best: Manifest | None = None
    with TemporaryDirectory(dir=folder.parent) as scratch:
        kept, trying = Path(scratch, "kept"), Path(scratch, "trying")
        for precision in precisions:
            shutil.rmtree(trying, ignore_errors=True)
            if precision == precisions[-1]:
                folder.rename(trying)
            else:
                shutil.copytree(folder, trying)
            try:
                built = build_candidate(trying, manifest, precision, options)
            except Error as error:
                announce(f"Leaving {precision} out: {error}")
                trials[precision] = {"failure": str(error)}
                continue
            trials |= built.candidates
            if best is None or trials[precision]["detect_ms"] < trials[best.precision]["detect_ms"]:
                best = built
                shutil.rmtree(kept, ignore_errors=True)
                trying.rename(kept)
            if manifest.target == "cpu":
                break
        if best is None:
            causes = "; ".join(f"{name}: {trial['failure']}" for name, trial in trials.items())
            raise Error(f"no precision works on this device. {causes}")
        shutil.rmtree(folder, ignore_errors=True)
        kept.rename(folder)
    return replace(best, candidates=trials)
