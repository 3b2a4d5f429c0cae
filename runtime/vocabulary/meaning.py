"""Works out the query that a sentence's terms ask."""

from itertools import combinations, pairwise, product

from saytrack.runtime.query import Alternative, Clause, Literal, Query
from saytrack.runtime.vocabulary.lexicon import (
    BOUND,
    COLOUR,
    FILLER,
    MOTIONS,
    NOUN,
    PLACES,
    RANK,
    Lexicon,
)
from saytrack.runtime.vocabulary.phrases import Phrase, Refusal
from saytrack.runtime.vocabulary.subjects import SEPARATE, Subject, applies, phrases_in, subjects_of
from saytrack.runtime.vocabulary.terms import WORN, Term, terms_of

MAX_ALTERNATIVES, MAX_CHOICES = 2, 3
SKIN = ("black", "white", "brown", "yellow", "light", "dark")
_TWO_READINGS = "it can be read in two ways"


def query_of(phrases: list[Phrase], lexicon: Lexicon) -> Query:
    terms = terms_of(phrases, lexicon)
    subjects = subjects_of(terms, lexicon)
    groups = [noun.group for subject in subjects for noun in subject.nouns]
    for phrase in phrases:
        fit = phrase.entries[0].subject if phrase.kind in (FILLER, BOUND) else ""
        # "On the road" adds nothing to "cars", but does to "things".
        hosts = [group for group in groups if phrase.kind == BOUND or group != "anything"]
        if fit and not any(lexicon.fits(group, fit) for group in hosts):
            raise Refusal([phrase], f'the bundle cannot judge it of "{groups[0]}"')
    alternatives = {each for subject in subjects for each in _alternatives(subject, lexicon)}
    if len(alternatives) > MAX_ALTERNATIVES:
        last = [term for term in terms if term.joiner][-1]
        raise Refusal(last.phrases, f"a sentence holds at most {MAX_ALTERNATIVES} alternatives")
    for term in terms:  # "cars on the far left" may be several
        is_place = term.kind == RANK and {"far", "extreme", "very"} & set(term.phrase.words)
        if is_place and subjects[0].nouns[0].phrase.role == "plural":
            raise Refusal(term.phrases, 'say "on the left" or "on the right", or name one thing')
    return Query(frozenset(alternatives), _rank(terms))


def _rank(terms: list[Term]) -> str | None:
    ranks = [term for term in terms if term.kind == RANK]
    for term, following in zip(terms, [*terms[1:], None], strict=True):
        is_choice = term.joiner == "or" or (following and following.joiner == "or")
        if term.kind == RANK and (term.negation or is_choice or term is not ranks[0]):
            raise Refusal([term.phrase], 'a sentence takes one rank, without "not" or "or"')
    return ranks[0].group if ranks else None


def _alternatives(subject: Subject, lexicon: Lexicon) -> list[Alternative]:
    for term in subject.before + subject.after:
        if term.kind != NOUN:
            _choose_meaning(term, subject.nouns, lexicon)
    _check_partners(subject, lexicon)
    runs = [
        run for side in (subject.before, subject.after) for run in _runs(side, subject, lexicon)
    ]
    _check_colours(runs, subject)

    classes: dict[tuple[Literal, ...], set[Literal]] = {}  # by what else the nouns say
    for noun in subject.nouns:
        classes.setdefault(tuple(noun.literals[1:]), set()).add(noun.literals[0])
    nouns = [[frozenset(each), *_all_of(more)] for more, each in classes.items()]
    alternatives = []
    for noun_clauses, *choices in product(nouns, *map(_options, runs)):
        clauses, sources = set(noun_clauses), dict.fromkeys(noun_clauses, subject.nouns)
        for run, more in zip(runs, choices, strict=True):
            clauses.update(more)
            sources = dict.fromkeys(more, run) | sources
        _check_clauses(sources, lexicon)
        alternatives.append(lexicon.shortest(clauses))
    return alternatives


def _choose_meaning(term: Term, nouns: list[Term], lexicon: Lexicon) -> None:
    partner, _, more = term.partner.meaning.partition("+") if term.partner else ("", "", "")
    for entry in term.phrase.entries:
        fits = all(lexicon.fits(noun.group, entry.subject) for noun in nouns)
        if fits and not more and lexicon.fits(partner, entry.partner):
            if term.partner:
                term.literals = [(f"{fact}:{partner}", holds) for fact, holds in entry.literals]
            elif entry is not term.phrase.entries[0]:
                term.literals = entry.literals
            return
    noun = next((noun for noun in nouns if not applies(term, noun, lexicon)), nouns[0])
    raise Refusal(term.phrases, f'the bundle cannot judge it of "{noun.phrase.text}"')


def _check_partners(subject: Subject, lexicon: Lexicon) -> None:
    """Refuses an attribute that may be the partner's: "the car next to the bus that is parked"."""
    for relation, term in pairwise(subject.after):
        if not relation.partner or term.joiner or term.kind in PLACES or term.negation == "except":
            continue
        partner = Term(relation.partner, set(), "", "")
        is_apart = "who" in term.lead or ("copula" in term.lead and "that" not in term.lead)
        if is_apart and partner.group != "person":
            continue
        go_together = relation.group.startswith(("on:", "with:")) and term.kind in MOTIONS
        is_worn = WORN in term.lead and not lexicon.fits(partner.group, "person")
        if applies(term, partner, lexicon) and not (go_together or is_worn):
            reason = f'it may be meant for "{partner.phrase.text}", of which only the class is seen'
            raise Refusal(term.phrases, reason)


