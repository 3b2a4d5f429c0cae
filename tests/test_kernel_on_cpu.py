"""The MEX kernel's own source, run on the CPU with its real launch geometry."""

import numpy as np
import pytest
import torch
from cuda_harness.cpu_kernel import SANITIZERS, compile_for_cpu
from cuda_harness.mex_cases import (
    MODELS,
    TOLERANCES,
    assert_matches_reference,
    random_inputs,
    reference,
    worst_difference,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from saytrack.kernels.mex_attention import AXES, KERNEL, SOURCE, plan
from saytrack.models.head import MexHead

DEFAULT = MODELS["default"]
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES)


def run(inputs, heads, backwards=False, flags=()):
    dtype = inputs["frame_queries"].dtype
    launch = plan(tuple(array.shape for array in inputs.values()), dtype, heads)
    kernel = compile_for_cpu(SOURCE.read_text(), KERNEL, (*launch.options, *flags))
    fused = np.full(launch.output_shape, np.nan, dtype)
    arguments = (*inputs.values(), fused, *launch.counts)
    kernel(launch.grid, launch.block, arguments, launch.shared_bytes, backwards)
    return fused


@each_dtype
@pytest.mark.parametrize("name", MODELS)
def test_matches_the_reference_for_any_counts_and_masks(name, dtype):
    model, differences = MODELS[name], []

    @settings(max_examples=12)
    @given(
        counts=st.tuples(st.integers(1, 6), st.integers(1, 10), st.integers(1, 35)),
        seed=st.integers(0, 2**32),
        density=st.sampled_from([0.5, 0.0, 1.0]),
        backwards=st.booleans(),
    )
    def check(counts, seed, density, backwards):
        inputs = random_inputs(model, dtype, *counts, seed, density)
        differences.append(
            worst_difference(run(inputs, model.heads, backwards), inputs, model.heads)
        )
        assert differences[-1] <= TOLERANCES[dtype]

    check()
    print(f"{name} {dtype.__name__}: worst difference {max(differences):.1e}")


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("default", (259, 1, 5)),
        ("default", (3, 128, 5)),
        ("default", (5, 7, 32)),
        ("default", (1, 2, 359)),
        ("large", (3, 9, 20)),
    ],
)
def test_matches_the_reference_at_the_largest_counts(name, counts):
    model = MODELS[name]
    inputs = random_inputs(model, np.float32, *counts)
    assert_matches_reference(run(inputs, model.heads), inputs, model.heads)


def test_the_order_of_threads_changes_no_bit():
    inputs = random_inputs(DEFAULT, np.float32, 5, 17, 13)
    np.testing.assert_array_equal(run(inputs, 4), run(inputs, 4, backwards=True))


@each_dtype
def test_padding_may_hold_anything(dtype):
    inputs = random_inputs(DEFAULT, dtype, 5, 3, 11, density=0.4)
    clean = run(inputs, 4)
    for name, array in inputs.items():
        if not name.endswith("mask"):
            array[inputs[f"{name.split('_')[0]}_mask"] == 0] = np.nan
            assert np.isnan(array).any()
    assert np.isfinite(clean).all()
    np.testing.assert_array_equal(run(inputs, 4), clean)


@each_dtype
def test_every_length_of_sentence_is_right(dtype):
    """One word has a short cut; other lengths end anywhere in a step and in a tile."""
    inputs = random_inputs(DEFAULT, dtype, 2, 37, 37)
    inputs["word_mask"] = np.tri(37, dtype=dtype)
    assert_matches_reference(run(inputs, 4), inputs, 4)


@each_dtype
def test_scores_beyond_the_range_of_exp_and_of_fp16_stay_right(dtype):
    """Elements of 64, on multiples that FP16 sums exactly, give scores of up to 2 ** 17."""
    inputs = random_inputs(DEFAULT, dtype, 5, 3, 29, density=1)
    for name in ("frame_queries", "track_keys", "track_queries", "word_keys"):
        inputs[name] = np.where(inputs[name] > -1.3, 64, -64).astype(dtype)
    assert_matches_reference(run(inputs, 4), inputs, 4)


@torch.no_grad()
def test_half2_at_most_doubles_what_fp16_storage_costs_the_trained_head():
    torch.manual_seed(0)
    head, mask = MexHead.load(), torch.ones(9, 12).tril(3)
    features, frame = torch.rand(20, 15, 32), torch.rand(2, 32)
    features[..., 0], frame[:, 0] = features[..., 0] > 0.2, 1
    tracks = head.track_encoder(features, head.class_tokens()[torch.randint(8, (20, 4))], frame)
    prompts = head.prompt_encoder(torch.randn(9, 12, 384), torch.randn(9, 384), mask)
    tensors = (*tracks[:-1], prompts.word_keys, prompts.word_values, mask)
    inputs = {name: each.half().numpy() for name, each in zip(AXES, tensors, strict=True)}

    def error(fused):
        fused = torch.from_numpy(fused).float()
        logits = head.scorer(fused, tracks.summaries, prompts.sentences, prompts.offsets)
        return (logits - head(tracks, prompts, mask)).square().mean().sqrt()

    kernel, storage = error(run(inputs, 4)), error(reference(inputs, 4).astype(np.float16))
    print(f"RMS error of a logit: {kernel:.1e}; from storage alone {storage:.1e}")
    assert kernel < 2 * storage


@pytest.mark.parametrize(("name", "dtype"), [("default", np.float32), ("odd", np.float16)])
def test_is_clean_under_the_sanitizers(name, dtype):
    model = MODELS[name]
    inputs = random_inputs(model, dtype, 5, 9, 19)
    assert_matches_reference(run(inputs, model.heads, flags=SANITIZERS), inputs, model.heads)
