"""The gate, on the real reference of the default bundle, against back ends with known faults."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import saytrack
from saytrack.models.detector import Detector
from saytrack.models.head import MexHead, Prompts
from saytrack.runtime import bundle as bundle_module
from saytrack.runtime import gate as gate_module
from saytrack.runtime.gate import (
    LIMITS,
    Reference,
    measure_detector,
    measure_head,
    overlaps,
    run_gate,
)
from saytrack.runtime.manifest import read_manifest, write_manifest


class Replay:
    """Answers with FP32's stored outputs, after a fault has changed them."""

    def __init__(self, reference, detector_fault=None, head_fault=None):
        self.reference = reference
        self.detector_fault = detector_fault or (lambda logits, boxes: (logits, boxes))
        self.head_fault = head_fault or (lambda logits: logits)
        self.detections = 0

    def detect(self, image):
        self.detections += 1
        case = next(x for x in self.reference.detector if np.array_equal(x.image, image))
        return self.detector_fault(case.logits, case.boxes)

    def score(self, track_features, classes, frame_features, prompts):
        case = next(x for x in self.reference.head if np.array_equal(x[0], track_features))
        return self.head_fault(case.logits)


class RoundToHalf(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), keywords=None):
        def rounded(x):
            is_float = isinstance(x, torch.Tensor) and x.is_floating_point()
            return x.half().float() if is_float else x

        return rounded(function(*map(rounded, arguments), **(keywords or {})))


class HalfPrecisionTorch:
    """Every operator's operands and result are FP16, which ONNX Runtime's CPU does not promise."""

    def __init__(self):
        self.detector, self.head = Detector.load(), MexHead.load()

    def detect(self, image):
        with torch.no_grad(), RoundToHalf():
            outputs = self.detector(torch.tensor(image)[None])
        return tuple(each[0].numpy() for each in outputs)

    def score(self, *inputs):
        keys, values, mask, sentences, offsets = map(torch.tensor, vars(inputs[-1]).values())
        with torch.no_grad(), RoundToHalf():
            tracks = self.head.track_encoder(*map(torch.tensor, inputs[:-1]))
            logits = self.head(tracks, Prompts(keys, values, sentences, offsets, None), mask)
        return logits.numpy()


@pytest.fixture(scope="module")
def reference(cpu_bundle):
    return Reference.load(cpu_bundle)


@pytest.fixture(scope="module")
def manifest(cpu_bundle):
    return read_manifest(cpu_bundle)


def no_object_shifted(shift):
    return lambda logits, boxes: (np.c_[logits[:, :-1], logits[:, -1] + shift], boxes)


def test_overlaps():
    boxes = np.float32([[0, 0, 2, 2], [1, 0, 3, 2], [5, 5, 5, 5]])
    np.testing.assert_allclose(overlaps(boxes[::2], boxes), [[1, 1 / 3, 0], [0, 0, 0]])


def test_the_order_of_queries_does_not_matter(reference, manifest):
    engines = Replay(reference, lambda logits, boxes: (logits[::-1], boxes[::-1]))
    measures = run_gate(engines, reference, manifest)
    assert [measures[name] for name in ("found", "genuine", "same_label", "iou")] == [1] * 4
    assert measures["confidence_error"] == measures["score_error"] == 0


def without_class(label):
    def fault(logits, boxes):
        hidden = logits[:, :-1].argmax(1) == label
        return np.c_[logits[:, :-1], logits[:, -1] + 30 * hidden], boxes

    return fault


def test_each_class_has_its_own_measures(reference, manifest):
    def narrow_people(logits, boxes):
        people = logits[:, :-1].argmax(1) == manifest.labels.index("person")
        return logits, np.where(people[:, None], boxes * np.float32([1, 1, 0.9, 1]), boxes)

    measures = run_gate(Replay(reference, narrow_people), reference, manifest)
    classes = json.loads(json.dumps(measures["classes"]))
    assert sum(each["objects"] for each in classes.values()) == measures["objects"]
    assert classes["car"]["objects"] >= 10 and classes["car"]["iou"] == 1
    assert classes["person"]["iou"] == pytest.approx(0.9, abs=0.02)


