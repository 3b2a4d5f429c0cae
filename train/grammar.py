"""A seeded source of sentences, each built from its meaning."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import cycle
from random import Random
from typing import NamedTuple

from saytrack.runtime.query import Query
from saytrack.runtime.vocabulary import Vocabulary
from saytrack.train import held_out
from saytrack.train.lexicon import VOCABULARY
from saytrack.train.sentence_plans import Planner, query_of
from saytrack.train.wording import Writer

USUAL_SHARE = 0.48
USUAL_HABITS, VARIED_HABITS = (1, 1.5, 2, 4, 8, 16), (1, 1, 2, 3, 6, 12)


class Draft(NamedTuple):
    sentence: str
    query: Query
    stand_ins: dict[str, int]  # those in it, to be declared as own labels


def draft(random: Random, facts: Sequence[str] = ()) -> Draft:
    """A sentence before the support check has read it. It mostly holds the `facts`."""
    planner, is_usual = Planner(random), random.random() < USUAL_SHARE
    things = planner.holding(facts) if facts else planner.usual() if is_usual else planner.varied()
    writer = Writer(random, *random.choices(USUAL_HABITS if is_usual else VARIED_HABITS, k=2))
    return Draft(writer.sentence(things), query_of(things), writer.stand_ins)


@cache
def _vocabulary() -> Vocabulary:
    return Vocabulary(VOCABULARY)


def _text(draft: Draft) -> str | None:
    """What the language model reads, if the support check finds the meaning that was intended."""
    reading = _vocabulary().attempt(draft.sentence, draft.stand_ins)
    return reading.text if reading and reading.query == draft.query else None


def sentences(seed: int) -> Iterator[tuple[str, Query]]:
    """Endless sentences for training, with their meanings. None holds anything held out."""
    random = Random(seed)
    while True:
        each = draft(random)
        text = _text(each)
        if text and not held_out.wordings_in(text) and not held_out.combinations_in(each.query):
            yield text, each.query


def held_out_sentences(seed: int) -> Iterator[tuple[str, Query, str]]:
    """In turn, a sentence with a held-out "wording" and one with a held-out "combination"."""
    random, counts = Random(seed), Counter[str]()
    for turn, facts in enumerate(cycle(held_out.COMBINATIONS)):
        most = 1 + 3 * turn // len(held_out.WORDINGS)  # three times an even share
        while True:
            each = draft(random)
            found = held_out.wordings_in(each.sentence)
            if found and counts[found[0]] < most and (text := _text(each)):
                counts[found[0]] += 1
                yield text, each.query, "wording"
                break
        while True:
            each = draft(random, facts)
            if facts in held_out.combinations_in(each.query) and (text := _text(each)):
                yield text, each.query, "combination"
                break
