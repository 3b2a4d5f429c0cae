"""The detector in INT8, in the form that each back end runs fastest. Attention stays float.

Both give activations one scale a tensor, and weights one scale for each output channel.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.helper import make_attribute, make_node, make_opsetid

from saytrack.calib.backbone import activations, backbone_steps
from saytrack.calib.linear import large_linear_layers
from saytrack.calib.ranges import Ranges, Recipe
from saytrack.export.onnx_files import constants, rebuild
from saytrack.runtime.engines import Floats

# AVX2 without VNNI adds pairs of uint8 x int8 products in 16 bits: 2 * 255 * 64 still fits.
CPU_WEIGHT_LIMIT = 64
TENSORRT_LIMIT = 127
ONNX_RUNTIME = "com.microsoft"  # the domain of its own operators
FEED_FORWARD_WIDTH = 1024  # DETR's are 2048 wide, and its attention layers 256
SMALLEST_RANGE = 1e-6  # keeps the scale of a dead channel or layer above zero


def grid(tensor: str) -> list[str]:
    """The names of a quantised tensor's scale and zero point."""
    return [f"{tensor}.scale", f"{tensor}.zero"]


def quantise_weights(weights: Floats, limit: int) -> tuple[NDArray[np.int8], Floats]:
    """[out, in, height, width] -> integers within the limit, and a scale for each output channel.

    Neighbouring activations are alike and ReLU makes them all positive, so rounding errors of one
    sign add up. In each kernel (in each filter, for 1x1), the weights that were nearest a tie are
    rounded the other way until the errors cancel. That wins back the bit that the CPU gives up.
    """
    filters, inputs, height, width = weights.shape
    scales = np.maximum(np.abs(weights).max((1, 2, 3)), SMALLEST_RANGE) / np.float32(limit)
    group = height * width if height * width > 1 else inputs
    exact = weights.reshape(filters, -1, group) / scales[:, None, None]
    rounded = np.rint(exact)
    errors = exact - rounded
    shortfall = np.rint(errors.sum(-1, keepdims=True))
    direction = np.sign(shortfall)
    cost = np.where(np.abs(rounded + direction) > limit, np.inf, -errors * direction)
    rounded += direction * (cost.argsort(-1).argsort(-1) < np.abs(shortfall))
    return rounded.astype(np.int8).reshape(weights.shape), scales


def quantise_for_cpu(model: onnx.ModelProto, recipe: Recipe) -> None:
    integer_backbone(model.graph, recipe.ranges)
    integer_feed_forward(model.graph)
    model.opset_import.append(make_opsetid(ONNX_RUNTIME, 1))


def integer_backbone(graph: onnx.GraphProto, ranges: Ranges) -> None:
    """Integer operators on uint8 activations. Saturation at the zero point stands in for ReLU."""
    steps = backbone_steps(graph)
    values = constants(graph)
    for name, tensor in activations(steps).items():
        low, high = min(ranges[name][0], 0), max(ranges[name][1], SMALLEST_RANGE)
        scale = (high - low) / 255
        values[f"{tensor}.scale"] = np.array(scale, np.float32)
        values[f"{tensor}.zero"] = np.array(round(-low / scale), np.uint8)

    def integers(tensor: str) -> list[str]:
        return [f"{tensor}.int", *grid(tensor)]

    first, last = steps[0].inputs[0], steps[-1].output
    backbone = [make_node("QuantizeLinear", [first, *grid(first)], [f"{first}.int"])]
    for step in steps:
        source, outputs = step.inputs[0], [f"{step.output}.int"]
        if step.node.op_type == "Conv":
            _, weights, bias = step.node.input
            values[f"{weights}.int"], scales = quantise_weights(values[weights], CPU_WEIGHT_LIMIT)
            values[f"{weights}.scale"] = scales
            values[f"{weights}.zero"] = np.zeros(len(scales), np.int8)
            steps_of_bias = values[bias] / (scales.astype(np.float64) * values[f"{source}.scale"])
            values[f"{bias}.int"] = np.rint(steps_of_bias).clip(-(2**30), 2**30).astype(np.int32)
            inputs = [*integers(source), *integers(weights), *grid(step.output), f"{bias}.int"]
            node = make_node("QLinearConv", inputs, outputs)
        elif step.node.op_type == "Add":
            inputs = [*integers(source), *integers(step.inputs[1]), *grid(step.output)]
            node = make_node("QLinearAdd", inputs, outputs, domain=ONNX_RUNTIME)
        else:
            for pooled, original in zip(grid(step.output), grid(source), strict=True):
                values[pooled] = values[original]
            node = make_node(step.node.op_type, [f"{source}.int"], outputs)
        node.attribute.extend(step.node.attribute)
        backbone.append(node)
    backbone.append(make_node("DequantizeLinear", integers(last), [last]))

    replaced = {name for step in steps for name in (step.node.output[0], step.output)}
    nodes = []
    for node in graph.node:
        if node.output[0] == last:
            nodes += backbone
        elif node.output[0] not in replaced:
            nodes.append(node)
    rebuild(graph, nodes, values)


