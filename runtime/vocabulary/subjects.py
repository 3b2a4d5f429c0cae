"""Finds what a sentence tracks: one list of nouns, or two with attributes of their own."""

from dataclasses import dataclass
from itertools import pairwise

from saytrack.runtime.vocabulary.lexicon import COLOUR, NOUN, RANK, Lexicon
from saytrack.runtime.vocabulary.phrases import Phrase, Refusal
from saytrack.runtime.vocabulary.terms import PREPOSITIONS, Term

MAX_NOUNS = 4
SEPARATE = "give each kind of thing a sentence of its own"


@dataclass
class Subject:
    before: list[Term]
    nouns: list[Term]
    after: list[Term]

    @property
    def terms(self) -> list[Term]:
        return self.before + self.nouns + self.after


def phrases_in(terms: list[Term]) -> list[Phrase]:
    return [phrase for term in terms for phrase in term.phrases]


def subjects_of(terms: list[Term], lexicon: Lexicon) -> list[Subject]:
    if not any(term.kind == NOUN for term in terms):
        raise Refusal([], 'add a word such as "cars" or "things"')
    first = next(at for at, term in enumerate(terms) if term.kind == NOUN)
    for term in terms[: 2 if first == 0 else 1]:  # "any car but the red one", "all but red cars"
        if term.joiner == "but" and not term.negation and (term.kind != NOUN or term is terms[0]):
            term.joiner, term.negation = "", "except"
    if terms[first].negation:
        raise Refusal([terms[first].phrase], 'name what to track, as in "things that are not cars"')
    if first and terms[first].lead & PREPOSITIONS and "copula" not in terms[first].lead:
        named = phrases_in(terms[first - 1 : first + 1])  # "the left side of the bus"
        raise Refusal(named, "the bundle tracks whole things", named[:-1])
    subjects = [Subject(terms[:first], [terms[first]], [])]
    for term in terms[first + 1 :]:
        last = subjects[-1]
        if term.kind != NOUN or _is_excluded(term, last, lexicon):
            last.after.append(term)
        elif term.joiner and not last.after:
            last.nouns.append(term)
        elif not _restates(term, last, lexicon):
            subjects.append(_next_subject(term, last, lexicon))
    if len(subjects) == 1:
        subjects = _unshared(subjects[0], lexicon)
    _check(subjects, lexicon)
    return subjects


def applies(term: Term, noun: Term, lexicon: Lexicon) -> bool:
    return any(lexicon.fits(noun.group, entry.subject) for entry in term.phrase.entries)


def _is_excluded(noun: Term, subject: Subject, lexicon: Lexicon) -> bool:
    """As in "vehicles that are not cars", "everything but cars", "except cars and buses"."""
    last = subject.after[-1] if subject.after else None
    is_inside = lexicon.within(noun.group, subject.nouns[0].group)
    if noun.joiner == "but" and not noun.negation and is_inside:
        noun.negation = "except"
    elif last and last.kind == NOUN and noun.joiner and not noun.negation and is_inside:
        noun.joiner = "or"
        return True
    return bool(noun.negation)


def _restates(noun: Term, subject: Subject, lexicon: Lexicon) -> bool:
    """As in "vehicles that are red cars", or "cars except red cars". Narrows the subject."""
    known = subject.nouns[0]
    for term in reversed([*subject.after, noun]):
        if len(subject.nouns) > 1 or term.joiner or term.partner or term.lead & PREPOSITIONS:
            break
        if term.negation:
            return noun.literals == known.literals
        if "copula" in term.lead and not noun.phrase.is_guess:
            if len(known.literals) == 1 and lexicon.within(noun.group, known.group):
                known.literals = noun.literals
                return True
            return len(noun.literals) == 1 and lexicon.within(known.group, noun.group)
    return False


