"""A preset from its models to FP32 ONNX graphs. The only part of a build that needs torch."""

from collections.abc import Callable
from pathlib import Path

import torch

from saytrack.export.detector_graphs import DEFAULT_DETECTORS, export_detector
from saytrack.export.head_graphs import ExportedHead, export_head
from saytrack.export.onnx_files import save_graph
from saytrack.export.options import BuildOptions
from saytrack.export.paper_graphs import export_paper
from saytrack.export.terms import detector_terms
from saytrack.export.tracing import quiet_libraries
from saytrack.models.head import SHIPPED_WEIGHTS, read_header, weights_path
from saytrack.runtime.errors import Error, load
from saytrack.runtime.manifest import TOKEN_HEAD, Manifest, Source, shipped_weights_checksum

# The `design` in a weights file's header -> what writes that head's files into a bundle.
# Only a TOKEN_HEAD has its graphs converted, built into engines and gated; others stay as written.
HEAD_DESIGNS: dict[str, Callable[[Path, Path], ExportedHead]] = {
    TOKEN_HEAD: export_head,
    "paper": export_paper,
}


@torch.no_grad()
def export_graphs(folder: Path, options: BuildOptions, target: str) -> Manifest:
    """Write the detector and the head, and return the manifest that describes them."""
    weights = weights_path(options.weights)
    name = options.detector or DEFAULT_DETECTORS[options.preset]
    with quiet_libraries():
        if not weights.is_file():
            choices = f"{', '.join(SHIPPED_WEIGHTS)} or a file from `saytrack train`"
            raise Error(f"cannot load the head {weights}: --weights takes {choices}")
        design = load("head", weights, lambda: read_header(weights)).get("design", TOKEN_HEAD)
        if design not in HEAD_DESIGNS:
            raise Error(f"the head {weights} is of the design {design!r}, which has no export")
        detector = load("detector", name, lambda: export_detector(folder, name, options, target))
        save_graph(detector.model, folder, "detector")
        head = HEAD_DESIGNS[design](folder, weights)
        terms = detector.terms or detector_terms(name)
    is_shipped = weights in map(weights_path, SHIPPED_WEIGHTS)
    return Manifest(
        preset=options.preset,
        target="onnx",
        precision="fp32",
        labels=detector.labels,
        input_sizes=detector.input_sizes,
        queries=detector.queries,
        confidence=options.confidence or detector.family.confidence,
        backbone=detector.backbone,
        head_width=head.width,
        head_heads=head.heads,
        card=head.card,
        sources=(Source("detector", name, terms), *head.sources),
        family=detector.family.name,
        duplicate_overlap=detector.family.duplicate_overlap,
        head_design=design,
        shipped_weights=shipped_weights_checksum() if is_shipped else None,
    )
