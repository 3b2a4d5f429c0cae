"""The support check: what it reads, what it refuses, and what it suggests."""

import json
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.refusals import listed_sentences, vehicle_expressions
from saytrack import UnsupportedPrompt
from saytrack.models import facts
from saytrack.runtime.vocabulary import Vocabulary, with_sentences
from saytrack.runtime.vocabulary.lexicon import ATTRIBUTES, RANK, RELATION
from saytrack.runtime.vocabulary.patterns import Matcher
from saytrack.train import grammar
from saytrack.train.lexicon import (
    BODY_OF,
    CLASSES,
    ENTRIES,
    GROUPS,
    LABEL_CLASS,
    STAND_INS,
    VOCABULARY,
)

CHECK = Vocabulary(json.loads(json.dumps(VOCABULARY)))
WORDS = sorted(Matcher(VOCABULARY["lists"], [entry.pattern for entry in ENTRIES]).words)


def meaning(sentence, labels=(), any_noun=False):
    """Clauses are parted by commas, their choices by |, and alternatives by " OR "."""
    query = CHECK.read(sentence, labels, any_noun=any_noun).query
    alternatives = (
        sorted(
            "|".join(sorted("-" * (not holds) + fact for fact, holds in each)) for each in clauses
        )
        for clauses in query.alternatives
    )
    return " OR ".join(sorted(map(", ".join, alternatives))) + (
        f" #{query.rank}" * bool(query.rank)
    )


def refusal(sentence, labels=(), any_noun=False):
    with pytest.raises(UnsupportedPrompt) as raised:
        CHECK.read(sentence, labels, any_noun=any_noun)
    return raised.value


def test_the_lexicon_names_every_fact_of_the_head_and_no_other():
    def named(*kinds):
        return {fact for each in ENTRIES if each.kind in kinds for fact, _ in each.literals}

    assert named(*ATTRIBUTES) == set(facts.ATTRIBUTES)
    assert named(RELATION) == set(facts.RELATIONS)
    assert named(RANK) == set(facts.RANKS)
    assert set(BODY_OF.values()) == set(facts.BODIES)


def test_the_tables_of_classes_agree():
    assert len(CLASSES) == 80
    assert set(LABEL_CLASS.values()) == set(CLASSES) <= set(BODY_OF)
    assert {member for members in GROUPS.values() for member in members} == {*CLASSES, *STAND_INS}
    labels = ["vans", "sedan", "woman", "cyclist", "people", "motorbike"]
    assert [LABEL_CLASS[each] for each in labels] == ["car"] * 2 + ["person"] * 3 + ["motorcycle"]
    assert len(json.dumps(VOCABULARY)) < 300_000


@pytest.mark.parametrize("group", [each for each in GROUPS if each not in STAND_INS])
def test_every_class_and_group_is_a_noun(group):
    assert meaning(f"the {group} on the left") == ", ".join(sorted([group, "left"]))


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Red cars turning left!", "car, red, turning left"),
        ("left cars whihch are parking", "-moving, car, left"),
        ("cars that aren't parked", "car, moving"),
        ("light-color vehicles in front of our car", "ahead, light, vehicle"),
        ("dark blue or crimson buses", "blue|red, bus"),
        ("on the left there are autos of a pale hue", "car, left, light"),
        ("people walking on the street", "person, walking"),
        # One word, many senses.
        ("people walking on the left", "left, person, walking"),
        ("people walking to the left", "leftward, person"),
        ("people walking left to right", "person, rightward"),
        ("people walking left of the bus", "left of:bus, person, walking"),
        ("the person furthest to the left", "person #leftmost"),
        ("cars on the right turning left", "car, right, turning left"),
        ("left-moving cars", "car, leftward"),
        ("cars moving right now", "car, moving"),
        ("the orange on the table", "on:dining table, orange fruit"),
        ("an orange car", "car, orange"),
        ("someone walking a dog", "person, with:dog"),
        ("parked cars and walking people", "-moving, car OR person, walking"),
        ("people near cars", "next to:car, person"),
        ("near cars", "car, near"),
        # Headings and pace.
        ("cars in the opposite direction", "car, opposite"),
        ("cars driving in the opposite direction", "car, oncoming"),
        ("moving cars in the opposite direction", "car, oncoming"),
        ("cars not moving in the same direction", "-moving|-same, car"),
        ("dogs running towards us", "approaching, dog, running"),
        ("we are faster than the blue cars", "blue, car, slower"),
        ("cars that outpace the self-driving vehicle", "car, faster"),
        ("cars slowing down", "braking, car"),
        # Clothing.
        ("people in a red jacket and black trousers", "lower black, person, red"),
        ("people in a white shirt, black trousers", "lower black, person, white"),
        ("people wearing black t-shirt and pants", "black, lower black, person"),
        ("people in a red shirt and blue jeans", "lower blue, person, red"),
        ("people in black jeans", "lower black, person"),
        ("people in red or blue shorts", "lower blue|lower red, person"),
        ("someone dressed all in black", "black, lower black, person"),
        ("cars that are all in black", "black, car"),
        # Relations.
        ("people riding on bicycle", "on:bicycle, person"),
        ("motorcyclists", "on:motorcycle, person"),
        ("the bicycle next to a person", "bicycle, next to:person"),
        ("people without a backpack", "-with:backpack, person"),
        ("the nearest person with a bag wearing red", "person, red, with:bag #nearest"),
        ("people with a bag or an umbrella", "person, with:bag OR person, with:umbrella"),
        # Not and or.
        ("vehicles that are not cars or buses", "-bus, -car, vehicle"),
        ("everything but people", "-person, anything"),
        ("people except cyclists", "-on:bicycle, person"),
        ("neither red nor blue cars", "-blue, -red, car"),
        ("cars that are any colour but white", "-white, car"),
        ("any car but the red one", "-red, car"),
        ("cars that are red or moving", "car, moving|red"),
        ("red cars or people walking", "car, red OR person, walking"),
        ("red cars and trucks", "car|truck, red"),
        ("the red car and the bus", "bus OR car, red"),
        ("cars, buses, bikes and people on the left", "bicycle|bus|car|person, left"),
    ],
)
def test_meanings(sentence, expected):
    assert meaning(sentence) == expected


