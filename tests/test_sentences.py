"""`Tracker` with sentences: the shipped weights in the default CPU bundle."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

from saytrack import Bundle, Camera, Detections, Ego, Error, Tracker, UnsupportedPrompt, video
from saytrack.runtime.reader import Reader

SIZE = (1280, 720)
STILL = [[1, 0, 0], [0, 1, 0]]


@pytest.fixture(scope="module")
def bundle(cpu_bundle):
    return Bundle(cpu_bundle)


def box_at(x, z, width=1.8, height=1.5):
    """An object x metres to the right and z ahead of a camera 1.5 m above the ground."""
    return np.array([x - width / 2, 1.5 - height, x + width / 2, 1.5]) * 800 / z + [640, 360] * 2


def matched(result):
    return {
        prompt: [track.detection_index for track in result.matching(prompt)]
        for prompt in result.prompts
    }


def play(tracker, labels, boxes_at, image=None, motion=None):
    for time in np.arange(31) / 15:
        seen = Detections(boxes_at(time), [0.9] * len(labels), labels)
        result = tracker.step(image, time, seen, camera_motion=motion)
    return matched(result)


def test_class_and_place(bundle):
    expected = {
        "cars": [0, 1],
        "Vehicles!": [0, 1, 2],
        "cars on the left": [0],
        "the car in front of us": [1],
        "vehicles that are not on the left": [1, 2],
        "pedestrians": [3],
        "people and animals": [3, 4],
        "dogs on the left": [],
        "things on the right": [2, 4, 5],
    }
    boxes = [
        box_at(-4, 14),
        box_at(0, 25),
        box_at(5, 20, 2.4, 3),
        box_at(-6, 9, 0.6, 1.7),
        box_at(4, 7, 0.8, 0.6),
        box_at(11, 17),
    ]
    labels = ["car", "Car", "truck", "pedestrian", "dog", "forklift"]
    assert (
        play(Tracker(expected, bundle=bundle, frame_size=SIZE), labels, lambda time: boxes)
        == expected
    )


def test_moving_or_parked_before_a_fixed_camera(bundle):
    expected = {
        "moving cars": [0],
        "parked cars": [1],
        "people walking": [2],
        "people standing": [3],
        "people who are not moving": [3],
    }

    def boxes(time):
        return [
            box_at(-6 + 5 * time, 25, 4.2),
            box_at(7, 16),
            box_at(-4 + 1.3 * time, 9, 0.6, 1.7),
            box_at(5, 8, 0.6, 1.7),
        ]

    tracker = Tracker(expected, bundle=bundle, frame_size=SIZE)
    assert play(tracker, ["car", "car", "person", "person"], boxes, motion=STILL) == expected


def test_moving_or_parked_from_a_driving_camera(bundle):
    expected = {"moving cars": [0, 1], "parked cars": [2, 3, 4], "oncoming cars": [1]}

    def car(x, z):
        rear, front = box_at(x, z), box_at(x, z + 4.2)
        return [*np.minimum(rear, front)[:2], *np.maximum(rear, front)[2:]]

    def boxes(time):
        parked = [car(3.5, z - 8 * time) for z in (23, 29, 36)]
        return [car(0, 20), car(-3.5, 55 - 19 * time), *parked]

    zoom = np.exp(8 / 15 / 25)  # 8 m/s towards a background 25 m away
    forward = [[zoom, 0, 640 * (1 - zoom)], [0, zoom, 360 * (1 - zoom)]]
    tracker = Tracker(expected, bundle=bundle, frame_size=SIZE)
    assert play(tracker, ["car"] * 5, boxes, motion=forward) == expected


@pytest.mark.parametrize("pixel_format", ["bgr", "RGB", "bgrx"])
def test_colour(bundle, pixel_format):
    paints = {
        "red": (190, 30, 35),
        "blue": (35, 70, 190),
        "white": (240, 240, 240),
        "black": (18, 18, 22),
    }
    boxes = [box_at(x, 12) for x in (-6, -2, 2, 6)]
    rgb = np.full((720, 1280, 3), 120, np.uint8)
    for (left, top, right, bottom), paint in zip(np.int32(boxes), paints.values(), strict=True):
        rgb[top:bottom, left:right] = paint
        rgb[top + 12 : top + 35, left + 18 : right - 18] = rgb[bottom - 15 : bottom, left:right] = (
            25
        )
    image = rgb[..., ["rgb".find(channel) for channel in pixel_format.lower()]]
    expected = {f"{name} cars": [index] for index, name in enumerate(paints)}
    tracker = Tracker(expected, bundle=bundle, pixel_format=pixel_format)
    assert play(tracker, ["car"] * 4, lambda time: boxes, image) == expected


def test_black_clothes_with_a_cameras_blue_cast_are_black(bundle):
    image = np.full((720, 1280, 3), 170, np.uint8)
    image[200:600, 570:710] = (16, 0, 0)
    expected = {"people in black": [0], "people in blue": []}
    box = [550, 140, 730, 620]
    assert play(Tracker(expected, bundle=bundle), ["person"], lambda time: [box], image) == expected


def test_dont_know_is_not_no(bundle):
    tracker = Tracker(["cars", "cars that are not moving"], bundle=bundle, frame_size=SIZE)
    (track,) = tracker.step(None, 0, Detections([box_at(4, 15)], [0.9], ["car"])).tracks
    assert track.scores["cars that are not moving"] is None
    assert track.scores["cars"] > 0.9 and track.matches == ("cars",)
    assert [tracker.needs(each) for each in ("near buses", "red buses", "white cars turning")] == [
        set(),
        {"colour"},
        {"colour", "motion"},
    ]


def street(time):
    """Before a fixed camera: a rider, a walker with a backpack, someone standing, and vehicles."""
    rider, walker = -5 + 4 * time, 2 - 1.3 * time
    return [
        box_at(rider, 14, 0.8, 1.75) - [0, 0, 0, 17],
        box_at(rider, 14, 1.7, 1.05),
        box_at(walker, 7, 0.6, 1.7),
        box_at(walker + 0.2, 7, 0.3, 1.45) - [0, 0, 0, 110],
        box_at(-6, 9, 0.6, 1.7),
        box_at(9, 30, 2.6, 3.1),
        box_at(12, 30),
        box_at(-14, 22),
    ]


STREET = ["person", "bicycle", "person", "backpack", "person", "bus", "car", "car"]


def test_relations_ranks_negation_and_alternatives(bundle):
    expected = {
        "people riding on bicycle": [0],
        "CYCLISTS": [0],
        "people walking on the street": [2],
        "the person with a backpack": [2],
        "people without a backpack": [0, 4],
        "the car next to the bus": [6],
        "the nearest car": [7],
        "the farthest person": [0],
        "the leftmost person": [4],
        "the rightmost vehicle": [6],
        "the nearest person who is standing": [4],
        "the largest vehicle": [5],
        "vehicles that are not cars": [5],
        "cars on the left or people walking": [2, 7],
    }
    tracker = Tracker(expected, bundle=bundle, frame_size=SIZE)
    assert play(tracker, STREET, street, motion=STILL) == expected


def test_each_alternative_keeps_its_own_attributes(bundle):
    expected = {
        "cars on the left and trucks on the right": [0, 3],
        "cars": [0, 1],
        "the right car and the left truck": [1, 2],
        "parked cars or cars on the left": [0, 1],
    }
    boxes = [box_at(-6, 12), box_at(6, 12), box_at(-7, 25, 2.4, 3), box_at(7, 25, 2.4, 3)]
    tracker, labels = Tracker(expected, bundle=bundle, frame_size=SIZE), ["car"] * 2 + ["truck"] * 2
    assert play(tracker, labels, lambda time: boxes, motion=STILL) == expected


def test_an_own_label_may_be_the_name_of_a_group_or_a_garment(bundle):
    labels, expected = ["animal", "vest", "person"], {"animals": [0], "vests": [1]}
    tracker = Tracker(expected, bundle=bundle, frame_size=SIZE, labels=labels)
    assert play(tracker, labels, lambda time: [box_at(x, 12) for x in (-5, 0, 5)]) == expected


def test_a_rank_holds_through_a_near_tie_and_then_moves_on(bundle):
    tracker, firsts = Tracker(["the leftmost car"], bundle=bundle, frame_size=SIZE), []
    for frame, lead in enumerate([5, -1, 1, -1, -30, 1]):
        boxes = np.array([[400, 200, 600, 300], [400 + lead, 400, 600 + lead, 500]])
        result = tracker.step(None, frame / 10, Detections(boxes, [1, 1], ["car"] * 2, [0, 1]))
        (first,) = result.matching("the leftmost car")
        assert result.scores[1 - first.id, 0] == 0
        firsts.append(first.id)
    assert firsts == [0, 0, 0, 0, 1, 1]


def test_own_labels_work_with_place_motion_and_relations(bundle):
    labels = ["Fork_Lift", "Fork_Lift", "pallet", "pallet jack", "Van", "person"]
    expected = {
        "fork lifts": [0, 1],
        "moving fork lifts": [0],
        "the fork lift on the right": [1],
        "pallets": [2],
        "the nearest pallet jack": [3],
        "vans": [4],
        "cars": [4],
        "people next to a fork lift": [5],
    }

    def boxes(time):
        still = [box_at(x, z) for x, z in ((7, 14), (-8, 13), (-3, 25), (-14, 22))]
        return [box_at(-6 + 2.5 * time, 9, 2.4, 2), *still, box_at(8.6, 14, 0.6, 1.7)]

    tracker = Tracker(expected, bundle=bundle, frame_size=SIZE, labels=labels)
    assert play(tracker, labels, boxes, motion=STILL) == expected


def test_a_class_that_no_box_can_have_is_refused(bundle):
    with pytest.raises(UnsupportedPrompt, match=r"forklifts.*labels="):
        Tracker(["forklifts on the left"], bundle=bundle)
    tracker = Tracker(["dogs"], bundle=bundle, frame_size=SIZE, labels={0: "forklift"})
    seen = Detections([box_at(4, 15)], [0.9], ["forklift"])
    with pytest.raises(UnsupportedPrompt, match=r'"dog".*not among `labels`.* \(forklift\)'):
        tracker.step(None, 0, seen)
    tracker.prompts = ["forklifts"]
    with pytest.raises(UnsupportedPrompt, match="detector does not find it"):
        tracker.step(np.zeros((720, 1280, 3), np.uint8), 0)
    assert tracker.step(None, 0, seen).frame == 0


def test_ego_and_camera_tell_a_parked_car_from_one_that_keeps_pace(bundle):
    """The same boxes, with no image: only the odometry differs."""
    for speed, expected in ((0, "parked cars"), (12, "moving cars")):
        tracker = Tracker(
            ["parked cars", "moving cars"], bundle=bundle, frame_size=SIZE, camera=Camera(77, 1.5)
        )
        for frame in range(20):
            seen = Detections([box_at(3.5, 18)], [0.9], ["car"])
            (track,) = tracker.step(None, frame / 10, seen, ego=Ego(speed, 0)).tracks
        assert track.matches == (expected,)


@pytest.mark.parametrize(
    ("settings", "ego", "cause"),
    [
        ({"camera": (1.4, 1.5)}, None, "5 to 170 degrees"),
        ({"camera": (80, -1)}, None, "height"),
        ({"camera": "wide"}, None, "camera must be"),
        ({"labels": [3]}, None, "labels must be names"),
        ({}, (np.nan, 0), "metres a second"),
        ({}, (10, 30), "radians a second"),
        ({}, 10, "ego must be"),
    ],
)
def test_a_bad_camera_ego_or_label_is_named(settings, ego, cause):
    with pytest.raises(Error, match=cause):
        Tracker(**settings).step(None, 0, Detections([], [], []), ego=ego)


def test_a_misread_wording_is_said_plainly_and_what_stays_misread_is_refused(bundle):
    usual = ["red cars", "cars on the left"]
    assert not bundle.reader.read(usual).reworded
    card = bundle.manifest.card
    literals = [{"red": "blue", "blue": "red"}.get(name, name) for name in card["literals"]]
    with pytest.raises(UnsupportedPrompt, match="does not read") as refusal:
        Reader(bundle.path, card | {"literals": literals}).read(["cars that are red"])
    assert refusal.value.suggestion.startswith("cars") and "red" in refusal.value.words

    expected = {"settees": [0], "pushbikes on the port side": [1], "immobile lorries": [2]}
    boxes = [
        box_at(3, 8, 2, 0.9),
        box_at(-4, 9, 1.7, 1),
        box_at(9, 25, 2.4, 3),
        box_at(5, 9, 1.7, 1),
    ]
    assert bundle.reader.read(list(expected)).reworded
    tracker = Tracker(expected, bundle=bundle, frame_size=SIZE)
    labels = ["couch", "bicycle", "truck", "bicycle"]
    assert play(tracker, labels, lambda time: boxes, motion=STILL) == expected


def test_missing_evidence_is_an_error(bundle):
    seen = Detections([box_at(4, 15)], [0.9], ["car"])
    with pytest.raises(Error, match="colour needs an image"):
        Tracker(["red cars"], bundle=bundle, frame_size=SIZE).step(None, 0, seen)
    with pytest.raises(Error, match="frame_size"):
        Tracker(["cars"], bundle=bundle).step(None, 0, seen)


def test_prompts_change_live_and_atomically(bundle):
    tracker, boxes = Tracker(bundle=bundle, frame_size=SIZE), [box_at(-4, 14), box_at(4, 14)]
    play(tracker, ["car", "car"], lambda time: boxes, motion=STILL)
    tracker.prompts = ["parked cars on the right", "cars", "cars"]
    for refused in (["cars", "rusty cars"], ["the " * 40 + "cars"], ["cars " * 300]):
        with pytest.raises(UnsupportedPrompt):
            tracker.prompts = refused
    result = tracker.step(
        None, 2.05, Detections(boxes, [0.9] * 2, ["car"] * 2), camera_motion=STILL
    )
    assert matched(result) == {"parked cars on the right": [1], "cars": [0, 1]}
    assert result.ids.tolist() == [1, 2]


def test_a_score_does_not_depend_on_the_other_sentences_and_the_threshold_decides(bundle):
    seen = Detections([box_at(x, 20) for x in np.linspace(-3, 0, 40)], [0.9] * 40, ["car"] * 40)
    others = [f"{'the ' * count}buses" for count in range(20)]
    alone, among = (
        Tracker(prompts, bundle=bundle, frame_size=SIZE, threshold=0.8).step(None, 0, seen)
        for prompts in (["left cars"], [*others, "left cars"])
    )
    np.testing.assert_allclose(alone.scores[:, 0], among.scores[:, -1], atol=1e-4)
    assert np.array_equal(alone.matches, alone.scores >= 0.8) and 0 < alone.matches.sum() < 40


def test_prompts_can_change_from_another_thread(bundle):
    tracker, seen = (
        Tracker(["cars"], bundle=bundle, frame_size=SIZE),
        Detections([box_at(4, 15)], [0.9], ["car"]),
    )

    def change():
        for prompts in [["people", "dogs", "cars"], ["cars"], []] * 5:
            tracker.prompts = prompts

    sets = set()
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(change)
        while not changing.done():
            result = tracker.step(None, 0, seen)
            assert matched(result) == {each: [0] * (each == "cars") for each in result.prompts}
            sets.add(result.prompts)
    changing.result()
    assert len(sets) > 1


def test_real_video_from_pixels(bundle, bikes):
    with Tracker(["people", "bicycles", "boats"], bundle=bundle) as tracker:
        results = [
            tracker.step(frame.image, frame.time) for frame in islice(video(bikes), 190, 215)
        ]
    labels = {
        prompt: {track.label for each in results for track in each.matching(prompt)}
        for prompt in results[0].prompts
    }
    assert labels == {"people": {"person"}, "bicycles": {"bicycle"}, "boats": set()}
    assert set(results[3].ids) & set(results[-1].ids)


@pytest.mark.parametrize(
    ("label", "name"),
    [
        *((label, "car") for label in ("Car", "cars", "Passenger_Car", "vehicle.car", "sportsCar")),
        *(("hot dog", "hot dog"), ("Cyclist", "person"), ("orange", "orange fruit")),
        *((label, "unknown") for label in ("bus stop", "car wheel", "", "7")),
    ],
)
def test_a_labels_class_is_that_of_its_last_words(bundle, label, name):
    assert bundle.reader.class_of(label) == name


def test_a_label_that_is_not_valid_unicode_is_still_tracked(bundle):
    tracker = Tracker(["cars"], bundle=bundle, frame_size=SIZE)
    assert tracker.step(None, 0, Detections([[1, 1, 50, 50]], [0.9], ["\ud800"])).labels
