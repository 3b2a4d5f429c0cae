"""Cuts a sentence into the lexicon's phrases: longest first, from left to right."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from saytrack.runtime.vocabulary.english import words_of
from saytrack.runtime.vocabulary.lexicon import (
    ATTRIBUTES,
    COLOUR,
    CUT,
    GARMENT,
    LINK,
    NOUN,
    RANK,
    RELATION,
    UNSEEN,
    Entry,
    Lexicon,
)

UNKNOWN = Entry(UNSEEN, role="unknown")
_MOST_READ = 100  # words; a sentence is refused for its length long before
_ADVERB = re.compile(r"\w{3,}[^filo]ly|\w+(al|ful)ly")
_DETERMINER = re.compile(r"the|an?|any|another|each|every|his|her|their|\w+(est|most)")


@dataclass(eq=False)
class Phrase:
    words: Sequence[str]
    entries: Sequence[Entry]  # of one kind; the first that fits the subject counts
    label: str | None = None  # the user's own label that it names
    is_guess: bool = False  # unknown words, taken for a noun

    def __post_init__(self) -> None:
        self.kind, self.meaning = self.entries[0][:2]
        self.role = self.entries[0].role

    @property
    def may_be_noun(self) -> bool:
        """Whether it is outside the lexicon, and could name a kind of thing."""
        is_new = self.kind == UNSEEN and self.role in ("unknown", NOUN)
        return is_new and not _ADVERB.fullmatch(self.text)

    @property
    def text(self) -> str:
        return " ".join(self.words)


class Refusal(Exception):
    """`named` are the phrases at fault. The nearest sentence leaves out `spare`."""

    def __init__(
        self, named: Sequence[Phrase], reason: str, spare: Sequence[Phrase] | None = None
    ) -> None:
        self.named, self.reason, self.spare = named, reason, named if spare is None else spare


OwnLabels = Mapping[tuple[str, ...], tuple[str, str]]  # words -> the label, singular or plural


def split(sentence: str, lexicon: Lexicon, own: OwnLabels) -> list[Phrase]:
    parts = [words_of(part) for part in re.split("[,;]", lexicon.respelt(sentence))]
    commas = set(accumulate(map(len, parts)))
    reader = _Reader([word for part in parts for word in part][:_MOST_READ], lexicon, own)
    phrases: list[Phrase] = []
    at, has_subject = 0, False
    while at < len(reader.words):
        phrase = reader.phrase(at, has_subject)
        if at in commas and phrases and _are_listed(phrases[-1], phrase):
            # The head reads no commas, so it needs another way to tell a list.
            phrases.append(Phrase(["or"], [Entry(LINK, "or")]))
        phrases.append(phrase)
        at += len(phrase.words)
        has_subject |= phrase.kind in (NOUN, UNSEEN)
    return _with_ones_as_subject(phrases)


def _are_listed(*pair: Phrase) -> bool:
    are_nouns = all(phrase.kind == NOUN or phrase.may_be_noun for phrase in pair)
    is_bare = pair[0].role == "any"  # not "a white shirt, black trousers"
    return are_nouns or (is_bare and all(phrase.kind == COLOUR for phrase in pair))


def _with_ones_as_subject(phrases: list[Phrase]) -> list[Phrase]:
    """As in "the red ones", where no noun is left to be the subject."""
    kinds = [phrase.kind for phrase in phrases]
    if kinds.count(NOUN) + kinds.count(UNSEEN) <= kinds.count(RELATION):
        for at, phrase in enumerate(phrases):
            if phrase.meaning == "ones":
                phrases[at] = Phrase(phrase.words, [Entry(NOUN, "anything", role="plural")])
            if phrases[at].kind in (NOUN, UNSEEN, RELATION):
                break
    return phrases


class _Reader:
    def __init__(self, words: list[str], lexicon: Lexicon, own: OwnLabels) -> None:
        self.words, self._lexicon, self._own = words, lexicon, own

    def phrase(self, at: int, has_subject: bool = True) -> Phrase:
        known = self._known(at, has_subject)
        for end in range(len(self.words), at + len(known.words) - 1, -1) if self._own else ():
            words = tuple(self.words[at:end])
            if words in self._own and (len(words) > len(known.words) or self._yields(known)):
                label, number = self._own[words]
                return Phrase(words, [Entry(NOUN, role=number)], label)
        return known

    def _yields(self, known: Phrase) -> bool:
        """Whether an own label of the same words takes the phrase's place."""
        if known.kind != NOUN:
            return known.kind in (UNSEEN, GARMENT)
        return "+" in known.meaning or not self._lexicon.fits(known.meaning, "label")

    def _known(self, at: int, has_subject: bool) -> Phrase:
        matches = self._lexicon.matcher.matches(self.words, at)
        while matches:
            end, numbers = matches.pop()
            entries = [self._lexicon.entries[number] for number in numbers]
            entries = [each for each in entries if each.meaning != "first" or not has_subject]
            kinds = list(dict.fromkeys(entry.kind for entry in entries))
            if CUT in kinds:
                del matches[1:]
                continue
            if RELATION in kinds:
                is_free = len(kinds) == 1 or (has_subject and not self._opens_noun(at, end, kinds))
                is_relation = is_free and self._noun_at(end)
                kinds = [RELATION] if is_relation else [kind for kind in kinds if kind != RELATION]
            if NOUN in kinds and COLOUR in kinds:  # "the orange on the table"
                is_noun = (
                    at and _DETERMINER.fullmatch(self.words[at - 1]) and not self._colours(end)
                )
                kinds = [NOUN if is_noun else COLOUR]
            if kinds:
                chosen = [entry for entry in entries if entry.kind == kinds[0]]
                return Phrase(self.words[at:end], chosen)
        return Phrase(self.words[at : at + 1], [UNKNOWN])

    def _opens_noun(self, at: int, end: int, kinds: list[str]) -> bool:
        """As "walking" does in "cars and walking people", but not in "and walking a dog"."""
        is_adjective = kinds[1] in ATTRIBUTES and self.words[at - 1] in ("and", "or", "the", "a")
        return is_adjective and end < len(self.words) and not _is_article(self.phrase(end))

    def _noun_at(self, at: int) -> bool:
        """Whether a noun follows, after articles and attributes."""
        may_be_unknown = True
        while at < len(self.words):
            phrase = self.phrase(at, has_subject=False)
            if phrase.kind == "place":  # an unknown word may be the end of a longer phrase
                may_be_unknown = False
            elif phrase.kind not in (*ATTRIBUTES, RANK) and not _is_article(phrase):
                is_noun = phrase.kind == NOUN or phrase.text in ("ones", "the one", "one")
                return is_noun or (may_be_unknown and phrase.may_be_noun)
            at += len(phrase.words)
        return False

    def _colours(self, at: int) -> bool:
        """Whether the word before `at` is a colour of what follows."""
        if self.words[at : at + 1] in (["or"], ["and"]) and at + 1 < len(self.words):
            return self.phrase(at + 1).kind == COLOUR
        if at == len(self.words) or _is_article(following := self.phrase(at)):
            return False
        return following.meaning in ("ones", "beside colour") or self._noun_at(at)


def _is_article(phrase: Phrase) -> bool:
    return phrase.meaning == "article" or phrase.text in ("those", "these")