@pytest.mark.parametrize(
    ("sentence", "words", "suggestion"),
    [
        ("the tall person with a beard", ["tall", "beard"], "the person"),
        ("women on the left", ["women"], "people on the left"),
        ("red vans", ["vans"], "red cars"),
        ("vehciles turning", ["vehciles"], "vehicles turning"),
        ("forklifts on the left", ["forklifts"], "things on the left"),
        ("people wearing a coat", ["coat"], "people"),
        ("people pushing bikes", ["pushing bikes"], "people walking with a bicycle"),
        ("cars on the far left", ["on the far left"], "cars"),
        ("cars not parked on the left", ["on the left"], "cars not parked"),
        ("cars no longer moving", ["no longer"], "cars not moving"),
        ("people in a red shirt and jeans", ["jeans"], "people"),
        ("people in a red hat walking", ["hat"], "people walking"),
        ("people not smiling on the left", ["smiling"], "people on the left"),
        ("white people", ["white"], "people"),
        ("the person with a red backpack", ["red"], "the person with a backpack"),
        ("the car next to the bus that is parked", ["parked"], "the car next to the bus"),
        ("cyclists with a backpack", ["cyclists", "with", "backpack"], "cyclists"),
        ("the second nearest car", ["second"], "the nearest car"),
        ("cars in the left lane", ["in the left lane"], "cars on the left"),
        ("cars that follow us", ["follow us"], "cars"),
        ("people in our car", ["our car"], "people"),
        ("people in the shade", ["in the shade"], "people"),
        ("people on the bus", ["on", "bus"], "people"),
        ("cars that are running", ["running"], "cars"),
        ("the tv that is on", ["on"], "the tv"),
        ("red traffic lights", ["red"], "traffic lights"),
        ("cars not on the road that are red", ["on the road"], "cars that are red"),
        ("black and white dogs", ["black", "white"], "black dogs"),
        ("parked cars turning", ["parked", "turning"], "parked cars"),
        ("red cars and blue trucks on the left", ["on the left"], "red cars and blue trucks"),
        ("cars > trucks", [">"], "cars"),
        ("红色的车", ["红色的车"], "things"),
        ("red on the left", [], "red things on the left"),
        ("", [], "things"),
    ],
)
def test_a_refusal_names_the_words_and_the_nearest_sentence(sentence, words, suggestion):
    error = refusal(sentence)
    assert (list(error.words), error.suggestion) == (words, suggestion)
    assert all(each in str(error) for each in (*words, suggestion))


def test_only_an_unknown_noun_is_told_of_other_detectors():
    for sentence in ("red forklifts", "people with a ladder", "vans"):
        assert "--preset open" in str(refusal(sentence))
        assert "labels=" in str(refusal(sentence))
    assert "--preset open" not in str(refusal("cars that are honking"))


def test_the_sentences_that_it_was_developed_on():
    listed = listed_sentences()
    assert [each for each in listed["unseen"] if CHECK.attempt(each)] == []
    assert [each for each in listed["seen"] if not CHECK.attempt(each)] == []


