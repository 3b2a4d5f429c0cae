"""Train, export and run the paper's model, on small random SwinV2 and CLIP and on real encoders."""

import json
import shutil
import subprocess
import sys
import tracemalloc
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
import transformers
from cuda_harness.devices import HOST_AND_GPU, gpu_cupy, host_cupy
from safetensors import safe_open
from small_sets import HEIGHT, WIDTH, write_expression, write_labels, write_street

from saytrack import Detections, Error, Tracker, UnsupportedPrompt
from saytrack.export import paper_graphs
from saytrack.export.paper_graphs import export_paper
from saytrack.models.paper import PaperConfig, PaperHead
from saytrack.models.paper_encoders import ImageEncoder, TextEncoder, load_tokenizer
from saytrack.runtime.manifest import read_manifest, write_manifest
from saytrack.runtime.paper_inputs import pad_pieces, pieces_of
from saytrack.runtime.paper_judge import PaperJudge
from saytrack.train.fitting import Run
from saytrack.train.paper import frozen, recipe
from saytrack.train.paper.recipe import split_objects, train_paper
from saytrack.train.paper.tracklets import read_tracklets

PAINTS = {"red cars": (200, 30, 30), "blue cars": (30, 30, 200)}
SENTENCES = list(PAINTS)
BOXES = np.array([[10 + 60 * id, 60, 60 + 60 * id, 100 + 5 * id] for id in range(10)])
FRAMES = 6


def scene(paints, seed=0):
    """RGB, at about half of KITTI's size, with the first `BOXES` painted."""
    image = np.random.default_rng(seed).integers(90, 130, (188, 621, 3), np.uint8)
    for (x1, y1, x2, y2), paint in zip(BOXES, paints, strict=False):
        image[y1:y2, x1:x2] = PAINTS[SENTENCES[paint]]
    return image


def write_video(root, video):
    """Even IDs are red and odd ones blue. The labels go on after the last image."""
    corners = BOXES * np.tile([WIDTH / 621, HEIGHT / 188], 2)
    write_labels(root, video, {frame: dict(enumerate(corners)) for frame in range(FRAMES + 2)})
    for paint, sentence in enumerate(SENTENCES):
        ids = list(range(paint, len(BOXES), 2))
        write_expression(root, video, sentence, dict.fromkeys(range(FRAMES + 2), ids))
    (folder := root / "KITTI/training/image_02" / video).mkdir(parents=True)
    for frame in range(FRAMES):
        cv2.imwrite(str(folder / f"{frame:06d}.png"), scene([0, 1] * 5, frame)[..., ::-1])


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    """Folders laid out like the default encoders' own."""
    swin, clip = (tmp_path_factory.mktemp(name) for name in ("swin", "clip"))
    torch.manual_seed(0)
    config = transformers.Swinv2Config(
        image_size=64, embed_dim=12, depths=[2, 1], num_heads=[2, 2], window_size=8
    )
    transformers.Swinv2ForImageClassification(config).save_pretrained(swin)
    transformers.ViTImageProcessor(size={"height": 64, "width": 64}).save_pretrained(swin)
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    tower["num_hidden_layers"] = 1
    config = transformers.CLIPConfig(text_config=tower, vision_config=tower)
    transformers.CLIPModel(config).save_pretrained(clip)
    transformers.AutoTokenizer.from_pretrained("google/owlvit-base-patch32").save_pretrained(clip)
    return {"image_encoder": str(swin), "text_encoder": str(clip)}


@pytest.fixture(scope="module")
def trained(encoders, tmp_path_factory):
    root = tmp_path_factory.mktemp("paper")
    data, weights, bundle = root / "data", root / "paper.safetensors", root / "bundle"
    for video in ("0000", "0003", "0005", "yard"):
        write_video(data, video)
    (data / "seqmap.txt").write_text("yard+red-cars\n")
    write_street(data, "0001")  # no frames
    run = Run(seed=1, scale=60 / recipe.STEPS, commercial=False, folder=root / "run")
    scores = train_paper(data, weights, run, **encoders)
    bundle.mkdir()
    _, _, card, sources = export_paper(bundle, weights)
    return SimpleNamespace(**locals())


@pytest.fixture
def judge(trained):
    return PaperJudge(trained.bundle, json.loads(json.dumps(trained.card)))


def test_tracklets_come_from_training_videos_with_frames(trained):
    (video,) = read_tracklets(trained.data)
    assert (video.video, len(video.images)) == ("0000", FRAMES)
    assert video.earlier.tolist() == [*range(40), *range(20)]  # four frames of ten boxes back
    assert read_tracklets(trained.data, fps=5)[0].earlier.tolist() == [*range(20), *range(40)]
    assert video.truth[:, video.sentences.index("blue cars")].tolist() == [False, True] * 30
    ((_, learned),), ((_, held_out),) = split_objects([video], seed=3)
    assert len(set(video.ids[held_out])) == 2
    assert set(video.ids[learned]) == set(range(10)) - set(video.ids[held_out])


