"""Refer-KITTI from pixels by kind of word: v1 and v2 on video 0003, and the people of 0017."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from bench.kinds import kinds_in
from bench.referring import perfect_pairs, pooled_hota
from bench.report import Findings, Row, Setup, Target
from saytrack import UnsupportedPrompt
from saytrack.train.evaluation import Answers, answer_task
from saytrack.train.facts import parse
from saytrack.train.refer_kitti import ReferKitti
from saytrack.train.referring_task import Question, Task, load_task

TARGET_HOTA, MOST_REFUSED, TARGET_SHARE = 55.0, 0.05, 0.5
VIDEOS = (("refer-kitti", "0003"), ("refer-kitti-v2", "0003"), ("refer-kitti-v2", "0017"))


def scores(
    task: Task, answers: Answers, questions: Iterable[Question]
) -> tuple[float, float, float]:
    """HOTA with the sentence ignored, of the answers, and of a perfect selection of the tracks."""
    task = replace(task, questions=list(questions))
    ignored = [(question.truth, answers.tracks) for question in task.questions]
    perfect = perfect_pairs(task, answers.tracks)
    return pooled_hota(ignored), pooled_hota(answers.pairs(task)), pooled_hota(perfect)


def by_kind(answered: Iterable[tuple[Task, Answers]], name: str) -> list[Row]:
    """An expression counts under each of its kinds."""
    pairs = defaultdict(list)
    for task, answers in answered:
        rows = zip(
            task.questions, answers.pairs(task), perfect_pairs(task, answers.tracks), strict=True
        )
        for question, ours, perfect in rows:
            kinds = ["all", "refused" if question.sentence in answers.refusals else "not refused"]
            with suppress(UnsupportedPrompt):
                kinds += kinds_in(parse(question.sentence))
            for kind in kinds:
                pairs[kind].append((ours, (question.truth, answers.tracks), perfect))
    columns = ("HOTA", "Sentence ignored", "Perfect selection")
    return [
        {"Set": name, "Kind of word": kind, "Expressions": str(len(each))}
        | {
            column: pooled_hota(list(x))
            for column, x in zip(columns, zip(*each, strict=True), strict=True)
        }
        for kind, each in sorted(pairs.items())
    ]


def free_wording(setup: Setup) -> Findings:
    rows, answered = [], []
    for folder, video in VIDEOS:
        task = load_task(ReferKitti(setup.data / folder), video)
        answered.append((task, answer_task(task, setup.bundle)))
        rows += by_kind(answered[-1:], f"{'v2' if folder.endswith('v2') else 'v1'}, {video}")

    task, answers = answered[1]
    hota = pooled_hota(answers.pairs(task))
    refused = sum(x.sentence in answers.refusals for x in task.questions) / len(task.questions)
    free = Target(
        "HOTA on video 0003, v2's free wording",
        f"{TARGET_HOTA:g}, with under {MOST_REFUSED:.0%} refused",
        f"{hota:.1f}, with {refused:.1%} refused",
        "",
        hota >= TARGET_HOTA and refused < MOST_REFUSED,
    )
    task, answers = answered[2]
    accepted = [each for each in task.questions if each.sentence not in answers.refusals]
    ignored, ours, perfect = scores(task, answers, accepted)
    share = (ours - ignored) / (perfect - ignored)
    people = Target(
        "Video 0017, expressions not refused: from sentence ignored to perfect selection",
        f"{TARGET_SHARE:.0%} of the way",
        f"{share:.0%} ({ignored:.1f}, {ours:.1f}, {perfect:.1f}; "
        f"{len(accepted)} of {len(task.questions)})",
        "",
        share >= TARGET_SHARE,
    )
    return Findings("Refer-KITTI from pixels, by kind of word", rows, [free, people])
