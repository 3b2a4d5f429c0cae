"""A seeded source of sentences. `facts.parse` says what each one means."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

from saytrack.runtime.errors import UnsupportedPrompt
from saytrack.runtime.vocabulary import OBJECT
from saytrack.train.facts import Query, parse
from saytrack.train.lexicon import BOUND, FILLERS, GARMENTS, MEANINGS, PATTERNS

MAX_WORDS = 16
SLOTS = {
    "FIRST": BOUND["first"],
    "US": ["ours", "us", *BOUND["after place range heading pace"]],
    "COLOUR": BOUND["beside colour"],
}
COMMON_GROUPS = {
    "car": 30,
    "vehicle": 9,
    "person": 22,
    "anything": 3,
    "truck": 3,
    "bus": 2,
    "bicycle": 2,
    "animal": 1,
}
OTHER_GROUPS = 28
KIND_SHARES = {
    "colour": 26,
    "place": 23,
    "range": 5,
    "motion": 20,
    "heading": 16,
    "turn": 6,
    "pace": 4,
}


def _noun(random: Random) -> tuple[str, str]:
    groups = [*COMMON_GROUPS, random.choice(list(MEANINGS[OBJECT]))]
    group = random.choices(groups, [*COMMON_GROUPS.values(), OTHER_GROUPS])[0]
    nouns = MEANINGS[OBJECT][group]
    usual = {"person": "people", "anything": "things"}.get(group, f"{group}s")
    return group, usual if usual in nouns and random.random() < 0.4 else random.choice(nouns)


def _phrase(random: Random, kind: str) -> tuple[str, str]:
    fact = random.choice(list(MEANINGS[kind]))
    phrases = MEANINGS[kind][fact]
    usual_first = random.random() ** 2
    return fact, phrases[int(len(phrases) * usual_first)]


def _attribute(random: Random, kind: str, group: str) -> tuple[bool, str]:
    """Whether it stands before the noun, and its words."""
    fact, phrase = _phrase(random, kind)
    clothed = kind == "colour" and group == "person" and random.random() < 0.7
    if clothed and random.random() < 0.6:
        phrase = random.choice(GARMENTS[fact])
    negation, chance = "", random.random()
    if chance < 0.07:
        phrase += f" {random.choice(['or', 'or', 'and'])} {_phrase(random, kind)[1]}"
    elif chance < (0.22 if kind == "motion" else 0.14):
        negation = "not "
    if not clothed and len(phrase.split()) <= 3 and random.random() < 0.5:
        suffix = random.choice(["", "", "", " color", " COLOUR"]) if kind == "colour" else ""
        return True, f"{negation and random.choice(['not ', 'non '])}{phrase}{suffix}"
    style = "direction" if fact in ("same", "opposite", "across") else fact
    patterns = PATTERNS["clothes"] if clothed else PATTERNS.get(style, PATTERNS.get(kind, ["*"]))
    clause = random.choice(PATTERNS["clause"]) if negation or random.random() < 0.55 else ""
    return False, f"{clause} {negation}{random.choice(patterns).replace('*', phrase)}"


def sentence(random: Random) -> str:
    group, noun = _noun(random)
    if random.random() < 0.15:
        noun += f" {random.choice(['and', 'or'])} {_noun(random)[1]}"
    count = random.choices(
        range(5), [10, 44, 32, 12, 2] if group in COMMON_GROUPS else [40, 42, 15, 3, 0]
    )[0]
    kinds = dict.fromkeys(random.choices(list(KIND_SHARES), list(KIND_SHARES.values()), k=count))
    attributes = [_attribute(random, kind, group) for kind in kinds]
    after = random.choice([" ", " ", " ", " and "]).join(
        words for first, words in attributes if not first
    )
    opening = random.choice(PATTERNS["opening"]) if random.random() < 0.45 else ""
    parts = [opening, *(words for first, words in attributes if first), noun, after]
    if random.random() < 0.12:
        parts.insert(random.randrange(len(parts) + 1), random.choice(FILLERS))
    if after and random.random() < 0.04:
        parts = [after, "are", *(part for part in parts if part is not after)]
    words = " ".join(parts).split()
    return " ".join(random.choice(SLOTS[word]) if word in SLOTS else word for word in words)


def sentences(seed: int) -> Iterator[tuple[str, Query]]:
    """Endless sentences that pass the support check, with their meanings."""
    random = Random(seed)
    while True:
        text = sentence(random)
        if len(text.split()) <= MAX_WORDS:
            with suppress(UnsupportedPrompt):
                yield text, parse(text)
