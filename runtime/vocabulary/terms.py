"""Groups phrases into terms: each noun, attribute or relation, with the small words around it."""

from dataclasses import dataclass, field

from saytrack.runtime.query import Literal
from saytrack.runtime.vocabulary.lexicon import (
    ATTRIBUTES,
    BOUND,
    COLOUR,
    FILLER,
    GARMENT,
    LINK,
    NOUN,
    RANK,
    RELATION,
    UNSEEN,
    Lexicon,
)
from saytrack.runtime.vocabulary.phrases import Phrase, Refusal

WORN = "before colour"  # the rule of "wearing"
PREPOSITIONS = frozenset(["in", "preposition"])  # classes of filler
_SMALL = (FILLER, BOUND, LINK)
_LINKS = {  # -> joiner, negation
    "and": ("and", ""),
    "but": ("but", ""),
    "or": ("or", ""),
    "nor": ("and", "not"),
    "not": ("", "not"),
    "except": ("", "except"),
}


@dataclass(eq=False)
class Term:
    phrase: Phrase
    lead: set[str]  # the classes of the fillers since the term before
    joiner: str  # "and", "but", "or" or ""
    negation: str  # "not", "except" or ""
    partner: Phrase | None = None
    literals: list[Literal] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.kind = self.phrase.kind
        self.literals = self.phrase.entries[0].literals

    @property
    def phrases(self) -> list[Phrase]:
        return [self.phrase, self.partner] if self.partner else [self.phrase]

    @property
    def group(self) -> str:
        """A noun's class or group."""
        return self.literals[0][0]

    @property
    def is_clothing(self) -> bool:
        return self.kind == COLOUR and self.phrase.entries[0].subject == "person"


def terms_of(phrases: list[Phrase], lexicon: Lexicon) -> list[Term]:
    if unseen := [phrase for phrase in phrases if phrase.kind == UNSEEN]:
        raise Refusal(unseen, "this bundle sees class, colour, place, motion and simple relations")
    terms: list[Term] = []
    small: list[Phrase] = []
    for at, phrase in enumerate(phrases):
        if _is_misplaced(phrases, at):
            raise Refusal([phrase], "it has no meaning that the bundle knows in this place")
        if phrase.meaning == "ones" and _is_object(phrases, at):
            raise Refusal([phrase], "name the class of the other thing")
        if phrase.kind in _SMALL:
            small.append(phrase)
        else:
            terms.append(_term(phrase, small))
            small = []
    if links := [phrase for phrase in small if phrase.kind == LINK]:
        raise Refusal(links, "nothing follows it")
    return _with_partners(_with_garments(terms), lexicon)


def _is_misplaced(phrases: list[Phrase], at: int) -> bool:
    """A small word that means something here: "the tv that is on", "cars not on the road"."""
    phrase = phrases[at]
    if phrase.meaning in PREPOSITIONS:
        rest = (each for each in phrases[at + 1 :] if each.kind != FILLER)
        return next((each.meaning in ("and", "or", "but") for each in rest), True)
    if phrase.meaning == "scene":
        return at > 0 and phrases[at - 1].meaning in ("not", "nor", "except", "or")
    return phrase.kind == BOUND and not _has_host(phrases, at)


def _has_host(phrases: list[Phrase], at: int) -> bool:
    """A rule such as "first", "after place" or "beside colour" says where a word adds nothing."""
    before = [each.kind for each in phrases[:at] if each.kind not in _SMALL]
    after = [each.kind for each in phrases[at + 1 :] if each.kind not in _SMALL]
    after = [COLOUR if kind == GARMENT else kind for kind in after]
    around = {
        "after": before[-1:],
        "before": after[:1],
        "beside": before[-1:] + after[:1],
        "with": before + after,
    }
    for entry in phrases[at].entries:
        rule, *hosts = entry.meaning.split()
        if not before if rule == "first" else not set(around[rule]).isdisjoint(hosts):
            return True
    return False


def _is_object(phrases: list[Phrase], at: int) -> bool:
    """As "ones" is in "cars to the left of the red ones"."""
    for phrase in reversed(phrases[:at]):
        if phrase.kind not in (*ATTRIBUTES, RANK) and phrase.meaning not in ("article", "ones"):
            return phrase.kind == RELATION or phrase.meaning in PREPOSITIONS
    return False


def _term(phrase: Phrase, small: list[Phrase]) -> Term:
    joiner = negation = ""
    links = [each for each in small if each.kind == LINK]
    for link in links:
        joins, negates = _LINKS[link.meaning]
        if (negation and (negates or joins)) or (joiner and joins and "or" in (joiner, joins)):
            raise Refusal(links, "they cannot be read together", [*links, phrase])
        joiner, negation = joins or joiner, negates or negation
    return Term(phrase, {each.meaning for each in small}, joiner, negation)


def _with_garments(terms: list[Term]) -> list[Term]:
    """Shares the colour of "a black shirt and skirt", and the garment of "red or blue shorts"."""
    for before, term in zip([None, *terms], terms, strict=False):
        if term.kind == GARMENT:
            is_pair = term.joiner == "and" and not (term.negation or term.lead - {"and"})
            if not (before and before.is_clothing and is_pair and not before.negation):
                raise Refusal([term.phrase], "of clothing the bundle sees only the colour")
            colour = before.group.removeprefix("lower ")
            term.kind, term.literals = COLOUR, [(term.phrase.meaning.replace("*", colour), True)]
            if term.literals == before.literals:
                raise Refusal([term.phrase], "of clothing the bundle sees only the colour")
    for term, before in zip(terms[:0:-1], terms[-2::-1], strict=True):
        is_bare = before.kind == COLOUR and not before.is_clothing
        if is_bare and term.kind == COLOUR and term.lead in ({"or"}, {"nor"}):
            before.lead |= {WORN} if term.is_clothing or WORN in term.lead else set()
            if term.group.startswith("lower "):
                before.literals = [(f"lower {before.group}", True)]
    return terms


def _with_partners(terms: list[Term], lexicon: Lexicon) -> list[Term]:
    """Moves each relation's noun into it."""
    result: list[Term] = []
    for at, term in enumerate(terms):
        last = result[-1] if result else None
        if last and last.kind == RELATION and not last.partner:
            if term.kind != NOUN:
                noun = next(each for each in terms[at:] if each.kind == NOUN)
                reason = f'the bundle sees only the class of "{noun.phrase.text}"'
                raise Refusal([term.phrase], reason)
            last.partner = term.phrase
        elif last and _is_other_partner(term, last, lexicon, is_last=term is terms[-1]):
            result.append(Term(last.phrase, term.lead, "or", "", term.phrase))
        else:
            result.append(term)
    return result


def _is_other_partner(term: Term, relation: Term, lexicon: Lexicon, is_last: bool) -> bool:
    """As in "with a bag or an umbrella", but not in "people next to a bus or cars on the left"."""
    if not (relation.partner and term.kind == NOUN and {"or"} <= term.lead <= {"or", "article"}):
        return False
    fits = [entry.partner for entry in relation.phrase.entries]
    return any((fit or is_last) and lexicon.fits(term.group, fit) for fit in fits)
