"""The frozen language model's view of every training sentence, computed once."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import trange
from transformers import AutoModel, AutoTokenizer

from saytrack.models.head import sentence_embeddings

BATCH = 128


class LanguageCache:
    def __init__(self, model_name: str, texts: Iterable[str]) -> None:
        tokenizer, model = (
            AutoTokenizer.from_pretrained(model_name),
            AutoModel.from_pretrained(model_name),
        )
        ordered = sorted(
            set(texts), key=lambda text: (len(text.split()), text)
        )  # so that little is padding
        self._hidden: dict[str, Tensor] = {}
        for start in trange(0, len(ordered), BATCH, desc="encoding sentences", disable=None):
            chunk = ordered[start : start + BATCH]
            pieces = tokenizer(chunk, padding=True, return_tensors="pt")
            with torch.no_grad():
                hidden = model(**pieces).last_hidden_state
            for text, states, length in zip(
                chunk, hidden, pieces["attention_mask"].sum(1), strict=True
            ):
                self._hidden[text] = states[:length].half()

    def embeddings(self, texts: Sequence[str]) -> Tensor:
        return sentence_embeddings(*self(texts))

    def length(self, text: str) -> int:
        return len(self._hidden[text])

    def __call__(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Hidden states [S, L, E] and their mask [S, L]."""
        hidden = pad_sequence([self._hidden[text] for text in texts], batch_first=True).float()
        lengths = torch.tensor([self.length(text) for text in texts])
        return hidden, (torch.arange(hidden.shape[1]) < lengths[:, None]).float()
