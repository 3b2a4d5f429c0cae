"""Which of a bundle's FP32 graphs become what, for each target and precision."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from saytrack.calib.equalise import apply_gains
from saytrack.calib.linear import fit_input_gains, large_linear_layers
from saytrack.calib.overflow import LARGEST_HALF, Peaks, measure_peaks, overflowing
from saytrack.calib.probe import Feed, image_feeds, progress
from saytrack.calib.ranges import Recipe, default_recipe, default_terms, detector_input
from saytrack.calib.search import fit_recipe, spread
from saytrack.export.fp16 import convert_to_fp16
from saytrack.export.int8 import (
    integer_tensors,
    quantise_for_cpu,
    quantise_for_tensorrt,
    quantise_transformer_for_cpu,
)
from saytrack.export.onnx_files import load_graph, save_graph
from saytrack.export.reference import calibration_frames
from saytrack.export.sample import sample_video
from saytrack.export.terms import OWN_TERMS, SAMPLE_TERMS
from saytrack.runtime.engines import Pixels
from saytrack.runtime.errors import Error
from saytrack.runtime.gate import Reference
from saytrack.runtime.manifest import Manifest, Source
from saytrack.runtime.onnx_engines import OnnxEngines, stored_inputs

PEAK_FRAMES = 8
GAIN_FRAMES = 6


def convert(folder: Path, manifest: Manifest, calib: Path | None, method: str = "auto") -> Manifest:
    """Rewrite the graphs for the manifest's target and precision. `text` and `fusion` stay FP32."""
    detector = load_graph(folder, "detector")
    recipe, record = None, dict[str, Any]()
    if manifest.precision == "int8":
        if manifest.backbone:
            recipe, record["int8"] = choose_recipe(detector, manifest, calib, method)
        else:
            record["int8"] = convert_transformer(detector, folder, manifest, calib)
        name = record["int8"]["source"]
        terms = OWN_TERMS if calib else default_terms() if recipe else SAMPLE_TERMS
        manifest = manifest.with_source(Source("INT8 ranges", name, terms))
    if manifest.target != "cpu":
        reference = Reference.load(folder)
        images = (case.image for case in reference.detector)
        feeds = spread(detector_feeds(folder, images), PEAK_FRAMES)
        record["fp16"] = {"detector": convert_detector(detector, recipe, feeds, manifest.target)}
        if manifest.has_token_head:
            record["fp16"] |= convert_head(folder, reference, manifest.target)
    elif recipe:
        quantise_for_cpu(detector, recipe)
    save_graph(detector, folder, "detector")
    return replace(manifest, calibration=record)


def detector_feeds(folder: Path, images: Iterable[Pixels]) -> list[Feed]:
    others = stored_inputs(folder)
    return [feed | others for feed in image_feeds(images)]


def convert_transformer(
    detector: onnx.ModelProto, folder: Path, manifest: Manifest, calib: Path | None
) -> dict[str, Any]:
    """The only INT8 for a detector that is not DETR."""
    if manifest.target != "cpu" or not large_linear_layers(detector.graph):
        where = "the CPU" if manifest.target == "cpu" else "TensorRT"
        raise Error(f"saytrack has no INT8 recipe for {manifest.family} on {where}")
    path = calib or sample_video()
    frames, gap = calibration_frames(path)
    images = (detector_input(frame, manifest.input_sizes) for frame in frames)
    feeds = spread(detector_feeds(folder, images), GAIN_FRAMES)
    quantise_transformer_for_cpu(detector, fit_input_gains(detector, feeds))
    record = {"source": path.resolve().name, "frames": len(feeds), "frames_from_gate": gap}
    return record | {"method": "dynamic"}


def choose_recipe(
    detector: onnx.ModelProto, manifest: Manifest, calib: Path | None, method: str
) -> tuple[Recipe, dict[str, Any]]:
    cpu = manifest.target == "cpu"
    record: dict[str, Any] = {"source": "default"}
    if calib:
        frames, gap = calibration_frames(calib)
        feeds = image_feeds(detector_input(frame, manifest.input_sizes) for frame in frames)
        quantise = quantise_for_cpu if cpu else quantise_for_tensorrt
        recipe = fit_recipe(detector, feeds, method, quantise, cpu=cpu)
        record = {"source": calib.resolve().name, "frames": len(feeds), "frames_from_gate": gap}
    else:
        recipe = default_recipe(manifest.backbone, cpu=cpu)
    return recipe, record | {"method": recipe.method, "kept": list(recipe.kept)}


def convert_detector(
    detector: onnx.ModelProto, recipe: Recipe | None, feeds: list[Feed], target: str
) -> dict[str, Any]:
    if recipe:
        apply_gains(detector, recipe.gains)
    peaks = measure_peaks(detector, progress(feeds, "FP16 headroom"))
    integers = set()
    if recipe:
        integers = integer_tensors(detector.graph, recipe)
        quantise_for_tensorrt(detector, recipe)
        # Opset 17 quantises only FP32 tensors, so that is the type around the INT8 layers.
        integers |= {x.output[0] for x in detector.graph.node if x.op_type.endswith("izeLinear")}
    return convert_safely(detector, "detector", peaks, target, exact=integers)


def convert_head(folder: Path, reference: Reference, target: str) -> dict[str, Any]:
    """The tensors around the MEX kernel become FP16 too, unless one of them would overflow."""
    assert reference.prompts
    engines = OnnxEngines(folder)
    feeds: list[Feed] = [
        engines.head_tensors(*case[:3], reference.prompts) for case in reference.head
    ]
    graphs = {name: load_graph(folder, name) for name in ("encoder", "scorer")}
    peaks = {name: measure_peaks(graph, feeds) for name, graph in graphs.items()}
    ends = {"fused", *(each.name for each in graphs["encoder"].graph.output)}
    if any(ends & overflowing(each) for each in peaks.values()):
        ends = set()
    record = {
        name: convert_safely(graph, name, peaks[name], target, half_ends=ends)
        for name, graph in graphs.items()
    }
    for name, graph in graphs.items():
        save_graph(graph, folder, name)
    return record


def convert_safely(
    model: onnx.ModelProto,
    name: str,
    peaks: Peaks,
    target: str,
    exact: Collection[str] = (),
    half_ends: Collection[str] = (),
) -> dict[str, Any]:
    """To FP16, but for the nodes that read or write a tensor that is too large for it."""
    large = overflowing(peaks)
    exact = set(exact)
    for node in model.graph.node:
        if touched := large.intersection((*node.input, *node.output)):
            exact.update(node.output)
            if target == "rtx-sm75" and node.op_type in ("MatMul", "Gemm"):
                raise Error(
                    f"the {name}'s tensor {min(touched)} reaches {peaks[min(touched)]:.3g}, too "
                    f"much for FP16, and {target} has no FP32 product; build with --target cuda"
                )
    halves = convert_to_fp16(model, exact, half_ends)
    largest = max(sorted(halves & peaks.keys()), key=peaks.__getitem__)
    headroom = round(LARGEST_HALF / peaks[largest], 1)
    return {"headroom": headroom, "largest": largest, "kept_in_fp32": sorted(large)}
