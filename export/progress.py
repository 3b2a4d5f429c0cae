"""What a build says on stderr."""

import sys
from types import ModuleType
from typing import Any

from tqdm import tqdm

from saytrack.export.terms import describe_terms
from saytrack.runtime.manifest import Manifest

NAMES_SHOWN = 5


def report(message: str) -> None:
    print(message, file=sys.stderr)


def announce(stage: str) -> None:
    """For someone who is waiting. In a log, a failure stays one line."""
    if sys.stderr.isatty():
        report(f"{stage}...")


def engine_bar(name: str) -> "tqdm[Any]":
    """Only on a terminal. Its steps are too uneven for an estimate of the time left."""
    layout = "{desc}: |{bar:20}| {n}/{total} {elapsed}{postfix}"
    return tqdm(desc=name, total=1, bar_format=layout, miniters=0, leave=False, disable=None)


def progress_monitor(tensorrt: ModuleType, bar: "tqdm[Any]") -> Any:
    """TensorRT's phases nest. Of those that are open, the bar shows the one with most steps."""
    steps: dict[str, int] = {}
    done: dict[str, int] = {}

    def show() -> None:
        name = max(steps, key=steps.__getitem__, default="")
        bar.n, bar.total = done.get(name, 0), steps.get(name) or 1
        bar.set_postfix_str(name, refresh=False)
        bar.last_print_n = bar.n  # or tqdm would not draw a count that has gone down
        bar.update(0)  # draws it, unless it has just been drawn

    class Monitor(tensorrt.IProgressMonitor):  # type: ignore[name-defined,misc]
        def phase_start(self, name: str, parent: str | None, count: int) -> None:
            steps[name], done[name] = count, 0
            show()

        def step_complete(self, name: str, step: int) -> bool:
            done[name] = step + 1
            show()
            return True

        def phase_finish(self, name: str) -> None:
            steps.pop(name, None)

    return Monitor()


def listed(measures: dict[str, Any]) -> str:
    return ", ".join(f"{k} {v:g}" for k, v in measures.items() if isinstance(v, int | float))


def summarise(manifest: Manifest) -> None:
    """What the manifest records of a finished build."""
    sizes = ", ".join(f"{width}x{height}" for width, height in manifest.input_sizes)
    names = ", ".join(manifest.labels[:NAMES_SHOWN]) + ", ..." * (
        len(manifest.labels) > NAMES_SHOWN
    )
    finds = "any noun" if manifest.finds_any_noun else f"{len(manifest.labels)} classes ({names})"
    report(f"The detector is {manifest.family} in {manifest.precision} at {sizes}, for {finds}")
    for precision, trial in manifest.candidates.items():
        outcome = trial.get("failure") or f"{trial['detect_ms']:.1f} ms a frame"
        report(f"{'Kept' if precision == manifest.precision else 'Left'} {precision}: {outcome}")
    for name, memory in manifest.engines.items():
        sizes = ", ".join(f"{size / 1e6:.1f} MB of {kind}" for kind, size in memory.items())
        report(f"The {name} for {manifest.gpu}: {sizes or 'TensorRT reported no sizes'}")
    for back_end, measures in manifest.accuracy.items():
        report(f"Gate passed on {back_end}: {listed(measures)}")
        if "floor" in measures:
            report("  It finds too little in the gate's video, so doubtful boxes were compared")
        for label, of_class in measures.get("classes", {}).items():
            report(f"  {label}: {listed(of_class)}")
    report("\n".join(describe_terms(manifest.sources)))
