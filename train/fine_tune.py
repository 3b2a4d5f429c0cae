"""Fine-tunes a whole head on a user's videos and sentences, while it practises what it knew."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import mse_loss

from saytrack.calib.similarity import f1
from saytrack.models.facts import ATTRIBUTES, MOTION, PLACE, SPARE
from saytrack.models.head import MexHead
from saytrack.runtime.errors import Error
from saytrack.runtime.labels import UNKNOWN_CLASS, LabelTable, class_of
from saytrack.runtime.vocabulary import Reading, Vocabulary, with_sentences
from saytrack.train import grammar
from saytrack.train.card import CLASS_ROWS
from saytrack.train.facts import UNKNOWN, known_loss
from saytrack.train.fitting import Run, fit
from saytrack.train.language import LanguageCache
from saytrack.train.matcher import Matcher, class_tokens
from saytrack.train.own_data import CLASS_NAMES, Recording, class_names, object_labels, record
from saytrack.train.refer_kitti import ReferKitti
from saytrack.train.track_facts import NO_STAND_IN

STEPS, LEARNING_RATE = 1500, 1e-3
ROWS, SENTENCES = 96, 16  # of the user's, in a step
PRACTICE_POOL, PRACTICE_SENTENCES = 20_000, 32
STEADINESS = 0.3  # how firmly the named facts are held to what they were
_NAMED = np.delete(np.arange(len(ATTRIBUTES) + SPARE), np.arange(SPARE) + len(PLACE) + len(MOTION))


class Lesson(NamedTuple):
    recording: Recording
    texts: list[list[str]]  # of each sentence, for each numbering of the user's classes
    truth: Tensor  # [rows, sentences]: 1, 0 or UNKNOWN


class Tuner:
    """Of the `videos`, those that are not `held_out` may teach the head their words."""

    def __init__(
        self,
        head: MexHead,
        data: ReferKitti,
        videos: Sequence[str],
        held_out: Collection[str],
        run: Run,
    ) -> None:
        self.head, card, table = head, head.card, LabelTable()
        if card["classes"] != CLASS_ROWS:
            raise Error("these weights were trained with another lexicon")
        vocabulary, random = Vocabulary(card["vocabulary"]), np.random.default_rng(run.seed)
        own = [name for name in class_names(data) if name not in card["groups"]]
        if len(own) > (most := len(vocabulary.stand_ins)):
            raise Error(f"{CLASS_NAMES} names more than {most} classes beyond COCO's")
        recordings = [
            record(
                data, video, object_labels(data, video, vocabulary, card["groups"]), table, random
            )
            for video in videos
        ]
        # A tracker numbers own labels as its sentences name them, so each must meet every number.
        self._numberings = [
            {name: (place + shift) % len(own) for place, name in enumerate(own)}
            for shift in range(max(len(own), 1))
        ]
        rows = [CLASS_ROWS.index(name) for name in vocabulary.stand_ins]
        self._stand_ins = np.array(
            [
                [rows[each[x]] if x in each else NO_STAND_IN for x in table.names]
                for each in self._numberings
            ]
        )
        self._classes = np.array(
            [CLASS_ROWS.index(class_of(x, card["label_classes"])) for x in table.names]
        )
        self._named = np.array([name != UNKNOWN_CLASS for name in table.names])

        taught = [each for each in recordings if each.video not in held_out]
        sentences = [expression.sentence for each in taught for expression in each.expressions]
        card["vocabulary"] = with_sentences(card["vocabulary"], sentences, own)
        if any(each.evidence["colour"].any() for each in taught):
            card["learned_needs"] = ["colour", "motion"]
        self._vocabulary = Vocabulary(card["vocabulary"])
        self.lessons = {each.video: self._lesson(each) for each in recordings}
        texts = (text for each in self.lessons.values() for texts in each.texts for text in texts)
        self._language = LanguageCache(head.config.language_model, texts)
        if too_long := {x[0] for each in self.lessons.values() for x in each.texts} - {
            *self._language.texts
        }:
            raise Error(f"{min(too_long)!r} is too long: use at most about 20 words")
        self._before = deepcopy(head.track_encoder).requires_grad_(False)

    def _lesson(self, recording: Recording) -> Lesson:
        texts, columns = [], []
        for expression, referred in zip(recording.expressions, recording.referred.T, strict=True):
            attempts = (self._vocabulary.attempt(expression.sentence, x) for x in self._numberings)
            if not (readings := [each for each in attempts if each]):
                continue  # a held-out video's own new words
            known = self._named[recording.labels[:, 0]] | referred
            for need in self._needs(readings[0]):
                known &= recording.evidence[need]
            if readings[0].query and readings[0].query.rank:
                known &= referred  # the others may fit the sentence, and only be outranked
            if known.any():
                texts.append([reading.text for reading in readings])
                columns.append(np.where(known, referred, UNKNOWN).astype(np.float16))
        truth = np.array(columns, np.float16).reshape(len(columns), len(recording.labels)).T
        return Lesson(recording, texts, torch.from_numpy(truth))

    def _needs(self, reading: Reading) -> list[str]:
        if reading.query is None:
            return ["motion"]
        facts = {fact for fact, _ in reading.query.literals}
        return [need for need, names in self.head.card["needed_by"].items() if facts & set(names)]

    def _tokens(self, lesson: Lesson, rows: np.ndarray, numbering: int) -> tuple[Tensor, ...]:
        recording = lesson.recording
        labels = recording.labels[rows]
        return (
            torch.from_numpy(recording.track_features[rows]).float(),
            class_tokens(self.head, self._classes[labels], self._stand_ins[numbering][labels]),
            torch.from_numpy(recording.frame_features[rows]).float(),
        )

    def _logits(self, tokens: Sequence[Tensor], texts: Sequence[str]) -> Tensor:
        encoded = self._language(texts)
        prompts = self.head.prompt_encoder(*encoded)
        logits: Tensor = self.head(self.head.track_encoder(*tokens), prompts, encoded[2])
        return logits

    def loss(self, random: Generator, lesson: Lesson) -> Tensor:
        rows = random.integers(len(lesson.truth), size=ROWS)
        columns = random.permutation(len(lesson.texts))[:SENTENCES]
        numbering = int(random.integers(len(self._numberings)))
        tokens = self._tokens(lesson, rows, numbering)
        logits = self._logits(tokens, [lesson.texts[column][numbering] for column in columns])
        # Also as other classes, which the user's videos may lack.
        others = self.head.class_tokens()[torch.randint(8, tokens[1].shape[:2])]
        classes = torch.where(torch.rand(ROWS, 1, 1) < 0.5, others, tokens[1]).detach()
        now, before = (
            x.evidence(tokens[0], classes) for x in (self.head.track_encoder, self._before)
        )
        drift = mse_loss(now.attributes[:, _NAMED], before.attributes[:, _NAMED])
        drift += mse_loss(now.relations, before.relations)
        return known_loss(logits, lesson.truth[rows][:, columns].float()) + STEADINESS * drift

    @torch.no_grad()
    def score(self, videos: Collection[str]) -> float:
        """F1 of single frames, on an even sample of each video's rows."""
        matches, truths = [torch.zeros(0)], [torch.zeros(0)]
        for lesson in (self.lessons[video] for video in videos if self.lessons[video].texts):
            rows = np.unique(np.linspace(0, len(lesson.truth) - 1, 500, dtype=int))
            tokens, truth = self._tokens(lesson, rows, 0), lesson.truth[rows].float()
            parts = (
                lesson.texts[at : at + SENTENCES] for at in range(0, len(lesson.texts), SENTENCES)
            )
            logits = torch.cat([self._logits(tokens, [x[0] for x in part]) for part in parts], 1)
            matches.append((logits.sigmoid() >= self.head.card["threshold"])[truth != UNKNOWN])
            truths.append(truth[truth != UNKNOWN])
        return round(f1(torch.cat(matches), torch.cat(truths)), 3)


