"""The three output formats, what is drawn, and the files that an output must leave alone."""

import json
import os
import shutil
import signal
import subprocess
import threading
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from clips import moving_square, write_clip
from hypothesis import given, settings
from hypothesis import strategies as st

from saytrack.runtime.detections import Detections
from saytrack.runtime.drawing import Annotator, colour
from saytrack.runtime.errors import Error
from saytrack.runtime.mot_file import read_mot_rows
from saytrack.runtime.outputs import Outputs, json_line, mot_lines
from saytrack.runtime.tracker import Tracker
from saytrack.runtime.video import video

LEFT_BOX, RIGHT_BOX = (40, 100, 120, 180), (200, 100, 280, 180)
GREY = 90


def result_of(boxes, scores=None, frame=0, time=0.0):
    """The result for tracks 1, 2, ...; `scores` maps each sentence to a score for each."""
    count, scores = len(boxes), scores or {}
    with Tracker(frame_size=(320, 240)) as tracker:
        tracks = Detections(boxes, [0.75] * count, ["car"] * count, range(1, count + 1))
        result = tracker.step(None, time, detections=tracks)
    table = np.array(list(scores.values()), np.float32).reshape(len(scores), count).T
    return replace(result, frame=frame, prompts=tuple(scores), scores=table, matches=table > 0.5)


def grey(width=320, height=240):
    return np.full((height, width, 3), GREY, np.uint8)


def annotate(source_path, output, boxes=(), scores=None):
    source = video(source_path)
    with Outputs([output], source) as outputs:
        for frame in source:
            outputs.write(frame.image, result_of(boxes, scores, frame.index, frame.time))
    return output


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.mp4", moving_square(3))


def test_a_json_line_holds_every_track_and_null_for_unknown():
    result = result_of([LEFT_BOX, RIGHT_BOX], {"red cars": [0.93, np.nan]}, frame=12, time=1.2)
    common = {"label": "car", "confidence": 0.75, "state": "detected"}
    matching = {"scores": {"red cars": 0.93}, "matches": ["red cars"]}
    unknown = {"scores": {"red cars": None}, "matches": []}
    assert json.loads(json_line(result)) == {
        "frame": 12,
        "time": 1.2,
        "tracks": [
            {"id": 1, "box": list(LEFT_BOX), **common, **matching},
            {"id": 2, "box": list(RIGHT_BOX), **common, **unknown},
        ],
    }


def test_mot_rows_hold_each_match_once_or_everything_without_sentences():
    result = result_of([LEFT_BOX, RIGHT_BOX], {"a": [0.1, 0.9], "b": [0.1, 0.9]}, frame=4)
    assert mot_lines(result) == "5,2,200.00,100.00,80.00,80.00,0.7500,-1,-1,-1\n"
    assert len(mot_lines(result_of([LEFT_BOX, RIGHT_BOX])).splitlines()) == 2


@settings(max_examples=40)
@given(st.text(min_size=1, max_size=300))
def test_any_sentence_stays_one_json_line_and_draws_only_in_the_legend(sentence):
    result = result_of([], {sentence: []})
    (line,) = json_line(result_of([LEFT_BOX], {sentence: [1]})).splitlines()
    assert json.loads(line)["tracks"][0]["matches"] == [sentence]
    image = grey()
    Annotator((320, 240)).draw(image, result)
    assert (image[:40] != GREY).any() and (image[40:] == GREY).all()
    assert (image[:, -2:] == GREY).all()


def test_a_match_takes_its_sentences_colour_and_other_tracks_are_faint():
    image = grey()
    Annotator((320, 240)).draw(image, result_of([LEFT_BOX, RIGHT_BOX], {"a": [0, 0], "b": [1, 0]}))
    assert tuple(image[140, 40]) == colour(1)
    assert GREY < image[140, 200].min() == image[140, 200].max() < 200
    assert (image[140, 60:100] == GREY).all()


def test_a_trail_shows_the_last_second_only():
    annotator = Annotator((320, 240))
    for step in range(21):
        image = grey()
        left = 10 * step
        annotator.draw(image, result_of([(left, 100, left + 20, 180)], time=step / 10))
    assert (image[180, 120:190] != GREY).any(axis=1).all()
    assert (image[180, :100] == GREY).all()


def test_many_sentences_leave_most_of_the_frame_visible():
    image = grey()
    Annotator((320, 240)).draw(image, result_of([], {f"sentence {n}": [] for n in range(64)}))
    assert (image[100:] == GREY).all()


@settings(max_examples=60)
@given(
    size=st.tuples(st.integers(1, 200), st.integers(1, 200)),
    corner=st.tuples(st.floats(-5000, 5000), st.floats(-5000, 5000)),
    extent=st.tuples(st.floats(1, 5000), st.floats(1, 5000)),
    score=st.sampled_from([0, 1]),
)
def test_any_box_draws_on_any_frame(size, corner, extent, score):
    image = grey(*size)
    box = (*corner, *np.add(corner, extent))
    Annotator(size).draw(image, result_of([box], {"cars": [score], "vans": [score]}))
    assert score == 0 or (image != GREY).any()


