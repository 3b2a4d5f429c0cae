"""Sentences that training never saw, on new simulated scenes, through `Tracker`."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

import numpy as np
from tqdm import trange

from bench.kinds import kinds_in
from bench.painted_scenes import shots
from bench.report import Findings, Row, Setup, Target
from saytrack import Bundle, Tracker
from saytrack.runtime.query import Query
from saytrack.train import grammar
from saytrack.train.evaluation import find_refusals
from saytrack.train.facts import UNKNOWN
from saytrack.train.lexicon import STAND_INS
from saytrack.train.motion.simulator import simulate

SEED, SCENES, SENTENCES_A_SCENE = 2027, 150, 48
TARGET_F1 = 0.9
ALONE = "all, with a reworded sentence as a miss"
SETS = ("Usual", "Held-out wording", "Held-out combination")


def _sentences(seed: int, count: int) -> list[tuple[str, Query, str]]:
    """A third are ordinary ones, for comparison."""
    usual = ((text, query, SETS[0]) for text, query in grammar.sentences(seed))
    held = (
        (text, query, f"Held-out {kind}") for text, query, kind in grammar.held_out_sentences(seed)
    )
    mixed = (each for trio in zip(usual, held, held, strict=False) for each in trio)
    typed = (
        x
        for x in mixed
        if {name.removeprefix("partner ").removeprefix("not ") for name in x[1].asked}.isdisjoint(
            STAND_INS
        )
    )
    return list(islice(typed, count))


def _counts(
    bundle: Bundle, random: np.random.Generator, asked: Sequence[tuple[str, Query, str]]
) -> np.ndarray:
    """[sentences, 5]: true matches, all matches, pairs that should match, refusals, rewordings."""
    texts, clip = [text for text, _, _ in asked], simulate(random)
    refusals = find_refusals(texts, bundle, has_pixels=True)
    accepted = [at for at, text in enumerate(texts) if text not in refusals]
    reworded = bundle.reader.read([texts[at] for at in accepted]).reworded
    counts = np.zeros((len(texts), 5))
    counts[:, 3:] = [(text in refusals, text in reworded) for text in texts]
    with Tracker([texts[at] for at in accepted], bundle=bundle, pixel_format="rgb") as tracker:
        columns = [tracker.prompts.index(texts[at]) for at in accepted]
        for shot in shots(random, clip, [query for _, query, _ in asked]):
            result = tracker.step(
                shot.image, shot.frame.time, shot.detections, camera_motion=shot.camera_motion
            )
            rows = result.rows["detection_index"]
            matches = np.zeros((len(rows), len(texts)), bool)
            matches[:, accepted] = result.matches[:, columns]
            wanted, found = shot.answers[rows[rows >= 0]], matches[rows >= 0]
            pairs = [found & (wanted == 1), found & (wanted != UNKNOWN), wanted == 1]
            counts[:, :3] += np.sum(pairs, 1).T / len(clip.times)  # so that a frame rate has no say
    return counts


def held_out_wordings(setup: Setup, seed: int = SEED, scenes: int = SCENES) -> Findings:
    """With images and the camera's motion, but no `ego` or `camera`. "Don't know" is a miss."""
    random, sentences = np.random.default_rng(seed), _sentences(seed, scenes * SENTENCES_A_SCENE)
    totals: dict[str, dict[str, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros(6)))
    for scene in trange(scenes, leave=False, disable=None):
        asked = sentences[scene::scenes]
        for (_, query, source), counts in zip(
            asked, _counts(setup.bundle, random, asked), strict=True
        ):
            for kind in ("all", *kinds_in(query)):
                totals[kind][source] += [*counts, 1]
            own_reading = 1 - counts[4]
            totals[ALONE][source] += [*counts[:2] * own_reading, *counts[2:], 1]

    def f1(counts: np.ndarray) -> str | None:
        return f"{2 * counts[0] / (counts[1] + counts[2]):.2f}" if counts[2] > 3 else None

    rows: list[Row] = [
        {"Kind of word": kind, **{name: f1(totals[kind][name]) for name in SETS}}
        for kind in sorted(totals)
    ]
    for name, column in (("refused", 3), ("reworded", 4)):
        shares = {x: f"{totals['all'][x][column] / totals['all'][x][5]:.1%}" for x in SETS}
        rows.append({"Kind of word": name, **shares})
    held = [totals[kind][SETS[1]] + totals[kind][SETS[2]] for kind in ("all", ALONE)]
    target = Target(
        "F1 of wordings and combinations kept out of training, on simulated scenes",
        f"{TARGET_F1:g}",
        f"{f1(held[0])}; {f1(held[1])} without rewording",
        "",
        bool(2 * held[0][0] >= TARGET_F1 * held[0][1:3].sum()),
    )
    return Findings("Sentences on simulated scenes: F1", rows, [target])
