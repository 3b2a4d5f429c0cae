"""One step from a refused sentence towards one that works."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from saytrack.runtime.vocabulary.lexicon import (
    ATTRIBUTES,
    BOUND,
    COLOUR,
    FILLER,
    LINK,
    NOUN,
    RANK,
    RELATION,
    UNSEEN,
    Lexicon,
)
from saytrack.runtime.vocabulary.phrases import Phrase, Refusal

ANYTHING = "things"


def corrected(phrases: list[Phrase], lexicon: Lexicon) -> str:
    """With slips of the keys put right, and what the lexicon has a wider word for replaced."""
    texts = [_replacement(phrase, lexicon) for phrase in phrases]
    for at, phrase in enumerate(phrases[1:]):  # "traffic cones" are no kind of traffic
        if phrase.may_be_noun and texts[at + 1] == phrase.text and texts[at] in lexicon.compounds:
            texts[at] = ""
    return _joined(texts)


def shortened(phrases: list[Phrase], refusal: Refusal) -> str:
    """Without the phrases at fault and the words that lean on them, and with a subject."""
    texts = [phrase.text for phrase in phrases]
    spare = [at for at, phrase in enumerate(phrases) if phrase in refusal.spare]
    subject = _subject(phrases, spare)
    if subject is None:
        subject = _place_of_subject(phrases)
        if subject in spare:
            texts[subject] = ANYTHING
            spare.remove(subject)
        elif any(phrase.role == "worn" for phrase in phrases[subject : subject + 1]):
            return _joined(["people in", *texts])
        else:
            return _joined([*texts[:subject], ANYTHING, *texts[subject:]])
    for at in spare:
        following = phrases[at + 1] if at + 1 < len(phrases) else None
        describes = following and following.kind == NOUN and at + 1 not in spare
        start, end = at, at + 1
        while start and start - 1 != subject and _leans(phrases[start - 1], phrases[at]):
            is_shared = describes or at < subject or (following and _is_heir(phrases, at, spare))
            if is_shared and phrases[start - 1].kind != LINK:
                break
            start -= 1
        is_first = at < subject and not any(each.kind == LINK for each in phrases[start:at])
        if is_first and following and following.text in ("and", "or", "of"):
            start -= following.text == "of" and start > 0  # "a group of people"
            end += 1
        texts[start:end] = [""] * (end - start)
    for at in reversed(range(subject + 1, len(texts))):
        if texts[at] and phrases[at].kind != FILLER:
            break
        texts[at] = ""
    return _joined(texts)


def _joined(texts: Sequence[str]) -> str:
    sentence = " ".join(filter(None, texts))
    return re.sub(r"\ban? (?=(\w))", lambda it: "an " if it[1] in "aeiou" else "a ", sentence)


def _replacement(phrase: Phrase, lexicon: Lexicon) -> str:
    if phrase.kind != UNSEEN:
        return phrase.text
    if phrase.role != "unknown" or phrase.text in lexicon.matcher.words:
        return phrase.meaning or phrase.text
    likeness = {
        word: SequenceMatcher(None, word, phrase.text).ratio()
        + 0.1 * (sorted(word) == sorted(phrase.text))
        for word in sorted(lexicon.matcher.words)
        if word[0] == phrase.text[0] and abs(len(word) - len(phrase.text)) <= 1
    }
    best = max(likeness, key=likeness.__getitem__, default="")
    return best if likeness.get(best, 0) >= 0.84 else phrase.text


def _subject(phrases: list[Phrase], spare: list[int]) -> int | None:
    is_partner = False
    for at, phrase in enumerate(phrases):
        if phrase.kind == NOUN and not is_partner and at not in spare:
            return at
        is_partner = phrase.kind == RELATION or (is_partner and phrase.kind != NOUN)
    return None


def _place_of_subject(phrases: list[Phrase]) -> int:
    """After the articles and adjectives that the sentence starts with, at its last unknown word."""
    at = 0
    while at < len(phrases) and (
        phrases[at].meaning in ("article", "first")
        or (phrases[at].kind in (*ATTRIBUTES, RANK) and len(phrases[at].words) == 1)
        or [each.kind for each in phrases[at : at + 2]] == [UNSEEN, UNSEEN]
    ):
        at += 1
    return at


def _leans(phrase: Phrase, on: Phrase) -> bool:
    """Whether a phrase before one that is left out has to go with it: "wearing a red | hat"."""
    if phrase.kind == COLOUR:
        return on.kind in (UNSEEN, NOUN, FILLER)
    if phrase.kind == BOUND:
        return not phrase.meaning.startswith(("after", "first"))
    return phrase.kind in (FILLER, LINK, RELATION)


def _is_heir(phrases: list[Phrase], at: int, spare: list[int]) -> bool:
    """Whether the next phrase needs the words before this one: "with a | small | red bag"."""
    is_adjective = phrases[at].kind in (UNSEEN, *ATTRIBUTES) and at + 1 not in spare
    return is_adjective and phrases[at + 1].kind == COLOUR