def test_the_video_keeps_uneven_timestamps_and_colours(tmp_path):
    stamps = np.cumsum([0, *np.random.default_rng(1).integers(5, 400, 30)])
    source = write_clip(tmp_path / "a.mkv", moving_square(31), milliseconds=stamps.tolist())
    output = annotate(source, tmp_path / "out.mp4")
    frames = list(video(output))
    assert [frame.time for frame in frames] == pytest.approx(stamps / 1000, abs=1e-4)
    assert frames[0].image[16, 16].tolist() == pytest.approx((0, 0, 255), abs=10)
    with av.open(str(output)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")


@pytest.mark.parametrize(
    ("size", "written", "scale"), [((321, 241), (322, 242), 1), ((3840, 2160), (1920, 1080), 0.5)]
)
def test_odd_frames_are_padded_and_huge_ones_scaled_with_their_boxes(
    tmp_path, size, written, scale
):
    cv2.imwrite(str(tmp_path / "1.png"), grey(*size))
    (frame,) = video(annotate(tmp_path, tmp_path / "out.mp4", [LEFT_BOX]))
    assert frame.image.shape[1::-1] == written
    edge = frame.image[round(160 * scale), round(40 * scale)]
    assert edge.tolist() == pytest.approx(colour(1), abs=60)


def test_writing_leaves_the_callers_image_alone(tmp_path, clip):
    image = grey(96, 64)
    with Outputs([tmp_path / "out.mp4"], video(clip)) as outputs:
        outputs.write(image, result_of([(5, 5, 50, 50)]))
    assert (image == GREY).all()


PLAYER = """<video src="out.mp4" muted autoplay></video><script>
const video = document.querySelector("video");
video.onerror = () => console.log("outcome: " + video.error.message);
video.onended = () =>
  console.log(`outcome: ${video.videoWidth}x${video.videoHeight} ${video.duration}`);
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_video_plays_to_its_end_in_a_browser(tmp_path):
    source = write_clip(tmp_path / "a.mkv", moving_square(30, 321, 241), codec="ffv1")
    annotate(source, tmp_path / "out.mp4", [LEFT_BOX], {"cars": [1]})
    (tmp_path / "page.html").write_text(PLAYER)
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr"]
    command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "page.html").as_uri()]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        watchdog = threading.Timer(120, os.killpg, (run.pid, signal.SIGKILL))
        watchdog.start()
        outcome = next((line for line in run.stderr if "outcome: " in line), "")
        watchdog.cancel()
        os.killpg(run.pid, signal.SIGKILL)
    assert "outcome: 322x242 1.2" in outcome


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_an_output_never_replaces_an_input_or_another_output(tmp_path, clip, link):
    folder, boxes, first = tmp_path / "frames", tmp_path / "det.txt", tmp_path / "first.jsonl"
    folder.mkdir()
    cv2.imwrite(str(folder / "1.png"), grey())
    boxes.touch()
    first.touch()
    for source, victim in [(clip, clip), (folder, folder / "1.png"), (clip, boxes), (clip, first)]:
        name = folder / ".." / victim.relative_to(tmp_path)
        if link:
            link(victim, name := tmp_path / f"link-{victim.stem}.mp4")
        with pytest.raises(Error, match=f"would overwrite the .*{victim.name}"):
            Outputs([first, name], video(source), [boxes])


def test_two_names_for_one_new_file_are_refused(tmp_path, clip):
    (tmp_path / "b.txt").symlink_to(tmp_path / "a.jsonl")
    with pytest.raises(Error, match="would overwrite the output"):
        Outputs([tmp_path / "a.jsonl", tmp_path / "b.txt"], video(clip))


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.avi", "ends in .mp4"), ("absent/out.txt", "no folder"), ("folder.mp4", "is a folder")],
)
def test_an_output_that_cannot_be_written_is_refused_at_once(tmp_path, clip, name, message):
    (tmp_path / "folder.mp4").mkdir()
    with pytest.raises(Error, match=message):
        Outputs([tmp_path / name], video(clip))


@pytest.mark.parametrize("name", ["out.mp4", "out.jsonl", "out.txt"])
def test_a_full_disk_names_the_output(tmp_path, clip, name):
    (tmp_path / name).symlink_to("/dev/full")
    with pytest.raises(Error, match=f"cannot write .*{name}: No space left"):
        annotate(clip, tmp_path / name, [LEFT_BOX])


def test_an_existing_output_lasts_until_the_first_frame(tmp_path, clip):
    output = tmp_path / "OUT.TXT"
    output.write_text("earlier")
    with Outputs([output], video(clip)):
        pass
    assert output.read_text() == "earlier"
    assert read_mot_rows(annotate(clip, output, [LEFT_BOX]))[:, 0].tolist() == [1, 2, 3]