def fine_tune(head: MexHead, data: ReferKitti, held_out: Collection[str], run: Run) -> None:
    """Changes the head and its card. The videos of `seqmap.txt`, a test split, stay unread."""
    if unknown := set(held_out) - set(data.videos):
        raise Error(f"{data.root} has no video {min(unknown)}")
    tested = {video for video, _ in data.listed()} - set(held_out)
    videos = [video for video in data.videos if video not in tested]
    if not set(videos) - set(held_out):
        raise Error(f"every video of {data.root} is held out, or listed in seqmap.txt")
    tuner = Tuner(head, data, videos, held_out, run)
    lessons = [x for video, x in tuner.lessons.items() if video not in held_out and x.texts]
    if not any((lesson.truth == 1).any() for lesson in lessons):
        raise Error(f"no expression in {data.root} lists an object that it can be judged on")
    shares = np.sqrt([lesson.truth.numel() for lesson in lessons])
    pool = islice(grammar.sentences(run.seed), max(run.scaled(PRACTICE_POOL), PRACTICE_SENTENCES))
    matcher = Matcher(head, dict(pool))

    def loss(random: Generator) -> Tensor:
        lesson = lessons[random.choice(len(lessons), p=shares / shares.sum())]
        return tuner.loss(random, lesson) + matcher.loss(random, PRACTICE_SENTENCES)

    parts = {"trained on": [x.recording.video for x in lessons], "held out": held_out}
    before = {name: tuner.score(each) for name, each in parts.items() if each}
    fit(run, "fine-tuning", head, loss, run.scaled(STEPS), LEARNING_RATE, weight_decay=0)
    head.card["scores"] = {
        f"F1 of the videos {name}": {"before": score, "after": tuner.score(parts[name])}
        for name, score in before.items()
    }
    head.card["terms"] += f"; fine-tuned on {data.root.resolve().name}, whose terms also apply"