def test_a_lost_class_is_refused_though_the_whole_passes(reference, manifest, monkeypatch):
    monkeypatch.setitem(LIMITS, "found", (0, 1, ""))
    monkeypatch.setattr(gate_module, "CERTAIN", 2)
    engines = Replay(reference, without_class(manifest.labels.index("person")))
    with pytest.raises(saytrack.Error, match="of FP32's objects of the class 'person'"):
        run_gate(engines, reference, manifest)


def test_fp16_arithmetic_passes(reference, manifest):
    engines = HalfPrecisionTorch()
    measures = measure_detector(engines, reference.detector[-3:-2], manifest)
    assert measures["found"] == 1 and 0.98 < measures["iou"] < 1
    assert 0 < measure_head(engines, reference)["score_error"] < LIMITS["score_error"][1]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (no_object_shifted(30), "finds nothing"),
        (no_object_shifted(-30), "objects that FP32 finds"),
        (lambda logits, boxes: (logits, boxes * np.float32([1, 1, 0.9, 0.9])), "mean IoU"),
        (lambda logits, boxes: (np.c_[logits[:, -2::-1], logits[:, -1]], boxes), "their label"),
        (lambda logits, boxes: (logits * np.nan, boxes), "class logits are not finite"),
        (lambda logits, boxes: (logits, boxes + np.inf), "boxes are not finite"),
    ],
)
def test_a_faulty_detector_is_refused(reference, manifest, fault, cause):
    with pytest.raises(saytrack.Error, match=f"gate refuses.*{cause}"):
        run_gate(Replay(reference, fault), reference, manifest)


def test_a_detector_too_unsure_to_start_tracks_is_refused(reference, manifest):
    def unsure(logits, boxes):
        cap = (manifest.confidence.low + manifest.confidence.high) / 2
        least = np.logaddexp.reduce(logits[:, :-1], 1) + np.log(1 / cap - 1)
        return np.c_[logits[:, :-1], np.maximum(logits[:, -1], least)], boxes

    with pytest.raises(saytrack.Error, match="gate refuses"):
        run_gate(Replay(reference, unsure), reference, manifest)


def test_one_faulty_input_size_is_refused(reference, manifest):
    class BlindInPortrait(Replay):
        def detect(self, image):
            shift = 30 if image.shape[0] > image.shape[1] else 0
            return no_object_shifted(shift)(*super().detect(image))

    with pytest.raises(saytrack.Error, match="finds nothing in a 448x768 frame"):
        run_gate(BlindInPortrait(reference), reference, manifest)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(np.negative, "sentence's score"), (lambda logits: logits * np.nan, "scores are not finite")],
)
def test_a_faulty_head_is_refused(reference, manifest, fault, cause):
    with pytest.raises(saytrack.Error, match=f"gate refuses.*{cause}"):
        run_gate(Replay(reference, head_fault=fault), reference, manifest)


@pytest.mark.parametrize("part", ["detector", "head"])
def test_too_little_evidence_is_refused(reference, manifest, part):
    sparse = replace(reference, **{part: getattr(reference, part)[:1]})
    with pytest.raises(saytrack.Error, match="too few objects to tell"):
        run_gate(Replay(sparse), sparse, manifest)


def test_engines_built_ahead_are_gated_until_they_pass(
    cpu_bundle, reference, tmp_path, monkeypatch
):
    folder = tmp_path / "turing"
    folder.mkdir()
    for name in ("reference.npz", "tokenizer.json"):
        (folder / name).symlink_to(cpu_bundle.absolute() / name)
    write_manifest(folder, replace(read_manifest(cpu_bundle), target="rtx-sm75"))
    monkeypatch.setenv("SAYTRACK_CACHE", str(tmp_path / "cache"))

    def load_with(engines):
        monkeypatch.setattr(bundle_module, "open_engines", lambda *_: engines)
        return saytrack.Bundle(folder).engines

    for _ in range(2):
        with pytest.raises(saytrack.Error, match="gate refuses"):
            load_with(Replay(reference, no_object_shifted(30)))
    assert load_with(Replay(reference)).detections == len(reference.detector)
    assert load_with(Replay(reference)).detections == 0