def integer_feed_forward(graph: onnx.GraphProto) -> None:
    """These layers are most of the transformer, and unlike attention they hardly move a box.

    Their activations are scaled frame by frame, so they need no ranges.
    """
    values = constants(graph)
    for node in graph.node:
        name = node.input[1] if node.op_type == "MatMul" else ""
        if name in values and max(values[name].shape) >= FEED_FORWARD_WIDTH:
            make_dynamic(node, values, values[name])
    rebuild(graph, graph.node, values)


def make_dynamic(node: onnx.NodeProto, values: dict[str, NDArray[Any]], weights: Floats) -> None:
    """A MatMul becomes an integer one with these weights [in, out]."""
    names = [f"{node.output[0]}.weights", f"{node.output[0]}.weight_scales"]
    integers, scales = quantise_weights(weights.T[..., None, None], CPU_WEIGHT_LIMIT)
    values.update(zip(names, (integers[..., 0, 0].T, scales), strict=True))
    node.op_type, node.domain = "DynamicQuantizeMatMul", ONNX_RUNTIME
    node.input[1:] = names


def quantise_transformer_for_cpu(model: onnx.ModelProto, gains: dict[str, Floats]) -> None:
    """Its large linear layers, with the gains of `calib.linear` before them."""
    values, nodes = constants(model.graph), []
    layers = {node.output[0] for node in large_linear_layers(model.graph)}
    for node in model.graph.node:
        if node.output[0] in layers:
            tensor, weights = node.input
            node.input[0] = f"{tensor}.even"
            if f"{tensor}.gains" not in values:
                values[f"{tensor}.gains"] = gains[tensor]
                nodes.append(make_node("Mul", [tensor, f"{tensor}.gains"], [node.input[0]]))
            make_dynamic(node, values, values[weights] / gains[tensor][:, None])
        nodes.append(node)
    rebuild(model.graph, nodes, values)
    model.opset_import.append(make_opsetid(ONNX_RUNTIME, 1))


def integer_tensors(graph: onnx.GraphProto, recipe: Recipe) -> set[str]:
    """What TensorRT's INT8 steps write. A sum or a pooling goes with the convolution before it."""
    tensors: set[str] = set()
    for step in backbone_steps(graph):
        is_conv = step.node.op_type == "Conv"
        if step.name not in recipe.kept if is_conv else step.inputs[0] in tensors:
            tensors |= {step.node.output[0], step.output}
    return tensors


def quantise_for_tensorrt(model: onnx.ModelProto, recipe: Recipe) -> None:
    """Symmetric Q/DQ pairs, placed so that a convolution fuses with its sum and its ReLU.

    They go on the weights, on what a convolution reads, and on the shortcut of a residual sum.
    The model must already have the recipe's gains.
    """
    graph = model.graph
    steps = backbone_steps(graph)
    values = constants(graph)
    bounds = {tensor: recipe.ranges[name] for name, tensor in activations(steps).items()}
    in_int8 = integer_tensors(graph, recipe)
    before: dict[str, list[onnx.NodeProto]] = {}  # by the output of the node that needs them
    done: set[str] = set()

    def round_trip(node: onnx.NodeProto, slot: int, scales: Floats, **axis: int) -> None:
        tensor = node.input[slot]
        node.input[slot] = f"{tensor}.rounded"
        if tensor not in done:
            done.add(tensor)
            values[f"{tensor}.scale"] = scales
            values[f"{tensor}.zero"] = np.zeros_like(scales, np.int8)
            pair = [
                make_node("QuantizeLinear", [tensor, *grid(tensor)], [f"{tensor}.int"]),
                make_node("DequantizeLinear", [f"{tensor}.int", *grid(tensor)], [node.input[slot]]),
            ]
            for each in pair:
                each.attribute.extend(make_attribute(*item) for item in axis.items())
            before.setdefault(node.output[0], []).extend(pair)

    for step in steps:
        if step.output not in in_int8:
            continue
        slot = len(step.inputs) - 1
        low, high = bounds[step.inputs[slot]]
        scale = max(-low, high, SMALLEST_RANGE) / TENSORRT_LIMIT
        round_trip(step.node, slot, np.array(scale, np.float32))
        if step.node.op_type == "Conv":
            weights = step.node.input[1]
            integers, scales = quantise_weights(values[weights], TENSORRT_LIMIT)
            # TensorRT 10.3 takes only float weights, and rounds them again to these integers.
            values[weights] = integers * scales[:, None, None, None]
            round_trip(step.node, 1, scales, axis=0)
    nodes = [each for node in graph.node for each in (*before.get(node.output[0], ()), node)]
    rebuild(graph, nodes, values)
