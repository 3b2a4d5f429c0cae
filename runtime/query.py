"""What a sentence asks for, as the support check reads it.

A fact is an attribute ("red", "moving"), a class or group ("car", "vehicle"), or a relation to a
class or group ("on:bicycle").
"""

from collections.abc import Container
from typing import NamedTuple

Literal = tuple[str, bool]  # a fact, and whether it must hold
Clause = frozenset[Literal]  # one of them must be met
Alternative = frozenset[Clause]  # all of them must be met

_PHRASES = {
    "same": "in the same direction",
    "opposite": "in the opposite direction",
    "across": "sideways",
    "leaving": "moving away",
    **{f"{side}ward": f"moving {side}" for side in ("left", "right")},
    **{side: f"on the {side}" for side in ("left", "right")},
    **{pace: f"{pace} than us" for pace in ("faster", "slower")},
}


def _phrase(fact: str, holds: bool) -> str:
    relation, _, name = fact.rpartition(":")
    phrase = f"{relation} a {name}" if relation else _PHRASES.get(name, name)
    if name.startswith("lower "):
        phrase = f"in {name.removeprefix('lower ')} trousers"
    return phrase if holds else f"not {phrase}"


class Query(NamedTuple):
    alternatives: frozenset[Alternative]  # a track fits if it meets any
    rank: str | None = None  # picks one of the tracks that fit

    @property
    def literals(self) -> frozenset[Literal]:
        return frozenset().union(*(clause for each in self.alternatives for clause in each))

    @property
    def has_choice(self) -> bool:
        """Whether it holds an "or" of any kind."""
        clauses = (clause for each in self.alternatives for clause in each)
        return len(self.alternatives) > 1 or any(len(clause) > 1 for clause in clauses)

    @property
    def asked(self) -> frozenset[str]:
        """Its parts, by the names that the head gives to its own reading of a sentence."""
        names = {self.rank} if self.rank else set()
        for fact, holds in self.literals:
            fact, _, partner = fact.partition(":")
            names.add(fact if holds else f"not {fact}")
            if partner:
                names.add(f"partner {partner}")
        return frozenset(names)

    def plain_sentence(self, nouns: Container[str]) -> str:
        """In the most usual words. `nouns` tells classes and groups from attributes."""

        def said(alternative: Alternative) -> str:
            clauses = sorted(
                map(sorted, alternative), key=lambda x: (x[0][0] not in nouns, not x[0][1], x)
            )
            noun, *rest = (" or ".join(_phrase(*each) for each in clause) for clause in clauses)
            return f"{noun} that is {' and '.join(rest)}" if rest else noun

        opening = f"the {self.rank} " if self.rank else "any "
        return opening + " or any ".join(sorted(map(said, self.alternatives))).replace(
            "anything", "thing"
        )
