"""DETR (Carion et al., 2020) as one graph from RGB bytes to logits and boxes.

H x W pixels, Q queries, C classes. The weights and layers are those of `transformers`; the
forward pass here leaves out its padding masks, which a single stretched image does not need.
"""

import hashlib
import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DetrForObjectDetection

from saytrack.models.coco import ANNOTATED_COCO_IDS, COCO_NAMES
from saytrack.models.detector_ends import IMAGENET, normaliser, planes

DEFAULT_DETECTOR = "facebook/detr-resnet-50"

# Thresholds on 1 - P(no object): below `low` a box is dropped, from `high` it is matched first,
# and from `birth` it starts a track.
CONFIDENCE = {"low": 0.9, "high": 0.97, "birth": 0.98}

# Wide, 16:9, 4:3 and portrait: multiples of the backbone's stride, at about one pixel budget.
INPUT_SIZES = ((1056, 320), (768, 448), (672, 512), (448, 768))
# The same shapes within 50 GFLOP: half of a GTX 1650's FP32 peak at 30 frames a second.
GPU_INPUT_SIZES = ((896, 288), (672, 384), (576, 448), (384, 672))


def load_whole(kind: Any, name: str) -> Any:
    """From a hub name or a folder. Raises ValueError if the weights lack a part."""
    model, report = kind.from_pretrained(
        name, attn_implementation="eager", dtype=torch.float32, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    return model


@torch.no_grad()
def fold_batch_norms(backbone: nn.Module) -> None:
    """Merge each frozen batch norm into the convolution that is registered just before it."""
    for parent in list(backbone.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and hasattr(norm, "running_var"):
                state = norm.state_dict()
                scale = state["weight"] * (state["running_var"] + 1e-5).rsqrt()
                offset = -state["running_mean"] + (0 if conv.bias is None else conv.bias)
                conv.weight = nn.Parameter(conv.weight * scale[:, None, None, None])
                conv.bias = nn.Parameter(state["bias"] + offset * scale)
                setattr(parent, name, nn.Identity())


def sine_positions(rows: int, columns: int, width: int) -> Tensor:
    """DETR's position code of a feature map, [1, rows * columns, width]: rows, then columns."""
    steps = torch.arange(width // 2)
    frequencies = 2 * math.pi / 10000 ** (2 * (steps // 2) / (width // 2))
    phases = (steps % 2) * (math.pi / 2)  # every second sine is a cosine
    silent = torch.zeros(width // 2)

    def code(count: int) -> Tensor:
        places = (torch.arange(count).float() + 1) / count
        return (places[:, None] * frequencies + phases).sin()

    down, across = code(rows), code(columns)
    down = torch.cat([down, down * silent], 1)
    across = torch.cat([across * silent, across], 1)
    return (down[:, None] + across[None]).reshape(1, -1, width)


class Detector(nn.Module):
    """`image` uint8 [1, H, W, 3] -> `logits` [1, Q, C + 1] and `boxes` [1, Q, 4].

    It takes over the model's layers and changes them. `fingerprint` identifies the backbone's
    weights, which INT8 ranges belong to. `names` has the classes to keep, by their number; the
    default is all of them.
    """

    def __init__(
        self, model: DetrForObjectDetection, names: Mapping[int, str] | None = None
    ) -> None:
        super().__init__()
        config, detr = model.config, model.model
        if config.position_embedding_type != "sine":
            raise ValueError("only DETR with sine position embeddings is supported")
        names = names or {int(index): name for index, name in (config.id2label or {}).items()}
        self.labels = tuple(names.values())
        self.queries: int = config.num_queries
        self.width: int = config.d_model

        self.backbone = detr.backbone.model
        digest = hashlib.sha256()
        for module in self.backbone.modules():
            if isinstance(module, nn.Conv2d):
                digest.update(module.weight.detach().numpy().tobytes())
        self.fingerprint = digest.hexdigest()
        fold_batch_norms(self.backbone)

        self.projection = detr.input_projection
        self.encoder = detr.encoder.layers
        self.decoder = detr.decoder.layers
        self.decoder_norm = detr.decoder.layernorm
        self.query_positions = nn.Parameter(detr.query_position_embeddings.weight[None])
        self.box_head = model.bbox_predictor
        columns = [*names, config.num_labels]
        self.class_head = nn.Linear(self.width, len(columns))
        self.class_head.weight = nn.Parameter(model.class_labels_classifier.weight[columns])
        self.class_head.bias = nn.Parameter(model.class_labels_classifier.bias[columns])
        self.normalise = normaliser(IMAGENET)
        self.eval().requires_grad_(False)

    @classmethod
    def load(cls) -> "Detector":
        """The default one."""
        names = dict(zip(ANNOTATED_COCO_IDS, COCO_NAMES, strict=True))
        return cls(load_whole(DetrForObjectDetection, DEFAULT_DETECTOR), names)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.backbone(self.normalise(planes(image)))
        features = self.projection(getattr(maps, "feature_maps", maps)[-1])
        positions = sine_positions(features.shape[2], features.shape[3], self.width)
        memory = features.reshape(1, self.width, -1).transpose(1, 2)
        for layer in self.encoder:
            memory = layer(memory, None, spatial_position_embeddings=positions)
        objects = torch.zeros(1, self.queries, self.width)
        for layer in self.decoder:
            objects = layer(
                objects,
                spatial_position_embeddings=positions,
                object_queries_position_embeddings=self.query_positions,
                encoder_hidden_states=memory,
            )
        objects = self.decoder_norm(objects)
        return self.class_head(objects), self.box_head(objects).sigmoid()
