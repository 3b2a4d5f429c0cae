"""`saytrack eval`: score the tracker on Refer-KITTI or MOTChallenge."""

import argparse
import json
from pathlib import Path
from typing import Any

from saytrack.cli.first_use import ensure_default_bundle
from saytrack.runtime.errors import Error

Report = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    data_sets = parser.add_subparsers(metavar="DATA_SET", required=True)

    referring = data_sets.add_parser("refer-kitti", help="sentences, on Refer-KITTI v1 or v2")
    referring.set_defaults(evaluate=_refer_kitti)
    referring.add_argument("root", type=Path, help="the folder that holds expression/ and KITTI/")
    referring.add_argument(
        "--videos", nargs="+", metavar="VIDEO", help="such as 0003 (default: the test split)"
    )
    referring.add_argument(
        "--convention",
        choices=("corrected", "legacy"),
        default="corrected",
        help="which ground truth; the two are one frame apart (default: corrected)",
    )
    referring.add_argument(
        "--tracks",
        type=Path,
        metavar="DIR",
        help="judge these boxes, in NeuralSORT's layout, and read no frames",
    )
    referring.add_argument(
        "--mirror",
        action="store_true",
        help="flip the videos, and swap left and right in sentences",
    )
    referring.add_argument(
        "--subset",
        choices=("all", "no-appearance"),
        default="all",
        help="no-appearance leaves out the sentences that name a colour or a sex",
    )
    referring.add_argument(
        "--bundle", type=Path, metavar="DIR", help="default: this device's, built on first use"
    )

    tracking = data_sets.add_parser("mot", help="association alone, on MOTChallenge")
    tracking.set_defaults(evaluate=_mot)
    tracking.add_argument("root", type=Path, help="the folder that holds the sequences")
    tracking.add_argument(
        "--sequences", default="*", metavar="PATTERN", help="such as 'MOT17-*' (default: all)"
    )
    tracking.add_argument("--half", choices=("first", "second"), help="default: whole sequences")
    tracking.add_argument(
        "--results", type=Path, metavar="DIR", help="score DIR/SEQUENCE.txt instead of tracking"
    )

    for each in (referring, tracking):
        each.add_argument("--json", type=Path, metavar="FILE", help="also write the scores here")


def run(arguments: argparse.Namespace) -> None:
    if arguments.json and not arguments.json.parent.is_dir():  # found now, not after a long run
        raise Error(f"cannot write {arguments.json}: there is no folder {arguments.json.parent}")
    report = arguments.evaluate(arguments)
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")


def _refer_kitti(arguments: argparse.Namespace) -> Report:
    from saytrack import Bundle
    from saytrack.train.evaluation import answer_task, report_referring
    from saytrack.train.refer_kitti import TEST_VIDEOS, ReferKitti
    from saytrack.train.referring_task import load_task

    data = ReferKitti(arguments.root)
    inputs = []  # read for every video first, so that a missing file stops the run at once
    for video in dict.fromkeys(arguments.videos or TEST_VIDEOS):
        task = load_task(
            data,
            video,
            convention=arguments.convention,
            mirror=arguments.mirror,
            no_appearance=arguments.subset == "no-appearance",
        )
        if not task.questions:
            raise Error(f"video {video} has no expressions in the subset {arguments.subset!r}")
        if arguments.tracks is None:
            task.require_frames()
        inputs.append((task, task.read_tracks(arguments.tracks) if arguments.tracks else None))

    bundle = Bundle(arguments.bundle or ensure_default_bundle())
    report = report_referring([(task, answer_task(task, bundle, boxes)) for task, boxes in inputs])
    protocol = {
        "root": str(arguments.root),
        "convention": arguments.convention,
        "input": f"boxes from {arguments.tracks}" if arguments.tracks else "pixels",
        "subset": arguments.subset,
        "mirrored": arguments.mirror,
    }
    _print_table(protocol, "video", {**report["videos"], "combined": report["combined"]})
    return {"protocol": protocol, **report}


def _mot(arguments: argparse.Namespace) -> Report:
    from saytrack.train.evaluation import read_results, report_tracking, track_sequence
    from saytrack.train.mot_challenge import read_sequences

    sequences = read_sequences(arguments.root, arguments.half, arguments.sequences)
    if arguments.results:
        tracks = [read_results(sequence, arguments.results) for sequence in sequences]
    else:
        tracks = [track_sequence(sequence) for sequence in sequences]
    report = report_tracking(zip(sequences, tracks, strict=True))
    protocol = {
        "root": str(arguments.root),
        "frames": f"{arguments.half} halves" if arguments.half else "all",
        "input": f"results from {arguments.results}" if arguments.results else "det/det.txt",
    }
    _print_table(protocol, "sequence", {**report["sequences"], "combined": report["combined"]})
    return {"protocol": protocol, **report}


def _print_table(protocol: Report, heading: str, scores: dict[str, Report]) -> None:
    from tabulate import tabulate

    print("; ".join(f"{name}: {value}" for name, value in protocol.items()), end="\n\n")
    rows = [{heading: name, **row} for name, row in scores.items()]
    print(tabulate(rows, "keys", floatfmt=".1f"))