def _runs(terms: list[Term], subject: Subject, lexicon: Lexicon) -> list[list[Term]]:
    """Each run is terms of which any will do: "red or blue", "on the left and on the right"."""
    runs: list[list[Term]] = []
    for term in terms:
        if term.kind == RANK:
            continue
        last = runs[-1][-1] if runs else None
        if last and term.joiner == "and" and _are_rivals(last, term, lexicon):
            # "Red and blue cars" are either, but "black and white dogs" may be both.
            noun = subject.nouns[0]
            is_list = terms is subject.before and noun.phrase.role == "plural"
            is_list &= not lexicon.within(noun.group, "animal")
            if term.kind == COLOUR and not (is_list or runs[-1][0].negation):
                raise Refusal([last.phrase, term.phrase], "a thing has one colour", [term.phrase])
            runs[-1].append(term)
        elif last and term.joiner == "or":
            runs[-1].append(term)
        elif term.joiner == "or" and term is not subject.terms[0]:
            raise Refusal(term.phrases, _TWO_READINGS)
        else:
            runs.append([term])
    for at, run in enumerate(runs):
        # In "parked on the left or moving" and "except red ones on the left" the scope is unclear.
        is_mixed = len({term.kind in MOTIONS or term.kind for term in run}) > 1
        is_last = at == len(runs) - 1
        if is_mixed and not (is_last and (not at or run[0].lead & {"that", "who"})):
            raise Refusal(phrases_in(run), _TWO_READINGS, phrases_in(run[1:]))
        is_gait = run[0].literals in ([("walking", True)], [("running", True)])
        if is_gait and run[-1].kind == "heading" and len(run[-1].phrase.words) > 1:
            # "Walking or running away" may give both a direction.
            raise Refusal(phrases_in(run), _TWO_READINGS, phrases_in(run[1:]))
        if run[0].negation == "except" and not is_last and not runs[at + 1][0].negation:
            raise Refusal(phrases_in(runs[at + 1]), _TWO_READINGS)
        is_stance = run[0].negation == "not" and run[0].literals == [("moving", False)]
        if is_stance and terms is subject.after and not is_last:
            where = runs[at + 1][0]  # "not parked on the left" may deny the place
            is_bare = not (where.joiner or where.negation or where.lead & {"that", "who", "copula"})
            if is_bare and (where.kind in PLACES or where.partner):
                raise Refusal(where.phrases, _TWO_READINGS)
        if len(run) > MAX_CHOICES:
            raise Refusal(phrases_in(run[MAX_CHOICES:]), f"give at most {MAX_CHOICES} choices")
    return runs


def _are_rivals(one: Term, other: Term, lexicon: Lexicon) -> bool:
    if other.negation or one.negation == "not":
        return False
    return any(pair in lexicon.rivals for pair in product(one.literals, other.literals))


def _check_colours(runs: list[list[Term]], subject: Subject) -> None:
    if any(noun.group == "person" for noun in subject.nouns):
        for run in runs:
            lead: set[str] = set()
            for term in run:
                lead |= term.lead
                is_bare = term.kind == COLOUR and not term.is_clothing and not lead & {"in", WORN}
                if is_bare and term.group in SKIN:
                    reason = f'the bundle sees only clothing, as in "people in {term.group}"'
                    raise Refusal([term.phrase], reason)


def _all_of(literals: tuple[Literal, ...] | list[Literal]) -> list[Clause]:
    return [frozenset([each]) for each in literals]


def _clauses(term: Term, negated: bool) -> list[Clause]:
    if not negated:
        return _all_of(term.literals)
    # "People who are not cyclists" denies the riding, not the person.
    denied = term.literals[-1:] if term.kind == NOUN else term.literals
    return [frozenset((fact, not holds) for fact, holds in denied)]


def _options(run: list[Term]) -> list[list[Clause]]:
    """The ways to meet a run. More than one makes alternatives."""
    is_denied = run[0].negation or (run[0].partner and not run[0].literals[0][1])
    if is_denied and not any(term.negation for term in run[1:]):  # "not red or blue" is neither
        return [[each for term in run for each in _clauses(term, bool(run[0].negation))]]
    options = [_clauses(term, bool(term.negation)) for term in run]
    if all(len(each) == 1 for each in options) and sum(bool(term.partner) for term in run) < 2:
        return [[frozenset().union(*(each[0] for each in options))]]
    return options


def _check_clauses(sources: dict[Clause, list[Term]], lexicon: Lexicon) -> None:
    for (later, terms), (earlier, others) in combinations(sources.items(), 2):
        reason = None
        if all(
            (one, other) in lexicon.rivals or one == (other[0], not other[1])
            for one, other in product(later, earlier)
        ):
            reason = 'nothing is both; for either, join them by "or"'
        elif all(any(":" in fact for fact, _ in clause) for clause in (later, earlier)):
            reason = "the bundle judges one relation at a time"
        if reason:
            spare = phrases_in(terms[-1:] if terms is others else terms)
            named = dict.fromkeys(phrases_in(others + terms))
            raise Refusal(list(named), SEPARATE if terms is others else reason, spare)
