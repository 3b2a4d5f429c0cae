"""The support check: refuses a sentence that the head was not trained to judge.

It decides refusals and nothing else. Whether a track matches is the head's answer alone.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from saytrack.runtime.errors import UnsupportedPrompt

OBJECT, FILLER, JOINER, NOT, UNSEEN = "object", "filler", "joiner", "not", "unseen"
_BINDINGS = ("first", "after", "beside")
_EXAMPLES = 'as in "red cars on the left" or "people in black walking"'
_SEPARATE = "give each kind of thing a sentence of its own"


class Phrase(NamedTuple):
    text: str
    kind: str


@dataclass
class Condition:
    """Phrases of one kind, any of which will do: "red or blue"."""

    kind: str
    phrases: list[str]
    negated: bool


def words_of(sentence: str) -> list[str]:
    spelled = re.sub(r"n['\u2019]t\b", " not", sentence.casefold())
    return re.findall(r"[^\W_]+|[^\s\w.,;:?'\"()\u2018\u2019\u201c\u201d!-]|!(?=\w)", spelled)


class _Refusal(Exception):
    def __init__(self, words: list[str], advice: str) -> None:
        self.words, self.advice = words, advice


def _without_bound_words(phrases: list[Phrase]) -> list[Phrase]:
    """A kind such as "first", "after place" or "beside colour" says where a word adds nothing."""
    free = [at for at, phrase in enumerate(phrases) if not phrase.kind.startswith(_BINDINGS)]
    for at, phrase in enumerate(phrases):
        if at not in free:
            rule, *hosts = phrase.kind.split()
            before = [phrases[each].kind for each in free if each < at][-1:]
            after = [phrases[each].kind for each in free if each > at][:1]
            around = before + after if rule == "beside" else before
            if before if rule == "first" else set(around).isdisjoint(hosts):
                raise _Refusal([phrase.text], f"leave it out, {_EXAMPLES}")
    return [phrases[at] for at in free]


def _conditions(phrases: list[Phrase]) -> list[Condition]:
    conditions: list[Condition] = []
    links: list[Phrase] = []  # joiners and negations since the last condition
    for text, kind in phrases:
        if kind in (JOINER, NOT):
            links.append(Phrase(text, kind))
            continue
        negations = [link.text for link in links if link.kind == NOT]
        has_or = any(link.text == "or" for link in links)
        if len(negations) > 1 or (negations and kind == OBJECT):
            raise _Refusal([*negations, text], "name what to track instead")
        twin = next((each for each in conditions if each.kind == kind), None)
        if twin is None and has_or:
            raise _Refusal(["or"], "give the alternatives as separate sentences")
        if twin is None:
            conditions.append(Condition(kind, [text], bool(negations)))
        else:
            # "Cars and buses" means either, but "black and white" does not.
            joined = has_or or (links and kind != "colour")
            is_second = twin is conditions[-1] and len(twin.phrases) == 1
            if not (joined and is_second) or negations or twin.negated:
                advice = _SEPARATE if kind == OBJECT else f'give one {kind}, or two joined by "or"'
                raise _Refusal([*twin.phrases, text], advice)
            twin.phrases.append(text)
        links = []
    if links:
        raise _Refusal([link.text for link in links], "say what follows it")
    return conditions


class Vocabulary:
    """`kinds` gives each phrase's kind: one of the five above, a binding or an attribute's kind."""

    def __init__(self, kinds: Mapping[str, str]) -> None:
        self._kinds = kinds
        self._longest = max((len(phrase.split()) for phrase in kinds), default=1)

    def split(self, sentence: str) -> list[Phrase]:
        """Longest phrases first, left to right."""
        words, phrases = words_of(sentence), []
        while words:
            starts = (
                " ".join(words[:count]) for count in range(min(self._longest, len(words)), 0, -1)
            )
            text = next((start for start in starts if start in self._kinds), words[0])
            phrases.append(Phrase(text, self._kinds.get(text, UNSEEN)))
            words = words[len(text.split()) :]
        return phrases

    def check(self, sentence: str) -> list[Condition]:
        """What a sentence asks for. Raises `UnsupportedPrompt` if the bundle cannot judge it."""
        phrases = [phrase for phrase in self.split(sentence) if phrase.kind != FILLER]
        try:
            if unseen := [phrase.text for phrase in phrases if phrase.kind == UNSEEN]:
                raise _Refusal(unseen, self._advice(unseen))
            conditions = _conditions(_without_bound_words(phrases))
            nouns = next((each.phrases for each in conditions if each.kind == OBJECT), [])
            # In "red cars and people" the colour may be meant for one noun or for both.
            shared = all(each.kind in ("place", "range") for each in conditions[1:])
            if len(nouns) > 1 and not shared:
                raise _Refusal(nouns, _SEPARATE)
        except _Refusal as refusal:
            named = ", ".join(f'"{word}"' for word in refusal.words)
            message = f"cannot judge {named} in {sentence!r}: {refusal.advice}"
            raise UnsupportedPrompt(message, refusal.words) from None
        if not nouns:
            advice = 'add a word such as "cars" or "things"'
            raise UnsupportedPrompt(f"{sentence!r} names nothing to track: {advice}")
        return conditions

    def _advice(self, unseen: list[str]) -> str:
        known = [text for text, kind in self._kinds.items() if kind not in (FILLER, UNSEEN)]
        close = [
            match
            for word in unseen
            if word not in self._kinds
            for match in get_close_matches(word, known, 1, 0.9)
        ]
        guess = f' (did you mean "{close[0]}"?)' if close else ""
        return f"this bundle sees class, colour, place and motion, {_EXAMPLES}{guess}"
