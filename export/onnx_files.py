"""Reading and writing a bundle's graphs, and the edits that every rewrite of one shares."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

EXTERNAL_BYTES = 1 << 16


def load_graph(folder: Path, name: str) -> onnx.ModelProto:
    return onnx.load(folder / f"{name}.onnx")


def remove_graph(folder: Path, name: str) -> None:
    for suffix in ("onnx", "weights"):
        (folder / f"{name}.{suffix}").unlink(missing_ok=True)


def save_graph(model: onnx.ModelProto, folder: Path, name: str) -> None:
    """Large tensors go to a file of their own, which ONNX Runtime maps instead of copying.

    They are moved out of `model`, which is of no use afterwards.
    """
    remove_graph(folder, name)  # ONNX appends to an existing weights file
    # The oldest that will do: ONNX Runtime refuses those that are newer than itself.
    model.ir_version = onnx.helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    weights = folder / f"{name}.weights"
    for tensor in model.graph.initializer:
        if len(tensor.raw_data) >= EXTERNAL_BYTES:
            weights.touch()  # ONNX would create it readable by its owner alone
            onnx.external_data_helper.set_external_data(tensor, weights.name)
    onnx.save(model, folder / f"{name}.onnx")


def opset_of(model: onnx.ModelProto) -> int:
    return int(next(x.version for x in model.opset_import if x.domain in ("", "ai.onnx")))


def keep_outputs(graph: onnx.GraphProto, names: Sequence[str]) -> None:
    """Only these outputs, in this order, and only the nodes that they need."""
    outputs = {each.name: each for each in graph.output}
    needed, nodes = set(names), []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            nodes.append(node)
            needed.update(names_read(node))
    for field in ("node", "output", "value_info"):
        graph.ClearField(field)
    graph.node.extend(reversed(nodes))
    graph.output.extend(outputs[name] for name in names)


def names_read(node: onnx.NodeProto) -> set[str]:
    """Its inputs, and what the branches of an If read from around them."""
    inner = (names_read(each) for attribute in node.attribute for each in attribute.g.node)
    return set(node.input).union(*inner)


def constants(graph: onnx.GraphProto) -> dict[str, NDArray[Any]]:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}


def rebuild(
    graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto], values: dict[str, NDArray[Any]]
) -> None:
    """Give the graph new nodes, and as its constants those of `values` that they use."""
    nodes = list(nodes)
    used = {name for node in nodes for name in names_read(node)}
    for field in ("node", "initializer", "value_info"):
        graph.ClearField(field)
    graph.node.extend(nodes)
    graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in values.items() if name in used
    )
