"""The referring head: facts about a track, the words of a sentence, MEX fusion, a cosine score.

Its parts are exported one by one, and the names of their arguments and results are the tensor
names of the ONNX graphs. Dimension letters are those of `mex.py`, with E for the width of the
language model, P for a track's partners and C for the width of a class token.
"""

import json
from dataclasses import asdict, dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import normalize

from saytrack.models import facts
from saytrack.models.colour import ColourNet
from saytrack.models.facts import BODIES, FEATURES, MOTION_ROWS, RELATIONS, SPARE
from saytrack.models.language import masked_mean
from saytrack.models.mex import MexFusion, attend, split_heads
from saytrack.models.motion import MotionNet

WEIGHTS_FORMAT = 1
SHIPPED_WEIGHTS = ("commercial", "kitti")  # the first is the default
# How many of `Evidence.attributes` go into each token.
TOKEN_SIZES = (
    len(facts.PLACE),
    len(facts.GAIT),
    len(facts.HEADING),
    len(facts.MANOEUVRE) + SPARE,
    len(facts.COLOURS),
    len(facts.LOWER_COLOURS) + SPARE,
)


def weights_path(name_or_file: str | Path | None = None) -> Path:
    name = str(name_or_file or SHIPPED_WEIGHTS[0])
    shipped = Path(__file__).with_name("weights") / f"{name.lower()}.safetensors"
    return shipped if name.lower() in SHIPPED_WEIGHTS else Path(name)


def read_header(path: Path) -> dict[str, Any]:
    """Raises ValueError for a safetensors file that is not a head of this format."""
    with safe_open(path, "pt") as file:
        header: dict[str, Any] = json.loads((file.metadata() or {}).get("saytrack", "{}"))
    if header.get("format") != WEIGHTS_FORMAT:
        raise ValueError(f"it is not a saytrack head of format {WEIGHTS_FORMAT}")
    return header


@dataclass(frozen=True)
class HeadConfig:
    classes: int
    literals: int
    calibration_sentences: int = 2
    language_model: str = "sentence-transformers/all-MiniLM-L6-v2"
    language_width: int = 384
    width: int = 128
    heads: int = 4
    class_width: int = 64
    word_blocks: int = 2
    measured_frame_tokens: int = 2
    learned_frame_tokens: int = 2


class Prompts(NamedTuple):
    word_keys: Tensor  # [S, L, D]
    word_values: Tensor  # [S, L, D]
    sentences: Tensor  # [S, D], unit length
    offsets: Tensor  # [S]
    asked: Tensor  # [S, literals], logits: what the head takes each sentence to ask for


class Evidence(NamedTuple):
    """Each from -1 (surely not) to 1 (surely)."""

    attributes: Tensor  # [N, sum(TOKEN_SIZES)]
    relations: Tensor  # [N, P, RELATIONS]


class Tracks(NamedTuple):
    frame_queries: Tensor  # [F, D]
    frame_mask: Tensor  # [F]
    track_keys: Tensor  # [N, T, D]
    track_values: Tensor  # [N, T, D]
    track_queries: Tensor  # [N, T, D]
    track_mask: Tensor  # [N, T]
    summaries: Tensor  # [N, D]


def mlp(width: int) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
    )


