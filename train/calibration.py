"""Fits the paper's similarity calibration, on new simulated scenes and the whole head."""

from itertools import islice

import numpy as np
import torch

from saytrack.calib.similarity import fit_constants
from saytrack.models.facts import ATTRIBUTES, BODIES, COLOUR_ROWS, FEATURES, MOTION, PLACE
from saytrack.models.head import MexHead
from saytrack.runtime.labels import UNKNOWN_CLASS
from saytrack.runtime.native.binding import FRAME_TOKENS, Loop
from saytrack.train import grammar
from saytrack.train.card import CLASS_ROWS
from saytrack.train.facts import UNKNOWN, truth
from saytrack.train.fitting import Run
from saytrack.train.language import LanguageCache
from saytrack.train.matcher import class_tokens
from saytrack.train.motion.recording import concatenate, record
from saytrack.train.motion.simulator import simulate
from saytrack.train.track_facts import NO_STAND_IN, TrackFacts

SCENES, TRACKS = 400, 2000
_CLASS_OF_BODY = np.array(
    [CLASS_ROWS.index({"animal": "dog", "other": UNKNOWN_CLASS}.get(x, x)) for x in BODIES]
)
_UNPAINTED = set(ATTRIBUTES) - {*PLACE, *MOTION}


@torch.no_grad()
def calibrate(head: MexHead, run: Run) -> None:
    """Half of the sentences give the table of frequencies, and the others fit a and b."""
    random, loop = np.random.default_rng([run.seed, SCENES]), Loop()
    clips = (simulate(random).partly_told(random) for _ in range(run.scaled(SCENES) + 5))
    samples = concatenate(record(x, random.random(len(x.times)) < 0.05, loop) for x in clips)
    samples = samples.draw(random, run.scaled(TRACKS) + 100)
    classes = _CLASS_OF_BODY[samples.bodies]
    stand_ins = np.full_like(classes, NO_STAND_IN)
    relations = samples.relations * samples.rows[:, -classes.shape[1] + 1 :, :1]
    facts = TrackFacts(samples.facts, relations, classes, stand_ins)

    count = head.config.calibration_sentences
    plain = (
        (text, query)
        for text, query in grammar.sentences(run.seed + 1)
        if not query.rank and _UNPAINTED.isdisjoint(fact for fact, _ in query.literals)
    )
    texts, queries = zip(*islice(plain, 2 * count), strict=True)
    answers = torch.from_numpy(np.stack([truth(query, facts) for query in queries], 1)).float()
    language = LanguageCache(head.config.language_model, texts)
    calibration, referred = head.prompt_encoder.calibration, (answers[:, :count] == 1).sum(0)
    calibration.embeddings[:] = language(texts[:count])[1]
    calibration.frequencies[:] = referred / referred.sum()
    calibration.constants.zero_()

    rows = np.concatenate([samples.rows, np.zeros((len(classes), COLOUR_ROWS, FEATURES))], 1)
    hidden, embeddings, word_mask = language(texts[count:])
    prompts = head.prompt_encoder(hidden, embeddings, word_mask)
    parts = (
        torch.from_numpy(rows).float().split(64),
        class_tokens(head, classes, stand_ins).split(64),
    )
    tracks = (
        head.track_encoder(*each, torch.zeros(FRAME_TOKENS)) for each in zip(*parts, strict=True)
    )
    logits = torch.cat([head(each, prompts, word_mask) for each in tracks])
    frequencies = calibration.pseudo_frequency(embeddings).expand_as(logits)
    known = answers[:, count:] != UNKNOWN
    calibration.constants[:] = fit_constants(
        logits[known], frequencies[known], answers[:, count:][known]
    )
