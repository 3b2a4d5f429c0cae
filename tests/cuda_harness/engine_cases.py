"""Seeded inputs for `Engines`, and checks of one back end against another."""

import numpy as np
import pytest

from bench.gpu.scene import Scene
from saytrack import Error
from saytrack.runtime.engines import CLASS_FEATURES, EncodedPrompts
from saytrack.runtime.native.binding import FRAME_TOKENS, TRACK_LABELS, TRACK_TOKENS

WIDTH = 128
FP16_TOLERANCE = 0.05  # on a logit, which is a cosine times 16


def random_prompts(sentences, words=6, seed=0):
    random = np.random.default_rng(seed)
    keys, values = random.standard_normal((2, sentences, words, WIDTH), np.float32)
    lengths = random.integers(1, words + 1, (sentences, 1))
    directions = random.standard_normal((sentences, WIDTH), np.float32)
    return EncodedPrompts(
        word_keys=keys,
        word_values=values,
        word_mask=(np.arange(words) < lengths).astype(np.float32),
        sentences=directions / np.linalg.norm(directions, axis=1, keepdims=True),
        offsets=random.standard_normal(sentences, np.float32),
    )


def random_tokens(tracks, seed=0):
    """Track features, classes and frame features, with some tokens absent."""
    random = np.random.default_rng(seed)

    def features(*shape):
        tokens = random.standard_normal(shape, np.float32)
        tokens[..., 0] = 1
        return tokens * (random.random((*shape[:-1], 1)) < 0.7)

    classes = random.standard_normal((tracks, TRACK_LABELS, CLASS_FEATURES), np.float32)
    return features(tracks, *TRACK_TOKENS), classes, features(*FRAME_TOKENS)


def assert_same_detections(engines, reference, size, seed=0, tolerance=1e-4):
    image = Scene(size, seed).image(7 * seed)[..., ::-1]
    expected = reference.detect(np.ascontiguousarray(image))
    for found, wanted in zip(engines.detect(image), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=tolerance)


def assert_same_scores(engines, reference, tokens, prompts, tolerance=5e-3):
    logits, expected = (each.score(*tokens, prompts) for each in (engines, reference))
    assert (logits.shape, logits.dtype) == (expected.shape, np.float32)
    worst = abs(logits - expected).max()
    print(f"logits {list(logits.shape)}: worst difference {worst:.1e}")
    assert worst <= tolerance


def refusal(call, *arguments, **keywords):
    with pytest.raises(Error) as raised:
        call(*arguments, **keywords)
    assert "\n" not in str(raised.value)
    return str(raised.value)
