"""What a sentence asks for, as the support check reads it.

A fact is an attribute ("red", "moving"), a class or group ("car", "vehicle"), or a relation to a
class or group ("on:bicycle").
"""

from typing import NamedTuple

Literal = tuple[str, bool]  # a fact, and whether it must hold
Clause = frozenset[Literal]  # one of them must be met
Alternative = frozenset[Clause]  # all of them must be met


class Query(NamedTuple):
    alternatives: frozenset[Alternative]  # a track fits if it meets any
    rank: str | None = None  # picks one of the tracks that fit

    @property
    def literals(self) -> frozenset[Literal]:
        return frozenset().union(*(clause for each in self.alternatives for clause in each))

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
