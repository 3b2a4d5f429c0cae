"""Peak resident memory of the whole `saytrack track` process, and of the paper's design."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.report import Findings, Row, Setup, Target
from saytrack import Error

SENTENCES = ("red cars", "cars on the left")
TARGET_MEGABYTES = 450

# Linux starts a child's peak at the size of its parent, so a small process stands between them.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
_IMPORT_LINE = re.compile(r"^import time:.*\| +(\S+)\n", re.MULTILINE)


@dataclass(frozen=True)
class Process:
    megabytes: float  # peak resident size, in millions of bytes
    modules: frozenset[str]  # every one that it imported or looked for
    output: list[str]  # lines


def peak_memory(setup: Setup) -> Findings:
    with tempfile.TemporaryDirectory() as folder:
        clip, lines = Path(folder, "out.mp4"), Path(folder, "out.jsonl")
        program = Path(sysconfig.get_path("scripts"), "saytrack")
        options = ["--bundle", setup.bundle.path, "-o", clip, "-o", lines]
        start = time.perf_counter()
        ours = run_measured([program, "track", setup.clip, *SENTENCES, *options])
        our_seconds = (time.perf_counter() - start) / len(lines.read_text().splitlines())
    paper = run_measured([sys.executable, "-m", "bench.paper_design", setup.clip])

    rows = [
        _row("`saytrack track` to .mp4 and .jsonl, start-up included", ours, our_seconds),
        _row("DETR, and the paper's model on five tracks", paper, float(paper.output[-1])),
    ]
    has_torch = "torch" in ours.modules
    target = Target(
        "Peak memory of `saytrack track`",
        f"{TARGET_MEGABYTES} MB, torch not imported",
        f"{ours.megabytes:.0f} MB, torch {'imported' if has_torch else 'not imported'}",
        f"the paper's design: {paper.megabytes:.0f} MB",
        ours.megabytes <= TARGET_MEGABYTES and not has_torch,
    )
    return Findings(f"Memory on {setup.clip.name}", rows, [target])


def run_measured(command: Sequence[object]) -> Process:
    """Run a Python program to its end."""
    words = [str(word) for word in command]
    finished = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *words],
        env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
    )
    if finished.returncode:
        complaint = _IMPORT_LINE.sub("", finished.stderr).strip().rpartition("\n")[2]
        raise Error(f"{' '.join(words)} failed: {complaint}")
    *output, kibibytes = finished.stdout.splitlines()
    modules = frozenset(_IMPORT_LINE.findall(finished.stderr))
    return Process(int(kibibytes) * 1024 / 1e6, modules, output)


def _row(name: str, process: Process, seconds: float) -> Row:
    return {"Process": name, "Peak MB": round(process.megabytes), "ms a frame": 1000 * seconds}
