"""Whole builds. One FP32 export is shared: the others start from it with `--from`."""

import json
import os
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from tensorrt_operators import check_graph
from tokenizers import Tokenizer
from transformers import DetrForObjectDetection

import saytrack
from bench.engines import int8_target, memory_target
from saytrack.calib import ranges
from saytrack.calib.equalise import apply_gains
from saytrack.export import reference as reference_module
from saytrack.export.__main__ import main
from saytrack.export.build import BuildOptions, build_bundle
from saytrack.export.refit import FRAMES, feeds_of
from saytrack.export.rtx_layout import lay_out_for_rtx
from saytrack.models import detector as detr
from saytrack.models.detector_ends import IMAGENET
from saytrack.models.head import MexHead, Prompts
from saytrack.models.language import Language
from saytrack.runtime.device import has_nvidia_gpu
from saytrack.runtime.engines import EncodedPrompts
from saytrack.runtime.gate import Reference
from saytrack.runtime.manifest import read_manifest
from saytrack.runtime.onnx_engines import Graph, OnnxEngines
from saytrack.runtime.reader import TOKENIZER


def run_without(modules, *arguments, **environment):
    """`python -m export build-engine` as on a machine that lacks these modules."""
    with TemporaryDirectory() as hiding:
        for name in modules:
            Path(hiding, f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
        script = (
            f"import runpy, sys; sys.path.insert(0, {hiding!r});"
            "runpy.run_module('export', run_name='__main__')"
        )
        command = [sys.executable, "-c", script, "build-engine", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def write_images(folder, images):
    folder.mkdir()
    for index, image in enumerate(images):
        cv2.imwrite(str(folder / f"{index}.bmp"), image)
    return folder


@pytest.fixture(scope="module")
def original_detr():
    return DetrForObjectDetection.from_pretrained(detr.DEFAULT_DETECTOR).eval()


def test_the_default_cpu_bundle_is_int8_and_records_its_gate(cpu_bundle):
    manifest = read_manifest(cpu_bundle)
    assert (manifest.target, manifest.precision) == ("cpu", "int8")
    assert manifest.card == MexHead.load().card
    assert manifest.input_sizes == detr.INPUT_SIZES
    assert len(manifest.labels) == 80
    assert {"person", "car"} <= set(manifest.labels)
    assert 0.93 < manifest.accuracy["onnxruntime"]["iou"] < 1
    assert {case.image.shape[1::-1] for case in Reference.load(cpu_bundle).detector} == set(
        manifest.input_sizes
    )
    graph = onnx.load(cpu_bundle / "detector.onnx").graph
    assert "Conv" not in {node.op_type for node in graph.node}
    weights = [x for x in graph.initializer if x.data_type == onnx.TensorProto.INT8]
    largest = max(np.abs(onnx.numpy_helper.to_array(x).astype(int)).max() for x in weights)
    assert 2 * 255 * largest <= np.iinfo(np.int16).max  # or AVX2 without VNNI saturates


@torch.no_grad()
def test_the_detector_graph_is_the_original_detr(portable, original_detr):
    labels = read_manifest(portable).labels
    columns = [original_detr.config.label2id[label] for label in labels] + [-1]
    for case in Reference.load(portable).detector[-3::2]:  # wide and portrait
        pixels = (case.image / 255 - IMAGENET.mean) / IMAGENET.deviation
        expected = original_detr(torch.tensor(pixels).float().permute(2, 0, 1)[None])
        np.testing.assert_allclose(case.logits, expected.logits[0][:, columns], atol=5e-3)
        np.testing.assert_allclose(case.boxes, expected.pred_boxes[0], atol=5e-4)


@torch.no_grad()
@pytest.mark.parametrize(("tracks", "sentences"), [(1, 1), (7, 3), (300, 8)])
def test_the_text_and_head_graphs_are_the_torch_head(portable, tracks, sentences):
    bundle, head = saytrack.Bundle(portable), MexHead.load()
    texts = reference_module.SENTENCES[:sentences]
    encodings = Tokenizer.from_file(str(portable / TOKENIZER)).encode_batch(texts)
    ids = torch.tensor([each.ids for each in encodings])
    mask = torch.tensor([each.attention_mask for each in encodings]).float()
    prompts = head.prompt_encoder(*Language(head.config.language_model)(ids, mask), mask)
    text = Graph(portable / "text.onnx")(input_ids=ids.numpy(), word_mask=mask.numpy())
    assert tuple(text) == Prompts._fields
    for name, expected in prompts._asdict().items():  # the embedding table is rounded to FP16
        np.testing.assert_allclose(text[name], expected, atol=1e-2, rtol=2e-3, err_msg=name)

    cases = Reference.load(portable).head
    features, classes = (np.concatenate([case[i] for case in cases]) for i in (0, 1))
    rows = np.arange(tracks) % len(classes)
    tokens = features[rows], classes[rows], cases[-1].frame_features
    expected = head(head.track_encoder(*map(torch.tensor, tokens)), prompts, mask)
    keys, values, pooled, offsets = (each.numpy() for each in prompts[:4])
    encoded = EncodedPrompts(keys, values, mask.numpy(), pooled, offsets)
    np.testing.assert_allclose(bundle.engines.score(*tokens, encoded), expected, atol=1e-3)


@pytest.mark.parametrize(("target", "precision"), [("rtx-sm75", "auto"), ("rtx-sm86", "int8")])
def test_real_engines_build_with_no_gpu_and_no_torch(portable, tmp_path, target, precision):
    pytest.importorskip("tensorrt_rtx")
    flags = "--from", portable, "--target", target, "--precision", precision, "-o", tmp_path
    done = run_without(["torch", "transformers"], *flags)
    assert done.returncode == 0, done.stderr
    manifest = read_manifest(tmp_path)
    assert (manifest.target, manifest.precision) == (target, precision.replace("auto", "fp16"))
    assert (manifest.gpu, manifest.input_sizes) == (f"sm_{target[-2:]}", detr.GPU_INPUT_SIZES)
    assert all(source.terms in done.stderr for source in manifest.sources)
    assert list(manifest.accuracy) == ["onnxruntime"]  # the engines themselves have not run
    assert manifest.accuracy["onnxruntime"]["iou"] > (0.99 if precision == "auto" else 0.93)

    if precision == "int8":
        one_size = replace(manifest, input_sizes=manifest.input_sizes[:1])
        convolutions = int8_target(tmp_path, one_size)
        assert convolutions.met and " of 54;" in convolutions.measured, convolutions
    else:
        assert memory_target(manifest).met, manifest.engines
        model = onnx.load(tmp_path / "detector.onnx")
        lay_out_for_rtx(model.graph)
        onnx.checker.check_model(model)  # its nodes are still in order
        case = Reference.load(tmp_path).detector[0]
        session = onnxruntime.InferenceSession(model.SerializeToString())
        (boxes,) = session.run(["boxes"], {"image": case.image[None]})
        errors = abs(boxes[0] - OnnxEngines(tmp_path).detect(case.image)[1])
        assert np.quantile(errors, 0.9) < 2e-3  # unsure queries amplify FP16's rounding

    for name in ("detector", "encoder", "scorer"):
        assert (tmp_path / f"{name}.engine").stat().st_size > 100_000
        assert min(manifest.engines[name].values()) > 10_000
        assert f"{manifest.engines[name]['weights'] / 1e6:.1f} MB of weights" in done.stderr
        operators = check_graph(tmp_path / f"{name}.onnx")
        assert "LayerNormalization" in operators & check_graph(portable / f"{name}.onnx")
        model = onnx.load(tmp_path / f"{name}.onnx", load_external_data=False)
        assert ("QuantizeLinear" in operators) == (name == "detector" and precision == "int8")
        assert onnx.TensorProto.FLOAT16 in {each.data_type for each in model.graph.initializer}


@pytest.mark.gpu
@pytest.mark.hub
@pytest.mark.skipif(not has_nvidia_gpu(), reason="there is no NVIDIA GPU")
def test_engines_built_on_the_device_pass_the_gate(portable, tmp_path):
    build_bundle(BuildOptions(target="cuda", source=portable, output=tmp_path))
    assert read_manifest(tmp_path).accuracy["tensorrt"]["iou"] > 0.97


def test_a_graph_that_tensorrt_refuses_is_an_error(portable, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    options = BuildOptions(target="rtx-sm75", precision="fp32", source=portable, output=tmp_path)
    with pytest.raises(saytrack.Error, match=r"cannot build detector.onnx for rtx-sm75: .*FP32"):
        build_bundle(options)


def test_own_detector_head_size_and_video(original_detr, bikes, tmp_path, monkeypatch):
    original_detr.save_pretrained(tmp_path / "detr")
    head = MexHead.load()
    head.card = head.card | {"terms": "my terms", "note": [1, 2]}
    head.save(tmp_path / "mine.safetensors")
    monkeypatch.setenv("SAYTRACK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(ranges, "DEFAULT_RANGES", tmp_path / "absent.json")
    monkeypatch.setattr(reference_module, "CALIBRATION_FRAMES", 8)
    flags = ["--detector", tmp_path / "detr", "--weights", tmp_path / "mine.safetensors"]
    flags += ["--input-size", "700x300", "--calib", bikes, "--target", "cpu"]
    assert main(["build-engine", *map(str, flags)]) == 0

    manifest = read_manifest(tmp_path / "cache/bundles/road-cpu")
    assert manifest.input_sizes == ((700, 300),)
    assert manifest.card == head.card
    monkeypatch.undo()
    assert ranges.default_recipe(manifest.backbone, cpu=True)  # a local copy is the same backbone


@pytest.mark.parametrize("factor", [0.1, 40])
def test_wrecked_ranges_are_refused_and_the_old_bundle_stays(
    portable, tmp_path, monkeypatch, factor
):
    content = json.loads(ranges.DEFAULT_RANGES.read_text())
    content["ranges"] = {k: [factor * x for x in v] for k, v in content["ranges"].items()}
    monkeypatch.setattr(ranges, "DEFAULT_RANGES", tmp_path / "ranges.json")
    ranges.DEFAULT_RANGES.write_text(json.dumps(content))
    old = tmp_path / "bundle/manifest.json"
    old.parent.mkdir()
    old.write_bytes((portable / "manifest.json").read_bytes())
    with pytest.raises(saytrack.Error, match="the accuracy gate refuses the bundle"):
        build_bundle(BuildOptions("road", "cpu", "int8", source=portable, output=old.parent))
    assert set(tmp_path.rglob("*")) == {ranges.DEFAULT_RANGES, old.parent, old}


def test_a_video_of_nothing_is_refused(portable, tmp_path):
    empty = write_images(tmp_path / "wall", [np.full((90, 160, 3), 128, np.uint8)] * 4)
    options = BuildOptions("road", "cpu", "int8", portable, calib=empty, output=tmp_path / "out")
    with pytest.raises(saytrack.Error, match="too few objects to tell"):
        build_bundle(options)
    assert list(tmp_path.iterdir()) == [empty]


@pytest.mark.parametrize("cpu", [True, False])
def test_the_committed_ranges_cover_their_own_frames(portable, data, cpu):
    recipe = ranges.default_recipe(read_manifest(portable).backbone, cpu=cpu)
    model = onnx.load(portable / "detector.onnx")
    if not cpu:
        apply_gains(model, recipe.gains)
    sizes = detr.INPUT_SIZES if cpu else detr.GPU_INPUT_SIZES
    feeds = feeds_of([data / "vehicle-colour/images"], sizes)[:: FRAMES // 3]
    fitted, committed = ranges.fit_ranges(model, feeds)[recipe.method], recipe.ranges
    assert fitted.keys() == committed.keys()
    for name, (low, high) in fitted.items():
        assert committed[name][0] * 1.05 <= low and 0.2 < high / committed[name][1] < 1.05, name


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target cpu --precision fp16", "no fast FP16"),
        ("--input-size 10x10", "each side of --input-size"),
        ("--from {portable} --input-size 640x480", "--from fixes"),
        ("--from {cpu}", "needs a bundle of target onnx"),
        ("--from {tmp}/absent", "is not a bundle"),
        ("--from {portable} -o {portable}", "would overwrite"),
        ("--from {portable} -o {portable}/inner", "would overwrite"),
        ("--from {portable} -o {tmp}", "is not a bundle, so it is not replaced"),
        ("--calib {tmp}/absent.mp4", "no such file"),
        ("--calib {tmp}/config.json", "video"),
        ("--weights {tmp}/absent", "--weights takes commercial, kitti or a file"),
        ("--weights {tmp}/config.json", "cannot load the head"),
        ("--detector {tmp}", "is a bert model, not DETR"),
    ],
)
def test_bad_input_is_one_line(portable, cpu_bundle, tmp_path, capfd, flags, cause):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    flags = [x.format(portable=portable, cpu=cpu_bundle, tmp=tmp_path) for x in flags.split()]
    assert main(["build-engine", "--target", "cpu", "-o", str(tmp_path / "out"), *flags]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]


@pytest.mark.parametrize(
    ("module", "target", "extra"),
    [("torch", "cpu", "export"), ("onnx", "cpu", "export"), ("tensorrt", "cuda", "cuda")],
)
def test_a_missing_extra_is_named(tmp_path, module, target, extra):
    done = run_without([module], "--target", target, "-o", tmp_path / "out")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert module in line and f"saytrack[{extra}]" in line


def test_a_failed_download_is_one_line(tmp_path):
    class Forbidding(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Forbidding) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        done = run_without(
            [],
            *("--target", "cpu", "-o", tmp_path / "out"),
            HF_ENDPOINT=f"http://127.0.0.1:{hub.server_port}",
            HF_HOME=str(tmp_path / "hub"),
            HF_HUB_CACHE=str(tmp_path / "hub"),
            no_proxy="127.0.0.1",
        )
        hub.shutdown()
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert f"cannot load the detector {detr.DEFAULT_DETECTOR}" in done.stderr
    assert not (tmp_path / "out").exists()
