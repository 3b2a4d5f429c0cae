"""Calibration and the overflow check: a small ResNet as the detector, and the real head."""

import shutil
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnx.parser
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto
from torch import nn

import saytrack
from bench.gpu.scene import OBJECTS, Scene
from bench.precision import round_every_operator
from saytrack import Bundle, video
from saytrack.calib.backbone import activations, backbone_steps
from saytrack.calib.equalise import LARGEST_GAIN, apply_gains, fit_gains
from saytrack.calib.overflow import LARGEST_HALF, MARGIN, measure_peaks, typed_tensors
from saytrack.calib.probe import copied, image_feeds, run
from saytrack.calib.ranges import CLIPPED_ONE_IN, Recipe, fit_ranges
from saytrack.calib.search import closest, fit_recipe, fragile_layers, output_error, quantised
from saytrack.export.build import BuildOptions, build_bundle
from saytrack.export.fp16 import convert_to_fp16
from saytrack.export.int8 import quantise_for_cpu, quantise_for_tensorrt
from saytrack.export.onnx_files import constants, load_graph, rebuild, save_graph
from saytrack.export.precision import convert
from saytrack.export.reference import calibration_frames, gate_clips, record_reference
from saytrack.export.tracing import quiet_libraries, trace
from saytrack.models.head import HeadConfig
from saytrack.runtime.gate import LIMITS, Reference, measure_head
from saytrack.runtime.manifest import read_manifest
from saytrack.runtime.onnx_engines import OnnxEngines

WIDTH = 8


class SmallDetector(nn.Module):
    """The stem is conv0. Block i holds conv(2i + 1) and conv(2i + 2), and conv7 projects."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, WIDTH, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 3, 1, 1), nn.ReLU(), nn.Conv2d(WIDTH, WIDTH, 1))
            for _ in range(3)
        )
        self.projection = nn.Conv2d(WIDTH, WIDTH, 1, 8)
        self.classes, self.boxes = nn.Linear(WIDTH, 3), nn.Linear(WIDTH, 4)

    def forward(self, image):
        maps = self.stem(image.float().permute(0, 3, 1, 2) / 64 - 2)
        for block in self.blocks:
            maps = (block(maps) + maps).relu()
        queries = self.projection(maps).flatten(2).transpose(1, 2)
        return self.classes(queries), self.boxes(queries).sigmoid()


@torch.no_grad()
def small_detector(seed=0, loud=1.0):
    """`loud` scales a channel between conv3 and conv4, and changes no output in FP32."""
    torch.manual_seed(seed)
    detector = SmallDetector()
    first, _, second = detector.blocks[1]
    first.bias[0] = 1
    first.weight[0] *= loud
    first.bias[0] *= loud
    second.weight[:, 0] /= loud
    image = torch.zeros(1, 64, 96, 3, dtype=torch.uint8)
    with quiet_libraries():
        return trace(detector, {"image": image}, ["logits", "boxes"])


def error_of(model, original, feeds):
    return np.mean([*map(output_error, run(model, feeds), run(original, feeds))])


def in_real_fp16(model):
    round_every_operator(model)
    return model


@pytest.fixture(scope="module")
def feeds(bikes):
    return image_feeds(frame.image for frame in islice(saytrack.video(bikes), 0, 120, 40))


@pytest.fixture
def folder(cpu_bundle, tmp_path):
    """The FP32 graphs of a bundle: the CPU's head is as it was exported."""
    for path in cpu_bundle.iterdir():
        if path.stem in ("encoder", "fusion", "scorer", "reference"):
            shutil.copy(path, tmp_path)
    save_graph(small_detector(), tmp_path, "detector")
    return tmp_path


@pytest.fixture(scope="module")
def manifest(cpu_bundle):
    return replace(read_manifest(cpu_bundle), target="cuda", input_sizes=((320, 136),))


