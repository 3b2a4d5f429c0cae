"""Another project's network between the ends of `models.detector_ends`, as one graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from onnx.helper import find_min_ir_version_for, make_graph, make_model, make_node, make_opsetid
from onnx.version_converter import convert_version

from saytrack.calib.probe import run
from saytrack.export.onnx_files import opset_of
from saytrack.export.tracing import OPSET, trace
from saytrack.models.detector_ends import Layout, Letterbox, Stretch
from saytrack.runtime.engines import Size
from saytrack.runtime.manifest import Confidence
from saytrack.runtime.onnx_engines import session_options


@dataclass(frozen=True)
class Family:
    name: str
    confidence: Confidence
    duplicate_overlap: float


@dataclass(frozen=True)
class DetectorGraph:
    """A detector with a bundle's interface, and what the manifest says of it."""

    model: onnx.ModelProto
    family: Family
    labels: tuple[str, ...]
    input_sizes: tuple[Size, ...]
    queries: int
    terms: str | None = None  # where its file states them
    backbone: str = ""


def at_opset(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    return convert_version(model, opset) if opset_of(model) < opset else model


def folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With everything that no pixel decides worked out, and with layer norms as one operator.

    Position codes in FP64 and branches on shapes go with it, which TensorRT would not take.
    """
    options = session_options(parallel=False)
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(Path(scratch, "folded.onnx"))
        onnxruntime.InferenceSession(
            at_opset(model, OPSET).SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["MatMulAddFusion"],  # INT8 looks for MatMul
        )
        return onnx.load(options.optimized_model_filepath)


def sample_outputs(network: onnx.ModelProto, size: Size) -> dict[str, NDArray[Any]]:
    """What a network of one input makes of noise. A file need not declare its outputs' shapes."""
    noise = np.random.default_rng(0).random((1, 3, size[1], size[0]), np.float32)
    (outputs,) = run(network, [{network.graph.input[0].name: noise}])
    return {each.name: value for each, value in zip(network.graph.output, outputs, strict=True)}


def wrapped(
    front: Stretch | Letterbox,
    network: onnx.ModelProto,
    layout: Layout,
    outputs: Mapping[str, NDArray[Any]],
    size: Size,
) -> tuple[onnx.ModelProto, int]:
    """The graph and its number of queries. `outputs` are samples of the layout's arguments."""
    image = torch.zeros(1, size[1], size[0], 3, dtype=torch.uint8)
    arguments = {f"output{at}": torch.tensor(x) for at, x in enumerate(outputs.values())}
    links = {"network.pixels": "front.pixels"}
    links |= {f"back.{x}": f"network.{y}" for x, y in zip(arguments, outputs, strict=True)}
    if isinstance(front, Letterbox):
        first = trace(front, {"image": image}, ["pixels", "window"])
        arguments["window"], links["back.window"] = front(image)[1], "front.window"
    else:
        first = trace(front, {"image": image}, ["pixels"], image={})
    links[f"network.{network.graph.input[0].name}"] = links.pop("network.pixels")
    last = trace(layout, arguments, ["logits", "boxes"])
    links |= {"front.image": "image"}
    model = joined({"front.": first, "network.": network, "back.": last}, links)
    model.graph.input.extend(first.graph.input)
    for name, value in zip(("logits", "boxes"), layout(*arguments.values()), strict=True):
        model.graph.node.append(make_node("Identity", [f"back.{name}"], [name]))
        described = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, value.shape)
        model.graph.output.append(described)
    return model, value.shape[1]


def joined(parts: Mapping[str, onnx.ModelProto], links: Mapping[str, str]) -> onnx.ModelProto:
    """The parts, by the prefix of their names. `links` says what each of their inputs reads."""
    opset = max(map(opset_of, parts.values()))
    graphs: Sequence[onnx.GraphProto] = [
        onnx.compose.add_prefix_graph(at_opset(part, opset).graph, prefix)
        for prefix, part in parts.items()
    ]
    nodes = [node for graph in graphs for node in graph.node]
    for node in nodes:
        node.input[:] = [links.get(name, name) for name in node.input]
    weights = [tensor for graph in graphs for tensor in graph.initializer]
    opsets = [make_opsetid("", opset)]
    return make_model(
        make_graph(nodes, "detector", [], [], weights),
        opset_imports=opsets,
        ir_version=find_min_ir_version_for(opsets),
    )
