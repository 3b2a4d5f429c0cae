"""Place, motion and relations: their meanings, the simulator, the C tokens and a short training."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bench import gait
from saytrack import Detections
from saytrack.models.facts import MOTION_ROWS, PARTNERS, RELATIONS
from saytrack.models.head import SHIPPED_WEIGHTS, MexHead
from saytrack.models.motion import MotionNet
from saytrack.runtime.native.binding import Loop
from saytrack.train.facts import UNKNOWN
from saytrack.train.fitting import Run
from saytrack.train.motion import training
from saytrack.train.motion.clip import Clip, Lens
from saytrack.train.motion.kitti import listed, solve_ego
from saytrack.train.motion.mot import centre_speeds
from saytrack.train.motion.recording import record
from saytrack.train.motion.scenes import Scene
from saytrack.train.motion.simulator import project, simulate
from saytrack.train.motion.staging import SETTINGS
from saytrack.train.motion.things import SIZES
from saytrack.train.motion.truth import FACTS, NOBODY, States, facts_of, unknown_states
from saytrack.train.motion.variation import excerpt
from saytrack.train.refer_kitti import TEST_VIDEOS, VALIDATION_VIDEOS, Expression

FRAME, FOCAL_LENGTH, CAMERA_HEIGHT = (1280, 720), 800, 1.5
LONG_SPAN, RELATIVE_PACES = 3, 5  # rows, as in runtime/native/internal.h
OWN_SIDEWAYS, OWN_FORWARD = 21, 28  # features of a span, as in tokens.c


def staged(*actors, speed=0.0, yaw_rate=0.0, rate=10, seconds=3):
    """A faultless clip. An actor is its label, its place (x, z) at the start, and other States."""
    times = np.arange(round(seconds * rate) + 1) / rate
    looks = np.exp(-1j * yaw_rate * times)
    camera = speed * (1j * (looks - 1) / yaw_rate if yaw_rate else times)
    rows = []
    for time, look, place in zip(times, looks, camera, strict=True):
        for subject, (label, (x, z), *rest) in enumerate(actors):
            own = dict.fromkeys(States._fields, 0.0) | {"mount": NOBODY, "holder": NOBODY}
            own |= {"subject": subject, "size": SIZES[label]} | dict(*rest)
            seen = (z + 1j * x + time * own["speed"] * np.exp(1j * own["heading"]) - place) / look
            own |= {"x": seen.imag, "offset": seen.imag, "z": seen.real}
            own |= {"gain": own["speed"] - speed, "heading": own["heading"] + yaw_rate * time}
            rows.append(States(**own))
    states = States(*map(np.array, zip(*rows, strict=True)))
    scene = Scene(times, FRAME, FOCAL_LENGTH, CAMERA_HEIGHT, *[None] * 4, states)
    boxes, labels = project(scene, states, 0), np.array([each[0] for each in actors] * len(times))
    return Clip(
        FRAME,
        times,
        np.arange(len(times)).repeat(len(actors)),
        boxes.astype(np.float32),
        np.ones(len(boxes), np.float32),
        labels,
        states.subject,
        states,
        facts_of(states, labels, boxes, FRAME, FOCAL_LENGTH),
        Lens(2 * np.arctan(FRAME[0] / 2 / FOCAL_LENGTH), CAMERA_HEIGHT, 0),
        np.tile([speed, yaw_rate], (len(times), 1)),
    )


def last_frame(clip):
    return record(clip, clip.times == clip.times[-1], Loop())


def true_of(values, *index):
    return {name for name, each in values.items() if each[index] == 1}


RIDER = (
    ("bicycle", (-6, 12), {"speed": 4, "heading": np.pi / 2, "holder": 1}),
    (
        "person",
        (-6.1, 12),
        {"speed": 4, "heading": np.pi / 2, "mount": 0, "elevation": 0.3, "size": (0.8, 0.56, 1.45)},
    ),
)
PUSHER = (
    ("bicycle", (-3, 11.5), {"speed": 1.3, "heading": np.pi / 2, "holder": 1}),
    ("person", (-3.2, 12), {"speed": 1.3, "heading": np.pi / 2, "size": (0.7, 0.58, 1.72)}),
)


def test_boxes_and_facts_of_cars_seen_from_a_car():
    clip = staged(
        ("car", (0, 20), {"speed": 14, "size": (4, 2, 1.5)}),
        ("car", (-4, 40), {"speed": 9, "heading": np.pi, "acceleration": -3}),
        ("car", (4, 10)),
        speed=10,
    )
    np.testing.assert_allclose(clip.boxes[0], [595.6, 360, 684.4, 426.7], atol=0.1)  # 18 m away
    first = next(clip.replay())
    assert [true_of(first.facts, row) for row in range(3)] == [
        {"ahead", "moving", "same", "leaving", "faster"},
        {"left", "far", "moving", "opposite", "oncoming", "approaching", "braking"},
        {"right", "near", "same"},
    ]
    assert first.distances[0] == 20 and first.ego == (10, 0)


def test_a_rider_does_not_walk_and_someone_who_pushes_a_bicycle_is_not_on_it():
    rider, pusher = (next(staged(*group).replay()) for group in (RIDER, PUSHER))
    assert rider.facts["moving"][1] == 1 and rider.facts["walking"][1] == 0
    assert rider.facts["running"][1] == 0 and pusher.facts["walking"][1] == 1
    assert true_of(rider.relations, 1, 0) == {"on", "with"}
    assert true_of(rider.relations, 0, 1) == {"with"}
    assert true_of(pusher.relations, 1, 0) == {"with", "next to"}
    assert pusher.relations["on"][1, 0] == 0


def test_relations_go_by_the_world_and_not_by_the_image():
    def related(bus_speed):
        bus = ("bus", (0, 25), {"speed": bus_speed})
        cars = [("car", place) for place in ((-3.2, 25), (0, 14), (-6, 60))]
        relations = next(staged(bus, *cars).replay()).relations
        return [true_of(relations, row, 0) for row in (1, 2, 3)]

    assert related(0) == [{"next to", "left of"}, {"in front of"}, set()]
    assert related(10)[1] == {"behind"}


def test_nothing_is_claimed_of_an_unknown_state():
    clip = replace(staged(*PUSHER, seconds=0), states=unknown_states(2))
    facts = facts_of(clip.states, clip.labels, clip.boxes, FRAME, FOCAL_LENGTH)
    assert (facts[1] == UNKNOWN).all()
    (related,) = clip.relations(np.array([0]), np.array([1]))
    assert (
        related.max() == related[RELATIONS.index("next to")] == UNKNOWN
    )  # boxes may rule some out


def test_the_simulator_is_seeded_and_shows_every_fact_true_and_false():
    first, again = (training.sample(simulate, 40, np.random.default_rng(3), "") for _ in range(2))
    assert all(map(np.array_equal, first, again))
    for names, values in ((FACTS, first.facts), (RELATIONS, first.relations)):
        for column, name in enumerate(names):
            assert {0, 1} <= set(values[..., column].ravel()), name


@settings(max_examples=30)
@given(st.sampled_from(list(SETTINGS)), st.integers(0, 1 << 30))
def test_a_mirrored_scene_has_mirrored_facts_and_bounded_tokens(setting, seed):
    clip = simulate(np.random.default_rng(seed), setting)
    samples = record(clip.mirrored(), np.arange(len(clip.times)) % 9 == 0, Loop())
    assert (abs(samples.rows) < 8).all()
    assert not samples.rows[samples.rows[..., 0] == 0].any()
    plain, mirrored = (
        replace(each, facts=facts_of(each.states, each.labels, each.boxes, each.frame_size, 900))
        for each in (clip, clip.mirrored())
    )
    assert (plain.mirrored().facts != mirrored.facts).sum() <= 1e-4 * clip.facts.size  # rounding
    np.testing.assert_allclose(mirrored.mirrored().camera_motion, clip.camera_motion, atol=1e-3)


def test_left_out_frames_add_their_camera_motion_to_the_next():
    motion = np.tile(np.float32([[2, 0, 1], [0, 2, 3]]), (31, 1, 1))
    clip = excerpt(replace(staged(*RIDER), camera_motion=motion), 4, 20, 2)
    assert clip.camera_motion[1].tolist() == [[4, 0, 3], [0, 4, 9]]
    assert clip.times[1] == 0.6 and clip.frames[:4].tolist() == [0, 0, 1, 1]


def test_tokens_depend_on_neither_the_frame_rate_nor_the_resolution():
    def rows(rate, scale=1):
        clip = staged(*PUSHER, ("car", (4, 30)), speed=1.5, rate=rate, seconds=4)
        size = (FRAME[0] * scale, FRAME[1] * scale)
        return last_frame(replace(clip, boxes=clip.boxes * scale, frame_size=size)).rows

    assert rows(10)[:, : MOTION_ROWS - 1, 0].all()
    np.testing.assert_allclose(rows(10, scale=3), rows(10), atol=0.01)
    for rate in (5, 25, 60):
        np.testing.assert_allclose(rows(rate), rows(10), atol=0.25)


def test_ego_takes_driving_and_turning_out_of_a_parked_cars_motion():
    clip = staged(("car", (-14, 40)), speed=6, yaw_rate=0.2)
    told, blind = (
        last_frame(clip.told(image=False, ego=ego, lens=True)).rows[0, LONG_SPAN]
        for ego in (True, False)
    )
    assert blind[OWN_SIDEWAYS] > 2.5 and abs(told[OWN_SIDEWAYS]) < 0.7
    assert abs(told[OWN_FORWARD]) < 0.7


def test_a_box_that_the_frame_cuts_keeps_the_trend_from_before():
    clip = staged(("car", (3, 30)), speed=10, seconds=2.7)
    cut = replace(clip, boxes=clip.boxes.clip(0, np.float32(FRAME * 2)))
    assert cut.boxes[-1, 3] == FRAME[1]
    closing = record(cut, np.isin(cut.times, (1.5, 2.7)), Loop()).rows[:, LONG_SPAN, 10]
    assert closing[0] < -2 and closing[1] == pytest.approx(closing[0], abs=0.15)


def test_a_track_is_compared_with_others_that_have_gone_but_not_with_itself():
    clip = staged(("car", (4, 40)), ("car", (-4, 45)), speed=8)
    alone = clip.take(clip.ids == 0)
    after = clip.take((clip.ids == 0) | (clip.frames < 20))
    assert not last_frame(alone).rows[0, RELATIVE_PACES, 1:29].any()
    remembered = last_frame(after).rows[0, RELATIVE_PACES, 15:22]
    assert remembered.argmax() == 3  # the middle bin: the same speed


def test_partners_are_the_closest_of_each_label_and_a_backpack_has_one_owner():
    people = [[300, 200, 380, 420], [385, 200, 465, 420], [900, 300, 930, 380]]
    others = [[290, 240, 335, 300], [600, 300, 800, 420], [1100, 100, 1120, 150], [5, 5, 9, 9]]
    loop, labels = Loop(), [0, 0, 0, 1, 2, 3, 4]
    loop.step(0, None, FRAME, None, Detections(people + others, [1] * 7, ["a"] * 7).checked, labels)
    rows, partners, _ = loop.tokens()
    assert partners[0, 0] == 0 and sorted(partners[0, 1:]) == [0, 1, 2]
    assert partners[3].tolist()[:2] == [1, 0]
    slots = [partners[person, 1:].tolist().index(1) for person in (0, 1)]
    rivals = rows[[0, 1], MOTION_ROWS - PARTNERS + np.array(slots), 3]
    assert rivals[0] == 0 and rivals[1] > 1


def test_the_cameras_motion_is_solved_from_what_stands_still():
    clip = staged(("car", (-8, 40)), ("car", (2, 30), {"speed": 9}), speed=6, yaw_rate=0.1)
    states, position = clip.states, clip.states.z + 1j * clip.states.x
    velocity = np.gradient(position.reshape(-1, 2), 0.1, axis=0).ravel()
    ego, known = solve_ego(clip.frames, 60, position, velocity, states.heading, clip.ids == 0)
    np.testing.assert_allclose(ego[5:25], [[6, 0.1]] * 20, rtol=0.02)
    assert known[:35].all() and not known[45:].any()


def test_only_expressions_of_one_word_vote():
    lists = {"cars in left": [1, 2], "left cars in red": [3], "cars which are parking": [2]}
    expressions = [Expression("", text, text, {0: ids}) for text, ids in lists.items()]
    votes = listed(expressions, np.array([0, 0, 0, 1]), np.array([1, 2, 3, 1]))
    assert {word: each.tolist() for word, each in votes.items()} == {
        "left": [1, 1, 0, 0],
        "parked": [0, 1, 0, 0],
    }


def test_gait_is_measured_in_body_heights_a_second_and_no_answer_is_a_miss():
    frames = np.append(np.arange(60), [0, 1])
    boxes = np.array([0, 0, 40, 100]) + np.outer(frames, [2, 0, 2, 0])
    speeds = centre_speeds(boxes, frames, np.append(np.zeros(60), [1, 1]), 30)
    assert speeds[:60] == pytest.approx(0.6) and np.isnan(speeds[60:]).all()
    truth, answers = np.array([[[1, 0], [1, 0], [0, 1]], [[1, 0], [0, 0], [0, 1]]], bool)
    assert gait.f1(truth, answers) == pytest.approx([2 / 3, 1])


def test_a_short_run_on_the_simulator_alone_learns(tmp_path):
    torch.manual_seed(0)
    net = MotionNet()
    scores = training.fit_motion(net, Path("no data"), Run(0, 0.03, True, tmp_path))
    assert sum(each.numel() for each in net.parameters()) <= 250_000
    assert list(scores) == ["simulated"]
    assert min(scores["simulated"][fact] for fact in ("left", "moving", "leaving", "on")) > 0.6


@pytest.mark.parametrize("weights", SHIPPED_WEIGHTS)
@torch.no_grad()
def test_riding_is_told_from_walking_beside_a_bicycle(weights):
    net = MexHead.load(weights).track_encoder.motion

    def beliefs(group):
        facts, relations = training.logits_of(net, last_frame(staged(*group)))
        return facts[1, FACTS.index("walking")], relations[1, 0, RELATIONS.index("on")]

    (rider_walks, rider_on), (pusher_walks, pusher_on) = beliefs(RIDER), beliefs(PUSHER)
    assert rider_on > 0 > pusher_on and pusher_walks > 0 > rider_walks


def test_real_tracks_are_learnt_without_reading_test_videos(data, tmp_path):
    """The copy has two training videos. Those that must not be read are listed, but spoilt."""
    kitti, labels = tmp_path / "refer-kitti", "KITTI/training/label_02"
    for folder in ("KITTI/training/calib", "KITTI/labels_with_ids", "detections", "tracks"):
        (kitti / folder).parent.mkdir(parents=True, exist_ok=True)
        (kitti / folder).symlink_to(data / "refer-kitti" / folder)
    for folder in (kitti / labels, kitti / "expression", tmp_path / "mot"):
        folder.mkdir()
    for name in ("expression/0002", "expression/0010", f"{labels}/0002.txt", f"{labels}/0010.txt"):
        (kitti / name).symlink_to(data / "refer-kitti" / name)
    for video in (*TEST_VIDEOS, *VALIDATION_VIDEOS):
        (kitti / labels / f"{video}.txt").write_text("unreadable")
    (tmp_path / "refer-kitti-v2").symlink_to(kitti)
    for name in ("MOT17-05", "MOT17-09"):
        (tmp_path / "mot" / name).symlink_to(data / "mot" / name)

    scores = training.fit_motion(MotionNet(), tmp_path, Run(0, 0.005, False, tmp_path / "run"))
    assert list(scores) == ["simulated", "kitti", "mot"]
    assert scores["kitti"]["left"] > 0.7 and scores["mot"]["moving"] > 0.7
