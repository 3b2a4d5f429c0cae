"""Typed FP16 graphs: the precision is in the file, so every version of TensorRT builds it alike."""

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import make_node

from saytrack.export.onnx_files import constants, rebuild
from saytrack.runtime.errors import Error

LARGEST_HALF = float(np.finfo(np.float16).max)


def float_tensors(model: onnx.ModelProto) -> set[str]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    described = (*graph.input, *graph.value_info, *graph.output)
    return {each.name for each in described if each.type.tensor_type.elem_type == TensorProto.FLOAT}


def convert_to_fp16(model: onnx.ModelProto, after: str | None = None) -> None:
    """Compute in FP16 whatever depends on the inputs' values, or on those of the tensor `after`.

    Inputs and outputs stay FP32. So does what depends on shapes alone, such as the position code,
    whose sines need exact arguments.
    """
    graph = model.graph
    values = constants(graph)
    floats = float_tensors(model)
    outputs = {output.name for output in graph.output}
    reached = {after} if after else {each.name for each in graph.input}
    halves: dict[str, str] = {}  # an FP32 tensor -> its FP16 form
    nodes: list[onnx.NodeProto] = []

    def half(name: str) -> str:
        if name in values and values[name].dtype == np.float32:
            if np.abs(values[name]).max(initial=0) > LARGEST_HALF:
                raise Error(f"the weights {name} are too large for FP16; use --precision fp32")
            values[f"{name}.half"] = values[name].astype(np.float16)
            return f"{name}.half"
        if name in floats and name not in halves:
            halves[name] = f"{name}.half"
            nodes.append(make_node("Cast", [name], [halves[name]], to=TensorProto.FLOAT16))
        return halves.get(name, name)

    for node in graph.node:
        # Even a product of constants is converted: TensorRT-RTX has no FP32 one for sm_75.
        if node.op_type == "Shape" or (reached.isdisjoint(node.input) and node.op_type != "MatMul"):
            node.input[:] = [halves.get(x, x) if x in reached else x for x in node.input]
            nodes.append(node)
            continue
        results = list(node.output)
        reached.update(results)
        node.input[:] = [half(name) for name in node.input]
        halves.update({name: f"{name}.half" for name in results if name in floats})
        node.output[:] = [halves.get(name, name) for name in results]
        for attribute in node.attribute:
            if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.FLOAT16
        nodes.append(node)
        nodes.extend(
            make_node("Cast", [halves[name]], [name], to=TensorProto.FLOAT)
            for name in results
            if name in outputs
        )
    rebuild(graph, nodes, values)
