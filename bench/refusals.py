"""How many sentences the bundle refuses, of those that it should and those that it should not."""

import re
from configparser import ConfigParser
from pathlib import Path

from bench.report import Findings, Row, Setup, Target
from saytrack.train.evaluation import find_refusals
from saytrack.train.refer_kitti import TEST_VIDEOS, VALIDATION_VIDEOS, ReferKitti

TARGET_REFUSED = 95  # of 100
_ABOUT_VEHICLES = re.compile(r"\b(cars|autos|vehicles)\b")


def listed_sentences() -> dict[str, list[str]]:
    parser = ConfigParser(interpolation=None)
    parser.read(Path(__file__).with_suffix(".ini"), encoding="utf-8")
    return {name: lines.strip().splitlines() for name, lines in parser["sentences"].items()}


def vehicle_expressions(root: Path) -> list[tuple[str, str]]:
    """Each expression about vehicles in the training videos: its wording, and its raw sentence."""
    data = ReferKitti(root)
    return [
        (each.sentence, each.raw_sentence)
        for video in data.videos
        if video not in (*TEST_VIDEOS, *VALIDATION_VIDEOS)
        for each in data.expressions(video)
        if _ABOUT_VEHICLES.search(each.raw_sentence)
    ]


def refusals(setup: Setup) -> Findings:
    listed = listed_sentences()
    sets = {
        "About what it cannot see, developed on": listed["unseen"],
        "About what it cannot see, fresh": listed["fresh unseen"],
        "About what it can see, developed on": listed["seen"],
        "Refer-KITTI v2 about vehicles, training videos": [
            wording for wording, _ in vehicle_expressions(setup.data / "refer-kitti-v2")
        ],
    }
    refused = find_refusals(set().union(*sets.values()), setup.bundle, has_pixels=True)
    rows: list[Row] = []
    for name, sentences in sets.items():
        count = sum(sentence in refused for sentence in sentences)
        share = 100 * count / len(sentences)
        rows.append({"Sentences": name, "Count": len(sentences), "Refused": count, "%": share})
    fresh = sum(sentence in refused for sentence in listed["fresh unseen"])
    target = Target(
        "100 sentences about things that the bundle cannot see",
        f"{TARGET_REFUSED} refused",
        f"{fresh} refused",
        "",
        fresh >= TARGET_REFUSED,
    )
    return Findings("Refusals", rows, [target])
