"""Colour, from pixels through the C loop to a ColourNet that is trained here, briefly."""

from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bench import colour as benchmark
from bench.report import Setup
from saytrack import Bundle, Detections
from saytrack.models.colour import ColourNet
from saytrack.models.facts import BODIES, COLOUR_ROWS, COLOURS, LOWER_COLOURS
from saytrack.runtime.images import host_picture
from saytrack.runtime.native.binding import Loop
from saytrack.train.colour import fit_colour, pictures
from saytrack.train.colour.measuring import Samples, Shot, Sighting, measure
from saytrack.train.colour.scenes import drawn_clips
from saytrack.train.colour.scoring import MATCH, SEVEN, score
from saytrack.train.colour.training import fit_mix, predict
from saytrack.train.fitting import Run
from saytrack.train.refer_kitti import TEST_VIDEOS, VALIDATION_VIDEOS, ReferKitti

FACTS = (*COLOURS, *LOWER_COLOURS)
RED, BLUE, GREEN, ROAD, SKIN = (190, 25, 30), (30, 60, 190), (40, 150, 50), 120, (200, 150, 120)


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    torch.manual_seed(0)
    net, run = ColourNet(), Run(0, 0.08, True, tmp_path_factory.mktemp("colour"))
    fit_mix(net, lambda: [(measure(drawn_clips(Random(0), 2500)), 384)], run)
    return net


@pytest.fixture(scope="module")
def unseen():
    return measure(drawn_clips(Random(1), 300))


def shot(image, *boxes, body="other"):
    facts = np.zeros(len(FACTS), np.float32)
    return Shot(image, [Sighting(id, body, np.float32(box), facts) for id, box in enumerate(boxes)])


def beliefs(net, *clip):
    """Of each sighting in turn."""
    return [dict(zip(FACTS, each, strict=True)) for each in predict(net, measure([clip]))]


def road():
    return np.full((200, 300, 3), ROAD, np.uint8)


def test_upper_and_lower_clothing_are_told_apart(net):
    image = road()
    image[20:42, 140:160], image[42:100, 130:170], image[100:180, 134:166] = SKIN, RED, BLUE
    (seen,) = beliefs(net, shot(image, [128, 20, 172, 180], body="person"))
    assert min(seen["red"], seen["lower blue"]) > 0.6
    assert max(seen["blue"], seen["lower red"]) < 0.2


def test_people_whose_legs_are_out_of_view_have_no_lower_colour(net, unseen):
    is_person = unseen.bodies == BODIES.index("person")
    shown = unseen.facts[is_person, len(COLOURS) :].max(1)
    said = predict(net, unseen)[is_person, len(COLOURS) :].max(1) >= MATCH
    assert said[shown == 0].mean() < 0.35 and said[shown == 1].mean() > 0.8


def test_what_hides_a_track_is_left_out(net):
    image, far, near = road(), [60, 60, 260, 150], [60, 50, 190, 180]
    image[60:150, 60:260], image[50:180, 60:190] = BLUE, RED
    alone, hidden = beliefs(net, shot(image, far))[0], beliefs(net, shot(image, far, near))[0]
    assert alone["red"] > alone["blue"]
    assert hidden["blue"] > hidden["red"]


def test_background_inside_a_box_is_left_out(net):
    image = road()
    image[:], image[50:150, 130:170] = GREEN, RED
    (seen,) = beliefs(net, shot(image, [100, 50, 200, 150]))
    assert seen["red"] > 0.6 and seen["green"] < 0.2


def test_one_odd_frame_is_outvoted_and_a_lasting_change_is_followed(net):
    red, blue = road(), road()
    red[60:140, 100:200], blue[60:140, 100:200] = RED, BLUE
    box = [100, 60, 200, 140]
    seen = beliefs(net, *[shot(red, box)] * 20, *[shot(blue, box)] * 60)
    assert seen[20]["red"] > 0.6 > seen[20]["blue"]
    assert seen[-1]["blue"] > 0.6 > seen[-1]["red"]


def test_a_track_that_was_never_in_an_image_has_no_colour_rows():
    loop, seen = (
        Loop(),
        Detections([[10, 10, 50, 50], [400, 10, 450, 50]], [1, 1], ["car"] * 2, [0, 1]),
    )
    loop.step(0, None, (300, 200), None, seen.checked, [0, 0])
    assert not loop.tokens()[0][:, -COLOUR_ROWS:].any()
    loop.step(1, host_picture(road(), "rgb"), (300, 200), None, seen.checked, [0, 0])
    inside, outside = loop.tokens()[0][:, -COLOUR_ROWS:]
    assert inside[:, 0].all() and not outside.any()


