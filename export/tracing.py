"""From a torch module to an FP32 ONNX graph."""

import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import onnx
import torch
from huggingface_hub.utils import logging as hub_logging
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from saytrack.export.onnx_files import constants, rebuild

OPSET = 17  # the first with LayerNormalization, whose decomposed form overflows in FP16


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Hide load reports, retry logs and the tracer's warnings, so that an error is one line."""
    levels = {module: module.get_verbosity() for module in (hub_logging, transformers_logging)}
    hide_bars = transformers_logging.is_progress_bar_enabled() and not sys.stderr.isatty()
    try:
        if hide_bars:
            transformers_logging.disable_progress_bar()
        for module in levels:
            module.set_verbosity(module.CRITICAL)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        if hide_bars:
            transformers_logging.enable_progress_bar()
        for module, level in levels.items():
            module.set_verbosity(level)


def trace(
    module: nn.Module,
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    **axes: dict[int, str],
) -> onnx.ModelProto:
    """`axes` names the dynamic axes of inputs and outputs; those of `image` are H and W."""
    axes = {"image": {1: "H", 2: "W"}} | axes
    file = io.BytesIO()
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        file,  # type: ignore[arg-type]
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes={name: axes[name] for name in (*inputs, *outputs) if name in axes},
        opset_version=OPSET,
        dynamo=False,  # the newer exporter starts at opset 18
    )
    model = onnx.load_from_string(file.getvalue())
    # The exporter stores equal tensors once, behind Identity nodes. Rewrites need each by itself.
    values = constants(model.graph)
    nodes = []
    for node in model.graph.node:
        if node.op_type == "Identity" and node.input[0] in values:
            values[node.output[0]] = values[node.input[0]]
        else:
            nodes.append(node)
    rebuild(model.graph, nodes, values)
    return model
