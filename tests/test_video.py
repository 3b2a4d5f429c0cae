"""Reading video files and image folders."""

import shutil
import struct

import av
import cv2
import numpy as np
import pytest
from clips import moving_square, write_clip
from hypothesis import given, settings
from hypothesis import strategies as st

from saytrack.runtime.errors import Error
from saytrack.runtime.video import video


def square_left(image):
    red = (image[..., 2].astype(int) - image[..., 0]) > 128
    return np.flatnonzero(red.any(axis=0))[0]


def write_folder(folder, names):
    """Each image is one grey level: ten times its place in `names`."""
    folder.mkdir(parents=True, exist_ok=True)
    for place, name in enumerate(names):
        assert cv2.imwrite(str(folder / name), np.full((16, 24, 3), 10 * place, np.uint8))
    return folder


def places(source):
    return [round(frame.image.mean() / 10) for frame in source]


def test_a_real_video_reads_as_opencv_reads_it(bikes):
    source, reference = video(bikes), cv2.VideoCapture(str(bikes))
    assert (source.size, source.frame_count, source.fps) == ((640, 272), 250, 25)
    for index, frame in enumerate(source):
        assert (frame.index, frame.time) == (index, pytest.approx(index / 25))
        assert cv2.absdiff(frame.image, reference.read()[1]).mean() < 2
    assert index == 249


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("a.mp4", {}),
        ("12:30 100%d é.MOV", {}),
        ("a.mkv", {}),
        ("b-frames.avi", {}),
        ("starts-late.ts", {"milliseconds": range(5000, 5480, 40)}),
        ("no-timestamps.h264", {}),
        ("longer-sound.mp4", {"sound_seconds": 3}),
        ("longer-sound.mkv", {"sound_seconds": 3}),
        ("ten-bit.mp4", {"pixel_format": "yuv420p10le"}),
        ("full-range.avi", {"codec": "mjpeg", "pixel_format": "yuvj444p"}),
    ],
)
def test_frames_come_in_order_with_times_from_zero(tmp_path, monkeypatch, name, encoding):
    write_clip(tmp_path / name, moving_square(12), **encoding)
    monkeypatch.chdir(tmp_path)
    frames = list(video(name))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(12) / 25)
    assert [square_left(frame.image) for frame in frames] == pytest.approx(range(8, 20), abs=1)
    assert frames[0].image[16, 16].tolist() == pytest.approx((0, 0, 255), abs=20)


@pytest.mark.parametrize("pixel_format", ["gray", "gray16le", "yuv420p", "bgr0"])
def test_grey_and_odd_sizes_become_three_channels(tmp_path, pixel_format):
    ramp = np.broadcast_to(np.linspace(0, 255, 37).astype(np.uint8)[:, None], (21, 37, 3)).copy()
    path = write_clip(tmp_path / "a.mkv", [ramp], codec="ffv1", pixel_format=pixel_format)
    (frame,) = video(path)
    assert frame.image.dtype == np.uint8 and frame.image.flags.c_contiguous
    assert frame.image.shape == ramp.shape and cv2.absdiff(frame.image, ramp).mean() < 2


@pytest.mark.parametrize(
    ("cos", "sin", "turn"),
    [
        (0, 1, cv2.ROTATE_90_CLOCKWISE),
        (-1, 0, cv2.ROTATE_180),
        (0, -1, cv2.ROTATE_90_COUNTERCLOCKWISE),
    ],
)
def test_phone_video_is_turned_upright(tmp_path, cos, sin, turn):
    path = write_clip(tmp_path / "a.mp4", moving_square(2))
    reference = cv2.rotate(next(iter(video(path))).image, turn)
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44  # 16.16 fixed point, as a phone held sideways writes it
    struct.pack_into(">5i", content, matrix, cos << 16, sin << 16, 0, -sin << 16, cos << 16)
    path.write_bytes(content)
    source = video(path)
    assert source.size == reference.shape[1::-1]
    np.testing.assert_array_equal(next(iter(source)).image, reference)


@settings(max_examples=10)
@given(st.lists(st.integers(1, 3000), min_size=1, max_size=8), st.sampled_from([".mp4", ".mkv"]))
def test_variable_rate_timestamps_are_kept(tmp_path_factory, gaps, suffix):
    stamps = np.cumsum([0, *gaps])
    path = tmp_path_factory.mktemp("variable") / f"a{suffix}"
    write_clip(path, moving_square(len(stamps)), milliseconds=stamps.tolist(), codec="mpeg4")
    assert [frame.time for frame in video(path)] == pytest.approx(stamps / 1000)


def test_time_that_runs_backwards_is_refused_until_fps_replaces_it(tmp_path):
    path = tmp_path / "joined.mkv"
    write_clip(path, moving_square(16), codec="ffv1", options={"live": "1"})
    content = path.read_bytes()
    first_cluster = content.index(bytes.fromhex("1f43b675"))
    path.write_bytes(content + content[first_cluster:])
    with pytest.raises(Error, match=r"time goes from 0\.6 s to 0 s at frame 16"):
        list(video(path))
    assert [frame.time for frame in video(path, fps=2)] == [index / 2 for index in range(32)]


