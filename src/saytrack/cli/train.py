"""`saytrack train`: fine-tunes the head, trains it from scratch, or trains the paper's model."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from saytrack.runtime.command import check_outputs, size
from saytrack.runtime.errors import Error, load

if TYPE_CHECKING:
    from saytrack.train.fitting import Run

Scores = Mapping[str, Mapping[str, float]]
_FLAGS_OF = {
    "fine-tuning": ("weights", "hold_out", "frame_size", "fps"),
    "--from-scratch": (),
    "--design paper": ("image_encoder", "text_encoder", "fusion", "fps"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="videos and sentences in Refer-KITTI's layout")
    add("-o", "--output", type=Path, default=Path("head.safetensors"), help="default: %(default)s")
    add("--scale", type=float, default=1.0, help="multiplies the steps, and any generated data")
    add("--seed", type=int, default=0)
    add = parser.add_argument_group("fine-tuning, which is the default").add_argument
    add("--weights", metavar="NAME_OR_FILE", help="to start from: commercial, kitti or a file")
    add("--hold-out", nargs="+", metavar="VIDEO", help="videos to score, and not to train on")
    add("--frame-size", type=size, metavar="WxH", help="of the videos that have no images")
    add("--fps", type=float, help="of the videos (default: 10, as in Refer-KITTI)")
    add = parser.add_argument_group("other runs").add_mutually_exclusive_group().add_argument
    add(
        "--from-scratch",
        choices=("kitti", "commercial"),
        help="remake shipped weights; DATA holds their data sets",
    )
    add("--design", choices=("paper",), help="the MEX paper's own model")
    add = parser.add_argument_group("the paper's model").add_argument
    add("--image-encoder", metavar="MODEL", help="a hub name or a folder (default: SwinV2-T)")
    add("--text-encoder", metavar="MODEL", help="a hub name or a folder (default: CLIP)")
    add("--fusion", choices=("mex", "cascade"), help="cascade is iKUN's (default: mex)")


def run(arguments: argparse.Namespace) -> None:
    output: Path = arguments.output
    if not 0 < arguments.scale <= 100 or arguments.seed < 0:
        raise Error("--scale must be above 0 and at most 100, and --seed 0 or more")
    kind = (
        "--from-scratch"
        if arguments.from_scratch
        else "--design paper"
        if arguments.design
        else "fine-tuning"
    )
    for other, flags in _FLAGS_OF.items():
        foreign = [x for x in flags if x not in _FLAGS_OF[kind]]
        if given := [x for x in foreign if getattr(arguments, x) is not None]:
            raise Error(f"--{given[0].replace('_', '-')} is for {other}, not {kind}")
    from saytrack.models.head import SHIPPED_WEIGHTS, weights_path
    from saytrack.train.fitting import Run, process
    from saytrack.train.runs import run_folder

    inputs = map(weights_path, (arguments.weights, *SHIPPED_WEIGHTS))
    check_outputs([output], inputs, [".safetensors"])
    settings = {name: value for name, value in vars(arguments).items() if name != "output"}
    with run_folder(output, settings | {"data": arguments.data.resolve()}) as folder:
        commercial = arguments.from_scratch == "commercial"
        scores = _train(arguments, Run(arguments.seed, arguments.scale, commercial, folder))
        if process()[0] == 0:
            for name, each in scores.items():
                print(f"{name}:", ", ".join(f"{part} {score:.2f}" for part, score in each.items()))
            print(f"wrote {output}; pack it with: python -m export build-engine --weights {output}")


def _train(arguments: argparse.Namespace, run: "Run") -> Scores:
    from saytrack.export.tracing import quiet_libraries

    if arguments.design:
        from saytrack.train.paper.recipe import train_paper

        chosen = {x: value for x in _FLAGS_OF["--design paper"] if (value := getattr(arguments, x))}
        with quiet_libraries():
            scores = train_paper(arguments.data, arguments.output, run, **chosen)
        return {"Held-out objects": scores}

    from saytrack.models.head import MexHead
    from saytrack.train.fine_tune import fine_tune
    from saytrack.train.fitting import write_whole
    from saytrack.train.recipe import train_from_scratch
    from saytrack.train.refer_kitti import ReferKitti

    with quiet_libraries():
        if arguments.from_scratch:
            head = train_from_scratch(arguments.data, run)
        else:
            data = ReferKitti(arguments.data, arguments.frame_size, arguments.fps)
            # The layout holds no sizes. Only Refer-KITTI itself, with its seqmap, has known ones.
            sizeless = [video for video in data.videos if not data.frame_files(video)]
            if sizeless and not (arguments.frame_size or data.listed()):
                raise Error(f"video {sizeless[0]} has no images; give its size with --frame-size")
            head = load("head", arguments.weights, lambda: MexHead.load(arguments.weights))
            fine_tune(head, data, arguments.hold_out or (), run)
    write_whole(arguments.output, head.save)
    by_part: Scores = head.card["scores"]
    return by_part
