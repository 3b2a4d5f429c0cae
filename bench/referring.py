"""Accuracy on Refer-KITTI's video 0003 from pixels, beside the peers."""

from collections import defaultdict

from bench.peer_models import Detr, OwlVit, detect_video
from bench.peer_trackers import track_query
from bench.report import Findings, Row, Setup, Target
from saytrack.train.evaluation import answer_task, select_perfectly
from saytrack.train.metrics import Tracks, score
from saytrack.train.refer_kitti import ReferKitti
from saytrack.train.referring_task import Task, load_task

VIDEO = "0003"
TARGET_HOTA = 62.0
# The peers get their best threshold on the very video that is scored; saytrack keeps its default.
OWL_THRESHOLDS = (0.02, 0.025, 0.03, 0.04, 0.05)
DETR_THRESHOLDS = (0.9, 0.97)

SAYTRACK = "saytrack"
OWL = "OWL-ViT with the sentence as its query + ByteTrack"
DETR = "DETR + ByteTrack, every car, sentence ignored"
CEILING = "saytrack's tracks, perfectly selected (a ceiling)"


def from_pixels(setup: Setup) -> Findings:
    data = ReferKitti(setup.data / "refer-kitti")
    hota: dict[str, list[float]] = defaultdict(list)  # as it is, then mirrored
    notes: dict[str, list[str]] = defaultdict(list)
    for mirror in (False, True):
        task = load_task(data, VIDEO, mirror=mirror)
        answers = answer_task(task, setup.bundle)
        hota[SAYTRACK].append(pooled_hota(answers.pairs(task)))
        notes[SAYTRACK].append(f"{len(answers.refusals)} of {len(task.sentences)} refused")
        for peer, by_threshold in ((OWL, _sweep_owl(task)), (DETR, _sweep_detr(task))):
            best = max(by_threshold, key=by_threshold.__getitem__)
            hota[peer].append(by_threshold[best])
            notes[peer].append(f"threshold {best}")
        hota[CEILING].append(pooled_hota(perfect_pairs(task, answers.tracks)))

    rows: list[Row] = [
        {"System": name, "HOTA": plain, "Mirrored": mirrored, "Notes": "; ".join(notes[name])}
        for name, (plain, mirrored) in hota.items()
    ]
    target = Target(
        f"HOTA on video {VIDEO} from pixels, as it is and mirrored",
        f"{TARGET_HOTA:g}",
        "{:.1f} and {:.1f}".format(*hota[SAYTRACK]),
        "OWL-ViT + ByteTrack: {:.1f} and {:.1f}".format(*hota[OWL]),
        min(hota[SAYTRACK]) >= TARGET_HOTA,
    )
    title = f"Refer-KITTI video {VIDEO} from pixels, corrected ground truth"
    return Findings(title, rows, [target])


def _sweep_owl(task: Task) -> dict[float, float]:
    candidates = detect_video(OwlVit(task.sentences), task)
    return {
        threshold: pooled_hota(
            [
                (
                    each.truth,
                    track_query(candidates, task.sentences.index(each.sentence), threshold),
                )
                for each in task.questions
            ]
        )
        for threshold in OWL_THRESHOLDS
    }


def _sweep_detr(task: Task) -> dict[float, float]:
    candidates = detect_video(Detr(), task)
    cars = {threshold: track_query(candidates, 0, threshold) for threshold in DETR_THRESHOLDS}
    return {
        threshold: pooled_hota([(question.truth, tracks) for question in task.questions])
        for threshold, tracks in cars.items()
    }


def perfect_pairs(task: Task, tracks: Tracks) -> list[tuple[Tracks, Tracks]]:
    return [(each.truth, select_perfectly(each.truth, tracks)) for each in task.questions]


def pooled_hota(pairs: list[tuple[Tracks, Tracks]]) -> float:
    return score(pairs, hota_only=True)["HOTA"]
