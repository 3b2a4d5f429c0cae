"""Teaches the head to read: to give a sentence's probability from the facts about a track."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import islice
from random import Random

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from saytrack.calib.similarity import f1
from saytrack.models.facts import FEATURES, MOTION, PLACE, SPARE
from saytrack.models.head import Evidence, MexHead, Prompts, Tracks
from saytrack.runtime.query import Query
from saytrack.train import grammar
from saytrack.train.fitting import Run, fast_products, fit
from saytrack.train.language import LanguageCache
from saytrack.train.lexicon import GROUPS
from saytrack.train.made_up import MadeUp, make_up

SENTENCES, STEPS, BATCH, LEARNING_RATE = 160_000, 9000, 96, 5e-3
DRILL_SENTENCES, DRILL_STEPS, DRILL_RATE = 80_000, 6000, 3e-3
EASY_SHARE = (
    0.15  # of the sentences with no relation, "not", "or" or trousers, which the drill keeps
)
PLAIN_SHARE = 0.1  # also said in the words that the runtime tries after a misreading
TRACKS_A_SENTENCE = 16
WORD_NOISE = 0.25  # so that a word's near synonyms are read as it is
READING_WEIGHT = 0.05


def class_tokens(head: MexHead, classes: np.ndarray, stand_ins: np.ndarray) -> Tensor:
    table = pad(head.class_tokens(), (0, 0, 0, 1))  # the last row is for NO_STAND_IN
    return table[torch.from_numpy(classes)] + table[torch.from_numpy(stand_ins)]


def _paired_logits(head: MexHead, made: MadeUp, prompts: Prompts, word_mask: Tensor) -> Tensor:
    """[S, K]: each sentence against its own tracks."""
    attributes, relations = (2 * torch.from_numpy(each).flatten(0, 1) - 1 for each in made[:2])
    motion = len(PLACE) + len(MOTION)
    parts = [pad(part, (0, SPARE)) for part in (attributes[:, :motion], attributes[:, motion:])]
    tracks = head.track_encoder.tokens(
        Evidence(torch.cat(parts, 1), relations),
        class_tokens(head, made.classes, made.stand_ins).flatten(0, 1),
        torch.zeros(head.config.measured_frame_tokens, FEATURES),
    )
    grouped = Tracks(*tracks[:2], *(each.unflatten(0, made.answers.shape) for each in tracks[2:]))
    shared: tuple[int | None, ...] = (None, None, *[0] * len(tracks[2:]))
    logits: Tensor = torch.vmap(head, in_dims=(Tracks._make(shared), 0, 0))(
        grouped, Prompts(*(each[:, None] for each in prompts)), word_mask[:, None]
    )
    return logits[..., 0].float()


class Matcher:
    """Made-up exercises on sentences whose meaning is known."""

    def __init__(
        self, head: MexHead, sentences: Mapping[str, Query], companions: float = 0
    ) -> None:
        self.head, self.sentences, self._companions = head, sentences, companions
        self.language = LanguageCache(head.config.language_model, sentences)
        self._columns = {name: column for column, name in enumerate(head.card["literals"])}

    def _asked(self, queries: Sequence[Query]) -> Tensor:
        table = np.zeros((len(queries), len(self._columns)), np.float32)
        for row, query in zip(table, queries, strict=True):
            row[[self._columns[name] for name in query.asked]] = 1
        return torch.from_numpy(table)

    def loss(self, random: Generator, count: int) -> Tensor:
        """Sentences of like length go together, since the cost of a step follows its longest."""
        pool = self.language.texts
        count = min(count, len(pool))
        start = np.clip(random.integers(1 - count, len(pool)), 0, len(pool) - count)
        texts = pool[start : start + count]
        queries = [self.sentences[text] for text in texts]
        made = make_up(random, queries, TRACKS_A_SENTENCE, self._companions)
        hidden, embeddings, word_mask = self.language(texts)
        hidden += WORD_NOISE * torch.randn_like(hidden)
        with fast_products():
            prompts = self.head.prompt_encoder(hidden, embeddings, word_mask)
            logits = _paired_logits(self.head, made, prompts, word_mask)
        reading = binary_cross_entropy_with_logits(
            prompts.asked.float(), self._asked(queries), reduction="sum"
        )
        answering = binary_cross_entropy_with_logits(logits, torch.from_numpy(made.answers))
        return answering + READING_WEIGHT * reading / count

    @torch.no_grad()
    def examine(self, random: Generator) -> dict[str, tuple[bool, Tensor, Tensor]]:
        """For each sentence: whether it is read rightly, its logits, and the right answers."""
        results: dict[str, tuple[bool, Tensor, Tensor]] = {}
        for start in range(0, len(self.language.texts), 128):
            texts = self.language.texts[start : start + 128]
            queries = [self.sentences[text] for text in texts]
            made, encoded = make_up(random, queries, 2 * TRACKS_A_SENTENCE), self.language(texts)
            prompts = self.head.prompt_encoder(*encoded)
            logits = _paired_logits(self.head, made, prompts, encoded[2])
            read = ((prompts.asked > 0) == self._asked(queries)).all(1).tolist()
            rows = zip(read, logits, torch.from_numpy(made.answers), strict=True)
            results.update(zip(texts, rows, strict=True))
        return results


def matching_parts(head: MexHead) -> nn.Module:
    """What `fit_matcher` trains."""
    parts = {
        "words": head.prompt_encoder,
        "facts": head.track_encoder.tokens,
        "scorer": head.scorer,
    }
    return nn.ModuleDict(parts | {"classes": nn.ParameterList([head.codes])})


def _scores(head: MexHead, sentences: Mapping[str, Query]) -> dict[str, float]:
    results = Matcher(head, sentences).examine(np.random.default_rng(0)).values()
    read, logits, answers = zip(*results, strict=True)
    found, wanted = torch.cat(logits), torch.cat(answers)
    clear = (wanted - 0.5).abs() > 0.3
    score = f1(found[clear] > 0, wanted[clear] > 0.5)
    return {"read rightly": round(float(np.mean(read)), 3), "F1": round(score, 3)}


def _is_hard(query: Query) -> bool:
    marks = ("partner ", "lower ", "not ")
    return query.has_choice or any(name.startswith(marks) for name in query.asked - {"not moving"})


def _teach(
    head: MexHead,
    run: Run,
    name: str,
    drawn: Iterable[tuple[str, Query]],
    steps: int,
    rate: float,
    companions: float = 0,
) -> None:
    @cache  # a finished stage draws and encodes nothing
    def matcher() -> Matcher:
        sentences = dict(drawn)
        plainly = islice(sentences.values(), round(PLAIN_SHARE * len(sentences)))
        return Matcher(head, sentences | {x.plain_sentence(GROUPS): x for x in plainly}, companions)

    fit(
        run, name, matching_parts(head), lambda x: matcher().loss(x, BATCH), run.scaled(steps), rate
    )


def fit_matcher(head: MexHead, run: Run) -> dict[str, dict[str, float]]:
    """All kinds of sentence, then a drill on the hard ones. Returns scores on made-up tracks."""
    count, chooser = run.scaled(SENTENCES), Random(run.seed)
    _teach(head, run, "reading", islice(grammar.sentences(run.seed), count), STEPS, LEARNING_RATE)
    drawn = grammar.sentences(run.seed + 2)
    hard = (each for each in drawn if _is_hard(each[1]) or chooser.random() < EASY_SHARE)
    drilled = islice(hard, run.scaled(DRILL_SENTENCES))
    _teach(head, run, "matcher", drilled, DRILL_STEPS, DRILL_RATE, companions=0.4)

    examined = {"new draws": dict(islice(grammar.sentences(run.seed + 3), count // 50 + 8))}
    for text, query, kind in islice(grammar.held_out_sentences(run.seed), count // 50 + 8):
        examined.setdefault(f"held-out {kind}s", {})[text] = query
    return {name: _scores(head, sentences) for name, sentences in examined.items()}
