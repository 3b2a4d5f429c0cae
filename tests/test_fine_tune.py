"""`saytrack train` on a user's own videos: what it learns, resuming, torchrun, and bad input."""

import os
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest
import torch
from small_sets import HEIGHT, WIDTH, write_expression, write_labels, write_text

from saytrack import Detections, Tracker, UnsupportedPrompt
from saytrack.cli import main
from saytrack.models.head import MexHead
from saytrack.train import fitting
from saytrack.train.muon import Muon

FRAMES = 30
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}


def yard(seed):
    """Two forklifts and two people. One on the right is "docked", and the red one "charging"."""
    random = np.random.default_rng(seed)
    places = random.permutation([100, 330, 800, 1030]) + random.uniform(-40, 40, 4)
    boxes = np.array(
        [[x, 150, x + width, 300] for x, width in zip(places, (130, 130, 55, 55), strict=True)]
    )
    image = np.full((HEIGHT, WIDTH, 3), 130, np.uint8)
    for (left, top, right, bottom), paint in zip(
        np.int32(boxes), [(30, 30, 200), (40, 200, 230)] * 2, strict=True
    ):
        image[top:bottom, left:right] = paint
    return boxes, image


def write_yard(root, videos=6):
    write_text(root / "classes.txt", "\ufeffforklift\n\nperson\n")
    for seed in range(videos):
        name, (boxes, image) = f"dock-{seed}", yard(seed)
        labels = {frame: dict(enumerate(boxes)) for frame in range(FRAMES)}
        write_labels(root, name, labels, [0, 0, 1, 1])
        folder = root / "KITTI/training/image_02" / name
        folder.mkdir(parents=True)
        for frame in range(FRAMES):
            cv2.imwrite(str(folder / f"{frame:06d}.jpg"), cv2.resize(image, (414, 125)))
        lists = {
            "charging forklifts": [0],
            "docked forklifts": [x for x in (0, 1) if boxes[x, 0] > 600],
        }
        for sentence, ids in lists.items():
            write_expression(root, name, sentence, dict.fromkeys(range(FRAMES), ids))
    return root


@pytest.fixture(scope="module")
def own_data(tmp_path_factory):
    return write_yard(tmp_path_factory.mktemp("yard"))


def test_new_words_are_learnt_old_ones_stay_and_the_weights_build(own_data, cpu_bundle, tmp_path):
    weights, bundle = tmp_path / "yard.safetensors", tmp_path / "bundle"
    words = ["train", own_data, "--scale", "0.1", "--hold-out", "dock-5", "-o", weights]
    subprocess.run([sys.executable, "-m", "saytrack", *words], check=True, env=ONE_THREAD)
    assert [path.name for path in tmp_path.iterdir()] == [weights.name]
    card = MexHead.load(weights).card
    assert card["scores"]["F1 of the videos held out"]["after"] > 0.9
    assert "fine-tuned on yard" in card["terms"]

    build = ["build-engine", "--target", "onnx", "--input-size", "320x160", "--weights", weights]
    subprocess.run([sys.executable, "-m", "export", *build, "-o", bundle], check=True)
    (boxes, image), labels = yard(77), ["forklift", "forklift", "person", "person"]
    expected = {
        "charging forklifts": [0],
        "docked forklifts": [x for x in (0, 1) if boxes[x, 0] > 600],
        "people in yellow": [3],
        "the leftmost thing": [boxes[:, 0].argmin()],
    }
    tracker = Tracker(expected, bundle=bundle, labels=labels)
    for frame in range(10):
        result = tracker.step(image, frame / 10, Detections(boxes, [0.9] * 4, labels))
    assert {x: [each.detection_index for each in result.matching(x)] for x in expected} == expected
    for prompts, where in ((["charging forklifts"], cpu_bundle), (["rusty forklifts"], bundle)):
        with pytest.raises(UnsupportedPrompt):
            Tracker(prompts, bundle=where, labels=labels)


def test_two_processes_go_on_after_a_kill(own_data, tmp_path):
    output, folder = tmp_path / "head.safetensors", tmp_path / "head.safetensors.run"
    words = ["train", str(own_data), "--scale", "0.02", "-o", str(output)]
    alone = [sys.executable, "-m", "saytrack", *words]
    with subprocess.Popen(alone, env=ONE_THREAD) as first:
        while not (folder / "fine-tuning.checkpoint").exists():
            assert first.poll() is None
            time.sleep(0.01)
        first.kill()
    assert not output.exists()
    assert main([*words, "--seed", "1"]) == 1  # another run must not take its checkpoint

    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = ["--master-addr", "127.0.0.1", "--master-port", str(20_000 + os.getpid() % 9000)]
    done = subprocess.run(
        [*torchrun, *local, *alone[1:]], env=ONE_THREAD, capture_output=True, text=True, check=True
    )
    assert "1/30" in done.stderr and " 0/30" not in done.stderr
    assert done.stdout.count("wrote") == 1 and not folder.exists()
    tuned, shipped = (MexHead.load(each).scorer.context.weight for each in (output, None))
    assert not torch.equal(tuned, shipped)


