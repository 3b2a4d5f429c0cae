"""What `--detector` names, as a graph: a model of `transformers`, or an ONNX file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoModelForObjectDetection,
    AutoTokenizer,
    OwlViTForObjectDetection,
)
from transformers.image_processing_base import ImageProcessingMixin

from saytrack.export.class_names import Names, choose_names
from saytrack.export.head_graphs import HalfTable
from saytrack.export.onnx_detectors import RT_DETR, USUAL_SIDE, USUAL_STRIDE, read_onnx_detector
from saytrack.export.onnx_files import save_graph
from saytrack.export.options import BuildOptions
from saytrack.export.tracing import trace
from saytrack.export.wrapping import DetectorGraph, Family, folded, sample_outputs, wrapped
from saytrack.models import detector as detr
from saytrack.models.coco import COCO_NAMES
from saytrack.models.detector_ends import IMAGENET, Colours, Queries, Stretch
from saytrack.models.owl import DEFAULT_NOUN_DETECTOR, NounDetector, NounEncoder
from saytrack.runtime.engines import NOUNS, Size
from saytrack.runtime.errors import Error
from saytrack.runtime.manifest import Confidence
from saytrack.runtime.nouns import NOUN_TOKENIZER, NounReader, as_input

DETR = Family("DETR", Confidence(**detr.CONFIDENCE), 0.8)
OWL_VIT = Family("OWL-ViT", Confidence(0.08, 0.12, 0.15), 0.5)
REAL_TIME_KINDS = {"rt_detr": "RT-DETR", "rt_detr_v2": "RT-DETRv2", "d_fine": "D-FINE"}
DEFAULT_DETECTORS = {"road": detr.DEFAULT_DETECTOR, "open": DEFAULT_NOUN_DETECTOR}
OUTPUTS = ["logits", "boxes"]


def export_detector(folder: Path, name: str, options: BuildOptions, target: str) -> DetectorGraph:
    """The graph is not yet saved. Whatever else the detector needs is put in the folder."""
    is_file = Path(name).suffix.lower() == ".onnx" and not Path(name).is_dir()
    if not is_file and (Path(name).is_file() or Path(name).suffix in (".pt", ".pth", ".engine")):
        raise Error("name its folder, or export it to ONNX with its own library")
    kind = "file" if is_file else AutoConfig.from_pretrained(name).model_type
    if (kind == "owlvit") != (options.preset == "open"):
        raise Error("--preset open takes OWL-ViT, by hub name or folder, and no other preset does")
    if kind == "owlvit":
        return owl_vit(folder, name, options.input_size)
    if is_file:
        return read_onnx_detector(Path(name), options.labels, options.input_size)
    if kind != "detr" and kind not in REAL_TIME_KINDS:
        raise Error(f"it is a {kind} model, not DETR, {', '.join(REAL_TIME_KINDS.values())}")
    model = detr.load_whole(AutoModelForObjectDetection, name)
    own = {int(number): label for number, label in model.config.id2label.items()}
    names = choose_names(len(own), own, options.labels)
    if kind != "detr":
        return real_time_detr(model, name, names, options.input_size)
    detector = detr.Detector(model, names)
    graph = trace(detector, {"image": torch.zeros(1, 96, 160, 3, dtype=torch.uint8)}, OUTPUTS)
    usual = detr.INPUT_SIZES if target == "cpu" else detr.GPU_INPUT_SIZES
    sizes = (options.input_size,) if options.input_size else usual
    found = DetectorGraph(graph, DETR, detector.labels, sizes, detector.queries)
    return replace(found, backbone=detector.fingerprint)


class LogitsAndBoxes(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.model(pixel_values=pixels)
        return outputs.logits, outputs.pred_boxes


def preprocessing(name: str) -> tuple[Size, Colours]:
    """As its image processor has them. A folder with none gets those of the published models."""
    settings: dict[str, Any] = {}
    if not Path(name).is_dir() or any(Path(name).glob("*processor_config.json")):
        settings, _ = ImageProcessingMixin.get_image_processor_dict(name)
    sides = settings.get("size") or {}
    width, height = (
        sides.get(x) or sides.get(f"max_{x}") or USUAL_SIDE for x in ("width", "height")
    )
    mean = settings.get("image_mean", IMAGENET.mean)
    deviation = settings.get("image_std", IMAGENET.deviation)
    return (width, height), Colours(mean, deviation) if settings.get("do_normalize") else Colours()


def real_time_detr(model: Any, name: str, names: Names, asked: Size | None) -> DetectorGraph:
    """They are trained on images that are stretched to one size, so they get only that one."""
    usual, colours = preprocessing(name)
    size = asked or usual
    if any(side % USUAL_STRIDE for side in size):
        raise Error(f"each side of its input must be a multiple of {USUAL_STRIDE}")
    model.config.anchor_image_size = None  # or it would keep the anchors of that size
    pixels = torch.zeros(1, 3, size[1], size[0])
    network = folded(trace(LogitsAndBoxes(model), {"pixels": pixels}, OUTPUTS))
    outputs = sample_outputs(network, size)
    graph, queries = wrapped(Stretch(colours), network, Queries(list(names)), outputs, size)
    family = replace(RT_DETR, name=REAL_TIME_KINDS[model.config.model_type])
    return DetectorGraph(graph, family, tuple(names.values()), (size,), queries)


def owl_vit(folder: Path, name: str, asked: Size | None) -> DetectorGraph:
    model = detr.load_whole(OwlViTForObjectDetection, name)
    detector, encoder = NounDetector(model), NounEncoder(model)
    size = (detector.side, detector.side)
    if asked not in (None, size):
        raise Error("it finds good boxes only at {}x{}; leave out --input-size".format(*size))

    tokenizer = AutoTokenizer.from_pretrained(name).backend_tokenizer
    tokenizer.enable_truncation(model.config.text_config.max_position_embeddings)
    tokenizer.enable_padding(pad_id=0)
    tokenizer.save(str(folder / NOUN_TOKENIZER))
    table: Any = encoder.text.embeddings
    table.token_embedding = HalfTable(table.token_embedding.weight)
    ids = torch.ones(3, 5, dtype=torch.int64)
    axes = {"input_ids": {0: "K", 1: "L"}, "embeddings": {0: "K"}}
    save_graph(trace(encoder, {"input_ids": ids}, ["embeddings"], **axes), folder, "noun_text")
    nouns = as_input(NounReader(folder).embeddings(COCO_NAMES))
    np.save(folder / NOUNS, nouns)

    image = torch.zeros(1, *size, 3, dtype=torch.uint8)
    graph = trace(detector, {"image": image, "nouns": torch.tensor(nouns)}, OUTPUTS, image={})
    return DetectorGraph(graph, OWL_VIT, COCO_NAMES, (size,), len(detector.box_bias))
