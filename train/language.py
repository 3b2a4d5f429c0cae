"""The frozen language model's view of every training sentence, computed once."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import trange
from transformers import AutoTokenizer

from saytrack.models.language import Language
from saytrack.runtime.engines import MAX_WORD_PIECES
from saytrack.train.fitting import fast_products

BATCH = 256


class LanguageCache:
    """`texts` holds those that fit the runtime's limit, shortest first."""

    def __init__(self, model_name: str, texts: Iterable[str]) -> None:
        tokenizer, model = AutoTokenizer.from_pretrained(model_name), Language(model_name)
        distinct = list(dict.fromkeys(texts))
        pieces = dict(zip(distinct, tokenizer(distinct)["input_ids"], strict=True))
        fitting = (text for text in distinct if len(pieces[text]) <= MAX_WORD_PIECES)
        self.texts = sorted(fitting, key=lambda text: len(pieces[text]))
        self._encoded: dict[str, tuple[Tensor, Tensor]] = {}
        for start in trange(0, len(self.texts), BATCH, desc="encoding sentences", disable=None):
            chunk = self.texts[start : start + BATCH]
            ids, mask = _padded([torch.tensor(pieces[text]) for text in chunk])
            with fast_products():
                hidden, embeddings = (each.half() for each in model(ids, mask))
            for text, words, embedding in zip(chunk, hidden, embeddings, strict=True):
                self._encoded[text] = words[: len(pieces[text])], embedding

    def __call__(self, texts: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments of `PromptEncoder`."""
        words, embeddings = zip(*(self._encoded[text] for text in texts), strict=True)
        hidden, mask = _padded(list(words))
        return hidden.float(), torch.stack(embeddings).float(), mask


def _padded(rows: list[Tensor]) -> tuple[Tensor, Tensor]:
    padded, lengths = pad_sequence(rows, batch_first=True), torch.tensor(list(map(len, rows)))
    return padded, (torch.arange(padded.shape[1]) < lengths[:, None]).float()
