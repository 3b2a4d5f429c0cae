"""The C loop's stages through the binding: resize, decoding, camera motion, tokens, scores."""

from itertools import islice

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from saytrack import Detections, Error, video
from saytrack.runtime.images import host_picture
from saytrack.runtime.native import binding
from saytrack.runtime.profiling.clip import camera_frame

SIZE = (640, 272)
sizes = st.tuples(st.integers(1, 120), st.integers(1, 60))


def step(loop, time, boxes, image=None, ids=None):
    seen = Detections(boxes, [0.9] * len(boxes), ["car"] * len(boxes), ids)
    picture = None if image is None else host_picture(image, "bgr")
    return loop.step(time, picture, SIZE, None, seen.checked, [0] * len(boxes))


@pytest.fixture(scope="module")
def frames(bikes):
    return [frame.image for frame in video(bikes)]


@given(sizes, sizes, st.sampled_from(["bgr", "rgb", "bgrx", "rgbx"]), st.integers(0, 99))
def test_resize_is_pillows_bilinear(source, size, pixel_format, seed):
    image = np.random.default_rng(seed).integers(
        0, 256, (source[1], source[0] + 3, len(pixel_format)), np.uint8
    )[:, 3:]
    rgb = image[..., [pixel_format.index(channel) for channel in "rgb"]]
    expected = np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BILINEAR), int)
    assert abs(binding.resize(image, size, pixel_format) - expected).max() <= 1


@pytest.mark.parametrize(
    ("pixel_format", "code"), [("nv12", cv2.COLOR_YUV2RGB_NV12), ("yuyv", cv2.COLOR_YUV2RGB_YUYV)]
)
def test_yuv_is_opencvs_conversion_and_then_the_same_filter(frames, pixel_format, code):
    image = camera_frame(frames[100], SIZE, pixel_format)
    padded = np.concatenate([image, image], 1)[:, : SIZE[0]]
    rgb = cv2.cvtColor(image, code)
    for size in (SIZE, (333, 141), (701, 300), (1, 1)):
        errors = binding.resize(padded, size, pixel_format).astype(int) - binding.resize(
            rgb, size, "rgb"
        )
        # OpenCV clips before the filter and the loop after it, which shows at a few sharp edges.
        assert abs(errors).max() <= (1 if size == SIZE else 12)
        assert (abs(errors) > 1).mean() < 0.002


def test_nv12_may_be_two_planes_of_an_odd_size(frames):
    image = camera_frame(frames[100], SIZE, "nv12")
    luma, chroma = image[:272], image[272:]
    whole = binding.resize(image, SIZE, "nv12")
    for pair in (
        (luma[:101, :55], chroma[:51, :56]),
        [luma[:101, :55, None], chroma.reshape(136, -1, 2)[:51, :28]],
    ):
        np.testing.assert_equal(binding.resize(pair, (55, 101), "nv12"), whole[:101, :55])


@pytest.mark.parametrize(
    ("pixel_format", "shapes"),
    [
        ("nv12", [(10, 8)]),
        ("nv12", [(9, 7)]),
        ("nv12", [(9, 8, 3)]),
        ("nv12", [(6, 8), (6, 8)]),
        ("yuyv", [(4, 7, 2)]),
        ("yuyv", [(4, 16)]),
    ],
)
def test_a_yuv_image_of_the_wrong_shape_is_refused(pixel_format, shapes):
    arrays = [np.zeros(shape, np.uint8) for shape in shapes]
    with pytest.raises(Error, match=f"{pixel_format.upper()} images must be uint8 with shape"):
        binding.resize(arrays if arrays[1:] else arrays[0], (4, 4), pixel_format)


def test_resize_reads_any_view(frames):
    for view in (
        frames[0][::-1],
        frames[0][:, ::2],
        frames[0][..., ::-1],
        np.asfortranarray(frames[0]),
    ):
        assert np.array_equal(binding.resize(view, (99, 50)), binding.resize(view.copy(), (99, 50)))


def test_decoding_sums_the_classes_clips_and_drops_duplicates():
    logits = np.log([[0.5, 0.4, 0.1], [0.01, 0.98, 0.01], [0.1, 0.1, 0.8], [0.05, 0.9, 0.05]])
    raw = np.array(
        [[0.1, 0.5, 0.4, 0.2], [0.5, 0.5, 0.2, 0.2], [0.8, 0.8, 0.1, 0.1], [0.501, 0.5, 0.2, 0.2]]
    )
    boxes, confidences, labels = binding.decode(logits, raw, (200, 100), 0.5)
    np.testing.assert_allclose(boxes, [[80, 40, 120, 60], [0, 40, 60, 60]], atol=1e-4)
    np.testing.assert_allclose(confidences, [0.99, 0.9], atol=1e-6)
    assert labels.tolist() == [1, 0]
    with pytest.raises(Error, match="NaN"):
        binding.decode(logits * np.nan, raw, (200, 100), 0.5)


