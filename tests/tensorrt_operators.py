"""What an exported graph may use, so that the ONNX parser of TensorRT 10.3 takes it."""

import numpy as np
import onnx
from onnx import TensorProto

FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16}
NUMBERS = FLOATS | {TensorProto.INT64}
WINDOW = "dilations kernel_shape pads strides"
# An operator -> the types of its first input, and its attributes.
OPERATORS = {
    **dict.fromkeys(["Erf", "Exp", "MatMul", "Relu", "Sigmoid", "Sin", "Sqrt"], (FLOATS, "")),
    **dict.fromkeys(["Add", "Div", "Equal", "Expand", "Mul", "Sub"], (NUMBERS, "")),
    **dict.fromkeys(["Range", "Shape", "Slice", "Unsqueeze"], (NUMBERS, "")),
    **dict.fromkeys(["Concat", "Flatten", "Gather", "Split"], (NUMBERS, "axis")),
    "BatchNormalization": (FLOATS, "epsilon momentum training_mode"),
    "Cast": (NUMBERS | {TensorProto.UINT8}, "to"),  # the only operator that takes uint8
    "Constant": (None, "value"),
    "ConstantOfShape": ({TensorProto.INT64}, "value"),
    "Conv": (FLOATS, f"{WINDOW} group"),
    "DequantizeLinear": ({TensorProto.INT8}, "axis"),
    "Gemm": (FLOATS, "alpha beta transB"),
    "LayerNormalization": (FLOATS, "axis epsilon"),
    "MaxPool": (FLOATS, f"{WINDOW} ceil_mode"),
    "QuantizeLinear": ({TensorProto.FLOAT}, "axis"),
    "ReduceSum": (FLOATS, "keepdims"),
    "Reshape": (NUMBERS, "allowzero"),
    "Softmax": (FLOATS, "axis"),
    "Transpose": (FLOATS, "perm"),
    "Where": ({TensorProto.BOOL}, ""),
}


def check_graph(path):
    """Returns the operators that it uses."""
    onnx.checker.check_model(path, full_check=True)  # so each operator's operands are of one type
    model = onnx.shape_inference.infer_shapes(onnx.load(path, load_external_data=False))
    assert (model.ir_version, [each.version for each in model.opset_import]) == (8, [17])
    graph = model.graph
    weights = {each.name: each for each in graph.initializer}
    known = weights.keys() | {x.output[0] for x in graph.node if x.op_type == "Constant"}
    types = {name: each.data_type for name, each in weights.items()}
    for each in (*graph.input, *graph.value_info, *graph.output):
        types[each.name] = each.type.tensor_type.elem_type

    for node in graph.node:
        operands, allowed = OPERATORS[node.op_type]
        attributes = {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}
        assert attributes.keys() <= set(allowed.split()), node
        assert operands is None or types[node.input[0]] in operands, node
        assert len(node.output) == 1 or node.op_type == "Split", node
        assert not attributes.get("training_mode") and not attributes.get("allowzero"), node
        if node.op_type == "MaxPool":
            assert set(attributes.get("dilations", [1])) == {1}, node
        if node.op_type in ("ReduceSum", "Unsqueeze"):
            assert node.input[1] in known, node
        if node.op_type == "Gemm":
            assert attributes["alpha"] == attributes["beta"] == 1, node
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            scale, zero = (onnx.numpy_helper.to_array(weights[x]) for x in node.input[1:])
            assert scale.dtype == np.float32 and (scale > 0).all(), node
            assert zero.dtype == np.int8 and not zero.any() and zero.shape == scale.shape, node
            assert scale.ndim == 0 or attributes["axis"] == 0, node
        if node.op_type == "DequantizeLinear":  # it takes no weights that are already integers
            assert node.input[0] not in known, node
    return {node.op_type for node in graph.node}
