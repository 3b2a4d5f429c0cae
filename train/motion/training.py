"""Fits `MotionNet`, and measures it on scenes and videos that gave no gradient."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from tqdm import trange

from saytrack.models.facts import BODIES, RELATIONS
from saytrack.models.motion import MotionNet
from saytrack.runtime.native.binding import Loop
from saytrack.train.facts import UNKNOWN, known_loss
from saytrack.train.fitting import Run, fast_products, fit
from saytrack.train.mot_challenge import read_sequences
from saytrack.train.motion.clip import Clip
from saytrack.train.motion.kitti import KittiVideo
from saytrack.train.motion.mot import MotVideo
from saytrack.train.motion.recording import Samples, concatenate, record
from saytrack.train.motion.simulator import simulate
from saytrack.train.motion.truth import FACTS, Array
from saytrack.train.refer_kitti import TEST_VIDEOS, VALIDATION_VIDEOS, ReferKitti

STEPS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 14_000, 1024, 4e-3, 0.1
CLIPS = {"simulated": 18_000, "kitti": 2_400, "mot": 200}
SHARES = {"simulated": 0.88, "kitti": 0.08, "mot": 0.04}  # of a batch
HELD_OUT = ("0004", "0010", "0014", "MOT17-09")
UNSEEN_SCENES = 500
SAMPLES_A_SECOND, SAMPLES_A_CLIP = 2, 90  # so that crowds do not outweigh everything else
# At their natural rate the net would seldom dare to name these, so training sees more of them.
RARE, RARE_BOOST = [FACTS.index(name) for name in ("turning", "braking")], 3


def read_kitti(data: Path) -> dict[str, KittiVideo]:
    """The training videos."""
    versions = [ReferKitti(data / name) for name in ("refer-kitti", "refer-kitti-v2")]
    kitti = versions[0]
    labelled = (kitti.root / "KITTI" / "training" / "label_02").glob("*.txt")
    return {
        video: KittiVideo(kitti, video, [e for each in versions for e in each.expressions(video)])
        for video in sorted({path.stem for path in labelled} - {*TEST_VIDEOS, *VALIDATION_VIDEOS})
    }


def read_mot(data: Path) -> dict[str, MotVideo]:
    return {each.name: MotVideo(each) for each in read_sequences(data / "mot", "first", "MOT17-*")}


def sample(
    draw: Callable[[Generator], Clip], clips: int, random: Generator, name: str, boost: int = 1
) -> Samples:
    def recorded() -> Iterator[Samples]:
        loop = Loop()
        for _ in trange(clips, desc=name, mininterval=10, disable=None):
            clip = draw(random).partly_told(random)
            step = clip.times[1] - clip.times[0]
            chance = min(SAMPLES_A_SECOND * step, SAMPLES_A_CLIP / (len(clip.frames) + 1))
            samples = record(clip, random.random(len(clip.times)) < boost * chance, loop)
            is_rare = (samples.facts[:, RARE] == 1).any(1)
            yield samples.take(is_rare | (boost * random.random(len(is_rare)) < 1))

    return concatenate(recorded())


def _from_videos(videos: Sequence[KittiVideo | MotVideo]) -> Callable[[Generator], Clip]:
    lengths = np.array([len(video.detected.times) for video in videos]) ** 0.7
    return lambda random: videos[random.choice(len(videos), p=lengths / lengths.sum())].varied(
        random
    )


def logits_of(net: MotionNet, samples: Samples) -> tuple[Tensor, Tensor]:
    """[N, FACTS] and [N, PARTNERS, RELATIONS]"""
    bodies = torch.eye(len(BODIES))[torch.from_numpy(samples.bodies).long()]
    facts, relations = net(torch.from_numpy(samples.rows).float(), bodies)
    return facts[:, : len(FACTS)], relations


@torch.no_grad()
def measure(net: MotionNet, samples: Samples) -> dict[str, float]:
    """F1 of single frames at a probability of one half, for each fact that is ever true."""
    facts, relations = logits_of(net, samples)
    scores = {}
    for names, logits, truth in (
        (FACTS, facts, samples.facts),
        (RELATIONS, relations, samples.relations),
    ):
        said: Array = (logits.numpy() > 0) & (truth != UNKNOWN)
        for column, name in enumerate(names):
            chosen, true = said[..., column], truth[..., column] == 1
            if true.any():
                scores[name] = round(
                    float(2 * (chosen & true).sum() / (chosen.sum() + true.sum())), 3
                )
    return scores


def batch_loss(net: MotionNet, sources: dict[str, Samples], random: Generator) -> Tensor:
    total = sum(SHARES[name] for name in sources)
    batch = concatenate(
        each.draw(random, round(BATCH * SHARES[name] / total)) for name, each in sources.items()
    )
    # A class of the user's own has no known body.
    batch.bodies[random.random(batch.bodies.shape) < 0.02] = BODIES.index("other")
    with fast_products():
        facts, relations = logits_of(net, batch)
    return known_loss(facts.float(), torch.from_numpy(batch.facts).float()) + 0.7 * known_loss(
        relations.float(), torch.from_numpy(batch.relations).float()
    )


def fit_motion(net: MotionNet, data: Path, run: Run) -> dict[str, dict[str, float]]:
    """Returns F1 by source and fact. A commercial run reads nothing from `data`."""
    draws: dict[str, Callable[[Generator], Clip]] = {"simulated": simulate}
    unseen = {
        "simulated": sample(simulate, run.scaled(UNSEEN_SCENES), np.random.default_rng(0), "unseen")
    }
    if not run.commercial:
        for name, videos in (("kitti", read_kitti(data)), ("mot", read_mot(data))):
            draws[name] = _from_videos(
                [each for key, each in videos.items() if key not in HELD_OUT]
            )
            clips = [
                videos[key].detected.told(image=False, ego=False, lens=False)
                for key in HELD_OUT
                if key in videos
            ]
            if clips:
                unseen[name] = concatenate(
                    record(each, np.ones(len(each.times), bool), Loop()) for each in clips
                )
    sources: dict[str, Samples] = {}

    def loss(random: Generator) -> Tensor:
        if not sources:  # made late, as a finished run needs none
            for number, (name, draw) in enumerate(draws.items()):
                clips, maker = (
                    1 + run.scaled(CLIPS[name]),
                    np.random.default_rng([run.seed, number, 1]),
                )
                sources[name] = sample(draw, clips, maker, name, RARE_BOOST)
        return batch_loss(net, sources, random)

    fit(run, "motion", net, loss, run.scaled(STEPS), LEARNING_RATE, WEIGHT_DECAY)
    return {name: measure(net, samples) for name, samples in unseen.items()}
