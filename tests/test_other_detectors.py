"""`--detector`: whole builds of every family, with the head of the random bundle."""

import json
from functools import partial

import foreign_detectors as foreign
import numpy as np
import onnx
import pytest
import torch
from foreign_detectors import NAMES, ULTRALYTICS, painted, write_onnx
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

import saytrack
from bench.detector_exports import FRAMES, compare
from bench.precision import round_every_operator
from bench.small_detectors import SIZE, real_time_detr
from saytrack.export import graphs
from saytrack.export.__main__ import main
from saytrack.export.build import BuildOptions, build_bundle
from saytrack.export.head_graphs import ExportedHead
from saytrack.export.onnx_files import load_graph, save_graph
from saytrack.models.coco import COCO_NAMES
from saytrack.models.detector_ends import logits_of, with_no_object
from saytrack.models.head import WEIGHTS_FORMAT
from saytrack.runtime.gate import Reference, measure_detector, run_gate
from saytrack.runtime.manifest import TOKEN_HEAD, Confidence, read_manifest
from saytrack.runtime.native import binding
from saytrack.runtime.onnx_engines import OnnxEngines

OPEN_SIDES = {"dynamic_axes": {"images": {0: "N", 2: "H", 3: "W"}}}
RF_NOTES = {"rfdetr_inference": json.dumps({"class_names": NAMES})}
FILES = {  # the family, then the arguments of `write_onnx`
    "yolo": ("YOLO", foreign.yolo, ULTRALYTICS, {"opset_version": 12}),
    "wide yolo": ("YOLO", foreign.yolo, {}, {"shape": (1, 3, 128, 224), "opset_version": 20}),
    "open yolo": ("YOLO", foreign.yolo, ULTRALYTICS | {"imgsz": "[200, 200]"}, OPEN_SIDES),
    "yolo26": ("YOLO without NMS", foreign.yolo26, ULTRALYTICS | {"end2end": "True"}, {}),
    "bare yolo26": ("YOLO without NMS", foreign.yolo26, {}, {}),
    "rf-detr": ("RF-DETR", foreign.rf_detr, RF_NOTES, {}),
    "bare rf-detr": ("RF-DETR", foreign.rf_detr, {}, {"shape": (1, 3, 120, 200)}),
    "deployed": ("RT-DETR or D-FINE", foreign.deployed, {}, {"opset_version": 16}),
}


@pytest.fixture(autouse=True)
def quick_head(random_bundle, monkeypatch):
    monkeypatch.setitem(graphs.HEAD_DESIGNS, TOKEN_HEAD, foreign.copied_head(random_bundle))


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return foreign.write_footage(tmp_path_factory.mktemp("footage") / "yard")


def build(tmp_path, name, **flags):
    _, function, metadata, settings = FILES[name]
    path = write_onnx(tmp_path / "model.onnx", function, metadata, **settings)
    if not metadata:
        flags["labels"] = tmp_path / "labels.txt"
        flags["labels"].write_text("\n".join(NAMES))
    flags = {"target": "cpu", "output": tmp_path / "bundle"} | flags
    return build_bundle(BuildOptions(detector=str(path), **flags))


@pytest.mark.parametrize("name", FILES)
def test_each_layout_is_tracked_in_frames_of_any_shape(tmp_path, footage, name):
    bundle = saytrack.Bundle(build(tmp_path, name, calib=footage))
    assert (bundle.manifest.family, bundle.manifest.precision) == (FILES[name][0], "fp32")
    for size in (640, 360), (1242, 375), (300, 500):
        image, boxes = painted(size)
        with saytrack.Tracker([], bundle=bundle) as tracker:
            tracks = sorted(tracker.step(image, 0).tracks, key=lambda track: track.label)
        assert [track.label for track in tracks] == NAMES
        np.testing.assert_allclose([x.confidence for x in tracks], foreign.SCORES, atol=1e-3)
        np.testing.assert_allclose([x.box for x in tracks], boxes, atol=0.015 * max(size))


def test_a_letterboxed_image_keeps_its_shape(tmp_path, footage):
    sizes = read_manifest(build(tmp_path, "yolo", calib=footage)).input_sizes
    assert {(160, 90), (160, 120), (160, 160), (90, 160)} < set(sizes)