def fit_line(folder, fail_at=None):
    torch.manual_seed(0)
    module, calls = torch.nn.Linear(16, 16), iter(range(99))

    def loss(random):
        if next(calls) == fail_at:
            raise KeyboardInterrupt
        inputs = torch.from_numpy(random.standard_normal((8, 16), np.float32))
        return (module(torch.nn.functional.dropout(inputs)) - inputs).square().mean()

    fitting.fit(fitting.Run(0, 1, False, folder), "line", module, loss, 20, 0.01)
    return module.state_dict(), next(calls)


def test_a_resumed_run_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit_line(tmp_path / "killed", fail_at=12)
    (resumed, steps), (whole, _) = fit_line(tmp_path / "killed"), fit_line(tmp_path / "whole")
    assert steps == 8
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


TWO_PROCESSES = """
import sys, torch
from pathlib import Path
from saytrack.train.fitting import Run, fit, process
from saytrack.train.runs import run_folder
with run_folder(Path(sys.argv[1]), {}) as folder:
    torch.manual_seed(0)
    module, draws = torch.nn.Linear(16, 16), []
    def loss(random):
        draws.append(torch.from_numpy(random.standard_normal(16, "f4")))
        return module(draws[-1]).square().mean()
    fit(Run(0, 1, False, folder), "line", module, loss, 5, 0.01)
    torch.save((module.state_dict(), draws[0]), f"{sys.argv[1]}.{process()[0]}")
"""


def test_processes_draw_their_own_batches_and_share_their_weights(tmp_path):
    meeting = {
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(30_000 + os.getpid() % 2000),
    }
    command = [sys.executable, "-c", TWO_PROCESSES, tmp_path / "out"]
    processes = [subprocess.Popen(command, env=ONE_THREAD | meeting | {"RANK": x}) for x in "01"]
    assert [each.wait(120) for each in processes] == [0, 0]
    (first, its_batch), (second, other_batch) = (torch.load(tmp_path / f"out.{x}") for x in "01")
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert not torch.equal(its_batch, other_batch)


LABELS = "KITTI/labels_with_ids/image_02/dock-0/000003.txt"


@pytest.mark.parametrize(
    ("words", "files", "cause"),
    [
        (["--from-scratch", "kitti"], {}, "lacks the data sets"),
        (["-o", "nowhere/a.safetensors"], {}, "cannot write"),
        (["--scale", "0"], {}, "--scale"),
        (["--fusion", "cascade"], {}, "--fusion is for --design paper"),
        (["--hold-out", "dock-9"], {}, "no video dock-9"),
        (["--hold-out", "dock-0"], {}, "every video"),
        (["--weights", "missing.safetensors"], {}, "cannot load the head"),
        ([], {"seqmap.txt": "dock-0+docked-forklifts"}, "listed in seqmap.txt"),
        ([], {"classes.txt": "forklift"}, "has class 1"),
        ([], {LABELS: "0 1 100 150 130 150"}, "from 0 to 1"),
        ([], {LABELS: "0 1 .1 .1 .2 .2\n0 1 .5 .1 .2 .2"}, "dock-0, frame 3"),
        ([], {"expression/ramp/cars.json": "{}"}, "ramp has no images"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(
    tmp_path, monkeypatch, capsys, words, files, cause
):
    root = write_yard(tmp_path / "yard", videos=1)
    for name, text in files.items():
        write_text(root / name, text)
    monkeypatch.chdir(tmp_path)
    assert main(["train", str(root), *words]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert list(tmp_path.iterdir()) == [root]


def test_muon_steps_as_torchs_does():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in ((12, 20), (20, 12), (12, 20))]
    ours, theirs = ([torch.nn.Parameter(each.clone()) for each in start] for _ in range(2))
    reference = torch.optim.Muon(theirs, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for optimiser in (Muon(ours, 0.1), reference):
        optimiser.param_groups[0]["lr"] = 0.1
        torch.manual_seed(1)
        for _ in range(4):
            for each in optimiser.param_groups[0]["params"]:
                each.grad = torch.randn_like(each)
            optimiser.step()
    assert (ours[0] - start[0]).abs().max() > 0.15
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0.015)
