"""Finds words for a planned sentence, in the patterns of `lexicon.ini` and `grammar.ini`."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

from saytrack.runtime.vocabulary.lexicon import (
    BOUND,
    COLOUR,
    FILLER,
    LINK,
    NOUN,
    PLACES,
    RANK,
    RELATION,
    Entry,
)
from saytrack.runtime.vocabulary.meaning import SKIN
from saytrack.runtime.vocabulary.patterns import ANY, END, Patterns
from saytrack.train.lexicon import ENTRIES, STAND_INS, VOCABULARY, read_ini
from saytrack.train.sentence_plans import LEXICON, USUAL_NOUNS, Fact, Part, Thing

FIRST, BEFORE, AFTER, VERB, WHOLE = "first", "before", "after", "verb", "whole"
_ROLE_SHARES = {"any": 12, "": 6, "worn": 12, "before": 3, "verb": 2, "first": 1.2}
_COLOUR_ROLE_SHARES = _ROLE_SHARES | {"": 1, "before": 0.7}
_FILLERS = [entry for entry in ENTRIES if entry.kind == FILLER]
_FILLER_SHARES = [
    2 if each.subject else {"plain": 30, "scene": 6}.get(each.meaning, 2) for each in _FILLERS
]
_BOUND = [entry for entry in ENTRIES if entry.kind == BOUND]
_NOUNS = {(entry.meaning, entry.role): entry.pattern for entry in ENTRIES if entry.kind == NOUN}
# A phrase with one of these already says what it is compared with.
_CLOSING = frozenset(["us", "ours", "me", "camera", "ego", "we", "our", "my", "your", "of"])

_TEMPLATES = read_ini(Path(__file__).with_name("grammar.ini"))
_SMALL_WORDS = {
    entry.meaning: entry.pattern
    for entry in reversed(ENTRIES)
    if entry.kind in (FILLER, BOUND, LINK)
}
_PATTERNS = Patterns(_SMALL_WORDS | VOCABULARY["lists"] | _TEMPLATES["lists"])


class _Piece(NamedTuple):
    """A part in words."""

    words: str
    place: str  # WHOLE is after the noun, with no link
    negated: bool
    kind: str
    is_last: bool = False  # whatever followed could be taken for a part of it


class Writer:
    """Words one sentence. A habit is how strongly usual choices are favoured; 1 is not at all."""

    def __init__(self, random: Random, phrase_habit: float, template_habit: float) -> None:
        self._random, self._habit, self._template_habit = random, phrase_habit, template_habit
        self.stand_ins: dict[str, int] = {}

    def sentence(self, things: Sequence[Thing]) -> str:
        if len(things) == 1:
            return self._clause(things[0], self._pieces(things[0]), is_alone=True)
        for _ in range(6):
            first, second = map(self._pieces, things)
            if not _could_share(things, first, second):
                break
        return " ".join(
            [
                self._clause(things[0], first, is_alone=False),
                self._template("link", "alternatives"),
                self._clause(things[1], second, is_alone=False),
            ]
        )

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _say(self, pattern: str, habit: float = 0) -> str:
        words: list[str] = []
        self._add_words(_PATTERNS.number(pattern), habit or self._habit, words)
        return " ".join(words)

    def _add_words(self, choice: int, habit: float, words: list[str]) -> None:
        options = _PATTERNS.choices[choice]
        # Leaving an optional word out is its usual form, though it is listed last.
        power = habit if options[-1] else habit**-0.4
        for item in options[int(len(options) * self._random.random() ** power)]:
            if isinstance(item, int):
                self._add_words(item, habit, words)
            elif item == ANY:
                self._add_words(_PATTERNS.number("$stray"), 1, words)
            elif item != END:
                words.append(item)

    def _template(self, section: str, key: str, words: str = "") -> str:
        return self._say(_TEMPLATES[section].get(key, "*"), self._template_habit).replace(
            "*", words
        )

    def _noun(self, meaning: str, number: str) -> str:
        if meaning in STAND_INS:
            self.stand_ins[meaning] = STAND_INS.index(meaning)
            return meaning + "s" * (number == "plural")
        # A rare class is drawn too seldom for its synonyms to be rare as well.
        return self._say(_NOUNS[meaning, number], 0 if meaning in USUAL_NOUNS else 1.5)

    def _partner(self, group: str) -> str:
        number = "plural" if self._chance(0.3) else "singular"
        if (group, "pronoun") in _NOUNS and self._chance(0.1):
            return self._noun(group, "pronoun")
        return self._template("partner", number, self._noun(group, number))

    def _entry(self, fact: Fact, roles: Sequence[str] = ()) -> Entry:
        entries = [each for each in fact.entries if each.role in roles] or fact.entries
        shares = _COLOUR_ROLE_SHARES if fact.kind == COLOUR else _ROLE_SHARES
        return self._random.choices(entries, [shares[each.role] for each in entries])[0]

    def _phrase(self, fact: Fact, entry: Entry) -> str:
        words = self._say(entry.pattern)
        if not fact.partner:
            return words
        if words.endswith(" no"):
            return f"{words} {self._noun(fact.partner, 'singular')}"
        return f"{words} {self._partner(fact.partner)}"

    def _framed(self, entry: Entry, words: str, thing: Thing) -> str:
        """With the small words that it takes after the noun."""
        if entry.kind == COLOUR:
            bare = "clothes" if "person" in thing.groups else COLOUR
            return self._template(AFTER, {"any": bare}.get(entry.role, entry.role), words)
        is_relative = entry.literals[-1][0] in ("same", "opposite", "oncoming", "leaving")
        is_open = (entry.kind != "heading" or is_relative) and _CLOSING.isdisjoint(words.split())
        return self._template(AFTER, entry.kind, words) if is_open else words

    def _pieces(self, thing: Thing) -> list[_Piece]:
        pieces: list[_Piece] = []
        for part in thing.parts:
            if part.is_exception:
                pieces.append(self._exception(part, thing))
            elif len(part.facts) > 1:
                pieces.append(self._choice(part, thing))
            else:
                may_open = not (part.negated or any(piece.place == FIRST for piece in pieces))
                pieces.append(self._single(part, thing, may_open))
        return pieces

    def _single(self, part: Part, thing: Thing, may_open: bool) -> _Piece:
        fact = part.facts[0]
        entry = self._entry(fact, [role for role in _ROLE_SHARES if may_open or role != FIRST])
        words = self._phrase(fact, entry)
        is_bare = (entry.kind, entry.role) == (COLOUR, "any")
        share = 0.85 if entry.kind == RANK else 0.2 if part.negated else 0.55
        if is_bare and "person" in thing.groups:
            share = 0 if entry.meaning in SKIN else 0.1
        if entry.role in (FIRST, BEFORE, VERB):
            place = entry.role
        else:
            place = BEFORE if entry.role == "any" and self._chance(share) else AFTER
        verb = (
            "worn" if entry.role == "worn" else COLOUR * (is_bare and "person" not in thing.groups)
        )
        if place == AFTER and verb and self._chance(0.08):
            place, words = VERB, self._template(VERB, verb, words)
        elif place in (AFTER, VERB):
            words = self._framed(entry, words, thing)
        elif is_bare:
            words = self._template(BEFORE, COLOUR, words)
        if words.startswith("whose") and not part.negated:
            place = WHOLE
        elif self._chance(0.04) and place != FIRST:
            words = self._with_bound_word(words, entry.kind)
        elif (
            self._chance(0.03) and entry.kind != RELATION and (place == BEFORE or not part.negated)
        ):
            place = AFTER if place == BEFORE else BEFORE  # the check takes any order
        return _Piece(words, place, part.negated, entry.kind)

    def _with_bound_word(self, words: str, kind: str) -> str:
        entries = [entry for entry in _BOUND if kind in entry.meaning.split()]
        if not entries:
            return words
        entry = self._random.choice(entries)
        rule, bound = entry.meaning.split()[0], self._say(entry.pattern, 1)
        goes_first = rule == "before" or (rule != "after" and self._chance(0.4))
        return f"{bound} {words}" if goes_first else f"{words} {bound}"

    def _choice(self, part: Part, thing: Thing) -> _Piece:
        """As in "red or blue", "neither red nor blue", "red or moving"."""
        facts, kind = part.facts, part.facts[0].kind
        is_mixed = facts[1].kind != kind
        is_before = self._chance(0.4) and not part.negated
        for fact in facts:
            is_before &= any(entry.role in (BEFORE, "any") for entry in fact.entries)
            is_before &= fact.kind != COLOUR or "person" not in thing.groups
        is_colour = all(fact.kind == COLOUR and len(fact.literals) == 1 for fact in facts)
        is_colour &= len({fact.literals[0][0].startswith("lower") for fact in facts}) == 1
        roles = (BEFORE, "any") if is_before else ("any", "worn") + ("",) * (not is_colour)
        entries = [self._entry(fact, roles) for fact in facts]
        words = list(map(self._phrase, facts, entries))
        if is_colour:  # only the last has the garment: "red or blue trousers"
            words[:-1] = [self._say(f"${f.literals[0][0].split()[-1]}") for f in facts[:-1]]
        elif kind == RELATION and not is_mixed and entries[1] in facts[0].entries:
            words = [self._phrase(facts[0], entries[1]), self._partner(facts[1].partner)]
        elif not is_before:
            words = [self._framed(*each, thing) for each in zip(entries, words, strict=True)]

        opening, link = self._template("link", "neither" if part.negated else "or").split("_")
        are_rivals = (facts[0].literals[0], facts[1].literals[0]) in LEXICON.rivals
        may_and = are_rivals and not part.negated and (is_before or not is_colour)
        if may_and and not opening and self._chance(0.3):
            link = "and"
        text = f" {link} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
        if is_colour and not is_before:
            text = self._framed(entries[-1], text, thing)
        is_negated = part.negated and not opening
        return _Piece(
            f"{opening} {text}", BEFORE if is_before else AFTER, is_negated, kind, is_mixed
        )

    def _exception(self, part: Part, thing: Thing) -> _Piece:
        fact = part.facts[0]
        if fact.kind == NOUN:
            nouns = [self._noun(each.entries[0].meaning, "plural") for each in part.facts]
            words = self._template("exception", NOUN, f" {self._say('or, and')} ".join(nouns))
        else:
            words = self._phrase(fact, self._entry(fact, (BEFORE, "any")))
            words = self._template("exception", "attribute", words)
            words = words.replace("NOUN", self._noun(thing.nouns[0], "plural"))
        return _Piece(words, WHOLE, False, fact.kind, is_last=True)

    def _clause(self, thing: Thing, pieces: list[_Piece], is_alone: bool) -> str:
        first = [piece.words for piece in pieces if piece.place == FIRST]
        before = [piece for piece in pieces if piece.place == BEFORE]
        after = [piece for piece in pieces if piece.place not in (FIRST, BEFORE)]
        before.sort(key=lambda piece: piece.kind != RANK)
        after.sort(key=lambda piece: (piece.is_last, piece.kind == RELATION and self._chance(0.6)))
        fronted = None
        if is_alone and after and not first and self._chance(0.1):
            is_plain = after[0].place == AFTER and not (after[0].negated or after[0].is_last)
            fronted = after.pop(0) if is_plain and after[0].kind not in (RELATION, RANK) else None

        number = "singular" if self._chance(0.8 if thing.rank else 0.22) else "plural"
        if (*thing.nouns, "pronoun") in _NOUNS and not before:
            number = (
                "pronoun" if self._chance(0.5 if "anything" in thing.groups else 0.08) else number
            )
        nouns = [self._noun(meaning, number) for meaning in thing.nouns]
        if thing.nouns == ["anything"] and is_alone and self._chance(0.15):
            nouns = [self._say("$ones", 1)]
        link = self._template("link", "alternatives")
        listed = f" {link} ".join(filter(None, [", ".join(nouns[:-1]), nouns[-1]]))
        is_inner = first or fronted or not is_alone
        words = [self._template("inner opening" if is_inner else "opening", number)]
        words += [self._template(BEFORE, "not" * each.negated, each.words) for each in before]
        words.append(listed)
        for earlier, piece in zip([None, *after], after, strict=False):
            words.append(f"{self._link(earlier, piece)} {piece.words}")
        is_simple = not any(piece.is_last or piece.kind == RELATION for piece in after)
        if is_alone and is_simple and len(nouns) == 1 and self._chance(0.01):
            words.append(self._template("inverted", "restated", listed))
        if self._chance(0.1):
            filler = self._random.choices(_FILLERS, _FILLER_SHARES)[0]
            if all(LEXICON.fits(group, filler.subject) for group in thing.groups):
                words.insert(self._random.randrange(len(words) + 1), self._say(filler.pattern, 1))

        text = " ".join(first + words)
        if fronted:
            style = "place" if fronted.kind == "place" else "other"
            text = self._template("inverted", style, fronted.words).replace("NOUN", text)
        while "THAT" in text:
            that = self._say("$who are" if thing.groups[0] == "person" else "$that are")
            text = text.replace("THAT", that, 1)
        return text

    def _link(self, earlier: _Piece | None, piece: _Piece) -> str:
        if piece.place == WHOLE:
            return ""
        # Right after a partner, a phrase could be about the partner.
        follows_partner = earlier and earlier.kind == RELATION and piece.kind not in PLACES
        where = (
            "apart" if follows_partner and self._chance(0.7) else "later" if earlier else "first"
        )
        return self._template(
            "link", where + " verb" * (piece.place == VERB) + " not" * piece.negated
        )


def _could_share(things: Sequence[Thing], first: list[_Piece], second: list[_Piece]) -> bool:
    """Whether a reader could take a phrase of one alternative to be about both."""
    opens = [any(piece.place in (FIRST, BEFORE) for piece in each) for each in (first, second)]
    closes = [any(piece.place not in (FIRST, BEFORE) for piece in each) for each in (first, second)]
    if any(piece.kind == RELATION for piece in first) and things[0].groups != things[1].groups:
        return not opens[1]
    if closes[0] or opens[1]:
        return opens[1] and closes[1] and not closes[0]
    is_mixed = ("person" in things[0].groups) != ("person" in things[1].groups)
    return not (is_mixed and any(piece.kind in (COLOUR, RELATION) for piece in first + second))
