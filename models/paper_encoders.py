"""The frozen encoders of the MEX paper's model, chosen by hub name or folder.

B images, S sentences, L word pieces, C and E the widths of the two encoders.
"""

from math import isqrt
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d, normalize
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

from saytrack.models.language import masked_mean
from saytrack.models.paper import GRID, WORDS

MAX_PIECES = 32  # of a sentence
CAUSAL_TOWERS = ("clip", "owl")  # only their last piece has read the whole sentence


class ImageEncoder(nn.Module):
    """RGB bytes [B, size, size, 3] -> features [B, GRID * GRID, C]."""

    mean: Tensor
    deviation: Tensor
    pooling: Tensor  # [GRID * GRID, the network's own cells]

    def __init__(self, network: nn.Module, size: int, mean: Any, deviation: Any) -> None:
        super().__init__()
        self.network, self.size = network.eval().requires_grad_(False), size
        self.register_buffer("mean", 255 * torch.tensor(mean))
        self.register_buffer("deviation", 255 * torch.tensor(deviation))
        _, cells, self.width = self._cells(torch.zeros(1, size, size, 3)).shape
        # As a matrix, since ONNX has no adaptive pooling from 7 cells to 4.
        one_axis = adaptive_avg_pool1d(torch.eye(isqrt(cells)), GRID).T.contiguous()
        self.register_buffer("pooling", torch.kron(one_axis, one_axis))

    @classmethod
    def load(cls, name: str) -> "ImageEncoder":
        network = AutoModel.from_pretrained(name, dtype=torch.float32)
        network = getattr(network, "vision_model", network)
        processor = AutoImageProcessor.from_pretrained(name)
        if timm := getattr(processor, "data_config", None):
            return cls(network, timm["input_size"][-1], timm["mean"], timm["std"])
        sides = getattr(processor, "crop_size", None) or processor.size
        size = sides.get("height") or sides["shortest_edge"]
        return cls(network, size, processor.image_mean, processor.image_std)

    def _cells(self, images: Tensor) -> Tensor:
        pixels = ((images.float() - self.mean) / self.deviation).permute(0, 3, 1, 2)
        states: Tensor = self.network(pixel_values=pixels).last_hidden_state
        if states.ndim == 3:  # class and register tokens come before the square of patches
            return states[:, -(isqrt(int(states.shape[1])) ** 2) :]
        channels_first = states.shape[2] == states.shape[3]
        return (states.permute(0, 2, 3, 1) if channels_first else states).flatten(1, 2)

    def forward(self, images: Tensor) -> Tensor:
        return self.pooling @ self._cells(images)


class TextEncoder(nn.Module):
    """Word pieces and their mask, both [S, L] -> words, their mask, and sentence vectors [S, E].

    As in the paper's figure 2, the words are cut to `WORDS` and the sentence's vector is not.
    """

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network.eval().requires_grad_(False)
        self.width: int = network.config.hidden_size
        self.max_pieces: int = min(MAX_PIECES, network.config.max_position_embeddings)
        self.is_causal = network.config.model_type.startswith(CAUSAL_TOWERS)

    @classmethod
    def load(cls, name: str) -> "TextEncoder":
        network = AutoModel.from_pretrained(name, dtype=torch.float32, attn_implementation="eager")
        return cls(getattr(network, "text_model", network))

    def forward(self, pieces: Tensor, piece_mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        states = self.network(input_ids=pieces, attention_mask=piece_mask.long()).last_hidden_state
        is_last = (piece_mask.cumsum(1) == piece_mask.sum(1, keepdim=True)) * piece_mask
        embeddings = masked_mean(states, is_last if self.is_causal else piece_mask)
        return states[:, :WORDS], piece_mask[:, :WORDS], normalize(embeddings, dim=-1)


def load_tokenizer(name: str) -> Tokenizer:
    """One that neither pads nor cuts."""
    tokenizer: Tokenizer = AutoTokenizer.from_pretrained(name).backend_tokenizer
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer
