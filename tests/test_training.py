"""The sources of training data, and a short run of `saytrack train`."""

import numpy as np
import pytest
import torch

from saytrack.cli import main
from saytrack.models.head import MexHead
from saytrack.train import simulator
from saytrack.train.facts import COLUMN, UNKNOWN
from saytrack.train.kitti_tracks import infer_facts
from saytrack.train.refer_kitti import TEST_VIDEOS, VALIDATION_VIDEOS, Expression
from saytrack.train.scenes import Path, Scene


def straight(times, x, z, heading=0.0, speed=0.0):
    position = np.array([x, z]) + np.outer(speed * times, [np.sin(heading), np.cos(heading)])
    return Path(position, np.full_like(times, heading), np.full_like(times, speed), 0 * times)


def test_a_scenes_boxes_and_facts():
    times = np.arange(3) / 10
    paths = [
        straight(times, 0, 20, 0, 14),
        straight(times, -4, 40, np.pi, 9),
        straight(times, 4, 10),
        straight(times, 0, -9),
    ]
    sizes = np.array([[4.0, 2, 1.5]] * 4)
    scene = Scene(
        times,
        (1000, 500),
        900,
        1.5,
        0 * times,
        straight(times, 0, 0, 0, 10),
        ["car"] * 4,
        sizes,
        paths,
    )
    boxes, inside = simulator.project(scene)
    np.testing.assert_allclose(boxes[0, 0], [450, 250, 550, 325])  # its rear is 18 m away
    assert inside[0, 0] == pytest.approx(1) and inside[0, 3] == 0
    facts = simulator.scene_facts(scene, boxes)[0, :3]
    assert [{fact for fact, column in COLUMN.items() if row[column] == 1} for row in facts] == [
        {"ahead", "moving", "same", "leaving", "faster"},
        {"left", "far", "moving", "opposite", "oncoming"},
        {"right", "near", "same"},
    ]


def test_the_simulator_is_seeded_and_covers_every_motion_and_place_fact():
    first, again = simulator.simulate(40, seed=3), simulator.simulate(40, seed=3)
    assert all(map(np.array_equal, first, again)) and np.isfinite(first.track_features).all()
    for fact in list(COLUMN)[COLUMN["left"] :]:
        assert {0, 1} <= set(first.facts[:, COLUMN[fact]]), fact


def test_facts_are_inferred_from_what_expressions_list_and_leave_out():
    lists = {"cars in left": [1, 2], "left cars in red": [1], "parking cars": [2], "women": [4]}
    expressions = [Expression("", text, text, {0: ids}) for text, ids in lists.items()]
    table = infer_facts(
        expressions, [(0, id) for id in (1, 2, 3, 4)], np.array([True, True, True, False])
    )
    assert table[:, COLUMN["left"]].tolist() == [1, 1, 0, UNKNOWN]
    assert table[:, COLUMN["red"]].tolist() == [1, 0, UNKNOWN, UNKNOWN]
    assert table[:, COLUMN["moving"]].tolist() == [1, 0, 1, UNKNOWN]


def test_a_short_run_learns_and_repeats_without_reading_test_videos(data, tmp_path, capsys):
    """The copy has two training videos. Those that must not be read are listed, but spoilt."""
    root = tmp_path / "data"
    for name in ("refer-kitti", "refer-kitti-v2"):
        for video in ("0006", "0010"):
            for folder in (
                "expression",
                "KITTI/labels_with_ids/image_02",
                "KITTI/training/image_02",
            ):
                (root / name / folder).mkdir(parents=True, exist_ok=True)
                (root / name / folder / video).symlink_to(data / name / folder / video)
        for video in (*TEST_VIDEOS, *VALIDATION_VIDEOS):
            (root / name / "expression" / video).mkdir()
            (root / name / "expression" / video / "cars.json").write_text("unreadable")
    for name in ("coco", "vehicle-colour", "refer-kitti/detections"):
        (root / name).symlink_to(data / name)

    heads = []
    for output in (tmp_path / "first.safetensors", tmp_path / "again.safetensors"):
        assert main(["train", str(root), "--scale", "0.012", "-o", str(output)]) == 0
        heads.append(MexHead.load(output))
    torch.testing.assert_close(heads[0].state_dict(), heads[1].state_dict(), rtol=0, atol=0)
    assert heads[0].card["scores"]["simulated"]["class"] > 0.9  # the first thing it learns
    assert heads[0].prompt_encoder.calibration.frequencies.sum() == pytest.approx(1)
    assert "build-engine --weights" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "lacks the data sets"),
        (["-o", "nowhere/a.safetensors"], "cannot write"),
        (["--scale", "0"], "--scale"),
    ],
)
def test_bad_arguments_are_one_line(tmp_path, capsys, words, cause):
    assert main(["train", str(tmp_path), *words]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
