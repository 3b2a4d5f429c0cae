"""The grammar builds a sentence from its meaning, and the support check works the meaning out."""

from collections import Counter
from itertools import islice
from random import Random

import pytest
from transformers import AutoTokenizer

from saytrack.models import facts
from saytrack.models.head import HeadConfig
from saytrack.runtime.vocabulary import Vocabulary
from saytrack.runtime.vocabulary.lexicon import CUT, UNSEEN
from saytrack.runtime.vocabulary.patterns import Matcher
from saytrack.train import grammar, held_out
from saytrack.train.lexicon import ENTRIES, GROUPS, STAND_INS, VOCABULARY


@pytest.fixture(scope="module")
def training():
    return list(islice(grammar.sentences(0), 15_000))


def test_the_check_reads_nearly_every_sentence_as_it_was_meant():
    random, check = Random(1), Vocabulary(VOCABULARY)
    drafts = [grammar.draft(random) for _ in range(3000)]
    readings = [check.attempt(each.sentence, each.stand_ins) for each in drafts]
    refused = sum(reading is None for reading in readings)
    misread = sum(
        bool(it) and it.query != each.query for it, each in zip(readings, drafts, strict=True)
    )
    assert refused < 0.04 * len(drafts)  # too long, or open to two readings
    assert misread < 0.01 * len(drafts)


def test_the_text_means_what_the_sentence_did(training):
    check, numbers = Vocabulary(VOCABULARY), {name: at for at, name in enumerate(STAND_INS)}
    for text, query in training[:1000]:
        assert check.read(text, numbers)[:2] == (text, query)


def test_a_seed_fixes_the_sentences(training):
    assert list(islice(grammar.sentences(0), 50)) == training[:50]
    assert list(islice(grammar.sentences(1), 50)) != training[:50]


def test_training_covers_every_fact_and_nearly_every_word(training):
    asked = Counter(name for _, query in training for name in query.asked)
    for name in (*facts.ATTRIBUTES, *facts.RELATIONS, *facts.RANKS, *GROUPS):
        assert asked[name] >= 5, name
    assert all(asked[f"not {name}"] for name in (*facts.ATTRIBUTES, *facts.RELATIONS))
    patterns = [entry.pattern for entry in ENTRIES if entry.kind not in (UNSEEN, CUT)]
    accepted = Matcher(VOCABULARY["lists"], patterns).words
    said = {word for text, _ in training for word in text.split()}
    assert len(accepted - said) < 0.07 * len(accepted)


def test_what_is_held_out_is_never_trained_on(training):
    assert not [text for text, _ in training if " scarlet " in f" {text} " or "adjacent to" in text]
    for _, query in training:
        for alternative in query.alternatives:
            assert not {frozenset([("green", True)]), frozenset([("bus", True)])} <= alternative


def test_held_out_sentences_hold_all_that_is_held_out():
    wordings, combinations = set(), set()
    for text, query, kind in islice(grammar.held_out_sentences(0), 1200):
        if kind == "wording":
            assert held_out.wordings_in(text)
            wordings.update(held_out.wordings_in(text))
        else:
            assert held_out.combinations_in(query)
            combinations.update(map(tuple, held_out.combinations_in(query)))
    assert combinations == set(map(tuple, held_out.COMBINATIONS))
    assert len(wordings) >= 0.9 * len(held_out.WORDINGS)


def test_each_stand_in_is_one_word_piece():
    tokenizer = AutoTokenizer.from_pretrained(HeadConfig.language_model)
    for noun in STAND_INS:
        assert tokenizer.tokenize(f"{noun} {noun}s") == [noun, f"{noun}s"]