def test_ranges_are_those_of_numpy(feeds):
    model = small_detector()
    ranges = fit_ranges(model, feeds)
    tensors = activations(backbone_steps(model.graph))
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, tensors.values()))
    for name, frames in zip(tensors, zip(*run(model, feeds), strict=True), strict=True):
        ordered = np.sort(np.reshape(frames, (len(feeds), -1)))
        for method, clipped in (("minmax", 0), ("percentile", frames[0].size // CLIPPED_ONE_IN)):
            expected = ordered[:, clipped].min(), ordered[:, -1 - clipped].max()
            assert ranges[method][name] == pytest.approx(expected, rel=1e-3), name
    assert ranges["percentile"] != ranges["minmax"]


@settings(max_examples=5)
@given(seed=st.integers(0, 99), loud=st.floats(1, 100))
def test_gains_change_no_output_and_no_peak(feeds, seed, loud):
    original = small_detector(seed, loud)
    model, gains = copied(original), fit_gains(original, feeds)
    apply_gains(model, gains)
    assert 1 < max(map(max, gains.values())) <= LARGEST_GAIN
    assert error_of(model, original, feeds) < 1e-6
    before, after = (fit_ranges(each, feeds)["minmax"]["add2"] for each in (original, model))
    assert after[1] <= 1.06 * before[1]  # gains are rounded to a tenth


def test_gains_and_kept_layers_each_bring_int8_closer(feeds):
    original = small_detector(loud=100)
    plain = Recipe("minmax", fit_ranges(original, feeds)["minmax"])
    recipe = fit_recipe(original, feeds, "minmax", quantise_for_tensorrt, cpu=False)
    assert recipe.kept == ["conv4"]  # it reads the loud channel
    equalised = copied(original)
    apply_gains(equalised, recipe.gains)
    tries = (original, plain), (equalised, replace(recipe, kept=[])), (equalised, recipe)
    errors = [error_of(quantised(*x, quantise_for_tensorrt), original, feeds) for x in tries]
    assert errors[0] > 2 * errors[1] > 4 * errors[2] > 0


@given(st.lists(st.floats(0, 1), min_size=1, max_size=60))
def test_few_layers_are_kept_and_they_are_the_worst(errors):
    kept = fragile_layers(dict(enumerate(errors)))
    assert len(kept) <= min(6, len(errors) / 2)
    assert sorted(errors[layer] for layer in kept) == sorted(errors)[len(errors) - len(kept) :]


@pytest.mark.parametrize("quantise", [quantise_for_cpu, quantise_for_tensorrt])
@pytest.mark.parametrize("factor", [0.2, 20])
def test_the_closer_recipe_wins(feeds, quantise, factor):
    model = small_detector()
    ranges = fit_ranges(model, feeds)["minmax"]
    good = Recipe("good", ranges)
    bad = Recipe("bad", {name: (factor * x, factor * y) for name, (x, y) in ranges.items()})
    for recipes in ([good, bad], [bad, good]):
        assert closest(model, recipes, quantise, feeds) is good


@pytest.mark.parametrize("method", ["auto", "minmax", "percentile"])
def test_a_calibrated_graph_keeps_its_fragile_layer_in_fp16(folder, manifest, bikes, feeds, method):
    save_graph(small_detector(loud=100), folder, "detector")
    record = convert(folder, replace(manifest, precision="int8"), bikes, method).calibration["int8"]
    assert record.pop("method") in ({"minmax", "percentile"} if method == "auto" else {method})
    assert record == {"source": bikes.name, "frames": 32, "frames_from_gate": 11, "kept": ["conv4"]}

    model = load_graph(folder, "detector")
    onnx.checker.check_model(model, full_check=True)
    halves = typed_tensors(model, TensorProto.FLOAT16)
    rounded = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    assert [at for at, node in enumerate(convolutions) if node.output[0] in halves] == [4]
    assert sum(rounded.issuperset(node.input[:2]) for node in convolutions) == 7
    assert error_of(in_real_fp16(model), small_detector(), feeds) < 0.002


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"calib_method": "entropy"}, "one of auto"),
        ({"calib_method": "percentile"}, "needs --calib"),
        ({"calib_method": "minmax", "calib": Path("a.mp4"), "target": "onnx"}, "is for int8"),
    ],
)
def test_a_method_that_cannot_be_used_is_refused(flags, cause):
    with pytest.raises(saytrack.Error, match=cause):
        build_bundle(BuildOptions(**flags))


@settings(max_examples=15)
@given(length=st.integers(2, 150))
def test_calibration_keeps_away_from_the_gate(tmp_path_factory, length):
    folder = tmp_path_factory.mktemp("frames")
    for index in range(length):
        cv2.imwrite(str(folder / f"{index}.bmp"), np.full((2, 2, 3), index, np.uint8))
    places = []
    clips = gate_clips(saytrack.video(folder), lambda frame: places.append(frame) or frame.index)
    images, gap = calibration_frames(folder)
    distances = [abs(int(x[0, 0, 0]) - frame.index) for x in images for frame in places + clips]
    assert min(distances) >= gap > length // 24


def test_one_frame_cannot_serve_both(tmp_path):
    cv2.imwrite(str(tmp_path / "only.bmp"), np.zeros((2, 2, 3), np.uint8))
    with pytest.raises(saytrack.Error, match="has one frame"):
        calibration_frames(tmp_path)


