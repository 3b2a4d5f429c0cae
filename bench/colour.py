"""Naming the colour of real vehicles and clothes that training never saw.

Each labelled picture is one frame, with its labelled boxes as the detections. An object's answer is
the highest-scoring of seven sentences.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from bench.report import Findings, Row, Setup, Target
from saytrack import Detections, Tracker
from saytrack.runtime.video import read_image
from saytrack.train.colour.pictures import read_labels
from saytrack.train.colour.scoring import SEVEN

LABELS = Path(__file__).with_name("colour_labels.json")
TARGET_PERCENT = 85
VEHICLES, UPPER, LOWER = "Cars, trucks and buses", "Upper clothing", "Lower clothing"
SENTENCES = {"car": "{} cars", "truck": "{} trucks", "bus": "{} buses"}
SENTENCES |= {UPPER: "people in a {} shirt", LOWER: "people in {} trousers"}


class Answer(NamedTuple):
    group: str
    truth: str
    named: str


def name_colours(setup: Setup, labels: Path) -> Iterator[Answer]:
    sentences = [wording.format(colour) for wording in SENTENCES.values() for colour in SEVEN]
    with Tracker(sentences, bundle=setup.bundle) as tracker:
        for picture, rows in read_labels(labels).items():
            _, bodies, boxes, *_ = zip(*rows, strict=True)
            seen = Detections(boxes, [1] * len(rows), bodies, range(len(rows)))
            tracker.reset()
            for track in tracker.step(read_image(setup.data / picture), 0, seen).tracks:
                row = rows[track.id]
                asked = [(VEHICLES, row.body, row.colour)]
                if row.body == "person":
                    asked = [(UPPER, UPPER, row.colour), (LOWER, LOWER, row.lower_colour)]
                for group, subject, truth in asked:
                    if truth in SEVEN:
                        scores = [
                            track.scores[SENTENCES[subject].format(each)] or 0 for each in SEVEN
                        ]
                        yield Answer(group, truth, SEVEN[scores.index(max(scores))])


def _percent_right(answers: list[Answer]) -> float:
    return 100 * mean(each.named == each.truth for each in answers)


def summarise(name: str, answers: list[Answer]) -> Row:
    """Balanced accuracy gives each colour that occurs the same weight."""
    by_colour = [[each for each in answers if each.truth == colour] for colour in SEVEN]
    return {
        "What": name,
        "Labels": len(answers),
        "Accuracy, %": _percent_right(answers),
        "Balanced accuracy, %": mean(_percent_right(each) for each in by_colour if each),
    }


def real_colours(setup: Setup) -> Findings:
    answers = list(name_colours(setup, LABELS))
    rows = [
        summarise(group, [each for each in answers if each.group == group])
        for group in (VEHICLES, UPPER, LOWER)
    ]
    percent = _percent_right(answers)
    commonest = max(SEVEN, key=[each.truth for each in answers].count)
    guesses = [each._replace(named=commonest) for each in answers]
    target = Target(
        "Colour of real cars and clothes kept out of training (seven colours)",
        f"{TARGET_PERCENT}%",
        f"{percent:.1f}%",
        f"always {commonest}: {_percent_right(guesses):.1f}%",
        percent >= TARGET_PERCENT,
    )
    title = "Colours in real pictures, model-labelled"
    return Findings(title, [*rows, summarise("All", answers)], [target])
