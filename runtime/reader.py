"""A bundle's language side: sentences and label names -> what the head needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from saytrack.runtime.engines import MAX_WORD_PIECES, EncodedPrompts, Floats
from saytrack.runtime.onnx_engines import Graph
from saytrack.runtime.vocabulary import words_of

TOKENIZER = "tokenizer.json"
CLASS_TOKENS = "classes.npy"  # in the order of the card's `classes`
CARD_KEYS = {"terms", "vocabulary", "threshold", "classes", "literals"}
TEXT_BATCH = 16  # bounds the language model's working memory


class Reader:
    def __init__(self, folder: Path, card: Mapping[str, Any]) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._text = Graph(folder / "text.onnx", mapped=True)
        self._tokens = dict(zip(card["classes"], np.load(folder / CLASS_TOKENS), strict=True))

    def class_token(self, label: str) -> Floats:
        token: Floats = self._tokens.get(label, self._tokens["unknown"])
        return token

    def encode(self, sentences: Sequence[str]) -> EncodedPrompts:
        encodings = self.tokenizer.encode_batch([" ".join(words_of(each)) for each in sentences])
        ids = np.array([each.ids[:MAX_WORD_PIECES] for each in encodings], np.int64)
        mask = np.array([each.attention_mask[:MAX_WORD_PIECES] for each in encodings], np.float32)
        parts = [
            self._text(input_ids=ids[at : at + TEXT_BATCH], word_mask=mask[at : at + TEXT_BATCH])
            for at in range(0, len(ids), TEXT_BATCH)
        ]
        text = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        del text["asked"]
        return EncodedPrompts(word_mask=mask, **text)
