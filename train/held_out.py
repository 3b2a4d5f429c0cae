"""Reads `held_out.ini`, and finds its wordings and combinations in a sentence."""

import re
from pathlib import Path

from saytrack.runtime.query import Query
from saytrack.train.lexicon import items_of, read_ini

_FILE = read_ini(Path(__file__).with_suffix(".ini"))["held out"]
WORDINGS = items_of(_FILE["wordings"])
COMBINATIONS = [items_of(each, "+") for each in items_of(_FILE["combinations"])]
_WORDING = re.compile(rf"\b(?:{'|'.join(WORDINGS)})\b")


def wordings_in(text: str) -> list[str]:
    return _WORDING.findall(text)


def combinations_in(query: Query) -> list[list[str]]:
    alternatives = [
        {query.rank, *("-" * (not holds) + fact for clause in each for fact, holds in clause)}
        for each in query.alternatives
    ]
    return [each for facts in alternatives for each in COMBINATIONS if facts.issuperset(each)]
