"""The shipped heads from scratch: motion, colour and the matcher in turn, then the calibration."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file
from torch import nn

from saytrack.models.colour import ColourNet
from saytrack.models.head import MexHead
from saytrack.models.motion import MotionNet
from saytrack.runtime.errors import Error
from saytrack.train.calibration import calibrate
from saytrack.train.card import new_head
from saytrack.train.colour import fit_colour
from saytrack.train.fitting import Run, write_whole
from saytrack.train.matcher import fit_matcher, matching_parts
from saytrack.train.motion.training import fit_motion

Scores = dict[str, dict[str, float]]
Part = TypeVar("Part", bound=nn.Module)
TERMS = {
    False: "non-commercial, CC BY-NC-SA 3.0: trained on Refer-KITTI, KITTI and MOT17",
    True: "CC BY 4.0: trained on simulated scenes, and the vehicle crops of Zenodo record 6634554",
}
DATA_SETS = {
    False: ("refer-kitti", "refer-kitti-v2", "mot", "coco", "vehicle-colour"),
    True: ("vehicle-colour",),
}


def _trained(run: Run, name: str, part: nn.Module, train: Callable[[], Scores]) -> Scores:
    """A part that an earlier run finished is read, and its data are not made again."""
    record = run.folder / f"{name}.json"
    if record.exists():
        part.load_state_dict(load_file(record.with_suffix(".safetensors")))
        scores: Scores = json.loads(record.read_text())
    else:
        scores = train()
        write_whole(record, lambda path: path.write_text(json.dumps(scores)))
    return {f"{name}, {source}": each for source, each in scores.items()}


def train_from_scratch(data: Path, run: Run) -> MexHead:
    if missing := [name for name in DATA_SETS[run.commercial] if not (data / name).is_dir()]:
        raise Error(f"{data} lacks the data sets {', '.join(missing)}; see docs/training.md")

    def seeded(make: Callable[[], Part]) -> Part:
        torch.manual_seed(run.seed)
        return make()

    head = seeded(lambda: new_head(TERMS[run.commercial]))
    head.track_encoder.motion = motion = seeded(MotionNet)
    head.track_encoder.colour = colour = seeded(ColourNet)
    head.card["scores"] = {
        **_trained(run, "motion", motion, lambda: fit_motion(motion, data, run)),
        **_trained(run, "colour", colour, lambda: fit_colour(colour, data, run)),
        **_trained(run, "matcher", matching_parts(head), lambda: fit_matcher(head, run)),
    }
    calibrate(head.eval(), run)
    head.card["checks_reading"] = True
    return head
