"""`saytrack train`: trains the head of the `road` preset."""

import argparse
from pathlib import Path

from saytrack.runtime.errors import Error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        type=Path,
        help="the folder that holds refer-kitti, refer-kitti-v2, coco and vehicle-colour",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("road.safetensors"),
        help="the weights to write (default: %(default)s)",
    )
    parser.add_argument(
        "--scale",
        type=float,
        default=1.0,
        help="multiplies the steps and the data; 1 is the run that made the shipped weights",
    )
    parser.add_argument("--seed", type=int, default=0)


def run(arguments: argparse.Namespace) -> None:
    output: Path = arguments.output
    if not 0 < arguments.scale <= 100 or arguments.seed < 0:
        raise Error("--scale must be above 0 and at most 100, and --seed 0 or more")
    if output.suffix != ".safetensors" or output.is_dir() or not output.parent.is_dir():
        raise Error(f"cannot write {output}: name a .safetensors file in a folder that exists")
    from saytrack.train.corpus import CorpusSize, gather
    from saytrack.train.recipe import train
    from saytrack.train.trainer import Schedule

    corpus = gather(arguments.data, CorpusSize().scaled(arguments.scale), arguments.seed)
    schedule = Schedule(steps=max(1, round(Schedule.steps * arguments.scale)), seed=arguments.seed)
    head = train(corpus, schedule, output)
    for name, scores in head.card["scores"].items():
        print(f"F1, {name}:", ", ".join(f"{kind} {score:.2f}" for kind, score in scores.items()))
    print(f"wrote {output}; pack it with: python -m export build-engine --weights {output}")
