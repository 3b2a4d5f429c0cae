"""`saytrack profile`: measure the tracker's latency and memory on this device."""

import argparse
import math
import os
import sys
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from saytrack.cli.first_use import ensure_default_bundle
from saytrack.export.isolated import isolated
from saytrack.runtime.bundle import Bundle
from saytrack.runtime.command import Unmet, check_outputs, size
from saytrack.runtime.device import find_gpu, find_host, find_jetson, has_nvidia_gpu
from saytrack.runtime.engines import Pixels
from saytrack.runtime.errors import Error
from saytrack.runtime.gate import Reference, objects
from saytrack.runtime.images import MAX_SIDE, PIXEL_FORMATS
from saytrack.runtime.manifest import ONNX_RUNTIME_TARGETS
from saytrack.runtime.profiling.clip import held_clip
from saytrack.runtime.profiling.report import Budget, Profile, as_text, write_json
from saytrack.runtime.profiling.run import PERCENTILES, profile_bundle
from saytrack.runtime.profiling.timing import Plan
from saytrack.runtime.profiling.trace import write_trace
from saytrack.runtime.prompts import clean_sentences
from saytrack.runtime.video import DEFAULT_FPS, MAX_FPS, MIN_FPS, video
from saytrack.runtime.vocabulary import Vocabulary

DEFAULT_SENTENCES = ("moving cars", "people in black")  # between them, every kind of evidence
DEFAULT_SIZE = (1280, 720)
MAX_FRAMES = 250_000  # every frame's timings are kept


def _write_plot(profile: Profile, path: Path) -> None:
    from saytrack.runtime.profiling.plot import write_plot

    write_plot(profile, path)


WRITERS = {".trace.json": write_trace, ".json": write_json, ".png": _write_plot}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        nargs="?",
        help="a video file or a folder of images (default: one of the bundle's frames)",
    )
    add(
        "sentences",
        metavar="SENTENCE",
        nargs="*",
        default=[],
        help=f"in quotes (default: {' and '.join(map(repr, DEFAULT_SENTENCES))})",
    )
    add(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        action="append",
        default=[],
        help=".json (every frame's timings), .trace.json (for Perfetto) or .png; may be repeated",
    )
    add(
        "--bundle",
        metavar="DIR",
        type=Path,
        action="append",
        default=[],
        help="give two to compare them (default: this device's, built on first use)",
    )
    add("--frames", metavar="N", type=int, default=200, help="to time (default: %(default)s)")
    add("--warmup", metavar="N", type=int, default=20, help="not timed (default: %(default)s)")
    add("--budget-ms", metavar="MS", type=float, help="exit with status 3 if latency is over this")
    add("--statistic", choices=PERCENTILES, help="what --budget-ms tests (default: p99)")
    add("--nvtx", action="store_true", help="mark each frame and stage for Nsight Systems")
    add = parser.add_argument_group("the camera to imitate").add_argument
    add("--rate", metavar="HZ", type=float, help="deliver frames at this rate (default: flat out)")
    add("--frame-size", metavar="WxH", type=size, help="default: the source's, or 1280x720")
    add("--pixel-format", choices=PIXEL_FORMATS, default="bgr", help="default: %(default)s")
    add("--on-device", action="store_true", help="the frames are already in the GPU's memory")


