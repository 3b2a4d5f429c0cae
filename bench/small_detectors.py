"""Small RT-DETR and D-FINE models with random weights, and their library's own post-processing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForObjectDetection, RTDetrImageProcessor

from saytrack.export.tracing import quiet_libraries
from saytrack.models.coco import COCO_NAMES
from saytrack.runtime.engines import Floats, Pixels, Size
from saytrack.runtime.native.binding import resize

SIZE = (192, 128)
QUERIES = 30
RESNET = {"model_type": "rt_detr_resnet", "embedding_size": 16, "hidden_sizes": [16, 16, 32, 32]}
HGNET = {
    "model_type": "hgnet_v2",
    "hidden_sizes": [16, 16, 32, 32],
    "stem_channels": [3, 8, 16],
    "stage_in_channels": [16, 16, 16, 32],
    "stage_mid_channels": [8, 8, 8, 8],
    "stage_out_channels": [16, 16, 32, 32],
    "stage_num_blocks": [1, 1, 1, 1],
    "stage_numb_of_layers": [2, 2, 2, 2],
    "use_learnable_affine_block": True,
}


class Found(NamedTuple):
    boxes: Floats  # corners, in pixels
    scores: Floats
    names: list[str]


class Export(NamedTuple):
    path: Path  # for --detector
    find: Callable[[Pixels, float], Found]  # by the library, in an RGB image, from that score up


@torch.no_grad()
def awaken(model: nn.Module, frames: list[Pixels], size: Size) -> None:
    """Random layers fade every image to the same output, unless their norms have seen images."""
    norms = [layer for layer in model.eval().modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1
    model(torch.tensor(np.stack([resize(x, size) for x in frames])).permute(0, 3, 1, 2) / 255)
    model.eval()


class Deployment(nn.Module):
    """The interface of the ONNX files that the authors' repositories export."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        outputs = self.model(images)
        centres, sides = outputs.pred_boxes.split(2, -1)
        corners = (
            torch.cat([centres - sides / 2, centres + sides / 2], -1) * sizes.repeat(1, 2)[:, None]
        )
        scores, places = outputs.logits.sigmoid().flatten(1).topk(QUERIES)
        queries = places // len(COCO_NAMES)
        boxes = corners.gather(1, queries[..., None].repeat(1, 1, 4))
        return places - queries * len(COCO_NAMES), boxes, scores


def small_model(kind: str) -> Any:
    backbone = HGNET if kind == "d_fine" else RESNET
    config = AutoConfig.for_model(
        kind,
        backbone_config=backbone | {"depths": [1, 1, 1, 1], "out_indices": [2, 3, 4]},
        id2label=dict(enumerate(COCO_NAMES)),
        encoder_in_channels=[16, 32, 32],
        decoder_in_channels=[32, 32, 32],
        num_queries=QUERIES,
        decoder_layers=2,
        freeze_backbone_batch_norms=False,
        **dict.fromkeys(
            ("d_model", "encoder_hidden_dim", "encoder_ffn_dim", "decoder_ffn_dim"), 32
        ),
        **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads"), 2),
    )
    model = AutoModelForObjectDetection.from_config(config)
    for layer in model.modules():  # many start at zero, which would hide their paths
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.7 * layer.in_features**-0.5)
    return model


def real_time_detr(kind: str, folder: Path, frames: list[Pixels], deploy: bool = False) -> Export:
    """A folder as `save_pretrained` writes it, or with `deploy` an ONNX file."""
    path = folder / ("model.onnx" if deploy else "model")
    with quiet_libraries():
        model = small_model(kind)
        awaken(model, frames, SIZE)
        processor: Any = RTDetrImageProcessor(size={"width": SIZE[0], "height": SIZE[1]})
        if deploy:
            torch.onnx.export(
                Deployment(model).eval(),
                (torch.zeros(2, 3, SIZE[1], SIZE[0]), torch.tensor([SIZE, SIZE])),
                path,
                input_names=["images", "orig_target_sizes"],
                output_names=["labels", "boxes", "scores"],
                dynamic_axes={"images": {0: "N"}, "orig_target_sizes": {0: "N"}},
                opset_version=16,
                dynamo=False,
            )
        else:
            model.save_pretrained(path)
            processor.save_pretrained(path)

    @torch.no_grad()
    def find(image: Pixels, floor: float) -> Found:
        outputs = model(**processor(image, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, floor, [image.shape[:2]])
        names = [COCO_NAMES[number] for number in found["labels"]]
        return Found(found["boxes"].numpy(), found["scores"].numpy(), names)

    return Export(path, find)
