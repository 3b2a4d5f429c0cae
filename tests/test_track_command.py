"""`saytrack track` as a user runs it."""

import fcntl
import itertools
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import termios

import numpy as np
import pytest
from clips import moving_square, write_clip

from saytrack.cli import main
from saytrack.runtime.bundle import default_bundle_path
from saytrack.runtime.mot_file import read_mot_rows
from saytrack.runtime.video import video

SAYTRACK = [sys.executable, "-m", "saytrack"]
ALL_FORMATS = ["-o", "out.mp4", "-o", "out.jsonl", "-o", "out.txt"]
FRAMES = 40


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with clip.mp4 and det.txt, and a cache that has no bundle."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAYTRACK_CACHE", str(tmp_path / "cache"))
    write_clip("clip.mp4", moving_square(FRAMES), options={"movflags": "faststart"})
    rows = [f"{frame},{100 + frame},{7 + frame},8,16,16,0.9\n" for frame in range(1, FRAMES + 1)]
    (tmp_path / "det.txt").write_text("".join(rows))
    return tmp_path


@pytest.fixture(scope="module")
def street(tmp_path_factory, bikes):
    frames = itertools.islice(video(bikes), 150, 156)
    return write_clip(tmp_path_factory.mktemp("street") / "a.mp4", [f.image for f in frames])


def track(*words):
    return main(["track", *map(str, words)])


def frames_of(text):
    return [json.loads(line) for line in text.splitlines()]


def test_supplied_detections_need_no_bundle_and_fill_all_formats(folder, capsys):
    assert track("clip.mp4", "--detections", "det.txt", "--label", "ball", *ALL_FORMATS) == 0
    lines = frames_of((folder / "out.jsonl").read_text())
    assert [(line["frame"], line["time"]) for line in lines] == [(n, n / 25) for n in range(FRAMES)]
    (last,) = lines[-1]["tracks"]
    assert last["label"] == "ball" and last["box"] == pytest.approx([47, 8, 63, 24], abs=1)
    rows = read_mot_rows("out.txt")
    assert set(rows[:, 1]) == {last["id"]}
    assert rows[-1, :6] == pytest.approx([FRAMES, last["id"], 47, 8, 16, 16], abs=1)
    assert len(list(video("out.mp4"))) == FRAMES
    printed = capsys.readouterr()
    assert printed.out == "" and printed.err.startswith("40 frames at ")
    assert printed.err.endswith("1 track\nwrote out.mp4\nwrote out.jsonl\nwrote out.txt\n")
    assert not (folder / "cache").exists()


def test_supplied_tracks_come_back_as_given_across_empty_frames(folder):
    (folder / "gt.txt").write_text("2,7,5,6,10,20,1\n9,7,6,6,10,20,1\n9,3,50,6,10,20,1\n")
    assert track("clip.mp4", "--tracks", "gt.txt", "-o", "out.txt") == 0
    written, given = read_mot_rows("out.txt")[:, :7], read_mot_rows("gt.txt")
    assert sorted(written.tolist()) == sorted(given.tolist())


def test_without_outputs_stdout_is_json_lines_at_the_given_rate(capsys):
    assert track("clip.mp4", "--detections", "det.txt", "--fps", "10") == 0
    times = [line["time"] for line in frames_of(capsys.readouterr().out)]
    assert times == pytest.approx(np.arange(FRAMES) / 10)


def test_detections_beyond_the_video_are_reported(folder, capsys):
    (folder / "det.txt").write_text("99,-1,5,5,9,9,2.5\n")
    assert track("clip.mp4", "--detections", "det.txt", "--confidence-range", "-0.5", "3") == 0
    assert "det.txt goes on to frame 99, but clip.mp4 has 40" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.mp4", "cars"], "absent.mp4: no such file"),
        (["det.txt", "cars"], "not a video"),
        (["clip.mp4", "cars", " "], "empty"),
        (["clip.mp4", "cars", "--threshold", "nan"], "threshold must be"),
        (["clip.mp4", "cars", "--fps", "0"], "fps must lie"),
        (["clip.mp4", "cars", "--label", "car"], "--label"),
        (["clip.mp4", "cars", "--bundle", "absent"], "absent"),
        (["clip.mp4", "cars", "--detections", "absent.txt"], "absent.txt"),
        (["clip.mp4", "cars", "-o", "out.gif"], "ends in .mp4"),
        (["clip.mp4", "cars", "-o", "./clip.mp4"], "would overwrite the input clip.mp4"),
        (["clip.mp4", "--tracks", "det.txt", "-o", "det.txt"], "would overwrite the input det.txt"),
    ],
)
def test_bad_input_is_one_line_and_changes_no_file(folder, capfd, words, cause):
    (folder / "out.jsonl").write_text("earlier")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert track(*words, "-o", "out.jsonl", "-o", "new.mp4") == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith("saytrack: ") and cause in line
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    "words", [[], ["trak"], ["track"], ["track", "a", "--detections", "b", "--tracks", "c"]]
)
def test_a_usage_mistake_is_one_line(capsys, words):
    with pytest.raises(SystemExit, match="2"):
        main(words)
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize("command", ["track", "profile", "doctor", "eval", "train"])
def test_help_imports_nothing_heavy(command):
    timed = [sys.executable, "-X", "importtime", "-m", "saytrack", command, "--help"]
    run = subprocess.run(timed, capture_output=True, text=True, check=True)
    assert run.stdout.startswith(f"usage: saytrack {command}")
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "saytrack.cli" in imported and not imported & {"torch", "transformers", "trackeval"}


