"""Reading MOTChallenge tables as people save them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saytrack.runtime.errors import Error
from saytrack.runtime.mot_file import read_detections, read_mot_rows

PLAIN = "1,7,10.5,20,30,40,0.9\n1,8,50,60,5,5,0.25\n3,7,12,21,30,40,1\n"
ROWS = [[1, 7, 10.5, 20, 30, 40, 0.9], [1, 8, 50, 60, 5, 5, 0.25], [3, 7, 12, 21, 30, 40, 1]]
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf\n"


@pytest.fixture
def table(tmp_path):
    def write(content):
        path = tmp_path / "det.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


SAME_TABLE = {
    "plain": PLAIN,
    "Windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "spaces": PLAIN.replace(",", "   "),
    "comma and space": PLAIN.replace(",", ", "),
    "tabs": PLAIN.replace(",", "\t"),
    "comma and tab": PLAIN.replace(",", ",\t"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quotes": PLAIN.replace("10.5", '"10.5"'),
    "header": HEADER + PLAIN,
    "unfamiliar names": "image,object,x,y,w,h,p\n" + PLAIN,
    "notes column": HEADER.replace("\n", ",notes\n") + PLAIN.replace("0.9", "0.9,checked"),
    "another order and an index": ",score,id,frame,x,y,w,h\n0,0.9,7,1,10.5,20,30,40\n"
    "1,0.25,8,1,50,60,5,5\n2,1,7,3,12,21,30,40\n",
    "title": "Camera 2, run 5\n\n" + HEADER + PLAIN,
    "Latin-1 title": ("Straße\n" + PLAIN).encode("latin-1"),
    "blank rows": "\n" + PLAIN.replace("\n", "\n,,,,,,\n\n"),
    "empty columns": PLAIN.replace("\n", ",,\n"),
    "comments": PLAIN.replace("\n", "\n# checked\n"),
    "unsorted": "3,7,12,21,30,40,1\n1,7,10.5,20,30,40,0.9\n1,8,50,60,5,5,0.25",
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_ordinary_form_gives_the_same_rows(table, form):
    assert read_mot_rows(table(SAME_TABLE[form])).tolist() == ROWS


@given(
    rows=st.lists(st.lists(st.floats(-1e9, 1e9), min_size=7, max_size=7), min_size=1, max_size=6),
    separator=st.sampled_from([",", ", ", ";", "\t", " "]),
)
def test_numbers_survive_exactly(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "numbers.txt"
    path.write_text("\n".join(separator.join(map(repr, row)) for row in rows))
    assert read_mot_rows(path).tolist() == sorted(rows, key=lambda row: row[0])


@given(st.binary(max_size=60) | st.text('0123456789,;.-e \t\n"x', max_size=80).map(str.encode))
def test_any_content_is_read_or_refused_in_one_line(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "anything.txt"
    path.write_bytes(content)
    try:
        assert np.isfinite(read_mot_rows(path)).all()
    except Error as error:
        assert str(path) in str(error) and "\n" not in str(error)


@pytest.mark.parametrize("content", ["", "\n\n", HEADER])
def test_a_file_with_no_rows_has_no_detections(table, content):
    assert read_mot_rows(table(content)).shape == (0, 10)
    assert read_detections(table(content)) == {}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.replace("10.5", "1O.5"), "line 1: column 3 is '1O.5'"),
        (PLAIN.replace("50", "nan"), "line 2: column 3 is 'nan'"),
        (PLAIN.replace("50", ""), "line 2: column 3 is ''"),
        (PLAIN + "4,7,12,21,30,4", "line 4: 6 columns, but the first row has 7"),
        ("1,2,3,4\n", "line 1: 4 columns are too few"),
        ("frame,id,x1,y1,x2,y2,conf\n" + PLAIN, "line 1: the header has no width"),
        ("frame,id,cx,cy,w,h,conf\n" + PLAIN, "line 1: the header has no left"),
        ('{"frame": 0, "tracks": []}\n', "has no rows"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
        (PLAIN + "0,7,1,1,1,1,1", "line 4: the frame is 0"),
        (PLAIN + "1.5,7,1,1,1,1,1", "line 4: the frame is 1.5"),
        (PLAIN.replace("5,5", "-5,5"), "line 2: the width is -5"),
        (PLAIN.replace("0.25", "25"), "line 2: the confidence 25 is outside 0..1"),
        ("1,1,5,5,5,5,0\n", "a 0 in column 7"),
    ],
)
def test_what_would_be_misread_is_refused_with_its_line(table, content, message):
    with pytest.raises(Error, match=message):
        read_detections(table(content))


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(Error, match="No such file"):
        read_mot_rows(tmp_path / "absent.txt")


def test_detections_are_corners_by_frame_from_zero(table):
    frames = read_detections(table(PLAIN), label="car")
    assert list(frames) == [0, 2]
    np.testing.assert_allclose(frames[0].boxes, [[10.5, 20, 40.5, 60], [50, 60, 55, 65]])
    np.testing.assert_allclose(frames[0].confidences, [0.9, 0.25])
    assert list(frames[0].labels) == ["car", "car"]
    assert frames[0].ids is None


def test_ids_are_kept_only_on_request_and_must_then_be_ids(table):
    assert read_detections(table(PLAIN), keep_ids=True)[0].ids.tolist() == [7, 8]
    with pytest.raises(Error, match="line 2: -1 is no track ID"):
        read_detections(table(PLAIN.replace(",8,", ",-1,")), keep_ids=True)
    with pytest.raises(Error, match="frame 1: "):
        read_detections(table(PLAIN.replace(",8,", ",7,")), keep_ids=True)


def test_ignored_ground_truth_and_empty_boxes_are_left_out(table):
    path = table("1,1,5,5,9,9,1,1,0.5\n1,2,5,5,9,9,0,7,1\n1,3,5,5,0,9,1,1,1\n")
    assert read_detections(path, keep_ids=True)[0].ids.tolist() == [1]
    assert len(read_mot_rows(path)) == 3


@pytest.mark.parametrize("content", ["1,1,5,5,9,9\n", "1,1,5,5,9,9,-1,-1,-1,-1\n"])
def test_a_file_without_confidences_is_certain(table, content):
    assert read_detections(table(content))[0].confidences.tolist() == [1]


def test_a_confidence_range_maps_raw_scores(table):
    path = table("".join(f"1,-1,5,5,9,9,{score}\n" for score in (-0.9, 0, 0.5, 3)))
    frames = read_detections(path, confidence_range=(-0.5, 1.5))
    assert frames[0].confidences.tolist() == [0, 0.25, 0.5, 1]
    with pytest.raises(Error, match="must rise"):
        read_detections(path, confidence_range=(1, 1))


def test_real_ground_truth_matches_numpy(data):
    path = data / "mot/MOT17-09/gt/gt.txt"
    reference = np.loadtxt(path, delimiter=",")
    assert sorted(read_mot_rows(path).tolist()) == sorted(reference.tolist())
    frames = read_detections(path, keep_ids=True)
    assert sum(len(frame.boxes) for frame in frames.values()) == reference[:, 6].sum()
