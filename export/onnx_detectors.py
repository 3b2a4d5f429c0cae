"""A detector's ONNX file: which family it is of, and its graph with a bundle's interface."""

import ast
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from saytrack.export.class_names import Given, choose_names, names_in
from saytrack.export.onnx_files import keep_outputs
from saytrack.export.wrapping import DetectorGraph, Family, folded, sample_outputs, wrapped
from saytrack.models import detector_ends as ends
from saytrack.runtime.engines import Size
from saytrack.runtime.errors import Error
from saytrack.runtime.manifest import Confidence

RT_DETR = Family("RT-DETR or D-FINE", Confidence(0.3, 0.5, 0.55), 0.8)
RF_DETR = replace(RT_DETR, name="RF-DETR")
YOLO = Family("YOLO", Confidence(0.1, 0.25, 0.35), 0.7)
YOLO_WITHOUT_NMS = replace(YOLO, name="YOLO without NMS", duplicate_overlap=0.8)

USUAL_SIDE, USUAL_STRIDE = 640, 32  # for a file that fixes neither
ASPECTS = (3.3, 2.35, 16 / 9, 4 / 3, 1, 3 / 4, 9 / 16)  # a frame is stretched to the nearest
MOST_ANCHORS = 1024  # an object takes about ten
MOST_ROWS = 1000  # more rows of six are the anchors of an older YOLO with one class
BOXED_TASKS = ("detect", "segment", "pose")
SIZES = "orig_target_sizes"
FAMILIES = "RT-DETR, D-FINE, RF-DETR and Ultralytics (YOLOv8 to YOLO26)"


@dataclass(frozen=True)
class Request:
    """A file, and the flags that concern it."""

    model: onnx.ModelProto
    metadata: dict[str, str]
    labels: Path | None
    input_size: Size | None

    def fixed_size(self) -> Size | None:
        *_, height, width = dimensions(self.model.graph.input[0])
        return (width, height) if width and height else None

    def only_size(self) -> Size:
        """Of a detector that takes a stretched image."""
        fixed = self.fixed_size()
        if fixed and self.input_size not in (None, fixed):
            raise Error("its input is fixed at {}x{}; leave out --input-size".format(*fixed))
        return fixed or self.input_size or (USUAL_SIDE, USUAL_SIDE)

    def network(self, outputs: list[str], size: Size | None) -> onnx.ModelProto:
        """With only these outputs, for one image of that size or of any."""
        keep_outputs(self.model.graph, outputs)
        batch, _, height, width = self.model.graph.input[0].type.tensor_type.shape.dim
        batch.dim_value = 1
        if size:
            width.dim_value, height.dim_value = size
        return folded(self.model)


def dimensions(tensor: onnx.ValueInfoProto) -> list[int]:
    """0 where it is open."""
    return [max(axis.dim_value, 0) for axis in tensor.type.tensor_type.shape.dim]


def read_onnx_detector(path: Path, labels: Path | None, input_size: Size | None) -> DetectorGraph:
    model = onnx.load(path)
    graph, metadata = model.graph, {each.key: each.value for each in model.metadata_props}
    weights = {tensor.name for tensor in graph.initializer}  # old exporters list them as inputs
    inputs = sorted(
        (x for x in graph.input if x.name not in weights), key=lambda x: x.name == SIZES
    )
    graph.ClearField("input")
    graph.input.extend(inputs)
    check_graph(graph)
    request = Request(model, metadata, labels, input_size)
    others, outputs = [x.name for x in inputs[1:]], {x.name for x in graph.output}
    if others == [SIZES] and outputs >= {"labels", "boxes", "scores"}:
        detector = deployed(request)
    elif not others and outputs >= {"dets", "labels"}:
        detector = rf_detr(request)
    elif not others and (len(outputs) == 1 or metadata.get("task")):
        detector = ultralytics(request)
    elif outputs >= {"logits", "pred_boxes"}:
        raise Error("it does not say how to read its logits; name the model's folder or hub name")
    else:
        raise unknown(graph)
    return replace(detector, terms=metadata.get("license"))


