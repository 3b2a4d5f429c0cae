"""The support check: refuses a sentence that the head was not trained to judge.

It decides refusals and nothing else. Whether a track matches is the head's answer alone.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple, NoReturn

from saytrack.runtime.errors import UnsupportedPrompt

OBJECT, FILLER, JOINER, NOT, UNSEEN = "object", "filler", "joiner", "not", "unseen"
JUDGED = "class, colour, place and motion"
ONE_THING = 'describe one kind of thing in a sentence, or two alternatives ("cars or buses")'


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


class Vocabulary:
    """`kinds` gives each phrase's kind: one of the five above, or that of an attribute."""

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

        def refuse(words: list[str], advice: str) -> NoReturn:
            named = ", ".join(f'"{word}"' for word in words)
            raise UnsupportedPrompt(f"cannot judge {named} in {sentence!r}: {advice}", words)

        phrases = [phrase for phrase in self.split(sentence) if phrase.kind != FILLER]
        if unseen := [phrase.text for phrase in phrases if phrase.kind == UNSEEN]:
            refuse(unseen, self._advice(unseen))

        conditions: list[Condition] = []
        pending: list[Phrase] = []  # joiners and negations since the last condition
        for phrase in phrases:
            if phrase.kind in (JOINER, NOT):
                pending.append(phrase)
                continue
            negations = [each.text for each in pending if each.kind == NOT]
            if len(negations) > 1 or (negations and phrase.kind == OBJECT):
                refuse([*negations, phrase.text], "name what to track instead")
            twin = next((each for each in conditions if each.kind == phrase.kind), None)
            if twin is None:
                if any(each.text == "or" for each in pending):
                    refuse(["or"], "give the alternatives as separate sentences")
                conditions.append(Condition(phrase.kind, [phrase.text], bool(negations)))
            elif (
                twin is conditions[-1]
                and pending
                and not (negations or twin.negated)
                and len(twin.phrases) == 1
            ):
                twin.phrases.append(phrase.text)
            else:
                one_word = f'give one {phrase.kind}, or two joined by "or"'
                refuse(
                    [*twin.phrases, phrase.text], ONE_THING if phrase.kind == OBJECT else one_word
                )
            pending = []
        if pending:
            refuse([each.text for each in pending], "say what follows it")
        if not any(condition.kind == OBJECT for condition in conditions):
            raise UnsupportedPrompt(
                f'{sentence!r} names nothing to track: add a word such as "cars" or "things"'
            )
        return conditions

    def _advice(self, unseen: list[str]) -> str:
        known = [text for text, kind in self._kinds.items() if kind not in (FILLER, UNSEEN)]
        close = [
            match
            for word in unseen
            if word not in self._kinds
            for match in get_close_matches(word, known, 1, 0.82)
        ]
        guess = f' (did you mean "{close[0]}"?)' if close else ""
        return f'this bundle sees {JUDGED}, as in "red cars on the left" or "people walking"{guess}'
