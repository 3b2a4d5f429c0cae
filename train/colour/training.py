"""Gathers the sources, and fits ColourNet to a fixed mix of them."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from saytrack.models.colour import ColourNet
from saytrack.models.facts import BODIES
from saytrack.runtime.engines import Floats
from saytrack.train.colour.measuring import Samples, measure
from saytrack.train.colour.pictures import (
    KITTI_VIDEOS,
    excerpts,
    kitti_clip,
    labelled_shots,
    pole_camera_clips,
    retaken,
)
from saytrack.train.colour.scenes import drawn_clips
from saytrack.train.colour.scoring import score
from saytrack.train.fitting import Run, fit
from saytrack.train.refer_kitti import ReferKitti

SCENES, STEPS, LEARNING_RATE = 56_000, 5000, 6e-3
NOISE = 0.2  # on every feature, so that the net leans on no detail that only drawings have
Mix = Sequence[tuple[Samples, int]]  # each source, and how many of a batch come from it


def _logits(net: ColourNet, samples: Samples) -> Tensor:
    body = functional.one_hot(torch.from_numpy(samples.bodies), len(BODIES)).float()
    logits: Tensor = net(torch.from_numpy(samples.rows), body)
    return logits[:, : samples.facts.shape[1]]


@torch.no_grad()
def predict(net: ColourNet, samples: Samples) -> Floats:
    return _logits(net, samples).sigmoid().numpy()


def fit_mix(net: ColourNet, gather: Callable[[], Mix], run: Run) -> None:
    """A run that has finished gathers nothing."""
    mix = cache(gather)

    def loss(random: Generator) -> Tensor:
        picks = [(each, random.integers(len(each.rows), size=count)) for each, count in mix()]
        parts = ([field[rows] for field in each] for each, rows in picks)
        batch = Samples(*map(np.concatenate, zip(*parts, strict=True)))
        facts = torch.from_numpy(batch.facts)
        batch.rows[:] += (NOISE * torch.randn(batch.rows.shape)).numpy()
        return functional.binary_cross_entropy_with_logits(
            _logits(net, batch), facts.nan_to_num(), weight=facts.isfinite().float()
        )

    fit(run, "colour", net, loss, run.scaled(STEPS), LEARNING_RATE)


def fit_colour(net: ColourNet, data: Path, run: Run) -> dict[str, dict[str, float]]:
    """Returns scores by source, on data that gave no gradient."""
    photographs = [] if run.commercial else list(labelled_shots(data).values())
    kept_out = photographs[::4]
    del photographs[::4]

    def gather() -> Mix:
        random = Random(f"pictures {run.seed}")
        mix = [
            (drawn_clips(Random(f"scenes {run.seed}"), max(run.scaled(SCENES), 10)), 960),
            (pole_camera_clips(random, data / "vehicle-colour", run.scaled(1000)), 32),
        ]
        if not run.commercial:  # few in a batch: there are so few objects that it would learn each
            kitti = ReferKitti(data / "refer-kitti-v2")
            drives = [kitti_clip(kitti, video) for video in KITTI_VIDEOS]
            stills = random.choices(photographs, k=run.scaled(4000))
            mix += [
                (excerpts(random, drives, max(run.scaled(2000), 10)), 24),
                ((retaken(random, [shot], gamma=(0.8, 1.25)) for shot in stills), 16),
            ]
        return [(measure(clips), count) for clips, count in mix]

    fit_mix(net, gather, run)
    unseen = {"drawn scenes": measure(drawn_clips(Random("kept out"), max(run.scaled(1500), 10)))}
    if kept_out:
        unseen["photographs"] = measure([shot] for shot in kept_out)
    return {name: score(predict(net, samples), samples) for name, samples in unseen.items()}