def _next_subject(noun: Term, last: Subject, lexicon: Lexicon) -> Subject:
    """Takes the new noun's attributes from those that follow the last one."""
    terms = [*last.after, noun]
    cuts = [at for at, term in enumerate(terms) if term.joiner]
    if not cuts or noun.lead & PREPOSITIONS:
        named = [last.nouns[-1].phrase, noun.phrase]
        reason = 'relate them by words such as "next to", "on" or "with", or join them by "and"'
        raise Refusal(named, reason, named[1:])
    # Not inside "red or blue", unless there is no other place.
    outer = [at for at in cuts if not at or terms[at - 1].kind != terms[at].kind] or cuts
    cut = outer[-1]
    joined = terms[cut]
    # Inside one kind, "red or blue and green or white trucks" can be cut anywhere.
    is_unclear = len(outer) > 1 and terms[cut - 1].kind == joined.kind
    for relation in terms[:cut][-1:]:  # "people with bags and dogs"
        is_unclear |= (
            bool(relation.partner)
            and any(lexicon.fits(noun.group, entry.partner) for entry in relation.phrase.entries)
            and noun.group != last.nouns[0].group
        )
    if is_unclear:
        raise Refusal([noun.phrase], SEPARATE, phrases_in(terms[cut:]))
    last.after = terms[:cut]
    return Subject(terms[cut:-1], [noun], [])


def _unshared(subject: Subject, lexicon: Lexicon) -> list[Subject]:
    """Parts "red cars or people walking" and "the red car and the bus", not "red cars or buses"."""
    before, nouns, after = subject.before, subject.nouns, subject.after
    cuts = [at for at in range(1, len(nouns)) if before and "article" in nouns[at].lead]
    on_foot = any(term.group in ("walking", "running") for term in before + after)
    if not cuts:  # "parked cars or cars on the left", "cyclists and people walking"
        cuts = [
            at
            for at, (one, other) in enumerate(pairwise(nouns), 1)
            if (before + after and other.literals in [each.literals for each in nouns[:at]])
            or (on_foot and len(one.literals) != len(other.literals))
        ]
    changes = [
        at
        for at, (one, other) in enumerate(pairwise(nouns), 1)
        if (one.group == "person") != (other.group == "person")
    ]
    if changes and not cuts:
        if not all(
            term.kind != COLOUR and not term.partner and applies(term, noun, lexicon)
            for term in before + after
            for noun in nouns
        ):
            cuts = changes
        elif before and after:
            raise Refusal(phrases_in(nouns), SEPARATE, phrases_in(nouns[1:]))
    if len(cuts) > 1:
        raise Refusal(phrases_in(nouns), SEPARATE, phrases_in(nouns[1:]))
    if not cuts:
        return [subject]
    return [Subject(before, nouns[: cuts[0]], []), Subject([], nouns[cuts[0] :], after)]


def _check(subjects: list[Subject], lexicon: Lexicon) -> None:
    for subject in subjects:
        if extra := phrases_in(subject.nouns[MAX_NOUNS:]):
            raise Refusal(extra, f"a list holds at most {MAX_NOUNS} nouns")
    nouns = [noun for subject in subjects for noun in subject.nouns]
    ranks = [term for subject in subjects for term in subject.terms if term.kind == RANK]
    is_each = len(subjects) > 1 or any(noun.joiner == "and" for noun in nouns[1:])
    if len(subjects) > 2 or (ranks and is_each):
        spare = nouns[1:] if len(subjects) == 1 else subjects[-1].terms
        raise Refusal(phrases_in(nouns), SEPARATE, phrases_in(spare))
    if len(subjects) == 2:
        # In "red cars and blue trucks on the left" the place may be meant for one or for both.
        first, second = subjects
        is_open = second.before and second.after and not first.after
        if is_open and all(applies(term, first.nouns[0], lexicon) for term in second.after):
            raise Refusal(phrases_in(second.after), f"it may be meant for one or both: {SEPARATE}")
        if any("copula" in term.lead for term in [*first.before[1:], *first.nouns[:1]]):
            raise Refusal(phrases_in(nouns), SEPARATE, phrases_in(second.terms))
