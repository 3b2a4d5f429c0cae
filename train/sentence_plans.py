"""Draws what a sentence is to mean. `wording` then finds words for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from random import Random
from typing import NamedTuple

from saytrack.runtime.query import Alternative, Clause, Literal, Query
from saytrack.runtime.vocabulary.lexicon import (
    COLOUR,
    NOUN,
    RANK,
    RELATION,
    Entry,
    Lexicon,
    literal,
)
from saytrack.train.lexicon import ENTRIES, GROUPS, STAND_INS, VOCABULARY

LEXICON = Lexicon(VOCABULARY)

# Shares, each table on a scale of its own.
RARE, STAND_IN, RIDER, LOWER, EXCEPTION = "rare", "stand-in", "rider", "lower", "exception"
USUAL_NOUNS = {"car": 42, "vehicle": 16, "person": 34, "truck": 3, "bus": 2, "bicycle": 3}
NOUNS = {
    **{"car": 12, "vehicle": 7, "person": 27, "truck": 3, "bus": 2, "bicycle": 2, "motorcycle": 2},
    **{"dog": 2, "animal": 2, "anything": 4, RARE: 34, STAND_IN: 11, RIDER: 5},
}
PARTNERS = {
    **{"car": 8, "person": 8, "bus": 4, "truck": 4, "vehicle": 3, "bicycle": 6, "motorcycle": 3},
    **{"backpack": 3, "bag": 3, "dog": 3, "dining table": 2, RARE: 48, STAND_IN: 5},
}
USUAL_KINDS = {COLOUR: 26, "place": 24, "range": 3, "motion": 20, "heading": 20, "pace": 7}
KINDS = {
    **{COLOUR: 15, LOWER: 22, "place": 12, "range": 6, "motion": 12, "heading": 15, "pace": 3},
    **{RELATION: 22, RANK: 10, EXCEPTION: 12},
}
MEANINGS = {  # the others get 4, or 1 if they hold two facts
    **{"-moving": 9, "moving": 6, "same": 8, "opposite": 8, "oncoming": 8, "moving+same": 8},
    **{"on": 14, "with": 16, "next to": 7, "lower blue": 8, "light": 6, "-same": 1, "-next to": 1},
}
_POOLS = {
    RARE: [group for group in GROUPS if group not in STAND_INS and group != "anything"],
    STAND_IN: STAND_INS,
    RIDER: sorted({each.meaning for each in ENTRIES if each.kind == NOUN and "+" in each.meaning}),
}


class Fact(NamedTuple):
    entries: Sequence[Entry]  # the ways to say it
    partner: str = ""

    @property
    def kind(self) -> str:
        return self.entries[0].kind

    @property
    def literals(self) -> list[Literal]:
        literals = self.entries[0].literals
        if self.partner:
            return [(f"{fact}:{self.partner}", holds) for fact, holds in literals]
        return literals[-1:] if self.kind == NOUN else literals


class Part(NamedTuple):
    facts: Sequence[Fact]  # any will do
    negated: bool = False
    is_exception: bool = False  # negated, and said with "except"

    @property
    def options(self) -> list[list[Clause]]:
        """The ways to meet it. More than one makes alternatives."""
        literals = [fact.literals for fact in self.facts]
        if self.negated:
            return [[frozenset((fact, not holds) for fact, holds in each) for each in literals]]
        if (
            all(len(each) == 1 for each in literals)
            and sum(bool(f.partner) for f in self.facts) < 2
        ):
            return [[frozenset(each[0] for each in literals)]]
        return [_all_of(each) for each in literals]


@dataclass
class Thing:
    """A list of nouns, and what is said of them."""

    nouns: list[str]  # their meanings
    parts: list[Part] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.groups = tuple(noun.split("+")[0] for noun in self.nouns)
        self._said = {literal(fact) for noun in self.nouns for fact in noun.split("+")[1:]}

    def add(self, part: Part) -> None:
        """Unless it repeats or contradicts what is there, or is a second relation."""
        new = [each for fact in part.facts for each in fact.literals]
        clashes = (
            one[0] == old[0] or (one, old) in LEXICON.rivals or (":" in one[0] and ":" in old[0])
            for one, old in product(new, self._said)
        )
        if len({fact for fact, _ in new}) == len(new) and not any(clashes):
            self._said.update(*(clause for option in part.options for clause in option))
            self.parts.append(part)

    def alternatives(self) -> list[Alternative]:
        classes: dict[tuple[str, ...], set[Literal]] = {}
        for group, *more in (noun.split("+") for noun in self.nouns):
            classes.setdefault(tuple(more), set()).add((group, True))
        nouns = [[frozenset(each), *_all_of(map(literal, more))] for more, each in classes.items()]
        options = [part.options for part in self.parts if part.facts[0].kind != RANK]
        return [
            LEXICON.shortest({clause for clauses in choice for clause in clauses})
            for choice in product(nouns, *options)
        ]

    @property
    def rank(self) -> str | None:
        facts = (part.facts[0] for part in self.parts)
        return next((fact.entries[0].meaning for fact in facts if fact.kind == RANK), None)


def query_of(things: Sequence[Thing]) -> Query:
    return Query(
        frozenset(each for thing in things for each in thing.alternatives()), things[0].rank
    )


def _all_of(literals: Iterable[Literal]) -> list[Clause]:
    return [frozenset([each]) for each in literals]


@cache
def _sayable(kind: str, groups: tuple[str, ...]) -> list[list[Entry]]:
    """The entries of each meaning that fits the groups, listed as often as its share."""
    by_meaning: dict[str, list[Entry]] = {}
    may_dress = all(LEXICON.fits(group, "person") for group in groups)
    for entry in ENTRIES:
        is_lower = entry.kind == COLOUR and "lower" in entry.meaning
        fits = all(LEXICON.fits(group, entry.subject) for group in groups)
        # "All in black" is about clothing wherever it can be.
        is_shadowed = (entry.kind, entry.subject) == (COLOUR, "machine") and may_dress
        if kind == (LOWER if is_lower else entry.kind) and fits and not is_shadowed:
            by_meaning.setdefault(entry.meaning, []).append(entry)
    return [
        entries
        for meaning, entries in by_meaning.items()
        for _ in range(MEANINGS.get(meaning, 1 if "+" in meaning else 4))
    ]


class Planner:
    def __init__(self, random: Random) -> None:
        self._random = random

    def usual(self) -> list[Thing]:
        thing = Thing([self._draw(USUAL_NOUNS)])
        self._describe(thing, USUAL_KINDS, self._random.choices([1, 2, 3], [38, 46, 16])[0], 0.05)
        return [thing]

    def varied(self) -> list[Thing]:
        if self._chance(0.12):
            return self._two_things()
        listed = self._random.choices([1, 2, 3, 4], [85, 10, 3, 2])[0]
        thing = Thing(list(dict.fromkeys(self._draw(NOUNS) for _ in range(listed))))
        count = self._random.choices(range(5), [7, 42, 35, 13, 3])[0]
        if len(thing.nouns) == 1:
            self._describe(thing, KINDS, count, 0.3)
        elif "person" in thing.groups:  # people and things share little
            self._describe(
                thing, {"place": 3, "range": 1, "motion": 2, "heading": 2}, count > 0, 0.1
            )
        else:
            self._describe(thing, USUAL_KINDS | {RELATION: 8}, min(count, 2), 0.1)
        return [thing]

    def holding(self, facts: Sequence[str]) -> list[Thing]:
        """A plan with these facts in it, if they fit the noun that is drawn."""
        groups = [fact for fact in facts if fact in GROUPS]
        thing = Thing(groups or [self._random.choice(["person", self._draw(NOUNS)])])
        sayable = {each[0].meaning: each for kind in KINDS for each in _sayable(kind, thing.groups)}
        for fact, holds in map(literal, facts):
            meaning, _, partner = fact.partition(":")
            if meaning in sayable and (found := self._fact(sayable[meaning], partner)):
                thing.add(Part([found], negated=not holds))
        self._describe(thing, USUAL_KINDS, len(thing.parts) + self._chance(0.3), 0)
        return [thing]

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _draw(self, shares: dict[str, int]) -> str:
        name = self._random.choices(list(shares), list(shares.values()))[0]
        return self._random.choice(_POOLS[name]) if name in _POOLS else name

    def _two_things(self) -> list[Thing]:
        things = [Thing([self._draw(self._random.choice([NOUNS, USUAL_NOUNS]))]) for _ in range(2)]
        counts = self._random.choice([(1, 1)] * 5 + [(1, 0), (0, 1), (2, 1), (1, 2), (2, 2)])
        if things[0].nouns == things[1].nouns:
            counts = (1, 1)
        for thing, count in zip(things, counts, strict=True):
            self._describe(thing, USUAL_KINDS | {RELATION: 8, LOWER: 6}, count, 0.04)
        return things

    def _describe(self, thing: Thing, kinds: dict[str, int], count: int, logic: float) -> None:
        """Brings it to `count` parts, of which the share `logic` have "not" or "or"."""
        used: set[str] = set()
        for _ in range(3 * count):
            kind = self._draw(kinds)
            if len(thing.parts) < count and kind not in used:
                used.update({kind} - {"motion"})
                part = (
                    self._exception(thing) if kind == EXCEPTION else self._part(thing, kind, logic)
                )
                if part:
                    thing.add(part)

    def _part(self, thing: Thing, kind: str, logic: float) -> Part | None:
        kinds, negated = [kind], False
        if kind != RANK and self._chance(logic):
            form = self._draw({"not": 52, "or": 26, "neither": 7, "three": 3, "mixed": 12})
            negated = form in ("not", "neither")
            if form == "mixed" and not thing.parts:
                kinds.append(self._draw(USUAL_KINDS))
            elif form != "not":
                kinds *= 3 if form == "three" and kind == COLOUR else 2
        if not all(_sayable(each, thing.groups) for each in kinds):
            return None
        meanings = [self._random.choice(_sayable(each, thing.groups)) for each in kinds]
        if kinds == [RELATION, RELATION]:  # "with a bag or an umbrella"
            meanings[1], negated = meanings[0], False
        facts = [fact for entries in meanings if (fact := self._fact(entries))]
        is_denial = meanings[0][0].kind == RELATION and meanings[0][0].meaning[0] == "-"
        return (
            Part(facts, negated) if facts and not (is_denial and (negated or facts[1:])) else None
        )

    def _fact(self, entries: list[Entry], partner: str = "") -> Fact | None:
        if entries[0].kind != RELATION:
            return Fact(entries)
        for group in [partner] if partner else (self._draw(PARTNERS) for _ in range(20)):
            if fitting := [entry for entry in entries if LEXICON.fits(group, entry.partner)]:
                return Fact(fitting, group)
        return None

    def _exception(self, thing: Thing) -> Part | None:
        """As in "vehicles that are not cars", "people except cyclists", "cars except red ones"."""
        group = thing.groups[0]
        if group == "anything":
            nouns = [self._draw(USUAL_NOUNS | {RARE: 60, STAND_IN: 30}) for _ in range(2)]
        elif thing.nouns == ["person"]:
            nouns = [self._draw({RIDER: 1})] if self._chance(0.25) else []
        else:
            inside = [
                each for each in _POOLS[RARE] if LEXICON.within(each, group) and each != group
            ]
            nouns = self._random.sample(inside, min(len(inside), 2))
        if nouns:
            facts = [Fact([Entry(NOUN, noun)]) for noun in nouns[: 1 + self._chance(0.3)]]
        elif group != "person" and self._chance(0.3):
            entries = self._random.choice(_sayable(self._draw(USUAL_KINDS), thing.groups) or [[]])
            facts = [Fact(entries)] if any(e.role in ("before", "any") for e in entries) else []
        else:
            facts = []
        return Part(facts, negated=True, is_exception=True) if facts else None
