"""`--preset open`: the real OWL-ViT for what it finds, and a small random one for each back end."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from cuda_harness.devices import host_cupy
from cuda_harness.host_tensorrt import HostTensorRt
from foreign_detectors import copied_head
from torch import nn
from transformers import AutoTokenizer, OwlViTConfig, OwlViTForObjectDetection

import saytrack
from bench.gpu.bundles import with_stand_in_engines
from bench.gpu.torch_tensorrt import Network
from saytrack.calib.linear import fit_input_gains, large_linear_layers
from saytrack.calib.probe import copied, run
from saytrack.export import graphs
from saytrack.export.build import BuildOptions, build_bundle
from saytrack.export.int8 import quantise_transformer_for_cpu
from saytrack.export.tracing import quiet_libraries, trace
from saytrack.models.coco import COCO_NAMES
from saytrack.models.owl import CLIP_COLOURS, DEFAULT_NOUN_DETECTOR, NounDetector
from saytrack.runtime import nouns as nouns_module
from saytrack.runtime.engines import MAX_NOUNS
from saytrack.runtime.front_end import FrontEnd
from saytrack.runtime.labels import LabelTable
from saytrack.runtime.manifest import TOKEN_HEAD, read_manifest, write_manifest
from saytrack.runtime.native import binding
from saytrack.runtime.nouns import TEMPLATE, as_input

SIDE, WIDTH = 96, 32  # of the small model


class Camera:
    """What a `Tracker` does with its detector."""

    def __init__(self, bundle):
        self.bundle, self.loop, self.labels, self.frames = bundle, binding.Loop(), LabelTable(), 0
        self.front_end = FrontEnd(self.loop, self.labels, "bgr", (0, 0))

    def look_for(self, *names):
        self.front_end.look_for(self.bundle, names)
        return self

    def step(self, image):
        """The label of each detected track, by its ID."""
        self.frames += 1
        frame = self.front_end.prepare(image, None, self.bundle)
        self.rows = self.loop.step(self.frames / 25, frame, (0, 0))
        return {
            x["id"]: self.labels.names[x["label"]] for x in self.rows if x["detection_index"] >= 0
        }


@pytest.fixture(scope="module", autouse=True)
def quick_head(random_bundle):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(graphs.HEAD_DESIGNS, TOKEN_HEAD, copied_head(random_bundle))
        yield


@pytest.fixture(scope="module")
def cyclist(bikes):
    """A man on a bicycle."""
    return next(saytrack.video(bikes).pick([122])).image


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """With no gate, which would take a minute."""
    folder = tmp_path_factory.mktemp("open")
    write_manifest(folder, graphs.export_graphs(folder, BuildOptions("open"), "cpu"))
    return saytrack.Bundle(folder)


@pytest.fixture(scope="module")
def small_model(tmp_path_factory):
    torch.manual_seed(0)
    tower = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_attention_heads": 2}
    tower["num_hidden_layers"] = 1
    vision = tower | {"image_size": SIDE, "patch_size": 24}
    config = OwlViTConfig(text_config=tower, vision_config=vision, projection_dim=WIDTH)
    model, folder = OwlViTForObjectDetection(config), tmp_path_factory.mktemp("small") / "model"
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=0.1)
    with quiet_libraries():
        model.save_pretrained(folder)
        AutoTokenizer.from_pretrained(DEFAULT_NOUN_DETECTOR).save_pretrained(folder)
    return model, folder


@pytest.fixture(scope="module")
def small(small_model):
    _, folder = small_model
    options = BuildOptions("open", "onnx", detector=str(folder), output=folder.with_name("onnx"))
    return build_bundle(options)


@torch.no_grad()
def test_the_graphs_are_the_original_owl_vit(real, cyclist):
    names, image = ["bicycle", "man in a helmet", "wheel"], binding.resize(cyclist, (768, 768))
    logits, boxes = real.engines.detect(image, as_input(real.noun_embeddings(names)))
    texts = [TEMPLATE.format(name) for name in names]
    words = AutoTokenizer.from_pretrained(DEFAULT_NOUN_DETECTOR)(texts, padding=True)
    pixels = torch.tensor((image / 255 - CLIP_COLOURS.mean) / CLIP_COLOURS.deviation).float()
    expected = OwlViTForObjectDetection.from_pretrained(DEFAULT_NOUN_DETECTOR)(
        pixel_values=pixels.permute(2, 0, 1)[None], **words.convert_to_tensors("pt")
    )
    np.testing.assert_allclose(logits[:, :3], expected.logits[0], atol=0.02)
    np.testing.assert_allclose(boxes, expected.pred_boxes[0], atol=1e-3)
    _, confidences, _ = binding.decode(logits, boxes, (768, 768), 0.1)
    assert confidences[0] == pytest.approx(expected.logits.max().sigmoid().item(), abs=2e-3)


def test_nouns_change_live_and_ids_stay(real, cyclist):
    assert real.manifest.finds_any_noun and real.manifest.labels == COCO_NAMES
    camera, other = Camera(real), Camera(real).look_for("shoe", "giraffe")
    before = camera.step(cyclist)
    assert {"person", "bicycle"} <= set(before.values()) <= set(COCO_NAMES)
    assert set(other.step(cyclist).values()) == {"shoe"}

    camera.look_for("wheel", "bicycle", "wheel").step(cyclist)
    after = camera.step(cyclist)
    assert set(after.values()) == {"wheel", "bicycle"}
    assert {x for x in before if before[x] == "bicycle"} & {
        x for x in after if after[x] == "bicycle"
    }
    assert "person" in camera.look_for().step(cyclist).values()


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([f"thing {number}" for number in range(MAX_NOUNS + 1)], "at most 128 nouns"),
        (["cone", "very " * 20 + "long"], "a few words"),
        ([" "], "a few words"),
    ],
)
def test_a_refusal_changes_nothing(small, cyclist, names, cause):
    camera = Camera(saytrack.Bundle(small)).look_for("forklift")
    with pytest.raises(saytrack.Error, match=cause):
        camera.look_for(*names)
    assert set(camera.step(cyclist).values()) == {"forklift"} == set(camera.labels.names)


def test_a_detector_with_fixed_classes_names_the_preset(random_bundle):
    with pytest.raises(saytrack.Error, match="--preset open"):
        Camera(saytrack.Bundle(random_bundle)).look_for("forklift")


def test_only_new_names_are_encoded_and_memory_is_bounded(small, monkeypatch):
    monkeypatch.setattr(nouns_module, "REMEMBERED", 100)
    bundle, names = saytrack.Bundle(small), [f"thing {number}" for number in range(MAX_NOUNS)]
    together = bundle.noun_embeddings(["a much longer name", "car", "\ud800", *names[3:]])
    assert len(bundle._nouns._known) == 100
    np.testing.assert_allclose(bundle.noun_embeddings(["car"])[0], together[1], atol=1e-5)
    monkeypatch.setattr(bundle._nouns, "_text", None)
    Camera(bundle).look_for("car", *names[-5:])


def test_cameras_on_one_gpu_look_for_their_own_nouns(
    small, small_model, random_models, cyclist, tmp_path, monkeypatch
):
    types = {"image": np.uint8} | dict.fromkeys(("nouns", "logits", "boxes"), np.float32)
    shapes = {"image": (1, SIDE, SIDE, 3), "nouns": (MAX_NOUNS, WIDTH + 1)}
    detector = Network(NounDetector(small_model[0]), types, [shapes])
    with host_cupy() as cupy:
        networks = random_models.networks("cpu") | {"detector": detector}
        monkeypatch.setitem(sys.modules, "tensorrt", HostTensorRt(cupy, networks))
        bundles = [
            saytrack.Bundle(x) for x in (small, with_stand_in_engines(small, tmp_path / "b"))
        ]
        pairs = [[Camera(bundle) for bundle in bundles] for _ in range(2)]
        for wanted in ([], ["cone"]), (["pallet", "crate"], ["cone"]), (["cone"], []):
            for (on_cpu, on_gpu), names in zip(pairs, wanted, strict=True):
                assert on_cpu.look_for(*names).step(cyclist) == on_gpu.look_for(*names).step(
                    cyclist
                )
                assert len(on_cpu.rows)
                np.testing.assert_allclose(
                    on_gpu.rows["confidence"], on_cpu.rows["confidence"], atol=0.01
                )


def test_tensorrt_builds_it_in_fp16(small, tmp_path, monkeypatch):
    pytest.importorskip("tensorrt_rtx")
    monkeypatch.setenv("SAYTRACK_CACHE", str(tmp_path))
    folder = build_bundle(BuildOptions(target="rtx-sm75", source=small))
    manifest = read_manifest(folder)
    assert (folder.name, manifest.precision) == ("open-rtx-sm75", "fp16")
    assert manifest.engines["detector"]["weights"] > 0


def test_gains_bring_a_loud_channel_through_int8():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.LayerNorm(384), nn.Linear(384, 400), nn.Linear(400, 8))
    layers[0].weight.data[0] *= 50
    layers[1].weight.data[:, 0] /= 50
    calibration, unseen = ([{"x": x.numpy()}] for x in torch.randn(2, 1, 200, 384))
    with quiet_libraries():
        model = trace(layers, {"x": torch.zeros(1, 200, 384)}, ["y"])
    assert len(large_linear_layers(model.graph)) == 1
    ((exact,),), gains = run(model, unseen), fit_input_gains(model, calibration)
    errors = []
    for each in gains, {name: np.ones_like(values) for name, values in gains.items()}:
        quantise_transformer_for_cpu(integer := copied(model), each)
        errors.append(np.std(next(run(integer, unseen))[0] - exact) / exact.std())
    assert 0 < errors[0] < min(0.06, errors[1] / 3)


def test_its_input_size_is_fixed(small_model, tmp_path):
    options = BuildOptions("open", "cpu", detector=str(small_model[1]), output=tmp_path / "out")
    with pytest.raises(saytrack.Error, match="only at 96x96"):
        build_bundle(replace(options, input_size=(128, 128)))
    with pytest.raises(saytrack.Error, match="--preset open takes OWL-ViT"):
        build_bundle(replace(options, preset="road"))