def test_the_head_is_fp16_around_the_kernel_and_has_headroom(folder, manifest):
    record = convert(folder, replace(manifest, precision="fp16"), None).calibration["fp16"]
    assert list(record) == ["detector", "encoder", "scorer"]
    assert all(x["headroom"] >= MARGIN and not x["kept_in_fp32"] for x in record.values())
    encoder, scorer = (load_graph(folder, name) for name in ("encoder", "scorer"))
    assert half_ends(encoder) == {each.name for each in encoder.graph.output}
    assert half_ends(scorer) == {"fused", "summaries"}
    assert 0 < score_error_in_real_fp16(folder) < LIMITS["score_error"][1] / 3


def half_ends(model):
    ends = (*model.graph.input, *model.graph.output)
    return {x.name for x in ends if x.type.tensor_type.elem_type == TensorProto.FLOAT16}


def score_error_in_real_fp16(folder):
    for name in ("encoder", "scorer"):
        onnx.checker.check_model(folder / f"{name}.onnx", full_check=True)
        save_graph(in_real_fp16(load_graph(folder, name)), folder, name)
    return measure_head(OnnxEngines(folder), Reference.load(folder))["score_error"]


def test_an_overflowing_layer_stays_in_fp32(folder, manifest, feeds):
    original = small_detector(loud=5e4)
    assert max(np.abs(x).max() for x in constants(original.graph).values()) < LARGEST_HALF
    unchecked = copied(original)
    convert_to_fp16(unchecked)
    assert not all(np.isfinite(logits).all() for logits, _ in run(in_real_fp16(unchecked), feeds))

    save_graph(copied(original), folder, "detector")
    record = convert(folder, replace(manifest, precision="fp16"), None).calibration["fp16"]
    assert backbone_steps(original.graph)[5].output in record["detector"]["kept_in_fp32"]
    assert record["detector"]["headroom"] >= MARGIN
    model = load_graph(folder, "detector")
    onnx.checker.check_model(model, full_check=True)
    assert 0 < error_of(in_real_fp16(model), original, feeds) < 0.001


def test_peaks_cover_inputs_weights_and_every_feed():
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17]>
        square (float[N] x) => (float[N] z) <float w = {-0.5}> { y = Mul(x, x) z = Mul(y, w) }"""
    )
    feeds = [{"x": np.float32(x)} for x in ([1, 2], [3, -300, 4], [5])]
    assert measure_peaks(model, feeds) == {"w": 0.5, "x": 300, "y": 90000, "z": 45000}


def make_summaries_overflow(folder):
    """The real encoder with its summaries scaled up. The reference follows it."""
    encoder = load_graph(folder, "encoder")
    nodes, values = list(encoder.graph.node), constants(encoder.graph)
    next(node for node in nodes if "summaries" in node.output).output[:] = ["plain"]
    values["summary.weight"] = np.eye(HeadConfig.width, dtype=np.float32) * 1e6
    nodes.append(onnx.helper.make_node("MatMul", ["plain", "summary.weight"], ["summaries"]))
    rebuild(encoder.graph, nodes, values)
    save_graph(encoder, folder, "encoder")
    reference, engines = Reference.load(folder), OnnxEngines(folder)
    head = [x._replace(logits=engines.score(*x[:3], reference.prompts)) for x in reference.head]
    replace(reference, detector=reference.detector[:1], head=head).save(folder)


def test_a_head_that_overflows_at_the_kernel_has_fp32_ends(folder, manifest):
    make_summaries_overflow(folder)
    record = convert(folder, replace(manifest, precision="fp16"), None).calibration["fp16"]
    for name in ("encoder", "scorer"):
        assert "summaries" in record[name]["kept_in_fp32"]
        assert not half_ends(load_graph(folder, name))
    assert score_error_in_real_fp16(folder) < LIMITS["score_error"][1]


def test_a_target_with_no_fp32_product_names_the_tensor(folder, manifest):
    make_summaries_overflow(folder)
    with pytest.raises(saytrack.Error, match=r"encoder's tensor summar\S* reaches .* rtx-sm75"):
        convert(folder, replace(manifest, target="rtx-sm75", precision="fp16"), None)


def test_stills_of_mixed_sizes_serve_the_gate_and_calibration(random_bundle, tmp_path):
    sizes = [(320, 200), (200, 320), (250, 250)] * 3
    for index, size in enumerate(sizes):
        cv2.imwrite(str(tmp_path / f"{index}.png"), Scene(size, index).image(0))
    reference = record_reference(Bundle(random_bundle), video(tmp_path))
    assert {case.image.shape for case in reference.detector} == {(96, 160, 3), (101, 75, 3)}
    assert {len(case.classes) for case in reference.head} == {OBJECTS}
    assert len({image.shape for image in calibration_frames(tmp_path)[0]}) == 3