class WordBlock(nn.Module):
    """A convolution, which knows the order of nearby words, then self-attention."""

    REACH = 2

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.scale = (width // config.heads) ** -0.5
        self.taps = nn.Parameter(torch.randn(2 * self.REACH + 1, width) * 0.15)
        self.norm = nn.LayerNorm(width)
        self.projections = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)
        self.mlp = mlp(width)

    def forward(self, words: Tensor, mask: Tensor) -> Tensor:
        padded = nn.functional.pad(words * mask[..., None], (0, 0, self.REACH, self.REACH))
        for start, tap in enumerate(self.taps.unbind()):
            words = words + padded[:, start : start - 2 * self.REACH or None] * tap
        projected = split_heads(self.projections(self.norm(words)), 3 * self.heads)
        queries, keys, values = projected.transpose(1, 2).split(self.heads, 1)
        weights = attend(queries @ keys.transpose(2, 3) * self.scale, mask[:, None, None])
        words = words + self.output((weights @ values).transpose(1, 2).flatten(2))
        result: Tensor = words + self.mlp(words)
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
    """What `Language` makes of sentences, and their mask [S, L] -> `Prompts`."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        width = config.width
        self.project = nn.Linear(config.language_width, width)
        self.blocks = nn.ModuleList(WordBlock(config) for _ in range(config.word_blocks))
        self.norm = nn.LayerNorm(width)
        self.keys = nn.Linear(width, width)
        self.values = nn.Linear(width, width)
        self.sentence = mlp(width)
        self.notice = nn.Linear(width, 2 * width)
        self.asked = nn.Linear(2 * width, config.literals)
        nn.init.constant_(self.asked.bias, -5)
        self.calibration = SimilarityCalibration(
            config.calibration_sentences, config.language_width
        )

    def forward(self, hidden: Tensor, embeddings: Tensor, word_mask: Tensor) -> Prompts:
        words = self.project(hidden)
        for block in self.blocks:
            words = block(words, word_mask)
        words = self.norm(words)
        pooled = masked_mean(words, word_mask)
        return Prompts(
            word_keys=self.keys(words),
            word_values=4 * self.values(words),  # each token carries about a tenth of the sum
            sentences=normalize(pooled + self.sentence(pooled), dim=-1),
            offsets=self.calibration(embeddings),
            asked=self.asked((self.notice(words).relu() * word_mask[..., None]).amax(1)),
        )


class FactTokens(nn.Module):
    """Evidence and classes [N, 1 + P, C] -> a token for the class, each kind of fact, each partner.

    Training mixes frames, and gives `frame_features` as [N, 2, 32] in place of [2, 32].
    """

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.width, wide = config.width, 3 * config.width  # a key, a value and a query
        self.own_class = nn.Linear(config.class_width, wide)
        layers = [nn.Linear(size, wide) for size in TOKEN_SIZES]
        self.attributes = nn.ModuleList(layers)
        self.partner = nn.Linear(config.class_width + len(RELATIONS), wide)
        self.learned = nn.Parameter(torch.randn(config.learned_frame_tokens, config.width) * 0.2)
        self.frame = nn.Linear(FEATURES, config.width)
        with torch.no_grad():  # inputs that made-up facts lack start with no say
            for layer in layers[3::2]:
                layer.weight[:, -SPARE:] = 0
            self.frame.weight.zero_()

    def forward(self, evidence: Evidence, classes: Tensor, frame_features: Tensor) -> Tracks:
        edges = pairwise([0, *accumulate(TOKEN_SIZES)])
        kinds = [
            layer(evidence.attributes[:, None, start:stop])
            for layer, (start, stop) in zip(self.attributes, edges, strict=True)
        ]
        partners = self.partner(torch.cat([classes[:, 1:], 2 * evidence.relations + 2], -1))
        tokens = torch.cat([self.own_class(classes[:, :1]), *kinds, partners], 1)
        keys, values, queries = tokens.split(self.width, -1)

        learned = self.learned.expand(*frame_features.shape[:-2], -1, -1)
        frame = torch.cat([learned, self.frame(frame_features)], -2)
        # The paper adds the query to the attention's output. No sentence changes that term.
        summaries = values[:, 0] / 8 + frame.sum(-2) / frame.shape[-2]
        present = torch.ones_like(frame[..., 0]), torch.ones_like(keys[..., 0])
        return Tracks(frame, present[0], keys, values, queries, present[1], summaries)


class TrackEncoder(nn.Module):
    """Everything that does not depend on the sentence, from the C loop's rows [N, 15, 32]."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.motion, self.colour, self.tokens = MotionNet(), ColourNet(), FactTokens(config)

    def evidence(self, track_features: Tensor, classes: Tensor) -> Evidence:
        bodies, rows = classes[..., : len(BODIES)], track_features[:, :MOTION_ROWS]
        motion, relations = self.motion(rows, bodies)
        colour = self.colour(track_features[:, MOTION_ROWS:], bodies[:, 0])
        has_partner = rows[:, -facts.PARTNERS :, :1]
        return Evidence(
            2 * torch.cat([motion, colour], 1).sigmoid() - 1,
            2 * relations.sigmoid() * has_partner - 1,
        )

    def forward(self, track_features: Tensor, classes: Tensor, frame_features: Tensor) -> Tracks:
        tracks: Tracks = self.tokens(
            self.evidence(track_features, classes), classes, frame_features
        )
        return tracks


class Scorer(nn.Module):
    """Pooled MEX output [N, S, D] -> `logits` [N, S], from its cosine with the sentence."""

    def __init__(self, config: HeadConfig) -> None:
        super().__init__()
        self.context = nn.Linear(config.width, config.width)
        self.mlp = mlp(config.width)
        self.log_scale = nn.Parameter(torch.tensor(2.8))
        self.bias = nn.Parameter(torch.tensor(-2.0))

    def forward(
        self, fused: Tensor, summaries: Tensor, sentences: Tensor, offsets: Tensor
    ) -> Tensor:
        pair = fused + summaries[:, None] + self.context(4 * sentences)
        # Scaled down so that the sum of squares stays inside FP16.
        pair = (pair + self.mlp(pair)) / 16
        cosine = (pair * sentences).sum(-1) / (pair * pair).sum(-1).sqrt()
        logits: Tensor = cosine * self.log_scale.exp() + self.bias + offsets
        return logits


class MexHead(nn.Module):
    """`card` travels with the weights: terms, threshold, vocabulary, and the names of things."""

    bodies: Tensor  # [classes, BODIES]

    def __init__(self, config: HeadConfig, card: dict[str, Any]) -> None:
        super().__init__()
        self.config = config
        self.card = card
        self.register_buffer("bodies", torch.zeros(config.classes, len(BODIES)))
        self.codes = nn.Parameter(torch.randn(config.classes, config.class_width - len(BODIES)))
        self.prompt_encoder = PromptEncoder(config)
        self.track_encoder = TrackEncoder(config)
        self.fusion = MexFusion(config.heads)
        self.scorer = Scorer(config)

    def class_tokens(self) -> Tensor:
        """[classes, C]. A label's token is its class's, plus its stand-in's if it has one."""
        return torch.cat([self.bodies, self.codes], 1)

    def forward(self, tracks: Tracks, prompts: Prompts, word_mask: Tensor) -> Tensor:
        fused = self.fusion(*tracks[:-1], prompts.word_keys, prompts.word_values, word_mask)
        logits: Tensor = self.scorer(fused, tracks.summaries, prompts.sentences, prompts.offsets)
        return logits

    def save(self, path: Path) -> None:
        header = {"format": WEIGHTS_FORMAT, "config": asdict(self.config), "card": self.card}
        halves = {name: tensor.half() for name, tensor in self.state_dict().items()}
        save_file(halves, path, {"saytrack": json.dumps(header)})

    @classmethod
    def load(cls, name_or_file: str | Path | None = None) -> "MexHead":
        """Raises ValueError for a safetensors file that is not such a head."""
        header = read_header(path := weights_path(name_or_file))
        if "design" in header:
            raise ValueError(f"it holds a model of the {header['design']} design")
        head = cls(HeadConfig(**header["config"]), header["card"])
        head.load_state_dict(load_file(path))
        return head.eval()
