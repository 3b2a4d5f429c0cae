"""The logic that labels sentences, the made-up tracks, and a short run from scratch."""

import json
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saytrack.cli import main
from saytrack.models.head import SHIPPED_WEIGHTS, MexHead
from saytrack.train import grammar
from saytrack.train.card import CLASS_ROWS, new_head
from saytrack.train.facts import UNKNOWN, parse, probability, truth
from saytrack.train.made_up import make_up
from saytrack.train.matcher import Matcher
from saytrack.train.track_facts import TrackFacts


def test_truth_has_three_values_and_probability_multiplies():
    query = parse("red cars that are not moving or people")
    facts = {
        "car": np.array([1, 1, 1, 0]),
        "red": np.array([1, UNKNOWN, UNKNOWN, 0]),
        "moving": np.array([0, 0, 1, 1]),
        "person": np.array([0, 0, 0, 1]),
    }
    assert truth(query, facts).tolist() == [1, UNKNOWN, 0, 1]
    facts["moving"] = np.full(4, 0.2)
    np.testing.assert_allclose(probability(query, facts), [0.8, 0.4, 0.4, 1])


@given(st.integers(0, 999))
def test_certain_facts_make_probability_truth_and_sentences_get_both_answers(seed):
    queries = [query for _, query in islice(grammar.sentences(seed), 3)]
    made = make_up(np.random.default_rng(seed), queries, 200)
    for query, attributes, relations, *classes, answers in zip(queries, *made, strict=True):
        certain = TrackFacts(attributes.round(), relations.round(), *classes)
        np.testing.assert_array_equal(probability(query, certain), truth(query, certain))
        assert answers.max() > 0.5
    assert made.answers.min() < 0.5


@pytest.mark.parametrize("name", SHIPPED_WEIGHTS)
def test_shipped_weights_fit_the_lexicon_and_read_new_sentences(name):
    head, fresh = MexHead.load(name), new_head("").card
    for key in ("vocabulary", "classes", "groups", "label_classes", "literals", "threshold"):
        assert json.loads(json.dumps(fresh[key])) == head.card[key], key
    results = Matcher(head, dict(islice(grammar.sentences(31), 300))).examine(
        np.random.default_rng(0)
    )
    read, logits, answers = zip(*results.values(), strict=True)
    assert np.mean(read) > 0.98
    assert np.abs(1 / (1 + np.exp(-np.stack(logits))) - np.stack(answers)).mean() < 0.05


def test_the_commercial_run_reads_only_its_own_data(data, tmp_path, capsys):
    root, output = tmp_path / "data", tmp_path / "head.safetensors"
    root.mkdir()
    (root / "vehicle-colour").symlink_to(data / "vehicle-colour")
    words = ["train", str(root), "--from-scratch", "commercial", "--scale", "0.003"]
    assert main([*words, "-o", str(output)]) == 0
    head = MexHead.load(output)
    assert head.card["terms"].startswith("CC BY 4.0") and head.card["classes"] == CLASS_ROWS
    assert head.prompt_encoder.calibration.frequencies.sum() == pytest.approx(1, abs=0.01)
    assert "build-engine --weights" in capsys.readouterr().out
