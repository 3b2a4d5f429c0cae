"""The trained part of the model of Tran et al., "MEX: Memory-efficient Approach to RMOT".

    frame, crops -> `ImageEncoder` -> `ViewEncoder` -----+
                                                         +-> fusion -> `Scorer` -> logits
    sentences ----> `TextEncoder` --> `PromptEncoder` ---+

The frozen encoders are in `paper_encoders.py`. Equation 1 is `head.SimilarityCalibration`,
2 is `cascade.attention`, and 3 to 6 are in `mex.py`, whose dimension letters these are, with C and
E for the widths of the encoders. The names of arguments and results are the ONNX tensor names.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from saytrack.models.cascade import CascadeFusion, CascadeView, FrameAttention
from saytrack.models.head import WEIGHTS_FORMAT, SimilarityCalibration, read_header
from saytrack.models.mex import MexFusion

IMAGE_ENCODER = "microsoft/swinv2-tiny-patch4-window8-256"
TEXT_ENCODER = "openai/clip-vit-base-patch32"
FUSIONS = ("mex", "cascade")
GRID = 4  # an image is GRID * GRID tokens
WORDS = 20  # word pieces that reach the fusion
FOCUS = 2  # the focal loss's gamma


@dataclass(frozen=True)
class PaperConfig:
    image_encoder: str = IMAGE_ENCODER
    text_encoder: str = TEXT_ENCODER
    image_width: int = 768
    text_width: int = 512
    fusion: str = "mex"
    width: int = 256
    heads: int = 4
    calibration_sentences: int = 2


class MexView(NamedTuple):
    frame_queries: Tensor  # [F, D] or [N, F, D]
    frame_mask: Tensor  # [F] or [N, F]
    track_keys: Tensor  # [N, T, D]
    track_values: Tensor  # [N, T, D]
    track_queries: Tensor  # [N, T, D]
    track_mask: Tensor  # [N, T]


View = MexView | CascadeView  # the tracks of one moment, before any sentence


class Prompts(NamedTuple):
    word_keys: Tensor  # [S, L, D]
    word_values: Tensor  # [S, L, D]
    word_mask: Tensor  # [S, L]
    sentences: Tensor  # [S, D], unit length
    offsets: Tensor  # [S], the similarity calibration's a * p + b


def reduction(inputs: int, width: int) -> nn.Module:
    """The MLP of section IV-C, from an encoder's width to the fusion's."""
    return nn.Sequential(
        nn.LayerNorm(inputs),
        nn.Linear(inputs, width),
        nn.GELU(),
        nn.Linear(width, width),
        nn.LayerNorm(width),
    )


class MexProjections(nn.Module):
    """The f of equations 3 to 6, for the frame, [F, D] or [N, F, D], and the tracks, [N, T, D]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.frame_query, self.key, self.value, self.query = (
            nn.Linear(width, width) for _ in range(4)
        )

    def forward(self, frame: Tensor, tracks: Tensor) -> MexView:
        frame_queries = self.frame_query(frame)
        # Figure 3 adds the query to the result, and the pooling takes its mean. The weights of
        # equation 3 sum to 1, so that mean can be added to the values instead.
        values = self.value(tracks) + frame_queries.mean(-2, keepdim=True)
        return MexView(
            frame_queries,
            torch.ones_like(frame[..., 0]),
            self.key(tracks),
            values,
            self.query(tracks),
            torch.ones_like(tracks[..., 0]),
        )


class ViewEncoder(nn.Module):
    """Features of the frame, [F, C] or [N, F, C], and of the crops, [N, T, C] -> a `View`."""

    def __init__(self, config: PaperConfig, projections: nn.Module) -> None:
        super().__init__()
        self.frame = reduction(config.image_width, config.width)
        self.crop = reduction(config.image_width, config.width)
        self.positions = nn.Parameter(torch.randn(2, GRID * GRID, config.width) * 0.2)
        self.projections = projections

    def forward(self, frame_features: Tensor, crop_features: Tensor) -> View:
        frame = self.frame(frame_features) + self.positions[0]
        view: View = self.projections(frame, self.crop(crop_features) + self.positions[1])
        return view


class PromptEncoder(nn.Module):
    """What `TextEncoder` returns -> `Prompts`."""

    def __init__(self, config: PaperConfig) -> None:
        super().__init__()
        self.words = reduction(config.text_width, config.width)
        self.key = nn.Linear(config.width, config.width)
        self.value = nn.Linear(config.width, config.width)
        self.sentence = reduction(config.text_width, config.width)
        self.calibration = SimilarityCalibration(config.calibration_sentences, config.text_width)

    def forward(self, words: Tensor, word_mask: Tensor, embeddings: Tensor) -> Prompts:
        words, sentences = self.words(words), normalize(self.sentence(embeddings), dim=-1)
        offsets = self.calibration(embeddings)
        return Prompts(self.key(words), self.value(words), word_mask, sentences, offsets)


class Scorer(nn.Module):
    """The fusion's result at two moments, each [N, S, D] -> `logits` [N, S]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.output = nn.Linear(width, width)
        self.log_scale = nn.Parameter(torch.tensor(2.0))

    def forward(self, now: Tensor, earlier: Tensor, sentences: Tensor, offsets: Tensor) -> Tensor:
        pooled = self.output(torch.maximum(now, earlier))  # the fusion has averaged over space
        cosine = (normalize(pooled, dim=-1) * sentences).sum(-1)
        return cosine * self.log_scale.exp() + offsets


def fusion_block(name: str, width: int, heads: int) -> tuple[nn.Module, nn.Module]:
    """Figure 3 in two parts: what makes a `View`, and what joins it with the words."""
    if name == "mex":
        return MexProjections(width), MexFusion(heads)
    if name == "cascade":
        return FrameAttention(width, heads), CascadeFusion(width, heads)
    raise ValueError(f"the fusion is {' or '.join(FUSIONS)}, not {name!r}")


def focal_loss(logits: Tensor, truth: Tensor) -> Tensor:
    surprise = binary_cross_entropy_with_logits(logits, truth, reduction="none")
    loss: Tensor = (1 - (-surprise).exp()) ** FOCUS * surprise
    return loss.mean()


class PaperHead(nn.Module):
    """`card` travels with the weights: `terms`, `threshold`, `vocabulary` and `examples`."""

    def __init__(self, config: PaperConfig, card: dict[str, Any]) -> None:
        super().__init__()
        self.config, self.card = config, card
        projections, self.fusion = fusion_block(config.fusion, config.width, config.heads)
        self.view_encoder = ViewEncoder(config, projections)
        self.prompt_encoder = PromptEncoder(config)
        self.scorer = Scorer(config.width)

    def forward(self, now: View, earlier: View, prompts: Prompts) -> Tensor:
        words = prompts.word_keys, prompts.word_values, prompts.word_mask
        fused = (self.fusion(*view, *words) for view in (now, earlier))
        logits: Tensor = self.scorer(*fused, prompts.sentences, prompts.offsets)
        return logits

    def save(self, path: Path) -> None:
        header = {
            "format": WEIGHTS_FORMAT,
            "design": "paper",
            "config": asdict(self.config),
            "card": self.card,
        }
        save_file(self.state_dict(), path, {"saytrack": json.dumps(header)})

    @classmethod
    def load(cls, path: Path) -> "PaperHead":
        """Raises ValueError for a safetensors file that is not this model in this format."""
        header = read_header(path)
        if header.get("design") != "paper":
            raise ValueError("it is not a model of the paper's design")
        head = cls(PaperConfig(**header["config"]), header["card"])
        head.load_state_dict(load_file(path))
        return head.eval()
