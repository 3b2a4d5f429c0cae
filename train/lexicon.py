"""Reads `lexicon.ini` into the support check's data, and the tables of classes and labels."""

import re
from collections.abc import Iterator
from configparser import ConfigParser
from pathlib import Path
from typing import Any

from saytrack.runtime.vocabulary import lexicon as kinds
from saytrack.runtime.vocabulary.english import plural_of
from saytrack.runtime.vocabulary.lexicon import COLOUR, NOUN, UNSEEN, Entry


def read_ini(path: Path) -> dict[str, dict[str, str]]:
    parser = ConfigParser(delimiters=("=",), interpolation=None)
    parser.read(path)
    return {
        name: {key: " ".join(value.split()) for key, value in section.items()}
        for name, section in parser.items()
    }


def items_of(value: str, mark: str = ",") -> list[str]:
    return [item.strip() for item in value.split(mark) if item.strip()]


_FILE = read_ini(Path(__file__).with_suffix(".ini"))


def _lists(section: str) -> dict[str, list[str]]:
    return {key: items_of(value) for key, value in _FILE[section].items()}


_NOUNS, _PLURALS = _lists("nouns"), _lists("plurals")
_IRREGULAR = {noun: forms[0] for noun, forms in _PLURALS.items()}
_IRREGULAR |= {noun: noun for noun in _NOUNS["uncountable"]}

CLASSES = list(_FILE["classes"])
STAND_INS = _NOUNS["stand ins"]
GROUPS = {  # what a noun can stand for -> the classes in it; "anything" also takes unknown labels
    **{name: [name] for name in (*CLASSES, *STAND_INS)},
    **_lists("groups"),
    "anything": [*CLASSES, *STAND_INS],
}
BODY_OF = {
    **dict.fromkeys((*CLASSES, *STAND_INS), "other"),
    **dict.fromkeys(GROUPS["animal"], "animal"),
    **{name: name for name in GROUPS["road user"]},
    "train": "bus",
}


def _plurals(nouns: list[str]) -> list[str]:
    return [form for noun in nouns for form in _PLURALS.get(noun, [plural_of(noun, _IRREGULAR)])]


def _singulars() -> dict[str, list[str]]:
    """By meaning."""
    nouns = {name: [name] for name in (*CLASSES, *_FILE["groups"])}
    for meaning, more in (_lists("classes") | _lists("synonyms")).items():
        nouns.setdefault(meaning, []).extend(more)
    return nouns


def _label_classes() -> dict[str, str]:
    names = [
        *((meaning.split(" + ")[0], nouns) for meaning, nouns in _singulars().items()),
        *_lists("other labels").items(),
        *_lists("labels only").items(),
    ]
    return {
        label: name
        for name, nouns in names
        if name in CLASSES
        for label in (*nouns, *_plurals(nouns))
    }


LABEL_CLASS = _label_classes()  # as detectors spell a label -> its class


def _entry(kind: str, key: str, pattern: str) -> Entry:
    meaning, *marks = (part.strip() for part in re.split("(?=[@>/])", key))
    subject, partner, role = (next((m[1:] for m in marks if m[0] == mark), "") for mark in "@>/")
    return Entry(kind, meaning.replace(" + ", "+"), subject, partner, role, pattern)


def _entries() -> Iterator[Entry]:
    """Of two kinds that share a phrase, the first wins."""
    for key, pattern in _FILE[UNSEEN].items():
        yield Entry(UNSEEN, "" if key == "nothing" else key, pattern=pattern)
    for meaning, nouns in _singulars().items():
        yield _entry(NOUN, f"{meaning} /plural", ",".join(_plurals(nouns)))
        yield _entry(NOUN, f"{meaning} /singular", ",".join(nouns))
    for meaning, pattern in _FILE["pronouns"].items():
        yield Entry(NOUN, meaning, role="pronoun", pattern=pattern)
    for name, nouns in _lists("other labels").items():
        yield Entry(UNSEEN, name, role=NOUN, pattern=",".join(nouns))
        yield Entry(UNSEEN, _plurals([name])[0], role=NOUN, pattern=",".join(_plurals(nouns)))
    for key, form in _FILE["colour forms"].items():
        for colour in _FILE["colours"]:
            tint = "very" if colour in ("light", "dark") else "$tint"
            said = f"{{${colour}|${colour}|${colour}|{tint} ${colour}}}"
            yield _entry(COLOUR, key.replace("*", colour), form.replace("*", said))
    for kind in (
        *(kinds.RELATION, *kinds.ATTRIBUTES, kinds.GARMENT, kinds.RANK),
        *(kinds.LINK, kinds.FILLER, kinds.BOUND, kinds.CUT),
    ):
        yield from (_entry(kind, key, pattern) for key, pattern in _FILE[kind].items())


def _fits() -> dict[str, list[str]]:
    """A group fits if one of its classes does."""
    fits = {"label": [*CLASSES, "vehicle", "anything"]}  # what a detector's label of the name is
    for name, groups in _lists("fits").items():
        classes = {*STAND_INS, *(member for group in groups for member in GROUPS[group.strip("-")])}
        classes -= {group[1:] for group in groups if group[0] == "-"}
        fits[name] = [group for group, members in GROUPS.items() if classes.intersection(members)]
    return fits


ENTRIES = list(_entries())
VOCABULARY: dict[str, Any] = {
    "entries": [list(entry) for entry in ENTRIES],
    "lists": _FILE["lists"] | _FILE["colours"],
    "groups": GROUPS,
    "fits": _fits(),
    "rivals": [
        *_lists("rivals").values(),
        *([half + colour for colour in _FILE["colours"]] for half in ("", "lower ")),
        *(["-moving", fact] for fact, parts in _lists("implied").items() if "moving" in parts),
    ],
    "implied": [
        [items_of(part, "+"), fact] for fact, parts in _lists("implied").items() for part in parts
    ],
    "spellings": {wrong: right for right, each in _lists("spellings").items() for wrong in each},
    "plurals": _IRREGULAR,
    "stand ins": STAND_INS,
    "compounds": _NOUNS["compounds"],
}
