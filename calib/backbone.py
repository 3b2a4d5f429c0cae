"""The detector's convolutional part, as the steps that run in INT8."""

from dataclasses import dataclass

import onnx

INPUT = "input"


@dataclass(frozen=True)
class Step:
    """A convolution, a residual sum or a pooling, with the ReLU that follows it if there is one."""

    name: str  # such as "conv12": from the order alone, so any version of the exporter agrees
    node: onnx.NodeProto
    relu: onnx.NodeProto | None

    @property
    def output(self) -> str:
        return str((self.relu or self.node).output[0])

    @property
    def inputs(self) -> list[str]:
        """The activations that it reads, without weights."""
        return list(self.node.input[: 2 if self.node.op_type == "Add" else 1])


def backbone_steps(graph: onnx.GraphProto) -> list[Step]:
    """From the first convolution to the last, which projects to the transformer's width."""
    relus = {node.input[0]: node for node in graph.node if node.op_type == "Relu"}
    reached = {next(node.input[0] for node in graph.node if node.op_type == "Conv")}
    steps: list[Step] = []
    for node in graph.node:
        if node.op_type in ("Conv", "Add", "MaxPool") and node.input[0] in reached:
            earlier = sum(step.node.op_type == node.op_type for step in steps)
            steps.append(Step(f"{node.op_type.lower()}{earlier}", node, relus.get(node.output[0])))
            reached.add(steps[-1].output)
    return steps


def activations(steps: list[Step]) -> dict[str, str]:
    """The name of each range -> the tensor that it covers."""
    return {INPUT: steps[0].inputs[0]} | {step.name: step.output for step in steps}
