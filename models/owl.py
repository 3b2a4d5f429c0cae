"""OWL-ViT (Minderer et al., 2022), cut so that the nouns to look for are an input.

K nouns, L word pieces, E the width of an embedding. The weights and layers are those of
`transformers`.
"""

from typing import cast

import torch
from torch import Tensor, nn
from transformers import OwlViTForObjectDetection

from saytrack.models.detector_ends import Colours, normaliser, planes, with_no_object

DEFAULT_NOUN_DETECTOR = "google/owlvit-base-patch32"
CLIP_COLOURS = Colours((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
LATER_WORD = -1e4


class NounDetector(nn.Module):
    """`image` and `nouns` [K, E + 1] -> `logits` [1, patches, K + 1] and `boxes`.

    A noun is an embedding of unit length, then a number that is added to its logits.
    """

    def __init__(self, model: OwlViTForObjectDetection) -> None:
        super().__init__()
        self.side = cast(int, model.owlvit.vision_model.config.image_size)
        self.normalise = normaliser(CLIP_COLOURS)
        self.vision, self.norm = model.owlvit.vision_model, model.layer_norm
        self.class_head, self.box_head = model.class_head, model.box_head
        self.box_bias = nn.Parameter(model.box_bias)
        self.eval().requires_grad_(False)

    def forward(self, image: Tensor, nouns: Tensor) -> tuple[Tensor, Tensor]:
        vision, head = self.vision, self.class_head
        hidden = vision.pre_layernorm(vision.embeddings(self.normalise(planes(image))))
        for layer in vision.encoder.layers:
            hidden = layer(hidden, None)
        hidden = vision.post_layernorm(hidden)
        patches = self.norm(hidden[:, 1:] * hidden[:, :1])
        embeddings = head.dense0(patches)
        embeddings = embeddings / (embeddings * embeddings).sum(-1, keepdim=True).sqrt()
        similarities = embeddings @ nouns[:, :-1].T + head.logit_shift(patches)
        logits = similarities * (head.elu(head.logit_scale(patches)) + 1) + nouns[:, -1]
        return with_no_object(logits), (self.box_head(patches) + self.box_bias).sigmoid()


class NounEncoder(nn.Module):
    """`input_ids` [K, L], padded at the end -> `embeddings` [K, E] of unit length."""

    def __init__(self, model: OwlViTForObjectDetection) -> None:
        super().__init__()
        self.text, self.projection = model.owlvit.text_model, model.owlvit.text_projection
        self.eval().requires_grad_(False)

    def forward(self, input_ids: Tensor) -> Tensor:
        places = torch.arange(input_ids.shape[1])
        hidden = self.text.embeddings(input_ids, places[None])
        causal = (places[None] > places[:, None]).float() * LATER_WORD
        for layer in self.text.encoder.layers:
            hidden = layer(hidden, causal)
        ends = places == input_ids.argmax(1, keepdim=True)  # the end mark has the greatest number
        pooled = self.text.final_layer_norm((hidden * ends[..., None]).sum(1))
        return nn.functional.normalize(self.projection(pooled), dim=-1)
