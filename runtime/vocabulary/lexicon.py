"""The lexicon as the weights carry it. train/lexicon.ini is its source and explains it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from saytrack.runtime.query import Alternative, Clause, Literal
from saytrack.runtime.vocabulary.patterns import Matcher

Data = Mapping[str, Any]  # plain JSON

NOUN, COLOUR, GARMENT, RANK, RELATION = "noun", "colour", "garment", "rank", "relation"
LINK, FILLER, BOUND, CUT, UNSEEN = "link", "filler", "bound", "cut", "unseen"
PLACES, MOTIONS = ("place", "range"), ("motion", "heading", "pace")
ATTRIBUTES = (COLOUR, *PLACES, *MOTIONS)


class Entry(NamedTuple):
    """The phrases that have one meaning."""

    kind: str
    meaning: str = ""  # facts joined by "+"; or a filler's class, a bound word's rule ...
    subject: str = ""  # the fit that it is said of; empty for any
    partner: str = ""
    role: str = ""
    pattern: str = ""

    @property
    def literals(self) -> list[Literal]:
        return [literal(fact) for fact in self.meaning.split("+")]


def literal(fact: str) -> Literal:
    return fact.removeprefix("-"), not fact.startswith("-")


class Lexicon:
    def __init__(self, data: Data) -> None:
        self.entries = [Entry(*each) for each in data["entries"]]
        self.matcher = Matcher(data["lists"], [entry.pattern for entry in self.entries])
        self.stand_ins: Sequence[str] = data["stand ins"]
        self.plurals: Mapping[str, str] = data["plurals"]
        self.compounds = frozenset(data["compounds"])
        self._implied = [
            (frozenset((fact, True) for fact in facts), (whole, True))
            for facts, whole in data["implied"]
        ]
        self.rivals = frozenset(
            (literal(one), literal(other))
            for facts in data["rivals"]
            for one in facts
            for other in facts
            if one != other
        )
        self._members = {name: frozenset(members) for name, members in data["groups"].items()}
        self._fits = {name: frozenset(groups) for name, groups in data["fits"].items()}
        self._spellings: Mapping[str, str] = data["spellings"]
        self._misspelt = re.compile(
            "|".join(
                r"\b" * wrong[0].isalpha() + re.escape(wrong) + r"\b" * wrong[-1].isalpha()
                for wrong in sorted(self._spellings, key=len, reverse=True)
            )
        )

    def respelt(self, sentence: str) -> str:
        return self._misspelt.sub(lambda it: f" {self._spellings[it[0]]} ", sentence.casefold())

    def fits(self, group: str, fit: str) -> bool:
        return not fit or group in self._fits[fit]

    def within(self, group: str, wider: str) -> bool:
        return self._members[group] <= self._members[wider]

    def shortest(self, clauses: set[Clause]) -> Alternative:
        """Without what the rest implies: "moving" and "crossing" is "crossing"."""
        certain = {each for clause in clauses if len(clause) == 1 for each in clause}
        for parts, whole in self._implied:
            if parts <= certain and (len(parts) > 1 or whole in certain):
                certain = certain - parts | {whole}
        choices = (clause for clause in clauses if len(clause) > 1)
        return frozenset([*(frozenset([each]) for each in certain), *choices])
