"""The in-memory metrics and the MOTChallenge reader, against TrackEval's own pipeline."""

import numpy as np
import pytest
import trackeval
from small_sets import crowd, write_rows, write_sequence, write_text

from saytrack.runtime.errors import Error
from saytrack.train.metrics import score
from saytrack.train.mot_challenge import read_sequence, read_sequences, read_tracks

BOX = np.array([[10.0, 10.0, 50.0, 90.0]])


def trackeval_scores(root, benchmark, names):
    quiet = {"PRINT_CONFIG": False}
    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(root / "truth"),
            "TRACKERS_FOLDER": str(root / "results"),
            "BENCHMARK": benchmark,
            "SKIP_SPLIT_FOL": True,
            "SEQ_INFO": dict.fromkeys(names),
            **quiet,
        }
    )
    off = ("PRINT_RESULTS", "TIME_PROGRESS", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "PLOT_CURVES")
    evaluator = trackeval.Evaluator({**dict.fromkeys(off, False), "LOG_ON_ERROR": None, **quiet})
    kinds = (trackeval.metrics.HOTA, trackeval.metrics.CLEAR, trackeval.metrics.Identity)
    results, _ = evaluator.evaluate([dataset], [kind(dict(quiet)) for kind in kinds])
    combined = results["MotChallenge2DBox"]["mine"]["COMBINED_SEQ"]["pedestrian"]
    fields = combined["HOTA"] | combined["CLEAR"] | combined["Identity"]
    return {name: 100 * np.mean(fields[name]) for name in ("HOTA", "DetA", "AssA", "MOTA", "IDF1")}


@pytest.mark.parametrize("benchmark", ["MOT15", "MOT17", "MOT20"])
def test_scores_equal_trackevals_file_pipeline(tmp_path, benchmark):
    lengths = {f"{benchmark}-01": 30, f"{benchmark}-02": 60, f"{benchmark}-03": 20}
    results = tmp_path / "results/mine/data"
    for seed, (name, length) in enumerate(lengths.items()):
        truth, result = crowd(seed, length)
        if benchmark == "MOT15":  # a world position stands where later sets have a class
            truth = [(*row[:7], 7.0, 2.0, 0) for row in truth]
        write_sequence(tmp_path / "truth" / name, length, truth)
        write_rows(results / f"{name}.txt", result if seed < 2 else [])

    pairs = [
        sequence.pair(read_tracks(results / f"{sequence.name}.txt"))
        for sequence in read_sequences(tmp_path / "truth")
    ]
    expected = trackeval_scores(tmp_path, benchmark, lengths)
    assert 20 < expected["HOTA"] < 80
    assert score(pairs) == pytest.approx(expected, abs=1e-9)
    quick = {name: expected[name] for name in ("HOTA", "DetA", "AssA")}
    assert score(pairs, hota_only=True) == pytest.approx(quick, abs=1e-9)


def test_counts_are_pooled_not_averaged():
    long = {frame: (np.array([5]), BOX) for frame in range(9)}
    short = {0: (np.array([5]), BOX)}
    scores = score([(long, long), (short, {})])
    assert (scores["DetA"], scores["MOTA"]) == pytest.approx((90, 90))
    assert scores["AssA"] == pytest.approx(100)


def test_an_id_switch_halfway_halves_association():
    truth = {frame: (np.array([1]), BOX) for frame in range(10)}
    answer = {frame: (np.array([2**40 + frame // 5]), BOX) for frame in range(10)}
    expected = {"HOTA": 100 * 0.5**0.5, "DetA": 100, "AssA": 50, "MOTA": 90, "IDF1": 50}
    assert score([(truth, answer)]) == pytest.approx(expected)


def test_halves_share_out_the_frames(tmp_path):
    truth = [(frame, 1, 10, 10, 40, 80, 1, 1, 1) for frame in range(1, 8)]
    write_sequence(tmp_path, 7, truth, [(5, -1, 10, 10, 40, 80, 0.5)])
    first, second = read_sequence(tmp_path, "first"), read_sequence(tmp_path, "second")
    assert (list(first.truth), list(second.truth)) == ([0, 1, 2], [3, 4, 5, 6])
    assert (second.frame_size, second.frame_rate) == ((640, 480), 30)
    assert score([second.pair(read_sequence(tmp_path).truth)])["HOTA"] == pytest.approx(100)
    found = {frame: boxes.tolist() for frame, (boxes, _) in second.detections().items()}
    assert found == {3: [], 4: BOX.tolist(), 5: [], 6: []}


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("seqinfo.ini", "[Sequence]\nframeRate=30\n", "does not describe a sequence.*imWidth"),
        ("gt/gt.txt", "1,1,0,0,5,5\n", "fewer than 8 columns"),
        ("gt/gt.txt", "2,1,0,0,5,5,1,1,1\n2,1,9,9,5,5,1,1,1\n", "one id twice in frame 2"),
    ],
)
def test_a_damaged_sequence_is_named(tmp_path, file, text, message):
    write_sequence(tmp_path, 4, [])
    write_text(tmp_path / file, text)
    with pytest.raises(Error, match=message):
        read_sequence(tmp_path)


def test_a_sequence_with_no_seqinfo_is_described_by_its_images(data):
    sequence = read_sequence(data / "mot/TUD-Stadtmitte")
    assert (sequence.frame_size, len(sequence.frames)) == ((640, 480), 179)
    assert sum(len(ids) for ids, _ in sequence.truth.values()) == 1156