@pytest.mark.parametrize("name", ["open yolo", "yolo26", "rf-detr", "deployed"])
def test_each_layout_holds_in_real_fp16(tmp_path, footage, name):
    folder = build(tmp_path, name, calib=footage, target="onnx", precision="fp16")
    manifest, model = read_manifest(folder), load_graph(folder, "detector")
    onnx.checker.check_model(model, full_check=True)
    round_every_operator(model)
    save_graph(model, folder, "detector")
    measures = measure_detector(OnnxEngines(folder), Reference.load(folder).detector, manifest)
    assert measures["found"] == measures["same_label"] == 1
    assert measures["iou"] > 0.98 and measures["confidence_error"] < 0.005


@pytest.mark.parametrize("kind", ["rt_detr", "rt_detr_v2", "d_fine", "d_fine deployed"])
def test_transformers_models_give_their_librarys_detections(tmp_path, bikes, kind, capsys):
    frames = [frame.image for frame in saytrack.video(bikes).pick(FRAMES)]
    torch.manual_seed(0)
    export = real_time_detr(kind.split()[0], tmp_path, frames, deploy="deployed" in kind)
    if export.path.is_dir():
        (export.path / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\nA model.")
    options = BuildOptions(target="cpu", detector=str(export.path), output=tmp_path / "bundle")
    bundle, printed = saytrack.Bundle(build_bundle(options)), capsys.readouterr().err
    assert (bundle.manifest.input_sizes, bundle.manifest.labels) == ((SIZE,), COCO_NAMES)
    measures = compare(bundle, export, frames)
    assert measures["least IoU"] > 0.99 and measures["score error"] < 1e-3
    assert not measures["missed"]
    assert "Left int8: saytrack has no INT8 recipe" in printed
    assert ("COCO's are assumed" in printed) == export.path.is_file()
    assert ("TERMS UNKNOWN" if export.path.is_file() else "NOT FOR COMMERCIAL USE") in printed


def test_tensorrt_builds_a_letterboxed_detector(tmp_path, footage, capsys):
    pytest.importorskip("tensorrt_rtx")

    def convolved(pixels):
        return foreign.yolo(torch.conv2d(pixels, torch.eye(3)[..., None, None]))

    path = write_onnx(tmp_path / "model.onnx", convolved, ULTRALYTICS)
    flags = {"target": "rtx-sm86", "input_size": (160, 90), "output": tmp_path / "bundle"}
    folder = build_bundle(BuildOptions(detector=str(path), calib=footage, **flags))
    assert (folder / "detector.engine").stat().st_size > 1000
    assert "COPYLEFT: the detector in this bundle" in capsys.readouterr().err


def test_a_detector_of_things_that_the_gates_video_lacks(tmp_path, footage, capsys):
    folder = build(tmp_path, "yolo")
    manifest, reference = read_manifest(folder), Reference.load(folder)
    assert manifest.accuracy["onnxruntime"]["floor"] < manifest.confidence.low
    assert "doubtful boxes were compared" in capsys.readouterr().err

    class Shifted(OnnxEngines):
        def detect(self, image):
            logits, boxes = super().detect(image)
            return logits, boxes + np.float32([0.1, 0, 0, 0])

    with pytest.raises(saytrack.Error, match="gate refuses"):
        run_gate(Shifted(folder), reference, manifest)
    with pytest.raises(saytrack.Error, match=r"too few objects to tell.*give --calib"):
        build(tmp_path, "yolo", target="onnx", precision="fp16")


def test_own_thresholds(tmp_path, footage):
    folder = build(tmp_path, "yolo", calib=footage, confidence=Confidence(0.5, 0.75, 0.85))
    with saytrack.Tracker([], bundle=folder) as tracker:
        assert [x.label for x in tracker.step(painted((320, 180))[0], 0).tracks] == NAMES[:1]


def test_a_head_of_another_design_keeps_its_files_and_skips_the_token_cases(
    tmp_path, footage, monkeypatch
):
    def export(folder, weights):
        (folder / "own.bin").write_bytes(weights.read_bytes())
        return ExportedHead(0, 0, {}, ())

    weights = tmp_path / "head.safetensors"
    save_file({}, weights, {"saytrack": json.dumps({"format": WEIGHTS_FORMAT, "design": "new"})})
    flags = {"calib": footage, "weights": weights, "target": "onnx", "precision": "fp16"}
    with pytest.raises(saytrack.Error, match="design 'new', which has no export"):
        build(tmp_path, "yolo", **flags)
    monkeypatch.setitem(graphs.HEAD_DESIGNS, "new", export)
    for _ in range(2):  # the second replaces the first
        manifest = read_manifest(build(tmp_path, "yolo", **flags))
    assert (manifest.head_design, manifest.shipped_weights) == ("new", None)
    assert "own.bin" in manifest.files and "score_error" not in manifest.accuracy["onnxruntime"]


def with_nms(pixels):
    from torchvision.ops import nms

    corners, scores = foreign.find(pixels)
    return corners[nms(corners, scores.amax(1), 0.5)]


@pytest.mark.parametrize(
    ("function", "settings", "flags", "cause"),
    [
        (lambda x: x.mean((2, 3)), {}, "", "images [1, 3, 160, 160] -> out [1, 3] is none of"),
        (lambda x: foreign.yolo(x).transpose(1, 2), {}, "", "is none of"),  # YOLOv5's order
        (lambda x: foreign.yolo(x) / 200, {}, "", "is none of"),  # boxes from 0 to 1
        (lambda x: x, {"shape": (1, 160, 160, 3)}, "", "is none of"),
        (foreign.rf_detr, {"outputs": ["pred_boxes", "logits"]}, "", "folder or hub name"),
        (foreign.yolo, {"shape": (4, 3, 160, 160)}, "", "batch of 1"),
        (with_nms, {}, "", "NMS inside"),
        (foreign.yolo, {"metadata": {"task": "obb"}}, "", "its task is obb"),
        (foreign.yolo, {}, "", "does not name its 3 classes; give --labels"),
        (foreign.deployed, {}, "", "does not name its 3 classes"),
        (foreign.yolo26, {}, "", "does not name its"),
        (partial(foreign.yolo, classes=5), {}, "--labels {labels}", "has 5 classes, and"),
        (foreign.yolo, {}, "--labels {labels}.absent", "cannot read the class names"),
        (foreign.rf_detr, {}, "--input-size 320x320", "fixed at 160x160"),
        (foreign.yolo, {}, "--input-size 320x90", "must fit"),
        (foreign.yolo, {}, "--preset open", "--preset open takes OWL-ViT"),
        (foreign.yolo, {}, "--labels {labels} --precision int8", "no INT8 recipe for YOLO"),
        (foreign.yolo, {}, "--confidence 0.5,0.4,0.6", "LOW <= HIGH"),
    ],
)
def test_what_cannot_be_used_is_one_line(
    tmp_path, footage, capfd, function, settings, flags, cause
):
    path, labels = write_onnx(tmp_path / "model.onnx", function, **settings), tmp_path / "names"
    labels.write_text("\n".join(NAMES))
    capfd.readouterr()
    command = f"build-engine --target cpu --detector {path} --calib {footage} -o {tmp_path}/out"
    assert main(f"{command} {flags.format(labels=labels)}".split()) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("best.pt", b"PK\x03\x04 weights", "export it to ONNX"),
        ("cut.onnx", b"\x08\x08\x3a\xff\x01", "cannot load the detector"),
        ("empty.onnx", b"", "nothing -> nothing"),
        ("absent.onnx", None, "No such file"),
    ],
)
def test_a_file_that_is_no_graph(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    options = BuildOptions(target="cpu", detector=str(tmp_path / name), output=tmp_path / "out")
    with pytest.raises(saytrack.Error, match=cause):
        build_bundle(options)


@given(st.lists(st.floats(0, 1, width=32), min_size=1, max_size=100))
def test_the_loop_reads_the_best_sigmoid_and_its_class(scores):
    logits = with_no_object(logits_of(torch.tensor([scores]))).numpy()
    _, (confidence,), (label,) = binding.decode(logits, np.full((1, 4), 0.5), (10, 10), 0)
    assert confidence == pytest.approx(max(scores), abs=2e-4)
    assert scores[label] == pytest.approx(max(scores), abs=1e-5)


@pytest.mark.parametrize(
    ("second", "iou", "count"), [(0, 0.45, 2), (0, 0.55, 1), (1, 0.75, 2), (1, 0.85, 1)]
)
def test_a_rider_does_not_hide_the_bicycle(second, iou, count):
    logits = np.float32([[3, -9, 0], [*np.roll([2, -9], second), 0]])
    boxes = np.float32([[0.5, 0.5, 0.4, 0.8], [0.5, 0.5, 0.4, 0.8 * iou]])
    assert len(binding.decode(logits, boxes, (100, 100), 0.5, 0.5)[0]) == count
