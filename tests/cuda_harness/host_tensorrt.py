"""TensorRT's runtime calls over `HostCupy`, with a torch module behind each engine.

As in TensorRT, a failed call tells the logger why and returns False or None. The logger, `Dims`
and the data types are the real ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np
import tensorrt_rtx as real
import torch


@dataclass
class Network:
    forward: Callable  # named tensors -> a tuple of tensors
    outputs: tuple
    profiles: list  # each {input: (smallest shape, largest shape)}


class HostTensorRt(ModuleType):
    ILogger = real.ILogger
    nptype = staticmethod(real.nptype)

    def __init__(self, cupy, networks):
        """An engine file holds the name of one of the networks."""
        super().__init__("tensorrt")
        self.__version__ = "10.3.0"
        self.cupy, self.networks = cupy, networks
        self.loaded = []
        self.failing = None  # the name of a call that is to fail
        self.float_type = real.DataType.FLOAT

    def allows(self, call, valid=True):
        if valid and call != self.failing:
            return True
        self.logger.log(real.ILogger.Severity.WARNING, "an unrelated warning")
        self.logger.log(real.ILogger.Severity.ERROR, f"Error Code 3:\n{call} failed")
        return False

    def Runtime(self, logger):
        self.logger = logger
        if not self.allows("Runtime"):
            raise TypeError("pybind11::init(): factory function returned nullptr")
        return SimpleNamespace(deserialize_cuda_engine=self.deserialize)

    def deserialize(self, blob):
        if not self.allows("deserialize_cuda_engine", blob.decode() in self.networks):
            return None
        self.loaded.append(blob.decode())
        return Engine(self, self.networks[blob.decode()])


class Engine:
    def __init__(self, tensorrt, network):
        self.tensorrt, self.network = tensorrt, network
        self.names = [*network.profiles[0], *network.outputs]
        self.num_io_tensors = len(self.names)

    def get_tensor_name(self, index):
        return self.names[index]

    def get_tensor_dtype(self, name):
        return real.DataType.UINT8 if name == "image" else self.tensorrt.float_type

    def create_execution_context(self):
        return Context(self) if self.tensorrt.allows("create_execution_context") else None


class Context:
    def __init__(self, engine):
        self.names, self.network, self.dtype_of = (
            engine.names,
            engine.network,
            engine.get_tensor_dtype,
        )
        self.allows, self.cupy = engine.tensorrt.allows, engine.tensorrt.cupy
        self.profile = self.network.profiles[0]
        self.shapes, self.addresses = {}, {}

    def set_optimization_profile_async(self, index, stream_handle):
        valid = index < len(self.network.profiles) and stream_handle > 0
        if not self.allows("set_optimization_profile_async", valid):
            return False
        self.profile, self.shapes, self.addresses = self.network.profiles[index], {}, {}
        return True

    def set_input_shape(self, name, shape):
        low, high = map(np.array, self.profile[name])
        valid = len(shape) == len(low) and (low <= shape).all() and (shape <= high).all()
        if not self.allows("set_input_shape", valid):
            return False
        self.shapes[name] = shape
        return True

    def get_tensor_shape(self, name):
        if not self.allows("get_tensor_shape", self.shapes.keys() == self.profile.keys()):
            return real.Dims([-1])
        zeros = {
            each: np.zeros(shape, real.nptype(self.dtype_of(each)))
            for each, shape in self.shapes.items()
        }
        return real.Dims(self.forward(zeros)[name].shape)

    def set_tensor_address(self, name, memory):
        self.addresses[name] = memory
        return self.allows("set_tensor_address", name in self.names)

    def execute_async_v3(self, stream_handle):
        valid = self.addresses.keys() == set(self.names) and stream_handle > 0
        if not self.allows("execute_async_v3", valid):
            return False
        shapes, addresses = dict(self.shapes), dict(self.addresses)

        def run():
            inputs = {name: self.cupy.at(addresses[name], shapes[name]) for name in shapes}
            for name, result in self.forward(inputs).items():
                self.cupy.at(addresses[name], result.shape)[...] = result

        self.cupy.streams[stream_handle].queue.append(run)
        return True

    @torch.no_grad()
    def forward(self, inputs):
        results = self.network.forward(
            **{name: torch.tensor(each) for name, each in inputs.items()}
        )
        return dict(zip(self.network.outputs, (each.numpy() for each in results), strict=True))
