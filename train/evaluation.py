"""Runs the tracker over benchmark videos and scores its answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from saytrack import Bundle, Detections, Error, Result, Tracker, UnsupportedPrompt
from saytrack.runtime.native.binding import MAX_PROMPTS
from saytrack.train.metrics import NOTHING, Boxes, Ids, Tracks, count, match, pool
from saytrack.train.mot_challenge import MotSequence, read_tracks
from saytrack.train.referring_task import LabelledTracks, Task


@dataclass(frozen=True)
class Answers:
    """What the tracker said about one video."""

    tracks: Tracks  # all of them, whatever the sentence
    matches: dict[str, Tracks]  # by sentence
    refusals: dict[str, str]  # the reason, by sentence

    def pairs(self, task: Task) -> list[tuple[Tracks, Tracks]]:
        """Ground truth and answer for each question. A refusal misses every object."""
        return [(each.truth, self.matches.get(each.sentence, {})) for each in task.questions]


def answer_task(task: Task, bundle: Bundle, supplied: LabelledTracks | None = None) -> Answers:
    """Ask every sentence of a video: from its pixels, or from the `supplied` boxes alone."""
    refusals = find_refusals(task.sentences, bundle, has_pixels=supplied is None)
    sentences = [sentence for sentence in task.sentences if sentence not in refusals]
    answers = Answers({}, {sentence: {} for sentence in sentences}, refusals)
    for start in range(0, max(len(sentences), 1), MAX_PROMPTS):
        prompts = sentences[start : start + MAX_PROMPTS]
        images = task.images() if supplied is None else repeat(None, task.frame_count)
        progress = tqdm(images, task.video, task.frame_count, leave=False, disable=None)
        with Tracker(prompts, bundle=bundle, frame_size=task.frame_size) as tracker:
            for frame, image in enumerate(progress):
                detections = None if supplied is None else _as_detections(supplied, frame)
                result = tracker.step(image, frame / task.frame_rate, detections=detections)
                ids, boxes = answers.tracks[frame] = tracks_of(result)
                for sentence, chosen in zip(prompts, result.matches.T, strict=True):
                    if chosen.any():
                        answers.matches[sentence][frame] = ids[chosen], boxes[chosen]
    return answers


def find_refusals(sentences: Iterable[str], bundle: Bundle, *, has_pixels: bool) -> dict[str, str]:
    """The sentences that cannot be answered, each with the reason."""
    refusals = {}
    with Tracker(bundle=bundle) as tracker:
        for sentence in sentences:
            try:
                if "colour" in tracker.needs(sentence) and not has_pixels:
                    refusals[sentence] = "colour cannot be judged from boxes alone"
            except UnsupportedPrompt as refusal:
                refusals[sentence] = str(refusal)
    return refusals


def select_perfectly(truth: Tracks, tracks: Tracks) -> Tracks:
    """The tracks that lie on a referred object: what a faultless judge of sentences would keep."""
    selected = {}
    for frame, (_, referred) in truth.items():
        ids, boxes = tracks.get(frame, NOTHING)
        _, kept = match(referred, boxes)
        selected[frame] = ids[kept], boxes[kept]
    return selected


def report_referring(answered: Sequence[tuple[Task, Answers]]) -> dict[str, Any]:
    """Scores of all expressions pooled, of each video, and of each expression."""
    everything, videos, expressions = [], {}, {}
    for task, answers in answered:
        counts = [count(*pair) for pair in answers.pairs(task)]
        reasons = [answers.refusals.get(question.sentence) for question in task.questions]
        for question, counted, reason in zip(task.questions, counts, reasons, strict=True):
            row = {"sentence": question.sentence, "refusal": reason, **pool([counted])}
            expressions[f"{task.video}+{question.name}"] = row
        refused = sum(reason is not None for reason in reasons)
        videos[task.video] = {"expressions": len(counts), "refused": refused, **pool(counts)}
        everything += counts
    refused = sum(row["refusal"] is not None for row in expressions.values())
    combined = {"expressions": len(everything), "refused": refused, **pool(everything)}
    return {"combined": combined, "videos": videos, "expressions": expressions}


def sequence_detections(sequence: MotSequence) -> list[Detections]:
    """The tracker's input for each of the sequence's frames."""
    found = sequence.detections().values()
    try:
        return [Detections(boxes, scores, ["person"] * len(boxes)) for boxes, scores in found]
    except Error as error:
        raise Error(f"the detections of {sequence.folder}: {error}") from error


def track_sequence(sequence: MotSequence) -> Tracks:
    """Associate a sequence's own detections, with no sentences and no pixels."""
    tracks = {}
    with Tracker(frame_size=sequence.frame_size) as tracker:
        for frame, detections in zip(sequence.frames, sequence_detections(sequence), strict=True):
            result = tracker.step(None, frame / sequence.frame_rate, detections=detections)
            tracks[frame] = tracks_of(result)
    return tracks


def read_results(sequence: MotSequence, folder: Path) -> Tracks:
    """Any tracker's result file for the sequence, with frames numbered as in its ground truth."""
    path = folder / f"{sequence.name}.txt"
    tracks = read_tracks(path)
    if tracks and (min(tracks) < 0 or tracks.keys().isdisjoint(sequence.frames)):
        raise Error(
            f"{path} has frames {min(tracks) + 1} to {max(tracks) + 1}, but frames "
            f"{sequence.frames.start + 1} to {sequence.frames.stop} are scored"
        )
    return tracks


def report_tracking(tracked: Iterable[tuple[MotSequence, Tracks]]) -> dict[str, Any]:
    """Scores of all sequences pooled, and of each."""
    counts = {sequence.name: count(*sequence.pair(tracks)) for sequence, tracks in tracked}
    sequences = {name: pool([each]) for name, each in counts.items()}
    return {"combined": pool(list(counts.values())), "sequences": sequences}


def tracks_of(result: Result) -> tuple[Ids, Boxes]:
    return result.ids.astype(np.int64), result.boxes.astype(np.float64)


def _as_detections(supplied: LabelledTracks, frame: int) -> Detections:
    ids, boxes = supplied.tracks.get(frame, NOTHING)
    return Detections(boxes, np.ones(len(ids)), [supplied.labels[each] for each in ids], ids)
