"""A toy detector and a seeded random head, their inputs, and checks of `Engines` against them."""

import numpy as np
import torch

from cuda_harness.host_tensorrt import Network
from saytrack.models.head import HeadConfig, MexHead, Tracks
from saytrack.runtime.engines import EncodedPrompts

CONFIG = HeadConfig()
SIZES = [(12, 6), (5, 8)]


class ToyDetector(torch.nn.Module):
    """Its answers are the first and the last pixels, and are exact in FP16."""

    def forward(self, image):
        pixels = image.float().reshape(1, -1, 3)
        return pixels[:, :10] - 100, pixels[:, -8:].reshape(1, 6, 4) / 256


def random_head():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return MexHead(CONFIG, {}).eval().requires_grad_(False)


HEAD = random_head()
NETWORKS = {
    "detector": Network(
        ToyDetector(), ("logits", "boxes"), [{"image": [(1, h, w, 3)] * 2} for w, h in SIZES]
    ),
    "encoder": Network(
        HEAD.track_encoder,
        Tracks._fields,
        [
            {
                "track_features": [(1, 7, 32), (256, 7, 32)],
                "classes": [(1, 128), (256, 128)],
                "frame_features": [(2, 32), (2, 32)],
            }
        ],
    ),
    "scorer": Network(
        lambda **inputs: (HEAD.scorer(**inputs),),
        ("logits",),
        [
            {
                "fused": [(1, 1, 128), (256, 128, 128)],
                "summaries": [(1, 128), (256, 128)],
                "sentences": [(1, 128), (128, 128)],
                "offsets": [(1,), (128,)],
            }
        ],
    ),
}


def random_image(size, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)


def random_prompts(sentences, words=6, seed=0):
    random = np.random.default_rng(seed)
    keys, values = random.standard_normal((2, sentences, words, CONFIG.width), np.float32)
    lengths = random.integers(1, words + 1, (sentences, 1))
    directions = random.standard_normal((sentences, CONFIG.width), np.float32)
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
        tokens = random.standard_normal((*shape, CONFIG.features), np.float32)
        tokens[..., 0] = 1
        return tokens * (random.random((*shape, 1)) < 0.7)

    return (
        features(tracks, CONFIG.measured_track_tokens),
        random.standard_normal((tracks, CONFIG.width), np.float32),
        features(CONFIG.measured_frame_tokens),
    )


def assert_detects(engines, image):
    expected = ToyDetector()(torch.tensor(image.copy()))
    np.testing.assert_equal(engines.detect(image), [each[0].numpy() for each in expected])


def assert_scores_match(engines, tokens, prompts, tolerance=2e-5):
    logits = engines.score(*tokens, prompts)
    tensors = EncodedPrompts(*map(torch.from_numpy, vars(prompts).values()))
    tracks = HEAD.track_encoder(*map(torch.from_numpy, tokens))
    expected = HEAD(tracks, tensors, tensors.word_mask).numpy()
    assert (logits.shape, logits.dtype) == (expected.shape, np.float32)
    worst = abs(logits - expected).max()
    print(f"logits {list(logits.shape)}: worst difference {worst:.1e}")
    assert worst <= tolerance
