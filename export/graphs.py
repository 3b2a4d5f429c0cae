"""The `road` preset from torch to FP32 ONNX graphs. The only part of a build that needs torch."""

from pathlib import Path

import torch

from saytrack.export.head_graphs import export_head
from saytrack.export.onnx_files import save_graph
from saytrack.export.tracing import load, quiet_libraries, trace
from saytrack.models import detector as detr
from saytrack.runtime.engines import Size
from saytrack.runtime.manifest import Confidence, Manifest, Source

KNOWN_TERMS = {detr.DEFAULT_DETECTOR: detr.DEFAULT_DETECTOR_TERMS}


def export_road(
    folder: Path, detector_name: str | None, weights: Path | None, input_sizes: tuple[Size, ...]
) -> Manifest:
    """Write the five graphs and the tokenizer, and return the manifest that describes them."""
    detector_name = detector_name or detr.DEFAULT_DETECTOR
    with quiet_libraries():
        head = export_head(folder, weights)
        detector = load("detector", detector_name, lambda: detr.Detector.load(detector_name))
        image = torch.zeros(1, 96, 160, 3, dtype=torch.uint8)
        save_graph(trace(detector, {"image": image}, ["logits", "boxes"]), folder, "detector")

    unknown = "see its model card"
    return Manifest(
        preset="road",
        target="onnx",
        precision="fp32",
        labels=detector.labels,
        input_sizes=input_sizes,
        queries=detector.queries,
        confidence=Confidence(**detr.CONFIDENCE),
        backbone=detector.fingerprint,
        head_width=head.width,
        head_heads=head.heads,
        card=head.card,
        sources=(
            Source("detector", detector_name, KNOWN_TERMS.get(detector_name, unknown)),
            *head.sources,
        ),
    )