def unknown(graph: onnx.GraphProto) -> Error:
    def listed(tensors: Any) -> str:
        return ", ".join(f"{x.name} {[n or '?' for n in dimensions(x)]}" for x in tensors)

    signature = f"{listed(graph.input) or 'nothing'} -> {listed(graph.output) or 'nothing'}"
    return Error(f"{signature} is none of the exports that saytrack knows: {FAMILIES}")


def check_graph(graph: onnx.GraphProto) -> None:
    shape = dimensions(graph.input[0]) if graph.input else []
    if len(shape) != 4 or shape[1] not in (0, 3):
        raise unknown(graph)
    operators = {node.op_type for node in graph.node}
    types = {x.data_type for x in graph.initializer} | {graph.input[0].type.tensor_type.elem_type}
    if TensorProto.FLOAT16 in types or any(x.endswith("izeLinear") for x in operators):
        raise Error("it is in FP16 or INT8; export it in FP32, and let --precision lower it")
    if shape[0] > 1:
        raise Error(f"it takes {shape[0]} images at once; export it with a batch of 1")
    if any("NonMaxSuppression" in name or "NMS" in name for name in operators):
        raise Error("it has NMS inside, which saytrack does itself; export it without")


def own_names(metadata: dict[str, str]) -> Given | None:
    text = next((metadata[key] for key in ("names", "classes") if key in metadata), None)
    return names_in(ast.literal_eval(text)) if text else None


def classes_before_top_k(network: onnx.ModelProto, tensor: str) -> int | None:
    """These networks rank a flattened [1, Q, C], and their outputs do not show C."""
    described = onnx.shape_inference.infer_shapes(network).graph
    shapes = {each.name: dimensions(each) for each in described.value_info}
    writers = {name: node for node in network.graph.node for name in node.output}
    ranked = False
    while node := writers.get(tensor):
        ranked, tensor = ranked or node.op_type == "TopK", next(iter(node.input), "")
        if ranked and len(shapes.get(tensor, ())) == 3:
            return shapes[tensor][2] or None
    return None


def deployed(request: Request) -> DetectorGraph:
    graph, size = request.model.graph, request.only_size()
    kind = onnx.helper.tensor_dtype_to_np_dtype(graph.input.pop().type.tensor_type.elem_type)
    sides = np.full((1, 2), ends.Deployed.SIDE, kind)
    graph.initializer.append(numpy_helper.from_array(sides, SIZES))
    network = request.network(["labels", "boxes", "scores"], size)
    outputs = sample_outputs(network, size)
    labels, boxes, scores = outputs.values()
    if scores.ndim != 2 or labels.shape != scores.shape or boxes.shape != (*scores.shape, 4):
        raise unknown(network.graph)
    count = classes_before_top_k(network, "scores")
    names = choose_names(count, own_names(request.metadata), request.labels)
    front = ends.Stretch(ends.Colours())
    model, queries = wrapped(front, network, ends.Deployed(list(names)), outputs, size)
    return DetectorGraph(model, RT_DETR, tuple(names.values()), (size,), queries)


def rf_detr(request: Request) -> DetectorGraph:
    size, notes = request.only_size(), json.loads(request.metadata.get("rfdetr_inference", "{}"))
    network = request.network(["labels", "dets"], size)
    outputs = sample_outputs(network, size)
    logits, boxes = outputs.values()
    if logits.ndim != 3 or boxes.shape != (*logits.shape[:2], 4):
        raise unknown(network.graph)
    own = notes.get("class_id_to_name") or notes.get("class_names")
    names = choose_names(logits.shape[2], own and names_in(own), request.labels, spare=1)
    colours = ends.Colours(notes["means"], notes["stds"]) if "means" in notes else ends.IMAGENET
    front = ends.Stretch(colours)
    model, queries = wrapped(front, network, ends.Queries(list(names)), outputs, size)
    return DetectorGraph(model, RF_DETR, tuple(names.values()), (size,), queries)


