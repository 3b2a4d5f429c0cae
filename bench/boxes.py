"""Refer-KITTI's official test split from NeuralSORT's boxes alone, also from other cameras."""

from dataclasses import replace

from bench.free_wording import by_kind
from bench.referring import pooled_hota
from bench.report import Findings, Row, Setup, Target
from saytrack.train.evaluation import Answers, answer_task
from saytrack.train.metrics import Tracks
from saytrack.train.refer_kitti import TEST_VIDEOS, ReferKitti
from saytrack.train.referring_task import LabelledTracks, Task, load_task

TARGET_HOTA, MOST_LOST = 54.0, 3.0
LEGACY = "legacy"
CASES = {  # ground truth; every how many frames; the image's scale
    LEGACY: (LEGACY, 1, 1.0),
    "corrected": ("corrected", 1, 1.0),
    "legacy, every second frame": (LEGACY, 2, 1.0),
    "legacy, half the size": (LEGACY, 1, 0.5),
}


def degraded(
    task: Task, supplied: LabelledTracks, every: int, scale: float
) -> tuple[Task, LabelledTracks]:
    """Dropped frames are neither seen nor scored."""

    def thinned(tracks: Tracks) -> Tracks:
        kept = (item for item in tracks.items() if item[0] % every == 0)
        return {frame // every: (ids, boxes * scale) for frame, (ids, boxes) in kept}

    width, height = (round(side * scale) for side in task.frame_size)
    task = replace(
        task,
        frame_size=(width, height),
        frame_count=-(-task.frame_count // every),
        frame_rate=task.frame_rate / every,
        questions=[replace(each, truth=thinned(each.truth)) for each in task.questions],
    )
    return task, replace(supplied, tracks=thinned(supplied.tracks))


def from_boxes(setup: Setup) -> Findings:
    data = ReferKitti(setup.data / "refer-kitti")
    rows: list[Row] = []
    hota = {}
    for name, (convention, every, scale) in CASES.items():
        answered: list[tuple[Task, Answers]] = []
        for video in TEST_VIDEOS:
            task = load_task(data, video, convention=convention, no_appearance=True)
            task, supplied = degraded(
                task, task.read_tracks(data.root / "NeuralSORT"), every, scale
            )
            answered.append((task, answer_task(task, setup.bundle, supplied)))
        hota[name] = pooled_hota([pair for task, each in answered for pair in each.pairs(task)])
        rows += [
            row for row in by_kind(answered, name) if name == LEGACY or row["Kind of word"] == "all"
        ]
    _, _, dropped, halved = hota.values()
    targets = [
        Target(
            "HOTA on the test split's 72 no-appearance expressions, boxes only, legacy",
            f"{TARGET_HOTA:g}",
            f"{hota[LEGACY]:.1f}",
            "",
            hota[LEGACY] >= TARGET_HOTA,
        ),
        Target(
            "The same with every second frame dropped, and at half the size",
            f"within {MOST_LOST:g} points",
            f"{dropped:.1f} and {halved:.1f}",
            "",
            hota[LEGACY] - min(dropped, halved) <= MOST_LOST,
        ),
    ]
    return Findings(
        "Refer-KITTI test split, no-appearance subset, NeuralSORT's boxes", rows, targets
    )
