"""A bundle's language side: sentences -> what the head and the loop need, off the frame path."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from saytrack.runtime.engines import MAX_WORD_PIECES, EncodedPrompts, Floats
from saytrack.runtime.errors import Error, UnsupportedPrompt
from saytrack.runtime.labels import class_of
from saytrack.runtime.native.binding import RANKS, Asked
from saytrack.runtime.onnx_engines import Graph
from saytrack.runtime.query import Query
from saytrack.runtime.vocabulary import Reading, Vocabulary, words_of

TOKENIZER = "tokenizer.json"
CLASS_TOKENS = "classes.npy"  # in the order of the card's `classes`
CARD_KEYS = {
    *("terms", "threshold", "vocabulary", "classes", "groups", "label_classes", "literals"),
    *("needed_by", "learned_needs", "checks_reading"),
}
TEXT_BATCH = 16  # bounds the language model's working memory


@dataclass(frozen=True)
class PromptSet:
    encoded: EncodedPrompts  # a row for each sentence, or for each of its alternatives
    starts: NDArray[np.intp]  # each sentence's first row
    asked: tuple[Asked, ...]
    stand_ins: dict[str, str]  # of each own label that a sentence names
    named: dict[str, str]  # each class, group and own label that is named -> a sentence that does
    reworded: frozenset[str]  # sentences that the head was given in plain words


class Reader:
    def __init__(self, folder: Path, card: Mapping[str, Any]) -> None:
        self._card, self._vocabulary = card, Vocabulary(card["vocabulary"])
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._text = Graph(folder / "text.onnx", mapped=True)
        self._tokens = dict(zip(card["classes"], np.load(folder / CLASS_TOKENS), strict=True))
        self._literals: NDArray[np.str_] = np.array(card["literals"])

    def class_of(self, label: str) -> str:
        return class_of(label, self._card["label_classes"])

    def classes_in(self, name: str) -> Sequence[str]:
        """Of a class or group. Empty for an own label, and for "anything"."""
        members: Sequence[str] = self._card["groups"].get(name, ())
        return members

    def class_token(self, label: str, stand_in: str | None = None) -> Floats:
        token: Floats = self._tokens[self.class_of(label)]
        return token + self._tokens[stand_in] if stand_in else token

    def encode(self, sentences: Sequence[str]) -> EncodedPrompts:
        return self.read(sentences).encoded

    def read(
        self, sentences: Sequence[str], labels: Collection[str] = (), *, any_noun: bool = False
    ) -> PromptSet:
        """`labels` are the user's own detector's. With `any_noun`, sentences may bring more."""
        vocabulary = self._vocabulary
        readings = [vocabulary.read(each, labels, any_noun=any_noun) for each in sentences]
        own = dict.fromkeys(label for reading in readings for label in reading.labels)
        numbers = {label: number for number, label in enumerate(own)}
        if len(own) > (most := len(vocabulary.stand_ins)):
            raise Error(f"a tracker's sentences can name at most {most} classes beyond COCO's")
        readings = [
            vocabulary.read(sentence, numbers, any_noun=any_noun) if reading.labels else reading
            for sentence, reading in zip(sentences, readings, strict=True)
        ]
        parts = [self._alternatives(each) for each in readings]
        counts = [len(each) for each in parts]
        starts = np.cumsum(counts) - counts
        owners = [sentence for sentence, each in zip(sentences, parts, strict=True) for _ in each]
        rows = [row for each in parts for row in each]
        text, heard = self._run_text(owners, [row.text for row in rows])
        if misread := self._misread(rows, heard):
            rows = [self._plainly(row) if at in misread else row for at, row in enumerate(rows)]
            text, heard = self._run_text(owners, [row.text for row in rows])
        for at in self._misread(rows, heard):
            raise self._refusal(owners[at], labels)
        reworded = frozenset(
            sentence
            for sentence, reading, start in zip(sentences, readings, starts, strict=True)
            if rows[start].text != reading.text
        )
        stand_ins = {label: vocabulary.stand_ins[number] for label, number in numbers.items()}
        labels_of = {stand_in: label for label, stand_in in stand_ins.items()}
        meant = [
            x.query.asked if x.query else heard[at] for x, at in zip(readings, starts, strict=True)
        ]
        named = {
            labels_of.get(name, name): sentence
            for sentence, each in zip(sentences, meant, strict=True)
            for literal in sorted(each)
            if (name := literal.removeprefix("partner ")) in labels_of
            or name == "anything"
            or self.classes_in(name)
        }
        asked = tuple(map(self._asked, readings, meant))
        return PromptSet(text, starts, asked, stand_ins, named, reworded)

    def _alternatives(self, reading: Reading) -> list[Reading]:
        """Given "red cars and blue trucks" whole, the head would also match blue cars."""
        if reading.query is None or len(reading.query.alternatives) == 1:
            return [reading]
        queries = (Query(frozenset([each])) for each in reading.query.alternatives)
        return sorted(self._plainly(reading._replace(query=query)) for query in queries)

    def _plainly(self, reading: Reading) -> Reading:
        assert reading.query
        nouns = {"anything", *self._card["groups"], *self._vocabulary.stand_ins}
        return reading._replace(text=reading.query.plain_sentence(nouns))

    def _run_text(
        self, sentences: Sequence[str], texts: Sequence[str]
    ) -> tuple[EncodedPrompts, list[frozenset[str]]]:
        """Also what the head takes each one to ask for."""
        encodings = self._tokenizer.encode_batch(texts)
        for sentence, encoding in zip(sentences, encodings, strict=True):
            if sum(encoding.attention_mask) > MAX_WORD_PIECES:
                raise UnsupportedPrompt(f"{sentence!r} is too long: use at most about 20 words")
        ids = np.array([each.ids for each in encodings], np.int64)
        mask = np.array([each.attention_mask for each in encodings], np.float32)
        parts = [
            self._text(input_ids=ids[at : at + TEXT_BATCH], word_mask=mask[at : at + TEXT_BATCH])
            for at in range(0, len(ids), TEXT_BATCH)
        ]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        heard = [frozenset(self._literals[row > 0].tolist()) for row in joined.pop("asked")]
        return EncodedPrompts(word_mask=mask, **joined), heard

    def _misread(self, readings: Sequence[Reading], heard: Sequence[frozenset[str]]) -> list[int]:
        """A head that takes a sentence otherwise than the support check would answer another."""
        return [
            at
            for at, reading in enumerate(readings)
            if reading.query and reading.query.asked != heard[at] and self._card["checks_reading"]
        ]

    def _refusal(self, sentence: str, labels: Collection[str]) -> UnsupportedPrompt:
        words = words_of(sentence)
        starts = (" ".join(words[:count]) for count in range(len(words) - 1, 0, -1))
        shorter = next((x for x in starts if self._vocabulary.attempt(x, labels)), "things")
        message = (
            f"cannot judge {sentence!r}: the head does not read it as a whole. Try {shorter!r}"
        )
        return UnsupportedPrompt(message, words[len(shorter.split()) :], shorter)

    def _asked(self, reading: Reading, meant: frozenset[str]) -> Asked:
        facts = {name.removeprefix("not ") for name in meant}
        needs = {need for need, names in self._card["needed_by"].items() if facts & set(names)}
        needs.update(() if reading.query else self._card["learned_needs"])
        return Asked(frozenset(needs), min(meant & RANKS.keys(), default=None))
