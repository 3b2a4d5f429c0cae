"""The kinds of word in a sentence, for results by kind."""

from saytrack.models import facts
from saytrack.runtime.query import Query

KINDS = {
    "colour": facts.COLOURS,
    "lower colour": facts.LOWER_COLOURS,
    "place": facts.PLACE[:3],
    "range": facts.PLACE[3:],
    "moving or parked": facts.GAIT[:1],
    "gait": facts.GAIT[1:],
    "heading": facts.HEADING,
    "turn": facts.MANOEUVRE[:3],
    "pace": facts.MANOEUVRE[3:],
    "relation": facts.RELATIONS,
    "rank": facts.RANKS,
}


def kinds_in(query: Query) -> list[str]:
    named = {name.removeprefix("not ") for name in query.asked}
    kinds = [kind for kind, names in KINDS.items() if not named.isdisjoint(names)] or [
        "class alone"
    ]
    if any(name.startswith("not ") and name != "not moving" for name in query.asked):
        kinds.append("not")
    if query.has_choice:
        kinds.append("or")
    return kinds
