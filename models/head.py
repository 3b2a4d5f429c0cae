"""The referring head of the `road` preset: encoders, MEX fusion, pooling and the cosine score.

Its four parts are exported one by one, and the names of their arguments and results are the
tensor names of the ONNX graphs. Dimension letters are those of `mex.py`, with E for the width of
the language model. Tokens are laid out by `runtime/native/tokens.c`; feature 0 of each is 1 where
the token is present.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import gelu, normalize

from saytrack.models.mex import MexFusion, attend, split_heads

DEFAULT_WEIGHTS = Path(__file__).with_name("weights") / "road.safetensors"
WEIGHTS_FORMAT = 1
NEEDS = ("colour", "motion")  # evidence that a sentence can depend on, in the order of `needs`


@dataclass(frozen=True)
class HeadConfig:
    language_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    language_width: int = 384
    width: int = 128
    heads: int = 4
    features: int = 32
    measured_track_tokens: int = 7  # the class token comes on top
    measured_frame_tokens: int = 2
    learned_frame_tokens: int = 2
    calibration_sentences: int = 2


class Prompts(NamedTuple):
    word_keys: Tensor  # [S, L, D]
    word_values: Tensor  # [S, L, D]
    sentences: Tensor  # [S, D], unit length
    offsets: Tensor  # [S]
    needs: Tensor  # [S, len(NEEDS)], logits
    classes: Tensor  # [S, D], the text read as a detector's label


class Tracks(NamedTuple):
    frame_queries: Tensor  # [F, D]
    frame_mask: Tensor  # [F]
    track_keys: Tensor  # [N, T, D]
    track_values: Tensor  # [N, T, D]
    track_queries: Tensor  # [N, T, D]
    track_mask: Tensor  # [N, T]
    summaries: Tensor  # [N, D]


def masked_mean(tokens: Tensor, mask: Tensor) -> Tensor:
    return (tokens * mask[..., None]).sum(-2) / mask.sum(-1, keepdim=True)


def sentence_embeddings(hidden: Tensor, word_mask: Tensor) -> Tensor:
    """The language model's own sentence vectors, [S, E]."""
    return normalize(masked_mean(hidden, word_mask), dim=-1)


def mlp(width: int) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
    )


