"""What a frame costs around the detector, through `Tracker.step`."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.gpu.scene import FPS, OBJECTS, Scene
from bench.report import Findings, Row, Target
from saytrack import Bundle, Error, Tracker
from saytrack.runtime.engines import Size
from saytrack.runtime.timings import STAGES

WARM_UP, FRAMES, DISTINCT = 60, 400, 21
LIMIT_MS = 1.0
SENTENCES = [
    " ".join(words)
    for words in product(
        ("red", "blue", "white", "black"),
        ("cars", "vehicles", "bicycles", "things"),
        ("on the left", "on the right"),
    )
]


class Case(NamedTuple):
    size: Size = (1280, 720)
    pixel_format: str = "bgr"
    place: str = "device"
    sentences: int = 1


CASES = (
    Case(),  # the target's
    Case(sentences=16),
    Case(sentences=32),
    Case(pixel_format="nv12"),
    Case(place="host"),
    Case(size=(320, 240)),
    Case(size=(3840, 2160), pixel_format="nv12"),
    Case(size=(3840, 2160), place="host"),
)


def time_case(bundle: Bundle, case: Case) -> dict[str, float]:
    """Medians in µs. The camera's motion counts in full, although the detector hides it."""
    import cupy

    scene = Scene(case.size)
    place = cupy.asarray if case.place == "device" else np.asarray
    images = [place(scene.image(at, case.pixel_format)) for at in range(DISTINCT)]
    images += images[-2:0:-1]  # there and back, so that the loop has no cut
    prompts, timings = SENTENCES[: case.sentences], []
    with Tracker(prompts, bundle=bundle, pixel_format=case.pixel_format) as tracker:
        for index in range(WARM_UP + FRAMES):
            result = tracker.step(images[index % len(images)], index / FPS)
            if len(result.ids) != OBJECTS:
                raise Error(f"frame {index} has {len(result.ids)} tracks, not {OBJECTS}")
            timings.append(result.timings)
    micros = dict(zip(timings[0]._fields, 1e6 * np.array(timings[WARM_UP:]).T, strict=True))
    around = micros["total"] - micros["detect"]
    return {
        **{stage: float(np.median(micros[stage])) for stage in STAGES if stage != "detect"},
        "all but the detector": float(np.median(around)),
        "its p99": float(np.percentile(around, 99)),
        "detector on the GPU": float(np.median(micros["gpu_detect"])),
        "whole frame": float(np.median(micros["total"])),
    }


def around_the_detector(folder: Path, engines: str) -> Findings:
    bundle = Bundle(folder)
    times = [time_case(bundle, case) for case in CASES]
    rows: list[Row] = [
        {
            "Frame": "{}x{} {} on the {}".format(*case.size, case.pixel_format, case.place),
            "Sentences": case.sentences,
            **each,
        }
        for case, each in zip(CASES, times, strict=True)
    ]
    milliseconds = times[0]["all but the detector"] / 1000
    target = Target(
        what=f"A 720p frame on the device, {OBJECTS} tracks, all but the detector",
        target=f"under {LIMIT_MS:g} ms",
        measured=f"{milliseconds:.2f} ms",
        peer="",
        met=milliseconds < LIMIT_MS,
    )
    return Findings(f"The frame path in µs, {OBJECTS} tracks, on {engines}", rows, [target])