def frames_written(folder):
    """Every output is whole, and they end on the same frame."""
    count = len(frames_of((folder / "out.jsonl").read_text()))
    assert len(list(video(folder / "out.mp4"))) == count
    assert read_mot_rows(folder / "out.txt")[-1, 0] == count
    return count


def test_what_came_before_damage_is_readable(folder, capsys):
    whole = (folder / "clip.mp4").read_bytes()
    (folder / "clip.mp4").write_bytes(whole[: len(whole) * 2 // 3])
    assert track("clip.mp4", "--detections", "det.txt", *ALL_FORMATS) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"clip.mp4 is damaged at frame {frames_written(folder)}:" in line


def start_held_run(folder):
    """A run held in mid-video: one output is a pipe too small for all its lines."""
    write_clip("clip.mp4", moving_square(300))
    (folder / "det.txt").write_text("".join(f"{n},1,5,5,20,20,1\n" for n in range(1, 301)))
    os.mkfifo("held.jsonl")
    descriptor = os.open("held.jsonl", os.O_RDWR)
    fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 4096)
    words = ["track", "clip.mp4", "--tracks", "det.txt", *ALL_FORMATS, "-o", "held.jsonl"]
    run = subprocess.Popen(SAYTRACK + words, stderr=subprocess.PIPE, text=True)
    pipe = (folder / "held.jsonl").open("rb", buffering=0)
    pipe.readline()
    os.close(descriptor)
    for _ in range(80):
        pipe.readline()
    return run, pipe


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_closes_its_outputs(folder, stop):
    run, pipe = start_held_run(folder)
    with run, pipe:
        run.send_signal(stop)
        pipe.read()
        assert run.stderr.read().endswith("wrote held.jsonl\nsaytrack: interrupted\n")
    assert run.returncode == 130
    assert 80 < frames_written(folder) < 300


def test_a_killed_run_leaves_all_but_the_last_second_of_video(folder):
    run, pipe = start_held_run(folder)
    with run, pipe:
        run.kill()
    assert len(list(itertools.islice(video("out.mp4"), 55))) == 55


def test_a_reader_that_leaves_ends_the_run_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*SAYTRACK, "track", "clip.mp4", "--detections", "det.txt"]
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, b"")


def test_a_terminal_shows_progress():
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    command = [*SAYTRACK, "track", "clip.mp4", "--detections", "det.txt", "-o", "out.txt"]
    subprocess.run(command, stderr=terminal, check=True)
    assert b"0/40" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def test_sentences_from_pixels_without_torch(folder, street, cpu_bundle):
    words = ["track", street, "cars", "--bundle", cpu_bundle, "people", "--threshold", "0.6"]
    command = [sys.executable, "-X", "importtime", "-m", "saytrack", *words, *ALL_FORMATS]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert " torch\n" not in run.stderr
    assert frames_written(folder) == 6
    tracks = [t for line in frames_of((folder / "out.jsonl").read_text()) for t in line["tracks"]]
    assert all(list(t["scores"]) == ["cars", "people"] for t in tracks)
    matched = {t["id"] for t in tracks if "cars" in t["matches"]}
    assert len(matched) > 1 and f"  {len(matched)} tracks matched 'cars'" in run.stderr


def test_a_sentence_that_the_bundle_cannot_see_is_one_line(folder, cpu_bundle, capfd):
    assert track("clip.mp4", "a man with a beard", "--bundle", cpu_bundle, "-o", "out.mp4") == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "beard" in line and not (folder / "out.mp4").exists()


def use_builder(folder, monkeypatch, script):
    """Put a shell script in place of the build, which takes minutes and has its own tests."""
    builder = folder / "builder"
    builder.write_text(f'#!/bin/sh\necho "$@" >> builds\necho building\n{script}\n')
    builder.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(builder))


def test_the_default_bundle_is_built_once_away_from_stdout(folder, cpu_bundle, monkeypatch, capfd):
    path = default_bundle_path()
    use_builder(folder, monkeypatch, f"mkdir -p '{path.parent}'; ln -s '{cpu_bundle}' '{path}'")
    for _ in range(2):
        assert track("clip.mp4", "people", "--detections", "det.txt") == 0
        assert len(frames_of(capfd.readouterr().out)) == FRAMES
    assert (folder / "builds").read_text() == "-m saytrack.export build-engine\n"


def test_a_failed_build_stops_the_run(folder, monkeypatch, capfd):
    use_builder(folder, monkeypatch, "exit 3")
    assert track("clip.mp4", "cars") == 1
    assert capfd.readouterr().err.endswith("could not be built (exit status 3)\n")


def test_a_stop_request_reaches_the_build_and_waits_for_it(folder, monkeypatch):
    script = "trap 'touch tidied; exit 1' INT; sleep 0.2; kill -TERM $PPID"
    use_builder(folder, monkeypatch, f"{script}; for _ in $(seq 100); do sleep 0.1; done")
    assert track("clip.mp4", "cars") == 130
    assert (folder / "tidied").exists()


def test_a_missing_package_names_its_extra(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert track("clip.mp4", "cars") == 1
    expected = "saytrack: torch is not installed: pip install 'saytrack[export]'\n"
    assert capsys.readouterr().err == expected
