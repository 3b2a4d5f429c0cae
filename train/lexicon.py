"""Reads `lexicon.ini`: the words that the head is trained on, and the fact that each one names.

Training uses the facts to label (track, sentence) pairs. The weights carry only each phrase's kind,
for the runtime's support check.
"""

import re
from configparser import ConfigParser, ExtendedInterpolation
from itertools import product
from pathlib import Path

from saytrack.runtime.vocabulary import FILLER, JOINER, NOT, OBJECT, UNSEEN

MOTION_KINDS = ("motion", "heading", "turn", "pace")
ATTRIBUTE_KINDS = ("colour", "place", "range", *MOTION_KINDS)


def _expand(entry: str) -> list[str]:
    return [
        "".join(choice)
        for phrase in entry.split(",")
        for choice in product(*(part.split("|") for part in re.split("[{}]", phrase.strip())))
    ]


def _read() -> dict[str, dict[str, list[str]]]:
    parser = ConfigParser(interpolation=ExtendedInterpolation())
    parser.read(Path(__file__).with_suffix(".ini"))
    return {
        section: {name: _expand(entry) for name, entry in parser[section].items()}
        for section in parser
    }


_FILE = _read()
CLASSES = [*_FILE["classes"], *_FILE["more classes"]["plain"]]
OTHER_LABELS = _FILE["other labels"]
GROUPS = {  # what a noun can stand for -> the labels in it
    **_FILE["groups"],
    "anything": [*CLASSES, *_FILE["more classes"]["strange"]],
    **{name: [name] for name in CLASSES if name not in _FILE["colour"]},
}


def _plural(noun: str) -> str | None:
    if noun.endswith(("us", "ss", "ch", "sh", "x")):
        return noun + "es"
    return None if noun.endswith("s") else noun + "s"


def _nouns(group: str) -> list[str]:
    singular = [] if group == "anything" else [group, *_FILE["classes"].get(group, [])]
    return [
        *singular,
        *filter(None, map(_plural, singular)),
        *_FILE["irregular nouns"].get(group, []),
    ]


MEANINGS = {  # kind -> fact -> phrases
    OBJECT: {group: _nouns(group) for group in GROUPS},
    **{kind: _FILE[kind] for kind in ATTRIBUTE_KINDS},
}
COLOURS = list(MEANINGS["colour"])
GARMENTS = {
    colour: [" ".join(pair) for pair in product(words, _FILE["lists"]["garments"])]
    for colour, words in MEANINGS["colour"].items()
}
BOUND, PATTERNS, FILLERS = _FILE["bound"], _FILE["patterns"], _FILE["lists"]["fillers"]
PHRASES = {  # phrase -> kind, fact
    phrase: (kind, fact)
    for kind, facts in (
        *MEANINGS.items(),
        ("colour", GARMENTS),
        ("place", _FILE["place with preposition"]),
    )
    for fact, phrases in facts.items()
    for phrase in phrases
}
KINDS = {
    **dict.fromkeys(FILLERS, FILLER),
    **{word: rule for rule, words in BOUND.items() for word in words},
    **dict.fromkeys(("and", "or"), JOINER),
    **dict.fromkeys(("not", "non"), NOT),
    **dict.fromkeys(_FILE["lists"]["misleading"], UNSEEN),
    **{phrase: kind for phrase, (kind, _) in PHRASES.items()},
}
