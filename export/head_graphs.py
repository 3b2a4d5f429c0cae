"""The head from torch to FP32 ONNX graphs, with its tokenizer and class tokens."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoTokenizer

from saytrack.export.onnx_files import save_graph
from saytrack.export.tracing import trace
from saytrack.models.head import HeadConfig, MexHead, Prompts, Tracks, weights_path
from saytrack.models.language import Language
from saytrack.runtime.engines import CLASS_FEATURES
from saytrack.runtime.errors import Error, load
from saytrack.runtime.manifest import Source
from saytrack.runtime.native.binding import FRAME_TOKENS, TRACK_LABELS, TRACK_TOKENS
from saytrack.runtime.reader import CARD_KEYS, CLASS_TOKENS, TOKENIZER

LANGUAGE_TERMS = {HeadConfig.language_model: "Apache-2.0"}
AXES = {
    "track_features": {0: "N"},
    "classes": {0: "N"},
    **{name: {0: "N", 1: "S"} for name in ("fused", "logits")},
    **{name: {0: "N"} for name in Tracks._fields if not name.startswith("frame")},
    **{name: {0: "S", 1: "L"} for name in ("input_ids", "word_mask", "word_keys", "word_values")},
    **{name: {0: "S"} for name in ("sentences", "offsets", "asked")},
}


class ExportedHead(NamedTuple):
    """What the manifest says of it."""

    width: int
    heads: int
    card: dict[str, Any]
    sources: tuple[Source, ...]


class HalfTable(nn.Module):
    """An embedding table stored in FP16. It is most of the language model's weights."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = nn.Parameter(table.half())

    def forward(self, input_ids: Tensor) -> Tensor:
        return nn.functional.embedding(input_ids, self.table).float()


class TextEncoder(nn.Module):
    """The language model and the head's prompt encoder: word pieces [S, L] -> `Prompts`."""

    def __init__(self, name: str, head: MexHead) -> None:
        super().__init__()
        self.language = Language(name)
        embeddings = self.language.embeddings
        embeddings.word_embeddings = HalfTable(embeddings.word_embeddings.weight)
        self.prompt_encoder = head.prompt_encoder

    def forward(self, input_ids: Tensor, word_mask: Tensor) -> Prompts:
        prompts: Prompts = self.prompt_encoder(*self.language(input_ids, word_mask), word_mask)
        return prompts


@torch.no_grad()
def write_head(folder: Path, head: MexHead, text: TextEncoder) -> None:
    tracks, sentences, words = 9, 5, 6  # no two alike and none 1, so that tracing confuses none
    word_mask = torch.ones(sentences, words)
    text_inputs = {"input_ids": word_mask.long(), "word_mask": word_mask}
    track_inputs = {
        "track_features": torch.ones(tracks, *TRACK_TOKENS),
        "classes": torch.ones(tracks, TRACK_LABELS, CLASS_FEATURES),
        "frame_features": torch.ones(FRAME_TOKENS),
    }
    prompts: Prompts = text.eval()(**text_inputs)
    fusion_inputs = head.track_encoder(**track_inputs)._asdict()
    summaries = fusion_inputs.pop("summaries")
    fusion_inputs.update(
        word_keys=prompts.word_keys, word_values=prompts.word_values, word_mask=word_mask
    )
    scorer_inputs = {
        "fused": head.fusion(**fusion_inputs),
        "summaries": summaries,
        "sentences": prompts.sentences,
        "offsets": prompts.offsets,
    }
    graphs = {
        "text": trace(text, text_inputs, Prompts._fields, **AXES),
        "encoder": trace(head.track_encoder, track_inputs, Tracks._fields, **AXES),
        "fusion": trace(head.fusion, fusion_inputs, ["fused"], **AXES),
        "scorer": trace(head.scorer, scorer_inputs, ["logits"], **AXES),
    }
    for name, graph in graphs.items():
        save_graph(graph, folder, name)
    np.save(folder / CLASS_TOKENS, head.class_tokens().numpy())


def export_head(folder: Path, weights: str | Path | None) -> ExportedHead:
    """`weights` is a shipped name or a file."""
    path = weights_path(weights)
    head = load("head", path, lambda: MexHead.load(path))
    if missing := CARD_KEYS - head.card.keys():
        raise Error(f"the card of the head {path} has no {min(missing)}")
    language = head.config.language_model
    text = load("language model", language, lambda: TextEncoder(language, head))
    tokenizer = load("tokenizer", language, lambda: AutoTokenizer.from_pretrained(language))
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.enable_padding(
        pad_id=tokenizer.pad_token_id, pad_token=tokenizer.pad_token
    )
    tokenizer.backend_tokenizer.save(str(folder / TOKENIZER))
    write_head(folder, head, text)
    sources = (
        Source("language model", language, LANGUAGE_TERMS.get(language, "see its model card")),
        Source("head", path.name, head.card["terms"]),
    )
    return ExportedHead(head.config.width, head.config.heads, head.card, sources)