def test_it_learns_and_judges_a_new_scene(trained, judge):
    assert trained.scores["average precision"] == 1
    paints = [1, 1, 0, 1, 0]
    logits = judge.score(judge.encode(SENTENCES), scene(paints, 99), 0.0, range(5), BOXES[:5])
    assert (logits > 0).tolist() == [[paint == 0, paint == 1] for paint in paints]


def test_a_tracker_uses_it_and_changes_prompts_live(trained, random_bundle, tmp_path):
    shutil.copytree(trained.bundle, tmp_path, dirs_exist_ok=True)
    manifest = replace(read_manifest(random_bundle), card=trained.card, head_design="paper")
    write_manifest(tmp_path, manifest)
    bgr, cars = scene([1, 0, 0])[..., ::-1], Detections(BOXES[:3], [1] * 3, ["car"] * 3, [4, 5, 6])
    with Tracker(bundle=tmp_path) as tracker:
        for time, (sentence, ids) in enumerate({"red cars": [5, 6], "blue cars": [4]}.items()):
            tracker.prompts = [sentence]
            with pytest.raises(Error, match="give an image"):
                tracker.step(None, time / 10, cars)
            assert [x.id for x in tracker.step(bgr, time / 10, cars).matching(sentence)] == ids


def test_the_weights_and_the_bundle_say_what_they_hold(trained, encoders):
    with safe_open(trained.weights, "pt") as file:
        header, names = json.loads(file.metadata()["saytrack"]), file.keys()
    assert (header["format"], header["design"], trained.card["design"]) == (1, "paper", "paper")
    assert header["card"]["vocabulary"] == ["blue", "cars", "red"]
    assert not any("network" in name for name in names)
    assert [each.name for each in trained.sources] == [*encoders.values(), "paper.safetensors"]
    assert "non-commercial" in trained.sources[-1].terms
    assert all(path.name.startswith("paper-") for path in trained.bundle.iterdir())


def test_a_second_run_reuses_features_and_finished_steps(trained, encoders, tmp_path, monkeypatch):
    for module, name in ((frozen, "encode_pixels"), (recipe, "focal_loss")):
        monkeypatch.setattr(module, name, lambda *_: pytest.fail("computed again"))
    train_paper(trained.data, tmp_path / "again", trained.run, **encoders)
    assert (tmp_path / "again").read_bytes() == trained.weights.read_bytes()


def test_training_names_what_is_wrong(trained, encoders, tmp_path):
    write_street(tmp_path, "0001")
    write_video(tmp_path, "0017")
    (tmp_path / "seqmap.txt").write_text("0005+red-cars\n")
    cases = {
        "no training video of .* has labelled frames": (tmp_path, trained.run, {}),
        "mex or cascade, not 'sum'": (trained.data, trained.run, {"fusion": "sum"}),
        "takes their terms": (trained.data, replace(trained.run, commercial=True), {}),
        "cannot load the text encoder": (
            trained.data,
            trained.run,
            {"text_encoder": str(tmp_path)},
        ),
    }
    for cause, (data, run, options) in cases.items():
        with pytest.raises(Error, match=cause):
            train_paper(data, tmp_path / "out", run, **encoders | options)


def test_clips_sentence_vector_is_its_own_whatever_the_padding(encoders):
    name = encoders["text_encoder"]
    encoder, tokenizer = TextEncoder.load(name), load_tokenizer(name)
    rows = [pieces_of(tokenizer, each) for each in ("Cars!", "cars on the left " * 6)]
    words, mask, vectors = encoder(*map(torch.from_numpy, pad_pieces(rows, 32)))
    assert mask.sum(1).tolist() == [3, 20] and words.shape[1] == 20
    for row, vector in zip(rows, vectors, strict=True):
        own = encoder.network(torch.tensor([row])).pooler_output[0]
        torch.testing.assert_close(vector, own / own.norm())


def test_unknown_words_are_named(judge):
    with pytest.raises(UnsupportedPrompt, match=r'"tall", "people".*such as "\w+ cars"') as refusal:
        judge.encode(["Red cars.", "tall red people"])
    assert refusal.value.words == ("tall", "people")
    for sentence, cause in (("red cars " * 16, "too long"), ("...", "empty")):
        with pytest.raises(UnsupportedPrompt, match=cause):
            judge.encode([sentence])


