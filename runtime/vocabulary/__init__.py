"""The support check: refuses a sentence that the head was not trained to judge.

It decides refusals, and gives training its labels. Whether a track matches is the head's answer.

A label that only the user's detector knows reaches the head as a stand-in noun, in two steps:

    named = vocabulary.read(sentence, ["forklift", "Traffic_Cone"]).labels
    reading = vocabulary.read(sentence, {label: number_of(label) for label in named})

The caller chooses each number, below `len(vocabulary.stand_ins)`, and keeps it for all of a
tracker's sentences. Labels given without numbers are numbered as the sentence names them. With
`any_noun`, the first step also returns the nouns that the sentence itself brings.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from saytrack.runtime.errors import UnsupportedPrompt
from saytrack.runtime.query import Query
from saytrack.runtime.vocabulary.english import plural_of, singular_of, words_of
from saytrack.runtime.vocabulary.lexicon import NOUN, RELATION, UNSEEN, Data, Entry, Lexicon
from saytrack.runtime.vocabulary.meaning import query_of
from saytrack.runtime.vocabulary.nearest import ANYTHING, corrected, shortened
from saytrack.runtime.vocabulary.open_nouns import with_open_nouns
from saytrack.runtime.vocabulary.phrases import OwnLabels, Phrase, Refusal, split

__all__ = ["MAX_WORDS", "Reading", "Vocabulary", "with_sentences", "words_of"]

MAX_WORDS = 24
_MAX_STEPS = 8  # towards the nearest sentence
_OTHER_NOUNS = "`--preset open` finds any noun, and `labels=[...]` declares your own detector's"


class Reading(NamedTuple):
    text: str  # what the language model reads
    query: Query | None  # None where only fine-tuning has given the sentence a meaning
    labels: tuple[str, ...]  # the own labels that it names, as the caller spelt them


class Vocabulary:
    def __init__(self, data: Data) -> None:
        self._lexicon = Lexicon(data)
        self.stand_ins = self._lexicon.stand_ins
        self._taught_words = frozenset(data.get("taught words", ()))
        self._taught_sentences = frozenset(data.get("taught sentences", ()))
        self._own_labels = lru_cache(maxsize=16)(self._forms)

    def read(
        self, sentence: str, labels: Collection[str] = (), *, any_noun: bool = False
    ) -> Reading:
        """Raises `UnsupportedPrompt` if the bundle cannot judge the sentence."""
        phrases = self._phrases(sentence, labels, any_noun)
        try:
            return self._reading(phrases)
        except Refusal as refusal:
            words = [phrase.text for phrase in refusal.named]
            reason = refusal.reason
            if not any_noun and self._has_other_noun(phrases):
                reason += f" ({_OTHER_NOUNS})"
        named = ", ".join(f'"{each}"' for each in words)
        fault = f"cannot judge {named} in {sentence!r}" if words else f"{sentence!r} names nothing"
        nearest = self._nearest(phrases, labels, any_noun)
        raise UnsupportedPrompt(f"{fault}: {reason}. Try {nearest!r}", words, nearest)

    def attempt(self, sentence: str, labels: Collection[str] = ()) -> Reading | None:
        """As `read`, without the work of explaining a refusal."""
        try:
            return self._reading(self._phrases(sentence, labels, any_noun=False))
        except Refusal:
            return None

    def _forms(self, labels: tuple[str, ...]) -> OwnLabels:
        forms = {}
        for label in labels:
            for spelt in (label, re.sub("(?<=[a-z])(?=[A-Z])", " ", label)):
                name = " ".join(words_of(spelt))
                singular = singular_of(name, self._lexicon.plurals)
                plural = plural_of(singular, self._lexicon.plurals)
                for words in (name, singular, plural, plural_of(name, self._lexicon.plurals)):
                    forms[tuple(words.split())] = (
                        label,
                        "singular" if words == singular else "plural",
                    )
        return forms

    def _phrases(self, sentence: str, labels: Collection[str], any_noun: bool) -> list[Phrase]:
        phrases = split(sentence, self._lexicon, self._own_labels(tuple(labels)))
        if any_noun:
            phrases = with_open_nouns(phrases, self._lexicon)
        numbers = dict(labels) if isinstance(labels, Mapping) else {}
        for at, phrase in enumerate(phrases):
            if phrase.label is not None:
                free = (n for n in range(len(self.stand_ins)) if n not in numbers.values())
                number = numbers.setdefault(phrase.label, next(free, 0))
                entry = Entry(NOUN, self.stand_ins[number], role=phrase.role)
                phrases[at] = replace(phrase, entries=[entry])
        return phrases

    def _reading(self, phrases: list[Phrase]) -> Reading:
        text = _text(phrases)
        labels = tuple(dict.fromkeys(each.label for each in phrases if each.label is not None))
        try:
            _check_length(phrases)
            return Reading(text, query_of(phrases, self._lexicon), labels)
        except Refusal as refusal:
            untaught = [
                phrase
                for phrase in refusal.named
                if phrase.kind != UNSEEN or not self._taught_words.issuperset(phrase.words)
            ]
            if _plain(phrases) in self._taught_sentences or (refusal.named and not untaught):
                return Reading(text, None, labels)
            raise Refusal(untaught, refusal.reason, refusal.spare) from None

    def _has_other_noun(self, phrases: list[Phrase]) -> bool:
        """Whether an unknown word stands where a subject or a partner does."""
        is_due = True
        for phrase in with_open_nouns(phrases, self._lexicon):
            if is_due and phrase.is_guess:
                return True
            is_due |= phrase.kind == RELATION or phrase.meaning in ("and", "or")
            is_due &= phrase.kind != NOUN
        return False

    def _nearest(self, phrases: list[Phrase], labels: Collection[str], any_noun: bool) -> str:
        sentence = corrected(phrases, self._lexicon)
        for _ in range(_MAX_STEPS):
            phrases = self._phrases(sentence, labels, any_noun)
            try:
                self._reading(phrases)
            except Refusal as refusal:
                sentence = shortened(phrases, refusal)
            else:
                return sentence
        nouns = (phrase.text for phrase in phrases if phrase.kind == NOUN)
        return next((noun for noun in nouns if self.attempt(noun, labels)), ANYTHING)


def _plain(phrases: list[Phrase]) -> str:
    return " ".join(phrase.text for phrase in phrases)


def _text(phrases: list[Phrase]) -> str:
    return " ".join(
        phrase.text if phrase.label is None else phrase.meaning + "s" * (phrase.role == "plural")
        for phrase in phrases
    )


def _check_length(phrases: list[Phrase]) -> None:
    words = 0
    for at, phrase in enumerate(phrases):
        words += len(phrase.words)
        if words > MAX_WORDS:
            raise Refusal(phrases[at:], f"a sentence holds at most {MAX_WORDS} words")


def with_sentences(
    data: Data, sentences: Iterable[str], labels: Collection[str] = ()
) -> dict[str, Any]:
    """The data of weights fine-tuned on `sentences`, which accepts them and their new words."""
    vocabulary = Vocabulary(data)
    words, texts = set(data.get("taught words", ())), set(data.get("taught sentences", ()))
    for sentence in sentences:
        if not vocabulary.attempt(sentence, labels):
            phrases = vocabulary._phrases(sentence, labels, any_noun=False)
            words.update(word for each in phrases if each.kind == UNSEEN for word in each.words)
            texts.add(_plain(phrases))
    return {**data, "taught words": sorted(words), "taught sentences": sorted(texts)}
