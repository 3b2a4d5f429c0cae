"""`saytrack track`: run the tracker over a recording and write what it finds."""

import argparse
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from saytrack.cli.first_use import ensure_default_bundle
from saytrack.runtime.detections import Detections
from saytrack.runtime.errors import Error
from saytrack.runtime.mot_file import read_detections
from saytrack.runtime.outputs import Outputs, json_line
from saytrack.runtime.prompts import clean_sentences
from saytrack.runtime.result import Result
from saytrack.runtime.tracker import Tracker
from saytrack.runtime.video import video

_DEFAULT_LABEL = "person"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a video file or a folder of images")
    add(
        "sentences",
        metavar="SENTENCE",
        nargs="*",
        default=[],
        help='what to track, in quotes, such as "red cars"; with none, everything is tracked',
    )
    add(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        action="append",
        default=[],
        help=".mp4 (annotated video), .jsonl (every track) or .txt (MOTChallenge rows of the "
        "matches); may be repeated (default: JSON lines on standard output)",
    )
    add("--bundle", metavar="DIR", type=Path, help="default: this device's, built on first use")
    add("--threshold", type=float, help="the score that makes a match, between 0 and 1")
    add("--fps", type=float, help="the frame rate, in place of the source's own timing")
    add(
        "--camera",
        metavar="FOV[,HEIGHT[,PITCH]]",
        type=_numbers,
        help="degrees across the frame, metres over the ground, and degrees downward",
    )
    files = parser.add_argument_group("your own boxes, from a MOTChallenge file")
    either = files.add_mutually_exclusive_group()
    either.add_argument("--detections", metavar="FILE", type=Path, help="track these detections")
    either.add_argument(
        "--tracks", metavar="FILE", type=Path, help="score these, keeping their IDs"
    )
    files.add_argument("--label", metavar="NAME", help=f"their class (default: {_DEFAULT_LABEL})")
    files.add_argument(
        "--confidence-range",
        metavar=("LOW", "HIGH"),
        type=float,
        nargs=2,
        help="the scores in the file that stand for confidences 0 and 1",
    )


def _numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not numbers, such as 80,1.6") from None


def run(arguments: argparse.Namespace) -> None:
    # Every quick check comes before the default bundle, which may take minutes to build.
    sentences = clean_sentences(arguments.sentences)
    source = video(arguments.source, arguments.fps)
    box_file = arguments.detections or arguments.tracks
    inputs = [box_file] if box_file else []
    inputs += arguments.bundle.rglob("*") if arguments.bundle else []
    outputs = Outputs(arguments.output, source, inputs)
    supplied = _read_boxes(box_file, arguments)
    no_boxes = Detections([], [], [], ids=[] if arguments.tracks else None)
    tracker = Tracker(
        bundle=arguments.bundle,
        frame_size=source.size,
        threshold=arguments.threshold,
        camera=arguments.camera,
        labels=sorted({label for each in (supplied or {}).values() for label in each.labels}),
    )
    if arguments.bundle is None and (sentences or supplied is None):
        ensure_default_bundle()
    tracker.prompts = sentences

    # The bar would break up JSON lines on the same terminal, and is noise in a log.
    quiet = not sys.stderr.isatty() or (not arguments.output and sys.stdout.isatty())
    summary = _Summary()
    progress = tqdm(total=source.frame_count, unit="frame", leave=False, disable=quiet)
    with tracker, _stop_between_frames() as stop_requests, outputs, progress:
        for frame in source:
            detections = None if supplied is None else supplied.get(frame.index, no_boxes)
            result = tracker.step(frame.image, frame.time, detections=detections)
            outputs.write(frame.image, result)
            if not arguments.output:
                print(json_line(result), end="", flush=True)
            summary.add(result)
            progress.update()
            if stop_requests:
                break
    print(summary.text(arguments.output), file=sys.stderr)
    if stop_requests:
        raise KeyboardInterrupt
    if supplied and max(supplied) >= summary.frames:
        print(
            f"warning: {box_file} goes on to frame {max(supplied) + 1}, "
            f"but {source.path} has {summary.frames} frames",
            file=sys.stderr,
        )


def _read_boxes(file: Path | None, arguments: argparse.Namespace) -> dict[int, Detections] | None:

    if file is None:
        if arguments.label is not None or arguments.confidence_range:
            raise Error("--label and --confidence-range need --detections or --tracks")
        return None
    return read_detections(
        file,
        _DEFAULT_LABEL if arguments.label is None else arguments.label,
        keep_ids=arguments.tracks is not None,
        confidence_range=arguments.confidence_range,
    )


@contextmanager
def _stop_between_frames() -> Iterator[list[int]]:
    """Collects a first stop signal, so that all outputs end on one frame. A second interrupts."""
    requests: list[int] = []

    def note(number: int, _: object) -> None:
        if requests:
            raise KeyboardInterrupt
        requests.append(number)

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield requests
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class _Summary:
    def __init__(self) -> None:
        self.frames = 0
        self._start = time.perf_counter()
        self._ids: set[int] = set()
        self._matched: dict[str, set[int]] = {}

    def add(self, result: Result) -> None:
        self.frames += 1
        self._ids.update(result.ids.tolist())
        for sentence, matches in zip(result.prompts, result.matches.T, strict=True):
            self._matched.setdefault(sentence, set()).update(result.ids[matches].tolist())

    def text(self, written: Sequence[Path]) -> str:
        rate = self.frames / (time.perf_counter() - self._start)
        frames, tracks = _count(self.frames, "frame"), _count(len(self._ids), "track")
        lines = [f"{frames} at {rate:.1f} frames a second, {tracks}"]
        lines += [
            f"  {_count(len(ids), 'track')} matched {s!r}" for s, ids in self._matched.items()
        ]
        lines += [f"wrote {path}" for path in written]
        return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
