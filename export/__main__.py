"""Entry point of `python -m export`."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from saytrack.export.build import build_bundle
from saytrack.export.options import CHOICES, BuildOptions
from saytrack.runtime.command import OneLineParser, run_command, size
from saytrack.runtime.manifest import Confidence


def confidence(text: str) -> Confidence:
    try:
        low, high, birth = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not three numbers, as 0.1,0.3,0.4") from None
    return Confidence(low, high, birth)


def make_parser() -> argparse.ArgumentParser:
    parser = OneLineParser(prog="python -m export", description="Make bundles for saytrack.")
    summary = "build a bundle and check its accuracy against FP32"
    build = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "build-engine", help=summary, description=summary, argument_default=argparse.SUPPRESS
    )
    add = build.add_argument
    add("--preset", choices=CHOICES["preset"], help="road (the default), or open for any noun")
    add("--target", choices=CHOICES["target"], help="auto: cuda with an NVIDIA GPU, else cpu")
    add("--precision", choices=CHOICES["precision"], help="auto: the fastest that passes")
    add("--from", dest="source", type=Path, metavar="BUNDLE", help="start from its graphs")
    add("--calib", type=Path, metavar="VIDEO", help="your frames, for INT8 ranges and the gate")
    add("--calib-method", choices=CHOICES["calib_method"], help="how INT8 ranges are fitted")
    add("--input-size", type=size, metavar="WxH", help="one detector size in place of several")
    add("--detector", metavar="MODEL", help="a hub name, a folder or an ONNX file")
    add("--labels", type=Path, metavar="FILE", help="its class names: one a line, YAML or JSON")
    add("--confidence", type=confidence, metavar="LOW,HIGH,BIRTH", help="its thresholds")
    add("--weights", metavar="NAME_OR_FILE", help="commercial, kitti, or from `saytrack train`")
    add("-o", "--output", type=Path, metavar="BUNDLE", help="default: in the user's cache")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    flags = vars(make_parser().parse_args(arguments))
    return run_command("export", lambda: print(build_bundle(BuildOptions(**flags))))


if __name__ == "__main__":
    for stop in (signal.SIGTERM, signal.SIGHUP):  # these tidy up as Ctrl-C does, unless ignored
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    sys.exit(main())
