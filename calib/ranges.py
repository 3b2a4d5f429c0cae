"""INT8 ranges of the backbone's activations, and the recipe that they are a part of."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import onnx
from onnx.helper import make_node

from saytrack.calib.backbone import activations, backbone_steps
from saytrack.calib.equalise import Gains
from saytrack.calib.probe import Feed, progress, watch
from saytrack.runtime.engines import Pixels, Size
from saytrack.runtime.errors import Error
from saytrack.runtime.native import binding

Ranges = dict[str, tuple[float, float]]  # by the names of `backbone.activations`

DEFAULT_RANGES = Path(__file__).with_name("default_ranges.json")
CLIPPED_ONE_IN = 100_000  # the 99.999th percentile


@dataclass(frozen=True)
class Recipe:
    """How one backbone becomes INT8. The CPU's has only ranges."""

    method: str
    ranges: Ranges  # after the gains
    gains: Gains = field(default_factory=dict)
    kept: Sequence[str] = ()  # the convolutions that stay in floating point


def detector_input(image: Pixels, sizes: Sequence[Size]) -> Pixels:
    """A BGR frame as the tracker would give it to the detector."""
    return binding.resize(image, binding.nearest_size(sizes, (image.shape[1], image.shape[0])))


def tails(tensor: str) -> list[onnx.NodeProto]:
    """A `Summary`: the maximum and the percentile of the negated tensor, then of the tensor."""

    def node(operator: str, inputs: str, outputs: str, **attributes: object) -> onnx.NodeProto:
        reads, writes = (
            [tensor if name == "x" else f"{tensor}.{name}" for name in names.split()]
            for names in (inputs, outputs)
        )
        return make_node(operator, reads, writes, **attributes)  # type: ignore[arg-type]

    return [
        node("Constant", "", "last", value_ints=[-1]),
        node("Constant", "", "ends", value_ints=[0, -1]),
        node("Constant", "", "one_in", value_ints=[CLIPPED_ONE_IN]),
        node("Reshape", "x last", "above"),
        node("Neg", "above", "below"),
        node("Size", "x", "size"),
        node("Div", "size one_in", "clipped"),
        node("Sub", "clipped last", "rank"),
        node("TopK", "below rank", "lowest lowest_places"),
        node("TopK", "above rank", "highest highest_places"),
        node("Gather", "lowest ends", "low"),
        node("Gather", "highest ends", "high"),
        node("Concat", "low high", "tails", axis=0),
    ]


def fit_ranges(model: onnx.ModelProto, feeds: Sequence[Feed]) -> dict[str, Ranges]:
    """The ranges of both methods, from one pass of the FP32 graph.

    The percentile is each frame's own, and the widest is kept. Pooled over frames, it would clip
    the objects that few frames hold.
    """
    tensors = activations(backbone_steps(model.graph))
    found = watch(model, tensors.values(), tails, progress(feeds, "Ranges"))
    return {
        method: {
            name: (float(f"{-found[tensor][at]:.4g}") + 0, float(f"{found[tensor][at + 2]:.4g}"))
            for name, tensor in tensors.items()
        }
        for at, method in enumerate(("minmax", "percentile"))
    }


def default_terms() -> str:
    return str(json.loads(DEFAULT_RANGES.read_text())["terms"])


def default_recipe(backbone: str, *, cpu: bool) -> Recipe:
    """The committed recipe, if it was fitted for the backbone with this fingerprint."""
    content = json.loads(DEFAULT_RANGES.read_text())
    if content["backbone"] != backbone:
        raise Error(
            f"the default INT8 ranges fit only {content['detector']}; "
            "give --calib VIDEO, or another --precision"
        )
    return Recipe("minmax", content["ranges"]) if cpu else Recipe(**content["tensorrt"])
