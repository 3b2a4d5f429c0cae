"""The nouns that the detector of the `open` preset looks for, encoded off the frame path."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from saytrack.runtime.engines import MAX_NOUNS, NOUNS, Floats
from saytrack.runtime.errors import Error
from saytrack.runtime.onnx_engines import Graph

NOUN_TOKENIZER = "noun_tokenizer.json"
TEMPLATE = "a photo of a {}"
UNUSED = -100.0  # added to the logits of a row that holds no noun
BATCH = 16  # bounds the text tower's working memory
REMEMBERED = 1024


def as_input(embeddings: Floats) -> Floats:
    """[names, E] -> the detector's `nouns`, [MAX_NOUNS, E + 1]."""
    count, width = embeddings.shape
    nouns = np.zeros((MAX_NOUNS, width + 1), np.float32)
    nouns[:count, :-1], nouns[count:, -1] = embeddings, UNUSED
    return nouns


class NounReader:
    """Any thread may call it. Names that were asked for lately cost nothing."""

    def __init__(self, folder: Path, labels: Sequence[str] = ()) -> None:
        """`labels` are the names whose embeddings the folder holds."""
        self._tokenizer = Tokenizer.from_file(str(folder / NOUN_TOKENIZER))
        self._text = Graph(folder / "noun_text.onnx", mapped=True)
        stored = np.load(folder / NOUNS)[: len(labels), :-1] if labels else ()
        self._known: OrderedDict[str, Floats] = OrderedDict(zip(labels, stored, strict=True))
        self._lock = threading.Lock()  # never held while the text tower runs

    def embeddings(self, names: Sequence[str]) -> Floats:
        if len(names) > MAX_NOUNS:
            raise Error(f"the detector can look for at most {MAX_NOUNS} nouns, not {len(names)}")
        with self._lock:
            found = {name: self._known[name] for name in names if name in self._known}
        new = [name for name in dict.fromkeys(names) if name not in found]
        for start in range(0, len(new), BATCH):
            batch = new[start : start + BATCH]
            found.update(zip(batch, self._encode(batch), strict=True))
        with self._lock:
            for name, embedding in found.items():
                self._known[name] = embedding
                self._known.move_to_end(name)
            while len(self._known) > REMEMBERED:
                self._known.popitem(last=False)
        return np.array([found[name] for name in names])

    def _encode(self, names: list[str]) -> Floats:
        readable = [name.encode(errors="replace").decode() for name in names]  # no lone surrogates
        encodings = self._tokenizer.encode_batch([TEMPLATE.format(name) for name in readable])
        for name, encoding in zip(names, encodings, strict=True):
            if encoding.overflowing or not name.strip():
                raise Error(f"the detector cannot look for {name!r}: a noun is one to a few words")
        ids = np.array([each.ids for each in encodings], np.int64)
        return self._text(input_ids=ids)["embeddings"]
