"""Facts about a track, and the truth of a sentence given those facts.

A fact is 1, 0 or UNKNOWN (one half), so "and" is a minimum, "or" a maximum and "not" 1 - x. A pair
whose truth comes out unknown is left out of the loss: each source teaches only what it knows.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from saytrack.runtime.engines import Floats
from saytrack.runtime.vocabulary import OBJECT, Vocabulary
from saytrack.train.lexicon import GROUPS, KINDS, MEANINGS, OTHER_LABELS, PHRASES

UNKNOWN = 0.5
KIND_OF = {
    fact: kind for kind, facts in MEANINGS.items() for fact in facts if not fact.startswith("-")
}
FACTS = list(KIND_OF)
COLUMN = {fact: column for column, fact in enumerate(FACTS)}
LABEL_CLASS = {name: name for name in GROUPS["anything"]} | {
    label: name for name, labels in OTHER_LABELS.items() for label in labels
}
LABELS = list(LABEL_CLASS)

Literal = tuple[str, bool]  # a fact, and whether it must hold
Query = frozenset[frozenset[Literal]]  # all of these, each met by any of its literals

_VOCABULARY = Vocabulary(KINDS)


def columns_of(*kinds: str) -> NDArray[np.intp]:
    return np.flatnonzero([KIND_OF[fact] in kinds for fact in FACTS])


def class_facts() -> Floats:
    """[labels, object facts]"""
    groups = [GROUPS[fact] for fact in FACTS if KIND_OF[fact] == OBJECT]
    return np.array(
        [[LABEL_CLASS[label] in group for group in groups] for label in LABELS], np.float32
    )


def fact_table(shape: tuple[int, ...], known: Mapping[str, ArrayLike]) -> Floats:
    """[*shape, facts], unknown but for the given ones."""
    table = np.full((*shape, len(FACTS)), UNKNOWN, np.float32)
    for fact, values in known.items():
        table[..., COLUMN[fact]] = values
    return table


def mirrored(table: Floats) -> Floats:
    def swap(fact: str) -> str:
        other = fact.replace("left", "right") if "left" in fact else fact.replace("right", "left")
        return other if other in COLUMN else fact

    return table[..., [COLUMN[swap(fact)] for fact in FACTS]]


def parse(sentence: str) -> Query:
    """Raises `UnsupportedPrompt` for a sentence that the runtime would refuse."""

    def literal(phrase: str, negated: bool) -> Literal:
        fact = PHRASES[phrase][1]
        return fact.removeprefix("-"), fact.startswith("-") == negated

    return frozenset(
        frozenset(literal(phrase, condition.negated) for phrase in condition.phrases)
        for condition in _VOCABULARY.check(sentence)
    )


def kinds_in(query: Query) -> set[str]:
    return {KIND_OF[fact] for choices in query for fact, _ in choices}


def literals(queries: Sequence[Query]) -> Floats:
    """[queries, 2 * facts]: which facts each one asks to be false, and which true."""
    table = np.zeros((len(queries), 2, len(FACTS)), np.float32)
    for row, query in enumerate(queries):
        for fact, holds in frozenset().union(*query):
            table[row, int(holds), COLUMN[fact]] = 1
    return table.reshape(len(queries), -1)


def truth(table: Floats, queries: Sequence[Query]) -> NDArray[np.float32]:
    """[tracks, facts] -> [tracks, queries]"""
    values = {True: table.T, False: 1 - table.T}
    answers = [
        np.minimum.reduce(
            [
                np.maximum.reduce([values[holds][COLUMN[fact]] for fact, holds in choices])
                for choices in query
            ]
        )
        for query in queries
    ]
    return np.stack(answers, 1)
