"""`saytrack eval`, as a user runs it, and the protocol behind it."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from small_sets import (
    write_expression,
    write_labels,
    write_rows,
    write_sequence,
    write_street,
)

import saytrack
from saytrack.cli import main
from saytrack.train import evaluation
from saytrack.train.refer_kitti import ReferKitti
from saytrack.train.referring_task import load_task


@pytest.fixture(scope="module")
def bundle(cpu_bundle):
    return saytrack.Bundle(cpu_bundle)


@pytest.fixture
def evaluate(tmp_path, capsys):
    """Runs the command, and gives its JSON report and what it printed."""

    def run(*words):
        report = tmp_path / "report.json"
        assert main(["eval", *map(str, words), "--json", str(report)]) == 0
        return json.loads(report.read_text()), capsys.readouterr().out

    return run


@pytest.fixture
def walkers(tmp_path):
    """Two people over 40 frames, detected exactly. Gives the rows of the ground truth."""
    truth = [
        (frame, id, 200 * id + frame, 100, 40, 90, 1, 1, 1)
        for frame in range(1, 41)
        for id in (1, 2)
    ]
    write_sequence(tmp_path / "walk", 40, truth, [(row[0], -1, *row[2:6], 0.99) for row in truth])
    return truth


@pytest.mark.parametrize("convention", ["corrected", "legacy"])
def test_boxes_alone_answer_what_they_can(tmp_path, cpu_bundle, evaluate, convention):
    write_street(tmp_path)
    write_expression(tmp_path, "0005", "people with a beard", {0: [2]})
    options = ["--videos", "0005", "--tracks", tmp_path / "tracks", "--bundle", cpu_bundle]
    report, printed = evaluate("refer-kitti", tmp_path, *options, "--convention", convention)

    rows = report["expressions"]
    assert "colour" in rows["0005+black-cars"]["refusal"]
    assert "beard" in rows["0005+people-with-a-beard"]["refusal"]
    assert rows["0005+black-cars"]["HOTA"] == rows["0005+people-with-a-beard"]["HOTA"] == 0
    assert rows["0005+people"]["HOTA"] > 70
    assert rows["0005+cars-in-left"]["HOTA"] > 70
    combined = report["combined"]
    assert (combined["expressions"], combined["refused"]) == (4, 2)
    assert combined["DetA"] < 67  # the refused sentences' objects are missed, not left out
    assert f"convention: {convention}" in printed
    assert printed.splitlines()[-1].split()[:4] == ["combined", "4", "2", f"{combined['HOTA']:.1f}"]
    assert printed.splitlines()[-2].startswith("0005")


def test_mirror_and_subset_reach_the_report(tmp_path, cpu_bundle, evaluate):
    write_street(tmp_path)
    options = ["--videos", "0005", "--tracks", tmp_path / "tracks", "--bundle", cpu_bundle]
    report, _ = evaluate("refer-kitti", tmp_path, *options, "--mirror", "--subset", "no-appearance")
    rows = report["expressions"].values()
    assert [row["sentence"] for row in rows] == ["cars in right", "people"]
    assert min(row["HOTA"] for row in rows) > 70


def test_sentences_get_the_same_answers_in_one_pass_or_several(tmp_path, bundle, monkeypatch):
    write_street(tmp_path)
    write_expression(tmp_path, "0005", "cars in right", {})
    task = load_task(ReferKitti(tmp_path), "0005")
    supplied = task.read_tracks(tmp_path / "tracks")

    def matched_ids():
        matches = evaluation.answer_task(task, bundle, supplied).matches
        return {
            sentence: {frame: ids.tolist() for frame, (ids, _) in tracks.items()}
            for sentence, tracks in matches.items()
        }

    at_once = matched_ids()
    assert at_once["people"] and at_once["people"] != at_once["cars in left"]
    monkeypatch.setattr(evaluation, "MAX_PROMPTS", 2)
    assert matched_ids() == at_once


def test_real_frames_are_scored_from_pixels(tmp_path, data, cpu_bundle, evaluate):
    real, video = ReferKitti(data / "refer-kitti"), "0001"  # a training video of parked cars
    folder = tmp_path / "KITTI/training/image_02" / video
    folder.mkdir(parents=True)
    boxes = {frame: dict(zip(*real.boxes(video)[frame], strict=True)) for frame in range(6)}
    for frame in boxes:
        shutil.copy(real.frames_folder(video) / f"{frame:06d}.png", folder)
    write_labels(tmp_path, video, boxes)
    every_id = {frame: list(map(int, objects)) for frame, objects in boxes.items()}
    write_expression(tmp_path, video, "cars", every_id)
    write_expression(tmp_path, video, "black cars", {})

    options = ["--videos", video, "--mirror", "--bundle", cpu_bundle]
    report, printed = evaluate("refer-kitti", tmp_path, *options)
    assert report["combined"]["refused"] == 0
    assert report["expressions"]["0001+cars"]["HOTA"] > 40
    assert "input: pixels" in printed


def test_perfect_selection_keeps_only_the_tracks_on_referred_objects():
    boxes = np.array([[0.0, 0, 10, 10], [1, 0, 11, 10], [50, 0, 60, 10]])
    tracks = {frame: (np.array([4, 5, 6]), boxes) for frame in range(2)}
    truth = {1: (np.array([1, 2]), np.array([[1.0, 0, 11, 10], [58, 0, 68, 10]]))}
    selected = evaluation.select_perfectly(truth, tracks)
    assert {frame: ids.tolist() for frame, (ids, _) in selected.items()} == {1: [5]}


def test_mot_tracks_the_supplied_detections(tmp_path, walkers, evaluate):
    report, printed = evaluate("mot", tmp_path, "--half", "second")
    assert report["combined"] == report["sequences"]["walk"]
    assert report["combined"]["HOTA"] > 90
    assert "second halves" in printed


@pytest.mark.parametrize(("half", "mota"), [((), 75), (("--half", "first"), 100)])
def test_mot_scores_a_folder_of_results(tmp_path, walkers, evaluate, half, mota):
    write_rows(tmp_path / "results/walk.txt", [row for row in walkers if row[0] <= 30])
    report, _ = evaluate("mot", tmp_path, "--results", tmp_path / "results", *half)
    assert report["combined"]["MOTA"] == pytest.approx(mota)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("refer-kitti walk", "walk is not Refer-KITTI"),
        ("refer-kitti . --videos 0007", "has no video 0007; it has 0005"),
        ("refer-kitti . --videos 0005", "video 0005 has no frames; give --tracks"),
        ("refer-kitti . --videos 0005 --tracks walk", "walk has no 0005/car/predict.txt"),
        ("mot . --sequences MOT17-*", "holds no MOTChallenge sequence"),
        ("mot . --results tracks", "walk.txt: No such file"),
        ("mot . --results . --half second", "frames 1 to 20, but frames 21 to 40 are scored"),
        ("mot . --json nowhere/scores.json", "there is no folder nowhere"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, walkers, monkeypatch, capsys, words, message):
    write_street(tmp_path)
    write_rows(tmp_path / "walk.txt", [row for row in walkers if row[0] <= 20])
    monkeypatch.chdir(tmp_path)
    assert main(["eval", *words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_evaluation_imports_no_torch():
    check = "import sys, saytrack.train.evaluation; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
