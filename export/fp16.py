"""Typed FP16 graphs: the precision is in the file, so every version of TensorRT builds it alike."""

from collections.abc import Collection

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import make_node

from saytrack.calib.overflow import typed_tensors
from saytrack.export.onnx_files import constants, rebuild


def convert_to_fp16(
    model: onnx.ModelProto, exact: Collection[str] = (), half_ends: Collection[str] = ()
) -> set[str]:
    """Compute in FP16 whatever depends on the inputs' values. Returns the tensors that now are.

    The nodes that write an `exact` tensor stay FP32. So does what depends on shapes alone, such as
    the position code, whose sines need exact arguments. Of the graph's inputs and outputs, only
    `half_ends` change their type.
    """
    graph = model.graph
    values = constants(graph)
    floats = typed_tensors(model)
    reached = {each.name for each in graph.input}
    ends = [each for each in (*graph.input, *graph.output) if each.name in half_ends]
    for each in ends:
        each.type.tensor_type.elem_type = TensorProto.FLOAT16
    # The names of a tensor in each type. An end keeps its own name, whichever type it has.
    halves = {name: f"{name}.half" for name in floats} | {each.name: each.name for each in ends}
    fulls = {name: name for name in floats} | {each.name: f"{each.name}.full" for each in ends}
    written = set(reached)
    converted = {each.name for each in ends}
    nodes: list[onnx.NodeProto] = []

    def read(name: str, half: bool) -> str:
        if half and name in values and values[name].dtype == np.float32:
            converted.add(name)
            values[f"{name}.half"] = values[name].astype(np.float16)
            return f"{name}.half"
        if name in values or name not in floats:
            return name
        wanted, other = (halves[name], fulls[name]) if half else (fulls[name], halves[name])
        if wanted not in written:
            written.add(wanted)
            kind = TensorProto.FLOAT16 if half else TensorProto.FLOAT
            nodes.append(make_node("Cast", [other], [wanted], to=kind))
        return wanted

    for node in graph.node:
        if node.op_type == "Shape":
            node.input[0] = read(node.input[0], halves.get(node.input[0]) in written)
            nodes.append(node)
            continue
        # Even a product of constants is converted: TensorRT-RTX has no FP32 one for sm_75.
        varies = node.op_type == "MatMul" or not reached.isdisjoint(node.input)
        half = varies and not any(name in exact for name in node.output)
        reached.update(node.output if varies else ())
        # The region and the scales of a Resize are FP32 whatever its image is.
        typed = 1 if node.op_type == "Resize" else len(node.input)
        node.input[:] = [read(name, half and at < typed) for at, name in enumerate(node.input)]
        node.output[:] = [(halves if half else fulls).get(name, name) for name in node.output]
        written.update(node.output)
        for attribute in node.attribute:
            if half and attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.FLOAT16
        nodes.append(node)
    for each in graph.output:
        read(each.name, each.name in half_ends)
    rebuild(graph, nodes, values)
    return converted | {name for name, half in halves.items() if half in written}
