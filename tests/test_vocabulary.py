"""The support check, and the meaning that training gives a sentence."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saytrack import UnsupportedPrompt
from saytrack.models.head import MexHead
from saytrack.runtime.vocabulary import Vocabulary
from saytrack.train import grammar
from saytrack.train.facts import UNKNOWN, fact_table, mirrored, parse, truth
from saytrack.train.lexicon import FILLERS, KINDS, MEANINGS


def meaning(sentence):
    return sorted(
        "|".join(sorted("-" * (not holds) + fact for fact, holds in choices))
        for choices in parse(sentence)
    )


def test_the_shipped_weights_were_trained_on_this_lexicon():
    assert MexHead.load().card["vocabulary"] == KINDS


def test_no_fact_or_phrase_has_two_meanings():
    facts = [fact for facts in MEANINGS.values() for fact in facts]
    phrases = [phrase for facts in MEANINGS.values() for each in facts.values() for phrase in each]
    assert len(set(facts)) == len(facts)
    assert len({*phrases, *FILLERS}) == len(phrases) + len(FILLERS)


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Red cars turning left!", ["car", "red", "turning left"]),
        ("left cars which are parking", ["-moving", "car", "left"]),
        ("cars that aren't parked", ["car", "moving"]),
        ("light-color vehicles in front of our car", ["ahead", "light", "vehicle"]),
        ("people walking to the left", ["leftward", "person"]),
        ("people walking on the left", ["left", "person", "walking"]),
        ("red or blue buses", ["blue|red", "bus"]),
        ("show me buses and trucks to the left of us", ["bus|truck", "left"]),
        ("cars on the right turning left", ["car", "right", "turning left"]),
        ("cars turning to my right", ["car", "turning right"]),
        ("orange traffic lights", ["orange", "traffic light"]),
    ],
)
def test_meanings(sentence, expected):
    assert meaning(sentence) == expected


@pytest.mark.parametrize(
    ("sentence", "words"),
    [
        ("the tall person with a beard", ("tall", "beard")),
        ("women", ("women",)),
        ("people wearing a coat", ("coat",)),
        ("people in red pants", ("pants",)),
        ("the person with a backpack", ("person", "backpack")),
        ("cars in front of the bus", ("cars", "bus")),
        ("red cars and blue trucks", ("red", "blue")),
        ("cars that are red or parked", ("or",)),
        ("cars on the far left", ("on the far left",)),
        ("people walking left to right", ("walking left to",)),
        ("cars that follow us", ("follow",)),
        ("people in our car on the left", ("our car",)),
        ("people in the shade", ("shade",)),
        ("cars waiting at the light", ("at the light",)),
        ("black and white dog", ("black", "white")),
        ("red cars and people", ("cars", "people")),
        ("not only red cars", ("not only",)),
        ("white people", ("white people",)),
        ("not cars", ("not", "cars")),
        ("3 cars", ("3",)),
        ("cars > trucks", (">",)),
        ("红色的车", ("红色的车",)),
        ("red on the left", ()),
    ],
)
def test_what_cannot_be_judged_is_refused_by_name(sentence, words):
    with pytest.raises(UnsupportedPrompt) as refusal:
        Vocabulary(KINDS).check(sentence)
    assert refusal.value.words == words
    assert all(word in str(refusal.value) for word in words)


def test_a_slip_of_the_keys_gets_a_suggestion():
    with pytest.raises(UnsupportedPrompt, match='did you mean "pedestrians"'):
        Vocabulary(KINDS).check("pedestrains")


@given(st.integers(0, 1000), st.text("bcdfgqxz", min_size=3, max_size=8), st.data())
def test_no_unknown_word_is_ever_dropped(seed, stranger, data):
    sentence, query = next(grammar.sentences(seed))
    assert parse(f" {sentence.upper()}. ") == query
    words = sentence.split()
    words.insert(data.draw(st.integers(0, len(words))), stranger)
    with pytest.raises(UnsupportedPrompt) as refusal:
        parse(" ".join(words))
    assert stranger in refusal.value.words


def test_the_grammar_uses_every_word_that_the_check_accepts():
    used = {
        word for sentence, _ in islice(grammar.sentences(0), 20_000) for word in sentence.split()
    }
    accepted = {
        word for phrase, kind in KINDS.items() if kind != "unseen" for word in phrase.split()
    }
    assert accepted <= used


def test_an_unknown_fact_decides_nothing_unless_another_already_has():
    table = fact_table((3,), {"car": [1, 1, 0], "left": [1, 0, 1], "right": [0, 1, 0]})
    queries = [
        parse(each)
        for each in ("red cars on the left", "cars not on the left", "left or right cars")
    ]
    assert truth(table, queries).tolist() == [[UNKNOWN, 0, 1], [0, 1, 1], [0, 0, 0]]
    assert np.array_equal(truth(mirrored(table), queries[1:2]).ravel(), [1, 0, 0])
