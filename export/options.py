"""What to build, checked before any work starts."""

from dataclasses import dataclass, replace
from pathlib import Path

from saytrack.calib.methods import METHODS
from saytrack.runtime.engines import Size
from saytrack.runtime.errors import Error
from saytrack.runtime.manifest import TARGETS, Confidence

CHOICES = {
    "preset": ("road", "open"),
    "target": ("auto", *TARGETS),
    "precision": ("auto", "fp32", "fp16", "int8"),
    "calib_method": METHODS,
}
# The CPU takes the first that passes. On a GPU, which is fastest depends on the GPU; the `rtx`
# targets have none to ask, and take FP16.
AUTO_PRECISIONS = {"cpu": ("int8", "fp32"), "onnx": ("fp32",), "cuda": ("int8", "fp16", "fp32")}
SMALLEST_SIDE, LARGEST_SIDE = 64, 2048


@dataclass(frozen=True)
class BuildOptions:
    """The flags of `build-engine`. With none given: the default bundle for this device."""

    preset: str = "road"
    target: str = "auto"
    precision: str = "auto"
    source: Path | None = None  # --from: a bundle whose graphs stand in for the torch models
    calib: Path | None = None  # a video or image folder, for INT8 ranges and the gate's frames
    calib_method: str = "auto"
    input_size: Size | None = None
    detector: str | None = None  # a hub name, a folder or an ONNX file
    labels: Path | None = None  # the names of the detector's classes
    confidence: Confidence | None = None  # in place of the thresholds of the detector's family
    weights: str | Path | None = None  # of the head: a shipped name or a file
    output: Path | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise Error(f"the {name} is one of {', '.join(choices)}, not {value!r}")
        if self.input_size and not all(SMALLEST_SIDE <= x <= LARGEST_SIDE for x in self.input_size):
            raise Error(f"each side of --input-size must be {SMALLEST_SIDE} to {LARGEST_SIDE}")
        if self.source and (self.detector or self.labels or self.weights or self.input_size):
            raise Error("--from fixes the detector, its labels, the weights and the input sizes")
        if self.labels and self.preset == "open":
            raise Error("--preset open finds any noun, and takes no --labels")
        if (sure := self.confidence) and not 0 < sure.low <= sure.high <= sure.birth < 1:
            raise Error("--confidence needs 0 < LOW <= HIGH <= BIRTH < 1")
        if self.calib_method != "auto" and not self.calib:
            raise Error("--calib-method needs --calib")

    @property
    def customised(self) -> bool:
        return replace(self, output=None) != BuildOptions(self.preset, self.target)


def choose_precisions(asked: str, target: str, available: str) -> tuple[str, ...]:
    """The precisions to try, from graphs that are now in the `available` one."""
    if target == "rtx-sm75" and "int8" in (asked, available):
        raise Error("TensorRT-RTX runs no convolution in INT8 on sm_75; use fp16, or --target cuda")
    if available != "fp32":
        if target == "cpu":
            raise Error(
                f"the bundle of --from is already in TensorRT's {available}, which is not for "
                "target cpu; name another --target, or export fp32"
            )
        if asked not in ("auto", available):
            raise Error(f"the bundle of --from is already in TensorRT's {available}; export fp32")
        return (available,)
    if (target, asked) == ("cpu", "fp16"):
        raise Error("ONNX Runtime has no fast FP16 on the CPU; use --precision int8 or fp32")
    return AUTO_PRECISIONS.get(target, ("fp16",)) if asked == "auto" else (asked,)
