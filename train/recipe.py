"""A whole training run: fit the head, then calibrate and measure it on what it has not seen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from saytrack.calib.similarity import f1, fit_constants
from saytrack.models.head import HeadConfig, MexHead
from saytrack.runtime.vocabulary import OBJECT
from saytrack.train.batches import knowable
from saytrack.train.corpus import Case, Corpus
from saytrack.train.facts import LABELS, UNKNOWN, kinds_in, truth
from saytrack.train.language import LanguageCache
from saytrack.train.trainer import Schedule, Trainer


def language_for(corpus: Corpus) -> LanguageCache:
    unseen = [text for cases in corpus.unseen.values() for _, texts in cases for text in texts]
    texts = [*LABELS, *corpus.generated, *corpus.written, *corpus.frequencies, *unseen]
    return LanguageCache(HeadConfig.language_model, texts)


@torch.no_grad()
def _answers(trainer: Trainer, cases: Sequence[Case]) -> Iterator[tuple[set[str], Tensor]]:
    """For each sentence: its kinds of word, and [logit, pseudo frequency, truth] by known pair."""
    for samples, sentences in cases:
        texts, queries = list(sentences), list(sentences.values())
        chunks = np.array_split(np.arange(len(samples.labels)), len(samples.labels) // 256 + 1)
        logits = torch.cat([trainer.forward(samples.take(rows), texts)[0] for rows in chunks])
        embeddings = trainer.language.embeddings(texts)
        frequencies = trainer.head.prompt_encoder.calibration.pseudo_frequency(embeddings)
        target = torch.from_numpy(truth(knowable(samples), queries))
        pairs = torch.stack([logits, frequencies.expand_as(logits), target])
        for column, query in enumerate(queries):
            yield kinds_in(query), pairs[:, target[:, column] != UNKNOWN, column]


def calibrate(trainer: Trainer) -> None:
    """Real and simulated pairs count together, so that the constants suit any sentence."""
    calibration, frequencies = trainer.head.prompt_encoder.calibration, trainer.corpus.frequencies
    calibration.embeddings[:] = trainer.language.embeddings(list(frequencies))
    calibration.frequencies[:] = torch.tensor(list(frequencies.values()))
    cases = [case for cases in trainer.corpus.unseen.values() for case in cases]
    logits, pseudo, target = torch.cat([pairs for _, pairs in _answers(trainer, cases)], 1)
    calibration.constants[:] = fit_constants(logits, pseudo, target)


def measure(trainer: Trainer, cases: Sequence[Case]) -> dict[str, float]:
    """F1 of single frames before smoothing, by what a sentence asks beside the class."""
    groups = defaultdict(list)
    for kinds, pairs in _answers(trainer, cases):
        asked = kinds - {OBJECT} or {"class"}
        groups[asked.pop() if len(asked) == 1 else "combined"].append(pairs)
    threshold = trainer.head.card["threshold"]
    pooled = {kind: torch.cat(parts, 1) for kind, parts in sorted(groups.items())}
    return {
        kind: round(f1(logits.sigmoid() >= threshold, target), 3)
        for kind, (logits, _, target) in pooled.items()
        if target.any()
    }


def train(corpus: Corpus, schedule: Schedule, output: Path) -> MexHead:
    torch.set_flush_denormal(True)  # sharp attention makes many, and they halve a CPU's speed
    trainer = Trainer(corpus, language_for(corpus), schedule)
    checkpoint = output.with_name(output.name + ".partial")
    trainer.fit(checkpoint)
    calibrate(trainer)
    scores = {name: measure(trainer, cases) for name, cases in corpus.unseen.items()}
    trainer.head.card["scores"] = scores
    trainer.head.save(checkpoint)
    checkpoint.replace(output)
    return trainer.head
