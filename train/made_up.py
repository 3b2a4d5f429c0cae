"""Tracks that exist only as facts, made to meet a sentence or to miss it narrowly.

The matcher learns from these, so it meets every combination of facts, however rare on a street.
S sentences, K tracks for each, P partners.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from saytrack.models.facts import ATTRIBUTES, PARTNERS, RELATIONS
from saytrack.runtime.engines import Floats
from saytrack.runtime.labels import UNKNOWN_CLASS
from saytrack.runtime.query import Query
from saytrack.train.card import CLASS_ROWS, MEMBERS
from saytrack.train.facts import probability
from saytrack.train.lexicon import STAND_INS
from saytrack.train.track_facts import COLUMNS, NO_STAND_IN, TrackFacts

FIT_SHARE = 0.55  # of the tracks made for an alternative
_ROWS = {group: np.flatnonzero(members) for group, members in MEMBERS.items()}
_UNKNOWN = CLASS_ROWS.index(UNKNOWN_CLASS)
_STAND_INS = np.array([CLASS_ROWS.index(name) for name in STAND_INS])
_USUAL = np.array([CLASS_ROWS.index(name) for name in ("car", "person", "truck", UNKNOWN_CLASS)])
_COMPANIONS = np.flatnonzero(
    np.isin(
        CLASS_ROWS,
        (
            *("person", "car", "truck", "bus", "bicycle", "motorcycle", "horse", "dog", "backpack"),
            *("handbag", "suitcase", "umbrella", "bench", "chair", "dining table", "laptop"),
        ),
    )
)


class MadeUp(NamedTuple):
    attributes: Floats  # [S, K, ATTRIBUTES], probabilities
    relations: Floats  # [S, K, P, RELATIONS]
    classes: NDArray[np.intp]  # [S, K, 1 + P], places in CLASS_ROWS
    stand_ins: NDArray[np.intp]  # the same, or NO_STAND_IN
    answers: Floats  # [S, K]


def _doubted(random: Generator, truths: NDArray[np.bool_]) -> Floats:
    draws = random.random(truths.shape, np.float32)
    logits = np.where(draws < 0.2, 12 * draws, 1 + 7 * draws)
    return np.asarray(1 / (1 + np.exp(np.where(truths, -logits, logits))), np.float32)


def _aim(
    random: Generator,
    query: Query,
    attributes: NDArray[np.bool_],
    relations: NDArray[np.bool_],
    classes: NDArray[np.intp],
) -> None:
    """Sets the facts that one sentence names. Classes that it names also turn up elsewhere."""
    count, tracks = len(classes), np.arange(len(classes))
    named = sorted({fact.rpartition(":")[2] for fact, _ in query.literals} & _ROWS.keys())
    decoys = np.concatenate(
        [_ROWS[name][random.integers(len(_ROWS[name]), size=4)] for name in named]
    )
    decoyed = random.random(classes.shape) < 0.3
    classes[decoyed] = decoys[random.integers(len(decoys), size=classes.shape)[decoyed]]
    alternatives = sorted(sorted(map(sorted, each)) for each in query.alternatives)
    chosen = random.integers(len(alternatives), size=count)
    for number, clauses in enumerate(alternatives):
        unmet = 1 - FIT_SHARE ** (1 / len(clauses))
        # What must not hold comes last, so that "vehicles that are not cars" meets some cars.
        for clause in sorted(clauses, key=lambda clause: not clause[0][1]):
            for fact, holds in clause:
                draws = random.random((3, count))
                aimed = (chosen == number) & (draws[0] < 0.97)
                true = (draws[1] > unmet ** (1 / len(clause))) == holds
                relation, _, group = fact.rpartition(":")
                if group not in _ROWS:
                    attributes[aimed, COLUMNS[fact]] = true[aimed]
                    continue
                member = _ROWS[group][(draws[2] * len(_ROWS[group])).astype(int)]
                if not relation:
                    classes[aimed & true, 0] = member[aimed & true]
                    continue
                # A miss has the relation to another class, or the class in another relation.
                slot, kept = random.integers(PARTNERS, size=count), draws[0] < 0.5
                placed = aimed & (true | kept)
                classes[tracks[placed], 1 + slot[placed]] = member[placed]
                relations[tracks[aimed], slot[aimed], COLUMNS[relation]] = (true | ~kept)[aimed]


def make_up(
    random: Generator, queries: Sequence[Query], count: int, companions: float = 0
) -> MadeUp:
    """`companions` is the share of partners that are drawn from the commonest ones."""
    tracks = (len(queries), count)
    slots = (*tracks, 1 + PARTNERS)
    attributes = random.random((*tracks, len(ATTRIBUTES))) < random.uniform(0.05, 0.4, (*tracks, 1))
    relations = random.random((*tracks, PARTNERS, len(RELATIONS))) < 0.4 * random.random(
        (*tracks, PARTNERS, 1)
    )
    classes = np.where(
        random.random(slots) < 0.35,
        _USUAL[random.integers(len(_USUAL), size=slots)],
        random.integers(len(CLASS_ROWS), size=slots),
    )
    if companions:
        partners = classes[..., 1:]
        common = random.random(partners.shape) < companions
        partners[common] = random.choice(_COMPANIONS, common.sum())
    for query, *facts in zip(queries, attributes, relations, classes, strict=True):
        _aim(random, query, *facts)

    # A stand-in is added to a label's own class, which is most often unknown.
    is_stand_in = np.isin(classes, _STAND_INS)
    others = random.integers(len(CLASS_ROWS), size=slots)
    other_is_stand_in, doubled = np.isin(others, _STAND_INS), random.random(slots) < 0.35
    stand_ins = np.where(
        is_stand_in, classes, np.where(doubled & other_is_stand_in, others, NO_STAND_IN)
    )
    classes = np.where(
        is_stand_in, np.where(doubled & ~other_is_stand_in, others, _UNKNOWN), classes
    )
    # As in the loop, a track's own label fills the place of an absent partner.
    absent = random.random(slots) < 0.1 + 0.9 * np.linspace(0, 0.3, 1 + PARTNERS)
    classes, stand_ins = (np.where(absent, each[..., :1], each) for each in (classes, stand_ins))
    beliefs = _doubted(random, attributes), _doubted(random, relations) * ~absent[..., 1:, None]
    answers = [
        probability(query, TrackFacts(*facts))
        for query, *facts in zip(queries, *beliefs, classes, stand_ins, strict=True)
    ]
    return MadeUp(*beliefs, classes, stand_ins, np.array(answers))
