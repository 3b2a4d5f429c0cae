"""Run saytrack beside its peers, and print the figures as Markdown."""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

import transformers

from bench import (
    association,
    boxes,
    cameras,
    colour,
    designs,
    engines,
    free_wording,
    fusion_blocks,
    gait,
    memory,
    precision,
    referring,
    refusals,
    sentences,
    speed,
    wordings,
)
from bench.report import Setup, describe_machine, markdown
from saytrack import Bundle, Error
from saytrack.export.sample import sample_video
from saytrack.runtime.command import run_command

BENCHMARKS = {
    "pixels": referring.from_pixels,
    "speed": speed.frames_a_second,
    "memory": memory.peak_memory,
    "association": association.association,
    "sentences": sentences.many_sentences,
    "boxes": boxes.from_boxes,
    "free-wording": free_wording.free_wording,
    "held-out": wordings.held_out_wordings,
    "refusals": refusals.refusals,
    "colour": colour.real_colours,
    "gait": gait.gait,
    "cameras": cameras.motion_by_camera,
    "designs": designs.compare_designs,
    "fusion": fusion_blocks.fusion_alone,
    "precision": precision.hota_lost,
    "work": precision.detector_work,
    "engines": engines.engine_reports,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("SAYTRACK_DATA"),
        metavar="DIR",
        help="the folder that holds refer-kitti/ and mot/ (default: $SAYTRACK_DATA)",
    )
    parser.add_argument("--bundle", type=Path, metavar="DIR", help="default: this device's own")
    parser.add_argument(
        "--clip", type=Path, metavar="VIDEO", help="for `memory` (default: the sample video)"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    arguments = parser.parse_args()
    return run_command("bench", lambda: run(arguments))


def run(arguments: argparse.Namespace) -> None:
    for name in arguments.names:
        if name not in BENCHMARKS:
            raise Error(f"there is no benchmark {name!r}; choose from {', '.join(BENCHMARKS)}")
    if arguments.data is None:
        raise Error("give --data or set SAYTRACK_DATA: the folder with refer-kitti/ and mot/")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    setup = Setup(arguments.data, Bundle(arguments.bundle), arguments.clip or sample_video())
    findings = {}
    for name in arguments.names or BENCHMARKS:
        print(f"running {name}", file=sys.stderr)
        findings[name] = BENCHMARKS[name](setup)

    machine = describe_machine()
    print(markdown(list(findings.values()), machine))
    if arguments.json:
        record = {"machine": machine, **{name: asdict(each) for name, each in findings.items()}}
        arguments.json.write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    sys.exit(main())