def run(arguments: argparse.Namespace) -> None:
    # Every quick check comes before the default bundle, which may take minutes to build.
    _check_options(arguments)
    name, sentences = arguments.source, arguments.sentences
    if name is not None and _is_sentence(name):
        name, sentences = None, [name, *sentences]
    sentences = clean_sentences(sentences)
    if name and name.isalpha() and not os.path.lexists(name):
        raise Error(f"{name}: no such file or folder; a sentence in its place needs several words")
    source = None if name is None else video(name)
    endings = list(WRITERS)
    check_outputs(arguments.output, source.files if source else (), endings)
    bundles = [Bundle(path) for path in arguments.bundle or [ensure_default_bundle()]]
    check_outputs(arguments.output, (x for each in bundles for x in each.path.iterdir()), endings)
    on_gpu = [bundle.manifest.target not in ONNX_RUNTIME_TARGETS for bundle in bundles]
    for bundle, uses_gpu in zip(bundles, on_gpu, strict=True):
        for sentence in sentences if bundle.manifest.has_token_head else ():
            Vocabulary(bundle.manifest.card["vocabulary"]).read(sentence)
        if arguments.on_device and not uses_gpu:
            raise Error(f"--on-device needs a GPU bundle, and {bundle.path} runs on the CPU")
    gpu = find_gpu() if any(on_gpu) else None
    if not sentences:
        sentences = DEFAULT_SENTENCES
        print(f"no sentence was given: using {' and '.join(map(repr, sentences))}", file=sys.stderr)

    images: Iterable[Pixels] = (x.image for x in source) if source else _reference(bundles[0])
    images = islice(images, 1 + arguments.warmup + arguments.frames)
    frame_size = arguments.frame_size or (source.size if source else DEFAULT_SIZE)
    with held_clip(images, frame_size, arguments.pixel_format) as clip:
        plan = Plan(
            clip,
            sentences,
            frames=arguments.frames,
            warmup=arguments.warmup,
            fps=arguments.rate or (max(source.fps, MIN_FPS) if source else DEFAULT_FPS),
            paced=arguments.rate is not None,
            on_device=arguments.on_device,
            nvtx=arguments.nvtx,
        )
        runs = [
            profile_bundle(bundle.path, bundle.manifest, gpu if uses_gpu else None, plan, isolated)
            for bundle, uses_gpu in zip(bundles, on_gpu, strict=True)
        ]
    budget = arguments.budget_ms and Budget(arguments.budget_ms, arguments.statistic or "p99")
    origin = str(source.path) if source else "a pan over one of the bundle's frames"
    _report(Profile(find_host(), find_jetson(), gpu, origin, plan, budget, runs), arguments.output)


def _check_options(arguments: argparse.Namespace) -> None:
    ranges = {
        "--frames": (arguments.frames, 1, MAX_FRAMES),
        "--warmup": (arguments.warmup, 0, MAX_FRAMES),
        "--rate": (arguments.rate, MIN_FPS, MAX_FPS),
    }
    for flag, (value, least, most) in ranges.items():
        if value is not None and not least <= value <= most:
            raise Error(f"{flag} must lie between {least:g} and {most:g}, not {value}")
    if not all(1 <= side <= MAX_SIDE for side in arguments.frame_size or ()):
        raise Error(f"each side of --frame-size must lie between 1 and {MAX_SIDE}")
    if arguments.budget_ms is not None and not 0 < arguments.budget_ms < math.inf:
        raise Error(f"--budget-ms must be above 0, not {arguments.budget_ms:g}")
    if arguments.statistic and arguments.budget_ms is None:
        raise Error("--statistic needs --budget-ms")
    if arguments.on_device and not arguments.bundle and not has_nvidia_gpu():
        raise Error("--on-device needs an NVIDIA GPU")
    if len(arguments.bundle) > 2:
        raise Error(f"two bundles can be compared, not {len(arguments.bundle)}")
    plots = any(path.suffix.lower() == ".png" for path in arguments.output)
    for module, wanted in {"matplotlib": plots, "nvtx": arguments.nvtx}.items():
        if wanted and find_spec(module) is None:
            raise ModuleNotFoundError(name=module)


def _is_sentence(word: str) -> bool:
    """A mistyped file name must stay an error, so only several plain words will do."""
    return " " in word and not set(word) & set("/.") and not os.path.lexists(word)


def _reference(bundle: Bundle) -> list[Pixels]:
    """A slow pan over the busiest of the gate's frames, as BGR, so that tracks last."""
    floor = bundle.manifest.confidence.birth
    cases = Reference.load(bundle.path).detector
    image = max(cases, key=lambda case: len(objects(case, floor).boxes)).image[..., ::-1]
    reach = image.shape[1] // 20
    return [image[:, left : left - reach] for left in range(reach)]


def _writer(path: Path) -> Callable[[Profile, Path], None]:
    return next(write for ending, write in WRITERS.items() if path.name.lower().endswith(ending))


def _report(profile: Profile, outputs: list[Path]) -> None:
    try:
        print(as_text(profile), flush=True)
    finally:  # a reader that left, such as `head`, does not cost the files
        for path in outputs:
            try:
                _writer(path)(profile, path)
            except OSError as error:
                raise Error(f"cannot write {path}: {error.strerror}") from error
            print(f"wrote {path}", file=sys.stderr)
    if budget := profile.budget:
        missed = [f"{x.bundle}: {budget.verdict(x)}" for x in profile.runs if not budget.is_met(x)]
        if missed:
            raise Unmet("; ".join(missed))