@pytest.mark.parametrize("rate", [5, 30])
def test_a_track_is_seen_now_and_four_tenths_of_a_second_ago(judge, rate):
    prompts, step = judge.encode(SENTENCES), round(0.4 * rate)

    def last_logits(frames):
        camera = judge.for_another_camera()
        for frame, paints, ids in frames:
            logits = camera.score(prompts, scene(paints), frame / rate, ids, BOXES[: len(ids)])
        return logits

    then, now = (1, [0, 1], [8, 7]), (1 + step, [0, 0, 0], [7, 8, 9])
    between = [(frame, [1, 0], [8, 7]) for frame in range(2, 1 + step)]
    logits, alone = last_logits([(0, [1, 0], [8, 7]), then, *between, now]), last_logits([now])
    np.testing.assert_array_equal(logits, last_logits([then, now]))
    np.testing.assert_array_equal(logits[2], alone[2])  # it is new
    change = abs(logits - alone).max(1)
    assert change[0] > 3 * change[1]  # 7 was blue, and 8 was red already

    judge.score(prompts, scene(then[1]), 1 / rate, then[2], BOXES[:2])
    judge.reset()
    again = judge.score(prompts, scene(now[1]), now[0] / rate, now[2], BOXES[:3])
    np.testing.assert_array_equal(again, alone)


def test_each_image_is_encoded_once_and_memory_is_flat(judge):
    prompts, image, encode = judge.encode(SENTENCES * 4), scene([0, 1]), judge._image
    encoded, sizes = [], []
    judge._image = lambda images: encoded.append(len(images)) or encode(images=images)
    tracemalloc.start()
    for frame in range(40):
        judge.score(prompts, image, frame / 10, [frame, frame + 1], BOXES[:2])
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sum(encoded) == 40 * 3
    assert sizes[-1] - sizes[10] < 50_000 and len(judge._past) == 5
    assert judge.score(prompts, image, 5.0, [], np.empty((0, 4))).shape == (0, 8)


@pytest.mark.parametrize("device", HOST_AND_GPU)
def test_the_kernel_gives_the_graphs_logits(trained, judge, device, tmp_path):
    for path in trained.bundle.iterdir():
        if not path.name.startswith("paper-fusion"):
            (tmp_path / path.name).symlink_to(path)
    prompts = judge.encode([*SENTENCES, "red " * 25 + "cars"])
    with host_cupy() if device == "host" else nullcontext(gpu_cupy()):
        on_gpu = PaperJudge(tmp_path, trained.card, on_gpu=True)
        for time, paints in ((0.0, [0, 1]), (0.4, [1, 1, 0])):
            frame = prompts, scene(paints), time, range(len(paints)), BOXES[: len(paints)]
            np.testing.assert_allclose(on_gpu.score(*frame), judge.score(*frame), atol=1e-4)


def test_a_graph_that_differs_from_torch_is_refused(trained, tmp_path, monkeypatch):
    def write_other_graphs(folder, head, image, text):
        for path in trained.bundle.glob("*.[ow]*"):
            (folder / path.name).symlink_to(path)
        image.mean += 20

    monkeypatch.setattr(paper_graphs, "_write_graphs", write_other_graphs)
    with pytest.raises(Error, match="differ from torch"):
        export_paper(tmp_path, trained.weights)


@pytest.mark.parametrize(
    ("text", "width", "pieces"),
    [("sentence-transformers/all-MiniLM-L6-v2", 384, 32), ("google/owlvit-base-patch32", 512, 16)],
)
def test_cascade_exports_with_real_encoders(tmp_path, text, width, pieces):
    names = "timm/resnet18.a1_in1k", text
    card = {"terms": "none", "vocabulary": ["blue", "cars", "red"], "examples": SENTENCES}
    torch.manual_seed(0)
    PaperHead(PaperConfig(*names, 512, width, "cascade"), card).save(tmp_path / "head")
    _, _, card, sources = export_paper(tmp_path, tmp_path / "head")
    assert (card["fusion"], card["image_size"], card["max_pieces"]) == ("cascade", 224, pieces)
    assert card["logit_error"] < 1e-3
    assert [each.terms for each in sources] == ["Apache-2.0", "Apache-2.0", "none"]


def test_the_grid_is_an_average_of_the_encoders_cells(encoders):
    encoder = ImageEncoder.load(encoders["image_encoder"])
    images = torch.from_numpy(scene([0, 1])[None, 50:114, :64])
    pixels = images.permute(0, 3, 1, 2) / 127.5 - 1
    cells = encoder.network(pixels).last_hidden_state.reshape(4, 2, 4, 2, -1)
    torch.testing.assert_close(encoder(images)[0], cells.mean((1, 3)).flatten(0, 1))


def test_the_judge_needs_no_torch():
    code = "import sys, saytrack.runtime.paper_judge; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
