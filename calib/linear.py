"""The large linear layers of a vision transformer, and gains that suit their inputs to INT8.

A few of its channels are ten times as loud as the rest, and would take the whole of one scale. As
in SmoothQuant (Xiao et al., 2023), the weights that read them bear half of the difference.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.helper import make_node

from saytrack.calib.probe import Feed, progress, watch
from saytrack.runtime.engines import Floats

NARROWEST = 384  # ViT-S; the decoders of detectors are narrower, and INT8 would move their boxes
QUIETEST = 0.01  # of the loudest channel: one that was silent in calibration may not stay so


def large_linear_layers(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """None unless they hold most of the weights, since only then is INT8 much faster."""
    shapes = {tensor.name: tensor.dims for tensor in graph.initializer}
    large = {name for name, shape in shapes.items() if len(shape) == 2 and min(shape) >= NARROWEST}
    layers = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in large]
    held = sum(prod(shapes[node.input[1]]) for node in layers)
    return layers if 2 * held > sum(map(prod, shapes.values())) else []


def channel_peaks(tensor: str) -> list[onnx.NodeProto]:
    """A `Summary`: the greatest magnitude at each place of the last axis, in any opset."""
    rows, sizes, one, peaks, places = (f"{tensor}.{x}" for x in ("rows", "abs", "1", "top", "at"))
    return [
        make_node("Flatten", [tensor], [rows], axis=-1),
        make_node("Abs", [rows], [sizes]),
        make_node("Constant", [], [one], value_ints=[1]),
        make_node("TopK", [sizes, one], [peaks, places], axis=0),
    ]


def fit_input_gains(model: onnx.ModelProto, feeds: Sequence[Feed]) -> dict[str, Floats]:
    """For each tensor that a large linear layer reads, a gain for each channel."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    weight_peaks: dict[str, Floats] = {}
    for node in large_linear_layers(model.graph):
        own = np.abs(numpy_helper.to_array(stored[node.input[1]])).max(1)
        weight_peaks[node.input[0]] = np.maximum(weight_peaks.get(node.input[0], own), own)

    def raised(peaks: Floats) -> Floats:
        return np.maximum(peaks, QUIETEST * peaks.max() or 1, dtype=np.float32)

    peaks = watch(model, weight_peaks, channel_peaks, progress(feeds, "Channels"))
    return {name: np.sqrt(raised(weight_peaks[name]) / raised(x[0])) for name, x in peaks.items()}
