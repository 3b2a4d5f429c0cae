"""The paper's model against its equations, written out the long way."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision.ops import sigmoid_focal_loss

from bench.fusion_blocks import BLOCKS, Block, counts, peak_megabytes
from saytrack import Error
from saytrack.models.paper import PaperConfig, PaperHead, focal_loss, fusion_block
from saytrack.runtime.paper_inputs import frame_and_crops, host_rgb
from saytrack.train.paper.recipe import average_precision

WIDTH, HEADS = 32, 4


@pytest.fixture
def tokens():
    """A frame, three tracks, and the keys, values and mask of two sentences of 7 and 4 words."""
    torch.manual_seed(0)
    mask = (torch.arange(7) < torch.tensor([[7], [4]])).float()
    return torch.randn(5, WIDTH), torch.randn(3, 6, WIDTH), (*torch.randn(2, 2, 7, WIDTH), mask)


def pairs(tracks, words):
    for n, track in enumerate(tracks):
        for s, (keys, values, mask) in enumerate(zip(*words, strict=True)):
            yield (n, s), track, keys[mask > 0], values[mask > 0]


def test_mex_is_equations_3_to_6_plus_the_query_then_averaged(tokens):
    frame, tracks, words = tokens
    f, fusion = fusion_block("mex", WIDTH, HEADS)
    fused = fusion(*f(frame, tracks), *words)
    for pair, track, keys, values in pairs(tracks, words):
        whole = f.frame_query(frame), f.key(track), f.value(track), f.query(track), keys, values
        heads = []
        for q1, k1, v1, q2, k2, v2 in zip(*(each.chunk(HEADS, 1) for each in whole), strict=True):
            frame_track = (q1 @ k1.T / 8**0.5).softmax(1)
            track_word = (q2 @ k2.T / 8**0.5).softmax(1)
            heads.append(frame_track @ v1 + (frame_track @ track_word) @ v2 + q1)
        torch.testing.assert_close(fused[pair], torch.cat(heads, 1).mean(0))


def torch_attention(query, key, value, output):
    layer, inputs = nn.MultiheadAttention(WIDTH, HEADS), (query, key, value)
    layer.in_proj_weight.data = torch.cat([each.weight for each in inputs])
    layer.in_proj_bias.data = torch.cat([each.bias for each in inputs])
    layer.out_proj.load_state_dict(output.state_dict())
    return layer


def test_cascade_is_two_of_torchs_attention_layers(tokens):
    frame, tracks, words = tokens
    first, second = fusion_block("cascade", WIDTH, HEADS)
    same = nn.Linear(WIDTH, WIDTH)
    same.weight.data, same.bias.data = torch.eye(WIDTH), torch.zeros(WIDTH)
    to_frame = torch_attention(first.query, first.key, first.value, first.output)
    to_words = torch_attention(first.word_query, same, same, second.output)
    fused = second(*first(frame, tracks), *words)
    for pair, track, keys, values in pairs(tracks, words):
        seen = track + to_frame(track, frame, frame)[0]
        torch.testing.assert_close(fused[pair], (seen * to_words(seen, keys, values)[0]).mean(0))


@pytest.mark.parametrize("fusion", ["mex", "cascade"])
def test_a_frame_for_each_track_in_training_is_the_shared_frame_of_inference(fusion):
    torch.manual_seed(0)
    head = PaperHead(PaperConfig(image_width=12, text_width=10, fusion=fusion), {})
    frames, crops, words = torch.randn(3, 16, 12), torch.randn(3, 16, 12), torch.randn(2, 5, 10)
    prompts = head.prompt_encoder(words, torch.ones(2, 5), words[:, 0])
    mixed = head.view_encoder(frames, crops)
    for row, frame in enumerate(frames):
        shared = head.view_encoder(frame, crops)
        torch.testing.assert_close(
            head(mixed, mixed, prompts)[row], head(shared, shared, prompts)[row]
        )


def test_the_loss_is_the_sigmoid_focal_loss():
    logits, truth = torch.linspace(-30, 30, 40), torch.arange(40.0) % 2
    expected = sigmoid_focal_loss(logits, truth, alpha=-1, gamma=2, reduction="mean")
    torch.testing.assert_close(focal_loss(logits, truth), expected)


def test_average_precision_takes_ties_together():
    truth = torch.tensor([1.0, 0, 1, 0])
    assert average_precision(torch.tensor([4.0, 3, 2, 1]), truth) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(torch.ones(4), truth) == 0.5


def test_a_frame_must_be_on_the_host_and_keeps_every_pixel():
    image = np.random.default_rng(0).integers(0, 256, (37, 91, 4), np.uint8)
    np.testing.assert_array_equal(host_rgb(image, "bgrx"), image[..., 2::-1])
    for missing in (None, SimpleNamespace(__cuda_array_interface__={})):
        with pytest.raises(Error, match="give an image in host memory"):
            host_rgb(missing, "bgr")


def test_a_crop_keeps_its_proportions_on_black():
    image = np.full((50, 100, 3), 9, np.uint8)
    image[10:30, 60:70] = 200, 100, 50
    frame, crop = frame_and_crops(image, [[60, 10, 70, 30]], 40)
    assert np.flatnonzero(frame.any((1, 2))).tolist() == list(range(10, 30))
    assert (crop[:, 10:30] == (200, 100, 50)).all()
    assert not crop[:, :10].any() and not crop[:, 30:].any()


@given(st.integers(1, 300), st.integers(1, 300), st.tuples(*[st.floats(-1e6, 1e6)] * 4))
def test_any_box_gives_pixels_of_the_image(width, height, box):
    squares = frame_and_crops(np.full((height, width, 3), 7, np.uint8), [box], 16)
    assert squares.shape == (2, 16, 16, 3)
    assert squares.max((1, 2, 3)).tolist() == [7, 7]


def test_the_tensor_meter_counts_what_is_alive_at_once():
    given = torch.ones(250_000)  # a megabyte
    assert peak_megabytes(lambda: given.view(500, 500).T) == 0
    assert peak_megabytes(lambda: given.sin().cos().exp().neg()) == 2
    assert peak_megabytes(lambda: [given + each for each in range(3)]) == 3


def test_mex_holds_and_computes_less_than_cascade_at_the_same_sizes():
    cascade, printed, mex = (
        counts(Block(*sizes)) for name, sizes in BLOCKS.items() if "paper" in name
    )
    assert all(mex[figure] < cascade[figure] for figure in mex)
    assert mex["MFLOP"] < printed["MFLOP"]
