"""The truth of a sentence, or its probability, from the facts about a track.

A true fact is 1, a false one 0, and one that a source does not know UNKNOWN. What comes out
unknown is left out of losses and scores, so each source teaches only what it knows.
"""

from collections.abc import Mapping
from functools import cache, reduce
from math import prod

import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from saytrack.runtime.engines import Floats
from saytrack.runtime.query import Query
from saytrack.runtime.vocabulary import Vocabulary
from saytrack.train.lexicon import VOCABULARY

UNKNOWN = 0.5
Facts = Mapping[str, Floats]  # a value for each track


@cache
def _vocabulary() -> Vocabulary:
    return Vocabulary(VOCABULARY)


def parse(sentence: str) -> Query:
    """Raises `UnsupportedPrompt` for a sentence that the runtime would refuse."""
    query = _vocabulary().read(sentence).query
    assert query is not None
    return query


def _values(query: Query, facts: Facts) -> list[list[list[Floats]]]:
    """Of each literal, by alternative and clause. Sorted, so that rounding is repeatable."""
    alternatives = sorted(sorted(map(sorted, each)) for each in query.alternatives)
    return [
        [[facts[fact] if holds else 1 - facts[fact] for fact, holds in clause] for clause in each]
        for each in alternatives
    ]


def truth(query: Query, facts: Facts) -> Floats:
    """1, 0 or UNKNOWN for each track, before any rank."""
    met = (
        reduce(np.minimum, (reduce(np.maximum, clause) for clause in each))
        for each in _values(query, facts)
    )
    return reduce(np.maximum, met)


def probability(query: Query, facts: Facts) -> Floats:
    """What the matcher is trained to answer, before any rank: the facts count as independent."""
    met = (
        prod(1 - prod(1 - value for value in clause) for clause in each)
        for each in _values(query, facts)
    )
    return np.asarray(1 - prod(1 - each for each in met), np.float32)


def known_loss(logits: Tensor, facts: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, facts, (facts != UNKNOWN).float())