@pytest.mark.parametrize(
    ("x", "y", "zoom"), [(0, 0, 1), (18, -5, 1), (-3.5, 2.25, 1), (0, 0, 1.04), (9, 4, 0.97)]
)
def test_a_missed_track_follows_the_measured_camera(frames, x, y, zoom):
    still, box, loop = frames[160], np.array([[400.0, 100, 460, 160]]), binding.Loop()
    for frame in range(12):
        step(loop, frame / 25, box, still)
    warp = cv2.getRotationMatrix2D((SIZE[0] / 2, SIZE[1] / 2), 0, zoom) + np.array(
        [[0, 0, x], [0, 0, y]]
    )
    (row,) = step(
        loop, 12 / 25, [], cv2.warpAffine(still, warp, SIZE, borderMode=cv2.BORDER_REFLECT)
    )
    np.testing.assert_allclose(
        row["box"], cv2.transform(box.reshape(1, 2, 2), warp).ravel(), atol=0.6
    )


def test_cuts_end_tracks_and_nothing_else_does(frames):
    """The sample video has five cuts."""
    loop, whole = binding.Loop(), [[0, 0, 1e5, 1e5]]
    below = np.add(whole, [-5e4, 300, -5e4, 300])  # out of view, and too large to be lost by moving
    ids = [step(loop, at / 25, below, image)["id"].tolist() for at, image in enumerate(frames)]
    changes = [at for at in range(1, len(ids)) if ids[at] != ids[at - 1]]
    differences = [cv2.absdiff(frames[at], frames[at - 1]).mean() for at in range(1, len(frames))]
    assert changes == sorted(np.argsort(differences)[-5:] + 1)


def test_a_blank_frame_is_no_cut(frames):
    loop, images = binding.Loop(), [frames[160], frames[160], 0 * frames[160], frames[160]]
    assert {
        step(loop, at / 25, [[9, 9, 50, 50]], image)["id"][0] for at, image in enumerate(images)
    } == {1}


def test_the_camera_is_known_through_a_real_drive(data):
    loop, known = binding.Loop(), []
    for frame in islice(video(data / "refer-kitti/KITTI/training/image_02/0001", fps=10), 20):
        step(loop, frame.time, [], frame.image)
        known.append(loop.tokens()[2][1])
    present, _, _, zoom = np.array(known)[1:, :4].T
    assert present.all() and (zoom > 1).all()


def scored(loop, logits, needs=frozenset()):
    """Scores and matches of one track, given the head's logit in each frame."""
    stream = iter(logits)
    loop.set_prompts(lambda *tokens: np.array([[next(stream)]]), [binding.Asked(needs)], [-1], 0.5)
    answers = [
        (step(loop, frame / 25, [[10, 10, 60, 60]]), loop.scores())[1]
        for frame in range(len(logits))
    ]
    return np.array(answers)[:, :, 0, 0].T


def test_a_noisy_score_does_not_flicker_and_a_real_change_shows():
    noisy = 0.3 + np.random.default_rng(0).normal(0, 0.8, 100)
    _, matches = scored(binding.Loop(), [*noisy, *[-4] * 5])
    assert np.count_nonzero(np.diff(noisy > 0)) > 30
    assert np.count_nonzero(np.diff(matches[:100])) <= 1
    assert matches[99] and not matches[-1]


def test_a_motion_score_is_unknown_until_there_is_history():
    scores, matches = scored(binding.Loop(), [5.0] * 10, frozenset({"motion"}))
    assert np.isnan(scores[:5]).all() and not matches[:5].any()
    assert (scores[6:] > 0.99).all() and matches[6:].all()


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
def test_an_engines_exception_reaches_the_caller_and_the_loop_goes_on(failure):
    def fail(*tokens):
        raise failure("from the engine")

    loop = binding.Loop()
    loop.set_prompts(fail, [binding.Asked()], [-1], 0.5)
    with pytest.raises(failure, match="from the engine"):
        step(loop, 0, [[10, 10, 60, 60]])
    assert scored(loop, [3.0])[1].all()
