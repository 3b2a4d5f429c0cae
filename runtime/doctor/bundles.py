"""A bundle: its files, its fit to this machine, and its answers."""

import re
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from saytrack.runtime.bundle import Bundle, default_bundle_path
from saytrack.runtime.device import Gpu, find_jetson
from saytrack.runtime.doctor.findings import FREE_MEMORY, Fault
from saytrack.runtime.errors import Error
from saytrack.runtime.gate import SAME_OBJECT_IOU, Reference, objects, overlaps, run_gate
from saytrack.runtime.install import install_hint
from saytrack.runtime.manifest import (
    BUILD_COMMAND,
    ONNX_RUNTIME_TARGETS,
    RTX_TARGETS,
    build_command,
)
from saytrack.runtime.tracker import Tracker

FRAMES = 4  # a track is reported after a few, and a GPU replays its graph from the second
SENTENCE = "things"


def _cause_and_command(error: Error) -> tuple[str, str]:
    """The library's message may end in its own advice."""
    cause, *command = re.split(r"; (?:re)?build it:? ", str(error), maxsplit=1)
    return cause, "".join(command)


class BundleChecks:
    """Each `check_` method is a check. The others need `check_files` to have passed."""

    def __init__(self, path: Path | None) -> None:
        self._path = (path or default_bundle_path()).absolute()

    @cached_property
    def bundle(self) -> Bundle:
        return Bundle(self._path)

    def check_files(self) -> str:
        try:
            manifest = self.bundle.manifest
        except Error as error:
            cause, fix = _cause_and_command(error)
            if not fix:
                fix = f"give --bundle a folder that `{BUILD_COMMAND}` wrote"
            elif " --from " not in fix and find_spec("torch") is None:
                fix = install_hint("export") + ("" if find_jetson() else f" && {fix}")
            raise Fault(cause, fix) from error
        kind = f"{manifest.preset}, {manifest.target}, {manifest.precision}"
        return f"{self._path} ({kind}): {len(manifest.files)} files match their checksums"

    def check_fit(self, gpu: Gpu | None) -> str:
        """TensorRT's engines run only on the kind of GPU and the version that built them."""
        manifest = self.bundle.manifest
        if gpu is None:
            cause = f"a bundle of target {manifest.target} needs an NVIDIA GPU, and there is none"
            raise Fault(cause, f"{BUILD_COMMAND} --target cpu")
        rebuild = manifest.rebuild_command(self._path)
        built_for = re.search(r"sm_?(\d+)", manifest.gpu or manifest.target)
        if built_for and int(built_for[1]) != gpu.capability:
            cause = f"the engines are for {manifest.gpu or built_for[0]}, and this GPU is"
            raise Fault(f"{cause} sm_{gpu.capability} ({gpu.name})", rebuild)
        module = "tensorrt_rtx" if manifest.target in RTX_TARGETS else "tensorrt"
        version = import_module(module).__version__
        if manifest.tensorrt not in (None, version):
            cause = f"the engines are for TensorRT {manifest.tensorrt}, and this is {version}"
            raise Fault(cause, rebuild)
        return f"built for sm_{gpu.capability} and TensorRT {version}"

    def check_engines(self) -> str:
        bundle = self.bundle
        try:
            found = run_gate(bundle.engines, Reference.load(self._path), bundle.manifest)
        except Error as error:
            raise self._fault(_cause_and_command(error)[0]) from error
        drift = found.get("score_error")
        head = "" if drift is None else f"; the head's scores are within {drift:.3f}"
        return (
            f"the detector finds {found['found']:.0%} of FP32's {found['objects']} objects at IoU "
            f"{found['iou']:.2f}{head}"
        )

    def check_tracker(self) -> str:
        """The whole frame path, which the gate does not take: text, pixels, graph and loop."""
        confidence = self.bundle.manifest.confidence
        cases = Reference.load(self._path).detector
        case = max(cases, key=lambda each: len(objects(each, confidence.birth).boxes))
        expected = objects(case, confidence.birth).boxes
        manifest = self.bundle.manifest
        sentence = SENTENCE if manifest.has_token_head else manifest.card["examples"][0]
        try:
            with Tracker([sentence], bundle=self.bundle, pixel_format="rgb") as tracker:
                *_, result = (tracker.step(case.image, index / 30) for index in range(FRAMES))
        except Error as error:
            raise self._fault(_cause_and_command(error)[0]) from error
        found = (overlaps(expected, result.boxes).max(1, initial=0) >= SAME_OBJECT_IOU).sum()
        summary = f"tracks {found} of the {len(expected)} surest objects in a reference frame"
        if 2 * found < max(len(expected), 1):
            raise self._fault(f"it {summary}")
        return summary

    def _fault(self, cause: str) -> Fault:
        manifest = self.bundle.manifest
        if "out of memory" in cause.lower():
            return Fault(cause, FREE_MEMORY)
        if manifest.target in ONNX_RUNTIME_TARGETS:
            return Fault(cause, f"{build_command(self._path)} --target {manifest.target}")
        return Fault(cause, manifest.rebuild_command(self._path))
