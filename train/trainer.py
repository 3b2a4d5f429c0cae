"""Fits the `road` head to (track, sentence) pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from tqdm import trange

from saytrack.models.head import NEEDS, HeadConfig, MexHead, Prompts, Tracks, masked_mean
from saytrack.runtime.engines import Floats
from saytrack.train.batches import dress, knowable
from saytrack.train.corpus import Corpus
from saytrack.train.facts import FACTS, LABELS, UNKNOWN, Query, kinds_in, literals, truth
from saytrack.train.language import LanguageCache
from saytrack.train.lexicon import KINDS, MOTION_KINDS
from saytrack.train.recording import Samples, concatenate

TERMS = "non-commercial, CC BY-NC-SA 3.0: trained on Refer-KITTI, which is built on KITTI"
NEEDED_BY = {"colour": {"colour"}, "motion": set(MOTION_KINDS)}
CHECKPOINT_STEPS = 1000


@dataclass(frozen=True)
class Schedule:
    steps: int = 16000
    real_tracks: int = 48
    simulated_tracks: int = 144
    sentences: int = 32
    written_share: float = 0.15  # of the sentences; the rest come from the grammar
    learning_rate: float = 4e-3
    warm_up_steps: int = 300
    seed: int = 0


def needs_of(queries: Sequence[Query]) -> Floats:
    rows = [[bool(kinds_in(query) & NEEDED_BY[need]) for need in NEEDS] for query in queries]
    return np.array(rows, np.float32)


def known_loss(logits: Tensor, facts: Floats) -> Tensor:
    target = torch.from_numpy(facts)
    return binary_cross_entropy_with_logits(logits, target, (target != UNKNOWN).float())


def make_optimisers(parameters: Sequence[nn.Parameter]) -> list[torch.optim.Optimizer]:
    """Muon for the weight matrices: in the same time it ends with a third less loss than AdamW."""
    matrices = [each for each in parameters if each.ndim == 2 and min(each.shape) > 8]
    others = [each for each in parameters if not any(each is matrix for matrix in matrices)]
    return [
        torch.optim.Muon(matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0, betas=(0.9, 0.98), fused=True),
    ]


class Trainer:
    def __init__(self, corpus: Corpus, language: LanguageCache, schedule: Schedule) -> None:
        self.corpus, self.language, self.schedule = corpus, language, schedule
        self._labels = masked_mean(*language(LABELS))
        torch.manual_seed(schedule.seed)
        config = HeadConfig(calibration_sentences=len(corpus.frequencies))
        self.head = MexHead(config, {"terms": TERMS, "vocabulary": KINDS, "threshold": 0.5})
        # Read-outs of each encoder, for training alone. A pair's label says little about which word
        # or token mattered; these tell the encoders directly, and leave the matching to MEX.
        self._track_probe = nn.Linear(config.width, len(FACTS))
        self._sentence_probe = nn.Linear(config.width, 2 * len(FACTS))

    def forward(self, samples: Samples, texts: Sequence[str]) -> tuple[Tensor, Tracks, Prompts]:
        hidden, word_mask = self.language(texts)
        prompts = self.head.prompt_encoder(hidden, word_mask)
        classes = self.head.prompt_encoder.project(self._labels[samples.labels])
        features, frames = map(torch.from_numpy, (samples.track_features, samples.frame_features))
        tracks = self.head.track_encoder(features, classes, frames)
        return self.head(tracks, prompts, word_mask), tracks, prompts

    def _sentence_batches(self, random: Generator) -> Iterator[list[str]]:
        """Sentences of like length go together, since the cost of a step follows its longest."""
        pools = [list(self.corpus.generated), list(self.corpus.written)]
        size, parts = self.schedule.sentences, 3
        while True:
            written = random.random(parts * size) < self.schedule.written_share
            sources = (pools[int(each)] for each in written)
            drawn = [pool[random.integers(len(pool))] for pool in sources]
            drawn.sort(key=self.language.length)
            yield from (drawn[part * size :][:size] for part in random.permutation(parts))

    def _loss(self, random: Generator, texts: Sequence[str]) -> Tensor:
        corpus, schedule = self.corpus, self.schedule
        queries = [corpus.generated.get(text) or corpus.written[text] for text in texts]
        real = corpus.real.draw(random, schedule.real_tracks)
        simulated = corpus.simulated.draw(random, schedule.simulated_tracks)
        samples = dress(random, concatenate([real, simulated]), corpus.colours, queries)
        logits, tracks, prompts = self.forward(samples, texts)
        facts = knowable(samples)
        return (
            known_loss(logits, truth(facts, queries))
            + known_loss(self._track_probe(tracks.summaries), facts)
            + known_loss(16 * self._sentence_probe(prompts.sentences), literals(queries))
            + 0.2 * known_loss(prompts.needs, needs_of(queries))
        )

    def fit(self, checkpoint: Path) -> None:
        schedule = self.schedule
        random = np.random.default_rng(schedule.seed)
        trained = nn.ModuleList([self.head, self._track_probe, self._sentence_probe])
        optimisers = make_optimisers(list(trained.parameters()))
        batches, smoothed = self._sentence_batches(random), 0.0
        for step in (progress := trange(schedule.steps, desc="training", mininterval=5)):
            share = min(1, (step + 1) / schedule.warm_up_steps) * (1 - step / schedule.steps)
            loss = self._loss(random, next(batches))
            loss.backward()
            nn.utils.clip_grad_norm_(trained.parameters(), 0.3)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = schedule.learning_rate * share
                optimiser.step()
                optimiser.zero_grad()
            smoothed += (loss.item() - smoothed) / min(step + 1, 200)
            progress.set_postfix(loss=f"{smoothed:.4f}", refresh=False)
            if (step + 1) % CHECKPOINT_STEPS == 0:
                self.head.save(checkpoint)
