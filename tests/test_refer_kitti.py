"""The Refer-KITTI reader and protocol, on small sets and against the published files."""

import cv2
import numpy as np
import pytest
from small_sets import WIDTH, street_boxes, write_expression, write_street, write_text

from saytrack.runtime.errors import Error
from saytrack.train.metrics import score
from saytrack.train.mot_challenge import read_tracks
from saytrack.train.refer_kitti import TEST_VIDEOS, ReferKitti
from saytrack.train.referring_task import load_task, mirror_sentence


@pytest.fixture
def street(tmp_path):
    write_street(tmp_path)
    return ReferKitti(tmp_path)


@pytest.fixture(scope="module")
def version_1(data):
    return ReferKitti(data / "refer-kitti")


def write_frames(street, count):
    """Half-size frames with a white patch where the car is."""
    folder = street.root / "KITTI/training/image_02/0005"
    folder.mkdir(parents=True)
    for frame in range(count):
        image = np.zeros((188, 621, 3), np.uint8)
        x1, y1, x2, y2 = np.array(street_boxes(frame)[1]) // 2
        image[y1:y2, x1:x2] = 255
        cv2.imwrite(str(folder / f"{frame:06d}.png"), image)


def test_boxes_are_corners_in_pixels(street):
    ids, boxes = street.boxes("0005")[3]
    assert ids.tolist() == [1, 2]
    np.testing.assert_allclose(boxes, list(street_boxes(3).values()))
    assert (street.videos, street.frame_count("0005")) == (("0005",), 12)
    assert street.frames_folder("0005") is None


@pytest.mark.parametrize(("convention", "frames"), [("corrected", [4, 11]), ("legacy", [5])])
def test_legacy_truth_lags_by_a_frame_and_ids_with_no_box_are_dropped(street, convention, frames):
    write_expression(street.root, "0005", "autos", {4: [1, 99], 7: [99], 11: [1]}, raw_sentence="c")
    expression = street.expressions("0005")[0]
    assert (expression.sentence, expression.raw_sentence) == ("autos", "c")
    truth = street.truth("0005", expression, convention)
    assert list(truth) == frames
    for frame, (ids, boxes) in truth.items():
        assert ids.tolist() == [1]
        np.testing.assert_allclose(boxes, [street_boxes(frame)[1]])


def test_seqmap_selects_expressions_only_in_the_videos_that_it_names(street):
    write_street(street.root, "0003")
    write_text(street.root / "seqmap.txt", "0005+people\n")
    assert [each.name for each in street.scored_expressions("0005")] == ["people"]
    assert len(street.scored_expressions("0003")) == 3


def test_no_appearance_sees_through_a_paraphrase(street):
    write_expression(street.root, "0005", "ebony autos", {}, raw_sentence="black cars")
    write_expression(street.root, "0005", "parked cars", {}, raw_sentence="cars that parked")
    sentences = load_task(street, "0005", no_appearance=True).sentences
    assert sentences == ["cars in left", "parked cars", "people"]


@pytest.mark.parametrize(
    ("sentence", "mirrored"),
    [
        ("left cars turning right", "right cars turning left"),
        ("the rightmost, on the left-hand side", "the leftmost, on the right-hand side"),
        ("upright people in bright leftovers", "upright people in bright leftovers"),
    ],
)
def test_mirroring_swaps_only_the_sides(sentence, mirrored):
    assert mirror_sentence(sentence) == mirrored


def test_mirroring_keeps_frames_truth_and_tracks_in_line(street):
    write_frames(street, 12)
    task = load_task(street, "0005", mirror=True)
    question = task.questions[1]
    assert question.sentence == "cars in right"
    box = question.truth[0][1][0]
    np.testing.assert_allclose(box, [WIDTH - 300, 180, WIDTH - 100, 290])
    rows, columns = np.nonzero(next(task.images())[..., 0] > 127)
    np.testing.assert_allclose([columns.min(), rows.min(), columns.max(), rows.max()], box, atol=2)
    np.testing.assert_allclose(task.read_tracks(street.root / "tracks").tracks[0][1][0], box)


def test_a_car_and_a_pedestrian_with_one_id_stay_apart(street):
    supplied = load_task(street, "0005").read_tracks(street.root / "tracks")
    ids, boxes = supplied.tracks[0]
    assert [supplied.labels[id] for id in ids] == ["car", "person"]
    np.testing.assert_allclose(boxes, list(street_boxes(0).values()))


def test_a_video_with_some_of_its_frames_is_refused(street):
    write_frames(street, 5)
    with pytest.raises(Error, match="holds 5 of 12 frames"):
        load_task(street, "0005").images()


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("expression/0005/people.json", '{"label": {', "people.json is not a Refer-KITTI"),
        ("expression/0005/people.json", '{"label": {}}', "people.json is not .*sentence"),
        ("KITTI/labels_with_ids/image_02/0005/000002.txt", "0 1 0.5", "000002.txt is not a"),
    ],
)
def test_a_damaged_file_is_named(street, file, text, message):
    write_text(street.root / file, text)
    with pytest.raises(Error, match=message):
        load_task(street, "0005")


def test_legacy_truth_equals_the_published_files(version_1):
    tasks = [load_task(version_1, video, convention="legacy") for video in TEST_VIDEOS]
    assert sum(len(task.questions) for task in tasks) == 150
    for task in tasks:
        for question in task.questions:
            path = version_1.root / "gt_template" / task.video / question.name / "gt.txt"
            published = read_tracks(path, first_frame=0)
            assert published.keys() == question.truth.keys()
            for frame, (ids, boxes) in published.items():
                assert ids.tolist() == question.truth[frame][0].tolist()
                assert np.abs(boxes - question.truth[frame][1]).max() < 1e-3


def test_perfect_corrected_result_files_score_67_5_against_legacy_ones(version_1):
    pairs = []
    for video in TEST_VIDEOS:
        for expression in version_1.scored_expressions(video):
            # A corrected file numbers image 0 as row 1, where a legacy file has image 1.
            rows = {frame + 1: each for frame, each in version_1.truth(video, expression).items()}
            pairs.append((version_1.truth(video, expression, "legacy"), rows))
    assert score(pairs, hota_only=True)["HOTA"] == pytest.approx(67.5, abs=0.05)


@pytest.mark.parametrize(("no_appearance", "count", "hota"), [(False, 150, 30.9), (True, 72, 34.8)])
def test_neuralsort_with_the_sentence_ignored(version_1, no_appearance, count, hota):
    pairs = []
    for video in TEST_VIDEOS:
        task = load_task(version_1, video, convention="legacy", no_appearance=no_appearance)
        tracks = task.read_tracks(version_1.root / "NeuralSORT").tracks
        pairs += [(question.truth, tracks) for question in task.questions]
    assert len(pairs) == count
    assert score(pairs, hota_only=True)["HOTA"] == pytest.approx(hota, abs=0.05)


def test_version_2_is_read_too(data):
    task = load_task(ReferKitti(data / "refer-kitti-v2"), "0017")
    assert (len(task.questions), task.frame_count, task.frame_size) == (353, 145, (1224, 370))
    assert next(task.images()).shape == (370, 1224, 3)