class SelfAttentionBlock(nn.Module):
    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.scale = (config.width // config.heads) ** -0.5
        self.norm = nn.LayerNorm(config.width)
        self.projections = nn.Linear(config.width, 3 * config.width)
        self.output = nn.Linear(config.width, config.width)
        self.mlp = mlp(config.width)
        self.final_norm = nn.LayerNorm(config.width)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        projected = split_heads(self.projections(self.norm(tokens)), 3 * self.heads)
        queries, keys, values = projected.transpose(1, 2).split(self.heads, 1)
        weights = attend(queries @ keys.transpose(2, 3) * self.scale, mask[:, None, None])
        tokens = tokens + self.output((weights @ values).transpose(1, 2).flatten(2))
        result: Tensor = self.final_norm(tokens + self.mlp(tokens))
        return result


class SimilarityCalibration(nn.Module):
    """Equation 1: a sentence's logit moves by a * p + b, p being its pseudo frequency."""

    TEMPERATURE = 100.0
    embeddings: Tensor  # [K, E], the training sentences, unit length
    frequencies: Tensor  # [K]
    constants: Tensor  # a, b

    def __init__(self, sentences: int, language_width: int) -> None:
        super().__init__()
        self.register_buffer("embeddings", torch.zeros(sentences, language_width))
        self.register_buffer("frequencies", torch.zeros(sentences))
        self.register_buffer("constants", torch.zeros(2))

    def pseudo_frequency(self, embeddings: Tensor) -> Tensor:
        similarity = embeddings @ self.embeddings.T
        low, high = similarity.amin(-1, keepdim=True), similarity.amax(-1, keepdim=True)
        spread = (similarity - low) / (high - low + 1e-6)
        return (self.TEMPERATURE * spread).softmax(-1) @ self.frequencies

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.constants[0] * self.pseudo_frequency(embeddings) + self.constants[1]


class PromptEncoder(nn.Module):
    """The language model's last hidden states [S, L, E] and their mask [S, L] -> `Prompts`."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.project = nn.Linear(config.language_width, config.width)
        self.block = SelfAttentionBlock(config)
        self.keys = nn.Linear(config.width, config.width)
        self.values = nn.Linear(config.width, config.width)
        self.sentence = mlp(config.width)
        self.needs = nn.Linear(config.width, len(NEEDS))
        self.calibration = SimilarityCalibration(
            config.calibration_sentences, config.language_width
        )

    def classes(self, hidden: Tensor, word_mask: Tensor) -> Tensor:
        result: Tensor = self.project(masked_mean(hidden, word_mask))
        return result

    def forward(self, hidden: Tensor, word_mask: Tensor) -> Prompts:
        words = self.block(self.project(hidden), word_mask)
        pooled = masked_mean(words, word_mask)
        return Prompts(
            word_keys=self.keys(words),
            word_values=self.values(words),
            sentences=normalize(pooled + self.sentence(pooled), dim=-1),
            offsets=self.calibration(sentence_embeddings(hidden, word_mask)),
            needs=self.needs(pooled),
            classes=self.classes(hidden, word_mask),
        )


class TokenEmbedding(nn.Module):
    """[..., K, features] -> [..., K, D], with a first layer of its own for each kind of token."""

    def __init__(self, kinds: int, config: HeadConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(kinds, config.features, config.width) * 0.3)
        self.output = nn.Linear(config.width, config.width)
        self.kind = nn.Parameter(torch.randn(kinds, config.width) * 0.2)

    def forward(self, features: Tensor) -> Tensor:
        kinds, inputs, _ = self.weight.shape
        hidden = (features.reshape(-1, kinds, inputs).transpose(0, 1) @ self.weight).transpose(0, 1)
        tokens: Tensor = self.output(gelu(hidden)) + self.kind
        return tokens.reshape(*features.shape[:-1], -1)


class TrackEncoder(nn.Module):
    """Everything that does not depend on the sentence.

    `track_features` is [N, 7, 32], `classes` [N, D], and `frame_features` [2, 32]. Training mixes
    frames, and gives [N, 2, 32].
    """

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.track_tokens = TokenEmbedding(config.measured_track_tokens, config)
        self.class_token = mlp(config.width)
        self.block = SelfAttentionBlock(config)
        self.projections = nn.Linear(config.width, 3 * config.width)
        self.frame_tokens = TokenEmbedding(config.measured_frame_tokens, config)
        self.learned = nn.Parameter(torch.randn(config.learned_frame_tokens, config.width) * 0.2)
        self.frame_query = nn.Linear(config.width, config.width)
        self.summary = nn.Linear(config.width, config.width)

    def forward(self, track_features: Tensor, classes: Tensor, frame_features: Tensor) -> Tracks:
        class_token = classes + self.class_token(classes)
        tokens = torch.cat([class_token[:, None], self.track_tokens(track_features)], 1)
        present = track_features[..., 0]
        track_mask = torch.cat([torch.ones_like(present[:, :1]), present], 1)
        tokens = self.block(tokens, track_mask)
        keys, values, queries = self.projections(tokens).split(self.summary.in_features, -1)

        learned = self.learned.expand(*frame_features.shape[:-2], -1, -1)
        frame = torch.cat([learned, self.frame_tokens(frame_features)], -2)
        frame_mask = torch.cat([torch.ones_like(learned[..., 0]), frame_features[..., 0]], -1)
        frame_queries = self.frame_query(frame)
        # The paper adds the query to the attention's output. No sentence changes that term.
        residual = masked_mean(frame_queries, frame_mask)
        summaries = self.summary(masked_mean(tokens, track_mask)) + residual
        return Tracks(frame_queries, frame_mask, keys, values, queries, track_mask, summaries)


class Scorer(nn.Module):
    """Pooled MEX output [N, S, D] -> `logits` [N, S], from its cosine with the sentence."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.mlp = mlp(config.width)
        self.log_scale = nn.Parameter(torch.tensor(2.8))
        self.bias = nn.Parameter(torch.tensor(-2.0))

    def forward(
        self, fused: Tensor, summaries: Tensor, sentences: Tensor, offsets: Tensor
    ) -> Tensor:
        pair = fused + summaries[:, None]
        # Scaled down so that the sum of squares stays inside FP16.
        pair = (pair + self.mlp(pair)) / 16
        cosine = (pair * sentences).sum(-1) / (pair * pair).sum(-1).sqrt()
        logits: Tensor = cosine * self.log_scale.exp() + self.bias + offsets
        return logits


class MexHead(nn.Module):
    """`card` travels with the weights: their `terms`, `vocabulary` and default `threshold`."""

    def __init__(self, config: HeadConfig, card: dict[str, Any]) -> None:
        super().__init__()
        self.config = config
        self.card = card
        self.prompt_encoder = PromptEncoder(config)
        self.track_encoder = TrackEncoder(config)
        self.fusion = MexFusion(config.heads)
        self.scorer = Scorer(config)

    def forward(self, tracks: Tracks, prompts: Prompts, word_mask: Tensor) -> Tensor:
        fused = self.fusion(*tracks[:-1], prompts.word_keys, prompts.word_values, word_mask)
        logits: Tensor = self.scorer(fused, tracks.summaries, prompts.sentences, prompts.offsets)
        return logits

    def save(self, path: Path) -> None:
        header = {"format": WEIGHTS_FORMAT, "config": asdict(self.config), "card": self.card}
        save_file(self.state_dict(), path, {"saytrack": json.dumps(header)})

    @classmethod
    def load(cls, path: Path = DEFAULT_WEIGHTS) -> "MexHead":
        """Raises ValueError for a safetensors file that is not a head of this format."""
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("saytrack", "{}"))
        if header.get("format") != WEIGHTS_FORMAT:
            raise ValueError(f"it is not a saytrack head of format {WEIGHTS_FORMAT}")
        head = cls(HeadConfig(**header["config"]), header["card"])
        head.load_state_dict(load_file(path))
        return head.eval()