def ultralytics(request: Request) -> DetectorGraph:
    graph, metadata = request.model.graph, request.metadata
    if (task := metadata.get("task", "detect")) not in BOXED_TASKS:
        raise Error(f"its task is {task}, which gives no upright boxes")
    own = own_names(metadata)
    if any(node.op_type == "GridSample" for node in graph.node):  # deformable attention
        return ultralytics_rt_detr(request, own)
    front, sizes = letterbox(request)
    network = request.network([graph.output[0].name], request.fixed_size())
    smallest = min(sizes, key=np.prod)
    padded = front(torch.zeros(1, smallest[1], smallest[0], 3))[0].shape
    outputs = sample_outputs(network, (padded[3], padded[2]))
    (output,) = outputs.values()
    layout: ends.Layout
    if is_rows(output) and metadata.get("end2end") != "False":
        count = len(own) if own else classes_before_top_k(network, network.graph.output[0].name)
        names = choose_names(count, own, request.labels)
        family, layout = YOLO_WITHOUT_NMS, ends.CornerRows(list(names))
    elif count := classes_of_anchors(output, own):
        names = choose_names(count, own, request.labels)
        family, layout = YOLO, ends.Anchors(list(names), min(MOST_ANCHORS, output.shape[2]))
    else:
        raise unknown(network.graph)
    model, queries = wrapped(front, network, layout, outputs, smallest)
    return DetectorGraph(model, family, tuple(names.values()), sizes, queries)


def ultralytics_rt_detr(request: Request, own: Given | None) -> DetectorGraph:
    size = request.only_size()
    network = request.network([request.model.graph.output[0].name], size)
    outputs = sample_outputs(network, size)
    if request.metadata.get("head") != "RTDETRDecoder" or not is_rows(*outputs.values()):
        raise unknown(network.graph)
    names = choose_names(len(own) if own else None, own, request.labels)
    front = ends.Stretch(ends.Colours())
    model, queries = wrapped(front, network, ends.CentreRows(list(names)), outputs, size)
    return DetectorGraph(model, RT_DETR, tuple(names.values()), (size,), queries)


def are_scores(values: NDArray[Any]) -> bool:
    return bool(((values > -1e-3) & (values < 1 + 1e-3)).all())


def is_rows(output: NDArray[Any]) -> bool:
    """[1, R, 6 or more], where each row has a box, a score and the number of a class."""
    if output.ndim != 3 or output.shape[1] > MOST_ROWS or output.shape[2] < 6:
        return False
    return are_scores(output[..., 4]) and not (output[..., 5] % 1).any()


def classes_of_anchors(output: NDArray[Any], own: Given | None) -> int:
    """The C of [1, 4 + C, A] with boxes in pixels, or 0. Masks or key points may follow."""
    if output.ndim != 3 or not (own or output.shape[1] < output.shape[2]):
        return 0
    count = len(own) if own else output.shape[1] - 4
    fits = 0 < count <= output.shape[1] - 4 and not are_scores(output[:, :4])
    return count if fits and are_scores(output[:, 4 : 4 + count]) else 0


def letterbox(request: Request) -> tuple[ends.Letterbox, tuple[Size, ...]]:
    """A fixed input is padded to its size, and an open one only to the network's stride."""
    fixed, asked = request.fixed_size(), request.input_size
    stride = max(int(request.metadata.get("stride", 0)), USUAL_STRIDE)
    height, width = json.loads(request.metadata.get("imgsz", str([USUAL_SIDE] * 2)))
    width, height = fixed or (width, height)
    if fixed and asked and (asked[0] > width or asked[1] > height):
        raise Error(f"its input is fixed at {width}x{height}, and --input-size must fit in that")
    sizes = dict.fromkeys(
        (min(width, round(height * aspect)), min(height, round(width / aspect)))
        for aspect in ASPECTS
    )
    return ends.Letterbox(fixed or (stride, stride)), (asked,) if asked else tuple(sizes)
