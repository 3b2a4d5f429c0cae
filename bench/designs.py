"""Parameters, time and memory of three designs: cascade attention, the MEX paper's, and `road`.

Each figure comes from a process of its own: `python -m bench.designs DESIGN training|inference`.
"""

import json
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn

from bench.design_models import Design, Paper, Road
from bench.fusion_blocks import median_milliseconds
from bench.memory import run_measured
from bench.report import Findings, Row, Setup
from saytrack.models.paper import focal_loss

DESIGNS: dict[str, Callable[[], Design]] = {
    "cascade": partial(Paper, "cascade"),
    "paper MEX": partial(Paper, "mex"),
    "road": Road,
}
TRACKS, SENTENCES = 10, (1, 16)  # in a frame
BATCH = 64, 32  # tracks and sentences in a training step


def millions(*modules: nn.Module) -> float:
    return sum(each.numel() for module in modules for each in module.parameters()) / 1e6


def training(design: Design) -> Row:
    torch.set_flush_denormal(True)  # as `train.fitting.fit` does
    optimiser = torch.optim.AdamW(design.head.train().parameters(), fused=True)

    def step() -> None:
        focal_loss(design.training_logits(*BATCH), torch.rand(BATCH).round()).backward()
        optimiser.step()
        optimiser.zero_grad()

    return {"Trained M": millions(design.head), "ms a step": median_milliseconds(step)}


@torch.no_grad()
def inference(design: Design) -> Row:
    """Sentences are encoded beforehand, as they are in a tracker."""
    row: Row = {"All M": millions(design.head.eval(), *design.load_encoders())}
    image = np.random.default_rng(0).integers(0, 256, (375, 1242, 3), np.uint8)
    boxes = np.array([[100 * at, 150, 100 * at + 150, 250] for at in range(TRACKS)], np.float32)
    for count in SENTENCES:
        frame = partial(design.score, image, boxes, design.prompts(count))
        row[f"ms a frame, S = {count}"] = median_milliseconds(frame)
    return row


TASKS = {"training": training, "inference": inference}


def compare_designs(setup: Setup) -> Findings:
    rows: list[Row] = []
    for name in DESIGNS:
        rows.append({"Design": name})
        for task in TASKS:
            process = run_measured([sys.executable, "-m", "bench.designs", name, task])
            rows[-1] |= json.loads(process.output[-1])
            rows[-1][f"Peak MB, {task}"] = round(process.megabytes)
    step = f"a step of {BATCH[0]} tracks and {BATCH[1]} sentences"
    return Findings(f"Designs in torch: {step}; a frame of {TRACKS} tracks and S sentences", rows)


if __name__ == "__main__":
    print(json.dumps(TASKS[sys.argv[2]](DESIGNS[sys.argv[1]]())))
