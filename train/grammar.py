"""A seeded source of sentences. `facts.parse` says what each one means."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

from saytrack.runtime.errors import UnsupportedPrompt
from saytrack.runtime.vocabulary import OBJECT
from saytrack.train.facts import Query, parse
from saytrack.train.lexicon import FILLERS, GARMENTS, MEANINGS, US

MAX_WORDS = 16
OPENINGS = (
    [""] * 14
    + ["the"] * 4
    + [
        "a",
        "all",
        "all the",
        "any",
        "every",
        "track the",
        "find",
        "show me the",
        "follow the",
        "only the",
        "track all",
    ]
)
CLAUSES = ["", "", "", "which are", "that are", "that is", "who are", "are"]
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

# Ways to say an attribute after the noun. Short phrases can also stand before it.
AFTER = {
    "colour": [
        "in {}",
        "in {}",
        "{}",
        "in {} color",
        "painted {}",
        "{} in colour",
        "in {} colors",
        "with {} color",
    ],
    "place": [
        "on the {}",
        "on the {}",
        "in the {}",
        "in {}",
        "to the {}",
        "at the {}",
        "on the {} side",
        "on our {}",
        "to the {} of US",
        "on my {}",
        "on the {} of the image",
    ],
    "ahead": ["{}", "in {}", "in the {}", "{} of US", "in {} of US"],
    "range": ["{}", "{}", "in the {}", "{} to US"],
    "motion": ["{}", "{}", "{}", "{}", "in {}"],
    "heading": ["{}"],
    "direction": [
        "in the {}",
        "in the {} of US",
        "in the {} as US",
        "with the {} of US",
        "in {}",
        "the {}",
        "in the {} to US",
    ],
    "turn": ["{}"],
    "pace": ["{}"],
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
    return fact, phrases[
        int(len(phrases) * random.random() ** 2)
    ]  # the usual wordings are listed first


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
        suffix = random.choice(["", "", "", "", " color", " colored"]) if kind == "colour" else ""
        return True, f"{negation and random.choice(['not ', 'non '])}{phrase}{suffix}"
    style = (
        "direction" if fact in ("same", "opposite", "across") else fact if fact in AFTER else kind
    )
    pattern = random.choice(
        ["in {}", "wearing {}", "wearing a {}", "dressed in {}", "in a {}", "with a {}"]
        if clothed
        else AFTER[style]
    )
    words = pattern.format(phrase).replace("US", random.choice(["ours", "us", *US]))
    return False, f"{random.choice(CLAUSES[3:] if negation else CLAUSES)} {negation}{words}"


def sentence(random: Random) -> str:
    group, noun = _noun(random)
    if random.random() < 0.08:
        noun += f" {random.choice(['and', 'or'])} {_noun(random)[1]}"
    count = random.choices(
        range(5), [10, 44, 32, 12, 2] if group in COMMON_GROUPS else [40, 42, 15, 3, 0]
    )[0]
    kinds = dict.fromkeys(random.choices(list(KIND_SHARES), list(KIND_SHARES.values()), k=count))
    attributes = [_attribute(random, kind, group) for kind in kinds]
    after = random.choice([" ", " ", " ", " and "]).join(
        words for first, words in attributes if not first
    )
    parts = [random.choice(OPENINGS), *(words for first, words in attributes if first), noun, after]
    if random.random() < 0.12:
        parts.insert(random.randrange(len(parts) + 1), random.choice(FILLERS))
    if after and random.random() < 0.04:
        parts = [after, "are", *(part for part in parts if part is not after)]
    return " ".join(" ".join(parts).split())


def sentences(seed: int) -> Iterator[tuple[str, Query]]:
    """Endless sentences that pass the support check, with their meanings."""
    random = Random(seed)
    while True:
        text = sentence(random)
        if len(text.split()) <= MAX_WORDS:
            with suppress(UnsupportedPrompt):
                yield text, parse(text)