def test_a_video_can_be_read_twice_and_frames_stay_valid(tmp_path):
    source = video(write_clip(tmp_path / "a.mp4", moving_square(3)))
    np.testing.assert_array_equal([f.image for f in source], [f.image.copy() for f in source])


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("index-last.mp4", {}),
        ("index-first.mp4", {"options": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.avi", {}),
    ],
)
def test_a_file_that_is_cut_short_never_ends_silently(tmp_path, name, encoding):
    path = write_clip(tmp_path / name, moving_square(50), **encoding)
    whole = path.read_bytes()
    for share in np.linspace(0.01, 0.85, 12):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(Error, match="damaged"):
            list(video(path))


def test_a_cut_exactly_between_frames_is_noticed(tmp_path):
    path = write_clip(tmp_path / "a.mp4", moving_square(50), options={"movflags": "faststart"})
    with av.open(str(path)) as container:
        boundary = [packet.pos for packet in container.demux()][30]
    path.write_bytes(path.read_bytes()[:boundary])
    with pytest.raises(Error, match="damaged"):
        list(video(path))


def test_a_hole_in_a_real_video_is_an_error_after_the_good_frames(tmp_path, bikes):
    content = bytearray(bikes.read_bytes())
    content[100_000:110_000] = bytes(10_000)
    (tmp_path / "a.mp4").write_bytes(content)
    seen = []
    with pytest.raises(Error, match=r"a\.mp4 is damaged at frame \d+"):
        seen.extend(frame.index for frame in video(tmp_path / "a.mp4"))
    assert 0 < len(seen) < 250


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "no such file"), (b"", "is empty"), (b"1,-1,5,5,9,9,1\n" * 999, "not a video")],
    ids=["missing", "empty", "text"],
)
@pytest.mark.parametrize("name", ["a.mp4", "a.txt"])
def test_what_is_not_a_video_is_refused_on_opening(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(Error, match=message):
        video(tmp_path / name)


def test_a_url_is_refused_without_showing_its_password():
    with pytest.raises(Error, match="URL") as refusal:
        video("rtsp://user:secret@camera.invalid/stream")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("fps", [0, -1, float("nan"), float("inf")])
def test_an_impossible_rate_is_refused(tmp_path, fps):
    with pytest.raises(Error, match="fps must lie"):
        video(write_folder(tmp_path, ["1.png"]), fps)


def test_a_title_that_is_not_utf8_is_no_fault(tmp_path):
    path = tmp_path / "clip.mkv"
    write_clip(path, moving_square(3))
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"caf\xe9"))
    assert len(list(video(path))) == 3


def test_a_folder_sorts_as_people_number_and_skips_other_files(tmp_path):
    write_folder(tmp_path, ["f1.png", "F2.JPG", "f003.jpeg", "f10.Png", "f10_2.bmp", "g1.png"])
    (tmp_path / "._f1.png").write_bytes(b"metadata")
    (tmp_path / "notes.txt").write_text("notes")
    source = video(tmp_path)
    assert (source.frame_count, source.size) == (6, (24, 16))
    assert places(source) == [0, 1, 2, 3, 4, 5]


@settings(max_examples=15)
@given(st.sets(st.integers(0, 10**12), min_size=1, max_size=8), st.integers(0, 6))
def test_any_numbering_sorts_by_value(tmp_path_factory, numbers, digits):
    names = [f"cam2-{number:0{digits}}.png" for number in sorted(numbers)]
    source = video(write_folder(tmp_path_factory.mktemp("frames"), names))
    assert places(source) == list(range(len(names)))


def test_a_folders_rate_is_the_argument_then_seqinfo_then_the_default(tmp_path):
    folder = write_folder(tmp_path / "img1", ["1.png", "2.png"])
    assert list(video(folder))[1].time == 1 / 30
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nname=100%\nframeRate=14\n")
    assert list(video(folder))[1].time == 1 / 14
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=fast\n")
    with pytest.raises(Error, match="frameRate"):
        video(folder)
    assert list(video(folder, fps=10))[1].time == 1 / 10


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_a_damaged_image_is_named(tmp_path, suffix, share):
    write_folder(tmp_path, ["1.png"])
    whole = cv2.imencode(suffix, next(moving_square(1)))[1].tobytes()
    (tmp_path / f"2{suffix}").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(Error, match=f"2{suffix} is damaged"):
        list(video(tmp_path))


def test_folders_that_are_empty_mixed_in_size_or_removed(tmp_path):
    with pytest.raises(Error, match="holds no images"):
        video(tmp_path)
    source = video(write_folder(tmp_path / "frames", ["1.png", "2.png"]))
    cv2.imwrite(str(tmp_path / "frames/2.png"), np.zeros((8, 8), np.uint8))
    with pytest.raises(Error, match="frame 1 is 8x8, but the first frame is 24x16"):
        list(source)
    shutil.rmtree(tmp_path / "frames")
    with pytest.raises(Error, match="No such file"):
        list(source)
