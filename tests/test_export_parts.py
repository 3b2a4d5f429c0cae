"""The parts of a build that need no model: rounding, FP16 typing, options and the destination."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx.reference import ReferenceEvaluator

from saytrack import Error
from saytrack.calib.ranges import default_recipe
from saytrack.export.destination import staged
from saytrack.export.fp16 import convert_to_fp16
from saytrack.export.int8 import quantise_weights
from saytrack.export.options import BuildOptions, choose_precisions

OLD_MANIFEST = '{"saytrack_bundle": 0}'


@pytest.mark.parametrize("kernel", [1, 3, 7])
@pytest.mark.parametrize("limit", [64, 127])
def test_rounding_errors_are_small_and_cancel(kernel, limit):
    weights = np.random.default_rng(0).normal(size=(16, 32, kernel, kernel)).astype(np.float32)
    weights[3] = 0
    integers, scales = quantise_weights(weights, limit)
    errors = weights / scales[:, None, None, None] - integers
    assert np.abs(integers).max() == limit
    assert not integers[3].any()
    assert np.abs(errors).max() < 1
    assert errors.std() < 0.33  # rounding to the nearest gives 0.29
    assert np.abs(errors.sum((2, 3) if kernel > 1 else 1)).max() <= 0.501


def small_model(weight):
    return onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17]>
        small (float[N] x) => (float[N] y, float[N] z) <float w = {{{weight}}}> {{
            y = Mul(x, w)
            shape = Shape(y)
            length = Cast<to = 1>(shape)
            z = Add(y, length)
        }}"""
    )


def test_fp16_graphs_compute_in_fp16_between_fp32_ends():
    model = small_model(0.1)
    convert_to_fp16(model)
    onnx.checker.check_model(model, full_check=True)
    x = np.float32([1.001, 2.7, 300.3])
    y, z = ReferenceEvaluator(model).run(None, {"x": x})
    assert y.dtype == z.dtype == np.float32
    np.testing.assert_array_equal(y, x.astype(np.float16) * np.float16(0.1))
    np.testing.assert_array_equal(z, y.astype(np.float16) + np.float16(3))


def test_an_exact_node_stays_fp32_between_fp16_ends():
    model = small_model(70000.0)
    assert convert_to_fp16(model, exact={"y"}, half_ends={"x", "z"}) == {"x", "y", "length", "z"}
    onnx.checker.check_model(model, full_check=True)
    x = np.float16([0.001, 0.27])
    y, z = ReferenceEvaluator(model).run(None, {"x": x})
    assert (y.dtype, z.dtype) == (np.float32, np.float16)
    np.testing.assert_array_equal(y, x.astype(np.float32) * 70000)
    np.testing.assert_array_equal(z, y.astype(np.float16) + np.float16(2))


def test_default_ranges_are_not_applied_to_another_backbone():
    with pytest.raises(Error, match="give --calib"):
        default_recipe("another fingerprint", cpu=True)


@pytest.mark.parametrize(
    ("target", "available", "expected"),
    [
        ("cpu", "fp32", "int8 fp32"),
        ("cuda", "fp32", "int8 fp16 fp32"),
        ("rtx-sm86", "fp32", "fp16"),
        ("onnx", "fp32", "fp32"),
        ("cuda", "int8", "int8"),
    ],
)
def test_automatic_precision(target, available, expected):
    assert choose_precisions("auto", target, available) == tuple(expected.split())


@pytest.mark.parametrize(("asked", "target"), [("fp32", "cuda"), ("auto", "cpu")])
def test_converted_graphs_are_not_converted_again(asked, target):
    with pytest.raises(Error, match="no convolution in INT8"):
        choose_precisions("int8", "rtx-sm75", "fp32")
    with pytest.raises(Error, match="already in TensorRT's fp16"):
        choose_precisions(asked, target, "fp16")


def test_an_unknown_target_lists_the_known_ones():
    with pytest.raises(Error, match="rtx-sm75"):
        BuildOptions(target="tpu")


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def fill(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"manifest.json": OLD_MANIFEST, "detector.engine": "old"},
        {"manifest.json": "", "reference.npz": "", "fusion.onnx": ""},
    ],
)
def test_a_bundle_is_replaced_whole_even_if_damaged(tmp_path, files):
    old = fill(tmp_path / "bundle", files)
    with staged(old) as folder:
        (folder / "text.onnx").write_text("new")
        assert contents(old) == files
    assert contents(old) == {"text.onnx": "new"}
    assert list(tmp_path.iterdir()) == [old]


@pytest.mark.parametrize(
    "files",
    [
        {"notes.txt": "mine"},
        {"detector.onnx": "mine"},
        {"manifest.json": '{"name": "a web app"}'},
        {"manifest.json": OLD_MANIFEST, "notes.txt": "mine"},
    ],
)
def test_other_files_are_never_replaced(tmp_path, files):
    theirs = fill(tmp_path / "theirs", files)
    with pytest.raises(Error, match="bundle"), staged(theirs):
        pytest.fail("the build started")
    with pytest.raises(Error, match="is a file"), staged(theirs / min(files)):
        pytest.fail("the build started")
    assert contents(theirs) == files


def test_files_that_arrive_during_a_build_are_kept(tmp_path):
    with pytest.raises(Error, match="not a bundle"), staged(tmp_path / "out"):
        fill(tmp_path / "out", {"notes.txt": "mine"})
    assert contents(tmp_path / "out") == {"notes.txt": "mine"}


def test_an_interrupted_build_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "out") as folder:
        (folder / "text.onnx").write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