@settings(max_examples=150)
@given(
    size=st.tuples(st.integers(1, 400), st.integers(1, 400)),
    levels=st.sampled_from([(0,), (255,), (0, 255), (0, 1), tuple(range(256))]),
    extent=st.sampled_from([1e-3, 0.05, 1, 20]),
    seed=st.integers(0, 1000),
)
def test_rows_are_small_and_finite_for_any_picture_and_box(size, levels, extent, seed):
    random, loop = np.random.default_rng(seed), Loop()
    for time in np.cumsum([0, 1e-4, 9]):
        image = random.choice(np.uint8(levels), (*size[::-1], 3))
        corners = random.uniform(-0.2, 1, (6, 2)) * size
        boxes = np.hstack([corners, corners + random.uniform(0.2, 1, (6, 2)) * extent * size])
        seen = Detections(boxes, [1] * 6, ["car"] * 6, range(6))
        loop.step(time, host_picture(image, "rgb"), size, None, seen.checked, [0] * 6)
        assert (abs(loop.tokens()[0][:, -COLOUR_ROWS:]) < 8).all()


def test_drawn_scenes_follow_their_seed():
    first, again, other = (measure(drawn_clips(Random(seed), 10)).rows for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first[:5], other[:5])


def test_probabilities_are_calibrated_on_new_scenes(net, unseen):
    known = np.isfinite(unseen.facts)
    said, true = predict(net, unseen)[known], unseen.facts[known]
    for low in (0, 0.25, 0.5, 0.75):
        chosen = (said >= low) & (said < low + 0.25)
        assert said[chosen].mean() == pytest.approx(true[chosen].mean(), abs=0.1)


def test_drawings_alone_teach_the_colours_of_real_clothes_and_cars(net, data):
    clothes = measure([each] for each in pictures.labelled_shots(data).values())
    assert score(predict(net, clothes), clothes)["upper accuracy"] > 0.6
    cars = measure([pictures.kitti_clip(ReferKitti(data / "refer-kitti-v2"), "0001")])
    assert score(predict(net, cars), cars)["vehicles F1"] > 0.6


def test_commercial_training_reads_vehicle_colour_alone(data, tmp_path):
    (tmp_path / "vehicle-colour").symlink_to(data / "vehicle-colour")
    net = ColourNet()
    scores = fit_colour(net, tmp_path, Run(0, 0.002, True, tmp_path / "run"))
    assert list(scores) == ["drawn scenes"]
    assert (tmp_path / "run/colour.safetensors").exists()
    assert sum(each.numel() for each in net.parameters()) <= 50_000


def test_the_benchmarks_sources_are_kept_out_of_training():
    def sources(path):
        return {Path(picture).parents[1] for picture in pictures.read_labels(path)}

    assert not sources(benchmark.LABELS) & sources(pictures.LABELS)
    assert not set(pictures.KITTI_VIDEOS) & {*TEST_VIDEOS, *VALIDATION_VIDEOS}
    labels = [row for rows in pictures.read_labels(benchmark.LABELS).values() for row in rows]
    assert len(labels) >= 120 and {row.colour for row in labels} - {None} == set(SEVEN)


def test_scores_count_known_facts_only():
    facts, said = np.zeros((2, 3, len(FACTS)), np.float32)
    facts[:2, FACTS.index("red")], facts[2] = 1, np.nan
    said[0, FACTS.index("red")] = said[1:, FACTS.index("blue")] = 0.9
    scores = score(said, Samples(None, np.full(3, BODIES.index("car")), facts))
    assert scores == {"vehicles accuracy": 0.5, "vehicles F1": 0.5}


def test_balanced_accuracy_weighs_colours_alike():
    answers = [benchmark.Answer("", truth, "black") for truth in ["black"] * 3 + ["red"]]
    row = benchmark.summarise("", answers)
    assert (row["Accuracy, %"], row["Balanced accuracy, %"]) == (75, 50)


def test_the_shipped_head_names_real_colours(data, cpu_bundle):
    """On the development labels: only the benchmark scores its own."""
    answers = list(benchmark.name_colours(Setup(data, Bundle(cpu_bundle), None), pictures.LABELS))
    for group in (benchmark.VEHICLES, benchmark.UPPER, benchmark.LOWER):
        row = benchmark.summarise(group, [each for each in answers if each.group == group])
        assert row["Accuracy, %"] > 55
