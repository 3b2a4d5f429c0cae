"""Dresses recorded tracks for a training step: labels, colours, and tokens left out."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

from saytrack.runtime.engines import Floats
from saytrack.runtime.vocabulary import OBJECT
from saytrack.train.colours import ColourBank
from saytrack.train.facts import (
    KIND_OF,
    LABEL_CLASS,
    LABELS,
    UNKNOWN,
    Query,
    class_facts,
    columns_of,
)
from saytrack.train.lexicon import GROUPS, MOTION_KINDS
from saytrack.train.recording import COLOUR_TOKENS, MOTION_TOKEN, NEIGHBOUR_TOKEN, Samples

_CLASS_FACTS = class_facts()
_NAMES = {
    name: [at for at, label in enumerate(LABELS) if LABEL_CLASS[label] == name]
    for name in GROUPS["anything"]
}
_BODY_OF = {"person": "person", "car": "vehicle", "truck": "vehicle", "bus": "vehicle"}
_BODIES = np.array([_BODY_OF.get(name, "object") for name in LABEL_CLASS.values()])


def _relabel(random: Generator, labels: np.ndarray, queries: Sequence[Query]) -> np.ndarray:
    """Simulated objects become any class, often one that a sentence names. Some get a synonym."""
    groups = sorted(
        {
            fact
            for query in queries
            for choices in query
            for fact, _ in choices
            if KIND_OF[fact] == OBJECT
        }
    )

    def draw(label: int) -> int:
        name = LABEL_CLASS[LABELS[label]]
        if name == "object" or random.random() < 0.06:
            members = GROUPS[
                groups[random.integers(len(groups))] if random.random() < 0.65 else "anything"
            ]
            name = members[random.integers(len(members))]
        return _NAMES[name][random.integers(len(_NAMES[name])) if random.random() < 0.2 else 0]

    return np.array([draw(label) for label in labels], np.int32)


def dress(
    random: Generator, samples: Samples, colours: Mapping[str, ColourBank], queries: Sequence[Query]
) -> Samples:
    """`samples` must be a copy: it is changed in place."""
    features, frames, labels, facts = samples
    labels = _relabel(random, labels, queries)
    features[:, COLOUR_TOKENS] = 0
    coloured = random.random(len(labels)) < 0.85
    for body, bank in colours.items():
        rows = np.flatnonzero(coloured & (_BODIES[labels] == body))
        drawn = random.integers(len(bank.tokens), size=len(rows))
        features[rows, COLOUR_TOKENS] = bank.tokens[drawn]
        facts[np.ix_(rows, columns_of("colour"))] = bank.facts[drawn]
    features[random.random(len(labels)) < 0.2, NEIGHBOUR_TOKEN] = 0
    return Samples(features, frames, labels, facts)


def knowable(samples: Samples) -> Floats:
    """The facts, with the label's classes, and unknown wherever the tokens hold no evidence."""
    facts = samples.facts.copy()
    facts[:, columns_of(OBJECT)] = _CLASS_FACTS[samples.labels]
    for token, kinds in ((COLOUR_TOKENS.start, ("colour",)), (MOTION_TOKEN, MOTION_KINDS)):
        facts[np.ix_(samples.track_features[:, token, 0] == 0, columns_of(*kinds))] = UNKNOWN
    return facts