def test_every_raw_sentence_of_refer_kitti_about_vehicles_is_accepted(data):
    expressions = [*vehicle_expressions(data / "refer-kitti")]
    expressions += vehicle_expressions(data / "refer-kitti-v2")
    raw = {sentence for _, sentence in expressions}
    assert len(raw) > 500
    assert [each for each in raw if not CHECK.attempt(each)] == []


def test_own_labels_become_stand_ins():
    labels = ["forklift", "Traffic_Cone", "PalletJack", "van", "Pedestrian", "left"]
    sentence = "Forklifts next to a traffic-cone"
    assert CHECK.read(sentence, labels).labels == ("forklift", "Traffic_Cone")
    reading = CHECK.read(sentence, {"forklift": 5, "Traffic_Cone": 9})
    assert reading.text == f"{STAND_INS[5]}s next to a {STAND_INS[9]}"
    assert reading.query.asked == {STAND_INS[5], "next to", f"partner {STAND_INS[9]}"}
    assert CHECK.read("pallet jacks or vans", labels).labels == ("PalletJack", "van")
    assert CHECK.read("left pedestrians", labels) == CHECK.read("left pedestrians")


def test_a_stand_in_is_an_unknown_noun_to_a_user():
    assert len(set(STAND_INS)) == 32
    assert [refusal(f"red {each}").words for each in STAND_INS] == [(each,) for each in STAND_INS]


@pytest.mark.parametrize(
    ("sentence", "labels"),
    [
        ("forklifts on the left", ["forklift"]),
        ("the traffic cone next to the car", ["traffic cone"]),
        ("red boxes on a pallet", ["box", "pallet"]),
        ("police cars, women and butterflies", ["police car", "woman", "butterfly"]),
        ("people pushing a shopping cart", ["shopping cart"]),
        ("red cars", []),
    ],
)
def test_any_noun_finds_the_nouns(sentence, labels):
    reading = CHECK.read(sentence, any_noun=True)
    assert list(reading.labels) == labels
    numbers = {label: number for number, label in enumerate(labels)}
    assert CHECK.read(sentence, numbers, any_noun=True) == reading


@pytest.mark.parametrize(
    ("sentence", "word"),
    [
        ("tall person", "tall"),
        ("grumpy dogs", "grumpy"),
        ("cars honking", "honking"),
        ("forklifts reversing", "reversing"),
        ("things that are rusty", "rusty"),
        ("people on the sidewalk", "sidewalk"),
    ],
)
def test_any_noun_takes_no_other_word(sentence, word):
    assert word in refusal(sentence, any_noun=True).words


def test_fine_tuning_teaches_its_sentences_and_their_words():
    data = with_sentences(VOCABULARY, ["Women in coats", "people driving", "red cars"])
    taught = Vocabulary(json.loads(json.dumps(data)))
    for sentence in ("women in coats", "women on the left", "people driving"):
        assert taught.read(sentence) == (sentence, None, ())
    assert taught.read("red cars") == CHECK.read("red cars")
    assert not taught.attempt("dogs driving")
    with pytest.raises(UnsupportedPrompt) as raised:
        taught.read("tall women")
    assert (raised.value.words, raised.value.suggestion) == (("tall",), "people")


SENTENCES = [
    text
    for text, _ in islice(grammar.sentences(0), 300)
    if len(text.split()) < 20 and CHECK.attempt(text) and "ego" not in text and "self" not in text
]


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(SENTENCES), st.text("bcdfgqxz", min_size=4, max_size=8), st.data())
def test_no_unknown_word_is_ever_dropped(sentence, stranger, data):
    assert CHECK.read(f" {sentence.upper()}. ") == CHECK.read(sentence)
    words = sentence.split()
    words.insert(data.draw(st.integers(0, len(words))), stranger)
    assert stranger in refusal(" ".join(words)).words


@settings(derandomize=True, deadline=None, max_examples=600)
@given(
    st.one_of(
        st.lists(st.sampled_from([*WORDS, ",", "zork"]), max_size=8),
        st.sampled_from(SENTENCES).map(str.split).flatmap(st.permutations),
        st.text().map(str.split),
    ),
    st.booleans(),
)
def test_anything_is_read_or_gets_a_suggestion_that_works(words, any_noun):
    try:
        assert CHECK.read(" ".join(words), any_noun=any_noun).query.alternatives
    except UnsupportedPrompt as error:
        assert "\n" not in str(error)
        assert CHECK.read(error.suggestion, any_noun=any_noun).query


@pytest.mark.parametrize("words", ["beside ", "on the left ", "the orange "])
def test_a_long_sentence_is_refused(words):
    assert "at most 24 words" in str(refusal(f"cars {words * 2000}"))
