"""Fit the paper's model, then calibrate and measure it on objects that it has not seen."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from saytrack.calib.similarity import f1, fit_constants
from saytrack.models.paper import (
    FUSIONS,
    IMAGE_ENCODER,
    TEXT_ENCODER,
    PaperConfig,
    PaperHead,
    focal_loss,
)
from saytrack.runtime.errors import Error
from saytrack.runtime.vocabulary import words_of
from saytrack.train.fitting import Run, fit, write_whole
from saytrack.train.paper.frozen import Frozen, digest
from saytrack.train.paper.tracklets import Rows, Tracklets, read_tracklets

STEPS, LEARNING_RATE = 4000, 1e-3
TRACKLETS, SENTENCES = 16, 32  # in a step, which scores every pair of them
HELD_OUT_SHARE = 0.2  # of the objects
TERMS = "those of its training data; Refer-KITTI's are non-commercial, CC BY-NC-SA 3.0"

Part = list[tuple[Tracklets, Rows]]  # some boxes of each video


def split_objects(videos: Sequence[Tracklets], seed: int) -> tuple[Part, Part]:
    """To train on, and to hold out. Boxes of one object are too alike to be on both sides."""
    objects = [(video.video, id) for video in videos for id in np.unique(video.ids)]
    if len(objects) < 2:
        raise Error("the paper's model needs two objects or more: some to learn, some to calibrate")
    order = np.random.default_rng(seed).permutation(len(objects))
    held_out = {objects[place] for place in order[: ceil(HELD_OUT_SHARE * len(objects))]}
    parts: tuple[Part, Part] = [], []
    for video in videos:
        is_held_out = np.array([(video.video, id) in held_out for id in video.ids])
        for part, chosen in zip(parts, (~is_held_out, is_held_out), strict=True):
            if chosen.any():
                part.append((video, np.flatnonzero(chosen)))
    return parts


def _referred_boxes(part: Part) -> Counter[str]:
    counts: Counter[str] = Counter()
    for video, rows in part:
        for sentence, count in zip(video.sentences, video.truth[rows].sum(0), strict=True):
            counts[sentence] += int(count)
    return counts


def _logits(
    head: PaperHead, frozen: Frozen, video: Tracklets, rows: Rows, sentences: Sequence[str]
) -> Tensor:
    moments = (
        head.view_encoder(*frozen.pixels(video, each)) for each in (rows, video.earlier[rows])
    )
    logits: Tensor = head(*moments, head.prompt_encoder(*frozen.text(sentences)))
    return logits


def _pairs(head: PaperHead, frozen: Frozen, part: Part) -> Iterator[Tensor]:
    """[logit, pseudo frequency, truth] for each box with each sentence of its video."""
    calibration = head.prompt_encoder.calibration
    for video, rows in part:
        pseudo = calibration.pseudo_frequency(frozen.text(video.sentences)[2])
        for some in np.array_split(rows, ceil(len(rows) / 64)):
            logits = _logits(head, frozen, video, some, video.sentences)
            truth = torch.from_numpy(video.truth[some]).float()
            yield torch.stack([logits, pseudo.expand_as(logits), truth]).flatten(1)


def average_precision(scores: Tensor, truth: Tensor) -> float:
    """Equal scores are accepted together."""
    _, level, sizes = (-scores).unique(return_inverse=True, return_counts=True)
    hits = level.bincount(truth)
    return float((hits * hits.cumsum(0) / sizes.cumsum(0)).sum() / truth.sum().clamp(min=1))


@torch.no_grad()
def _calibrate(
    head: PaperHead, frozen: Frozen, counts: Counter[str], held_out: Part
) -> dict[str, float]:
    calibration = head.prompt_encoder.calibration
    calibration.embeddings[:] = frozen.text(list(counts))[2]
    calibration.frequencies[:] = torch.tensor(list(counts.values())) / counts.total()
    logits, pseudo, truth = torch.cat(list(_pairs(head, frozen, held_out)), 1)
    a, b = calibration.constants[:] = fit_constants(logits, pseudo, truth)
    scores = {
        "share of pairs that match": float(truth.mean()),
        "average precision": average_precision(logits, truth),
        "average precision of the sentence's frequency alone": average_precision(pseudo, truth),
        "F1": f1(logits >= 0, truth),
        "F1 with the calibration, which is fitted on these pairs": f1(
            logits + a * pseudo + b >= 0, truth
        ),
    }
    return {name: round(value, 3) for name, value in scores.items()}


def train_paper(
    data: Path,
    output: Path,
    run: Run,
    *,
    image_encoder: str | None = None,
    text_encoder: str | None = None,
    fusion: str = "mex",
    fps: float | None = None,
) -> dict[str, float]:
    """Write the weights to `output`, and return the scores of the held-out objects."""
    if fusion not in FUSIONS:
        raise Error(f"the fusion is {' or '.join(FUSIONS)}, not {fusion!r}")
    if run.commercial:
        raise Error("the paper's model learns from the given data alone, so it takes their terms")
    image_name, text_name = (  # a build may start in another folder
        str(Path(name).resolve()) if Path(name).is_dir() else name
        for name in (image_encoder or IMAGE_ENCODER, text_encoder or TEXT_ENCODER)
    )
    videos = read_tracklets(data, fps)
    training, held_out = split_objects(videos, run.seed)
    counts = _referred_boxes(training)
    if not counts.total():
        raise Error(f"no sentence in {data} refers to an object that is trained on")
    frozen = Frozen(videos, run.folder, image_name, text_name)

    widths = frozen.image_width, frozen.text_width
    config = PaperConfig(image_name, text_name, *widths, fusion, calibration_sentences=len(counts))
    card = {
        "terms": TERMS,
        "threshold": 0.5,  # the paper's score of 0
        "vocabulary": sorted({word for sentence in counts for word in words_of(sentence)}),
        "examples": [sentence for sentence, _ in counts.most_common(3)],
        "videos": [video.video for video in videos],
    }
    torch.manual_seed(run.seed)
    head = PaperHead(config, card)
    sizes = np.array([len(rows) for _, rows in training])

    def loss(random: Generator) -> Tensor:
        """One video a step, since a sentence is labelled only in its own."""
        video, all_rows = training[random.choice(len(training), p=sizes / sizes.sum())]
        rows = random.choice(all_rows, TRACKLETS)
        columns = random.permutation(len(video.sentences))[:SENTENCES]
        logits = _logits(head, frozen, video, rows, [video.sentences[each] for each in columns])
        return focal_loss(logits, torch.from_numpy(video.truth[np.ix_(rows, columns)]).float())

    steps = run.scaled(STEPS)
    key = digest(frozen.key, run.seed, steps, [video.truth.tobytes() for video in videos])
    fit(run, f"paper-{fusion}-{key}", head, loss, steps, LEARNING_RATE)
    head.card["scores"] = scores = _calibrate(head, frozen, counts, held_out)
    write_whole(output, head.save)
    return scores
