"""The torch head against the paper's equations, and its calibration."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from saytrack.calib.similarity import fit_constants
from saytrack.models.head import MexHead, SimilarityCalibration
from saytrack.models.mex import MexFusion, mex_attention


def tokens_and_mask(*shape, copies):
    mask = (torch.rand(shape[:-1]) < 0.7).float()
    mask[..., 0] = 1
    return *(torch.randn(shape) for _ in range(copies)), mask


@given(*[st.integers(1, 6)] * 5, st.sampled_from([1, 2, 4]), st.booleans())
def test_pooling_first_changes_nothing(
    frame, tracks, tokens, sentences, words, heads, mixed_frames
):
    torch.manual_seed(frame + 7 * tracks + 49 * words)
    inputs = (
        *tokens_and_mask(*[tracks] * mixed_frames, frame, 16, copies=1),
        *tokens_and_mask(tracks, tokens, 16, copies=3),
        *tokens_and_mask(sentences, words, 16, copies=2),
    )
    torch.testing.assert_close(MexFusion(heads)(*inputs), mex_attention(*inputs, heads))


def test_the_reference_is_two_chained_attentions():
    """Equation 6 is Attn(frame, track, V1 + Attn(track, words, V2))."""
    torch.manual_seed(0)
    q1, k1, v1, q2, k2, v2 = (torch.randn(1, count, 8) for count in (3, 5, 5, 5, 4, 4))
    attention = torch.nn.functional.scaled_dot_product_attention
    found = mex_attention(
        q1[0], torch.ones(3), k1, v1, q2, torch.ones(1, 5), k2, v2, torch.ones(1, 4), 1
    )
    torch.testing.assert_close(found[0], attention(q1, k1, v1 + attention(q2, k2, v2)).mean(1))


@torch.no_grad()
def test_padding_and_absent_partners_cannot_change_a_score():
    torch.manual_seed(0)
    head, hidden, embeddings = MexHead.load(), torch.randn(2, 9, 384), torch.randn(2, 384)
    features, frame, mask = torch.rand(3, 15, 32), torch.rand(2, 32), torch.ones(2, 9)
    features[..., 0], classes = 1, head.class_tokens()[torch.randint(9, (3, 4))]
    features[:, 9:11] = mask[:, 5:] = 0

    def logits():
        prompts = head.prompt_encoder(hidden, embeddings, mask)
        return head(head.track_encoder(features, classes, frame), prompts, mask), prompts.asked

    before = logits()
    assert (head.track_encoder.evidence(features, classes).relations[:, 1:] == -1).all()
    hidden[:, 5:] = -1
    torch.testing.assert_close(logits(), before)
    hidden[:, 4] = -1
    assert (logits()[0] - before[0]).abs().max() > 0.01


def test_a_new_sentence_takes_the_frequency_of_its_nearest():
    calibration = SimilarityCalibration(3, 3)
    calibration.embeddings[:] = torch.eye(3)
    calibration.frequencies[:] = torch.tensor([0.1, 0.2, 0.7])
    calibration.constants[:] = torch.tensor([8, -0.1])
    new = torch.tensor([[0.3, 0.2, 0.1], [0.5, 0.1, 0.5], [0.2, 0.2, 0.2]])
    torch.testing.assert_close(calibration(new), 8 * torch.tensor([0.1, 0.4, 1 / 3]) - 0.1)


def test_fitting_recovers_the_constants():
    torch.manual_seed(0)
    logits, frequencies = 2 * torch.randn(100_000), 0.05 * torch.rand(100_000)
    truth = (logits + 14 * frequencies - 0.8 >= 0).float()
    np.testing.assert_allclose(fit_constants(logits, frequencies, truth), [14, -0.8], rtol=0.01)
