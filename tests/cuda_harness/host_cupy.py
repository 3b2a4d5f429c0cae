"""The few CuPy calls that saytrack makes, on host memory.

Work waits on its stream until `get` drains that stream, and fresh memory holds NaN, so work on the
wrong stream gives wrong numbers. Kernels run from their own source under the CPU harness.
"""

import threading
import weakref
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace

import numpy as np

from cuda_harness.cpu_kernel import compile_for_cpu


class CompileException(Exception):
    pass


class Array:
    def __init__(self, cupy, host):
        self.cupy, self.host = cupy, host
        self.shape, self.size, self.dtype, self.flags = (
            host.shape,
            host.size,
            host.dtype,
            host.flags,
        )
        self.data = SimpleNamespace(ptr=host.ctypes.data)

    def __getitem__(self, index):
        return Array(self.cupy, self.host[index])

    def reshape(self, shape):
        return Array(self.cupy, self.host.reshape(shape))

    def set(self, source):
        assert (source.shape, source.dtype) == (self.shape, self.dtype)
        self.cupy.uploads += 1
        staged = source.copy()
        self.cupy.current_stream().queue.append(lambda: np.copyto(self.host, staged))

    def get(self):
        self.cupy.current_stream().synchronize()
        return self.host.copy()


class Stream:
    def __init__(self, cupy, ptr):
        self.cupy, self.ptr, self.queue = cupy, ptr, []

    def __enter__(self):
        self.cupy.entered_streams().append(self)
        return self

    def __exit__(self, *error):
        self.cupy.entered_streams().pop()

    def synchronize(self):
        while self.queue:
            self.queue.pop(0)()


class HostCupy(ModuleType):
    ndarray = Array

    def __init__(self):
        super().__init__("cupy")
        self.streams = [Stream(self, 0)]  # a stream's handle is its index
        self.memory = weakref.WeakValueDictionary()  # live allocations, by address
        self.allocations = self.uploads = 0
        self.local = threading.local()
        self.cuda = SimpleNamespace(
            Device=nullcontext,
            Stream=self.new_stream,
            get_current_stream=self.current_stream,
            compiler=SimpleNamespace(CompileException=CompileException),
        )

    def entered_streams(self):
        return vars(self.local).setdefault("streams", self.streams[:1])

    def current_stream(self):
        return self.entered_streams()[-1]

    def new_stream(self, non_blocking=False):
        self.streams.append(Stream(self, len(self.streams)))
        return self.streams[-1]

    def empty(self, shape, dtype):
        host = np.empty(shape, dtype)
        host.view(np.uint8).fill(0xFF)
        self.memory[host.ctypes.data] = host
        self.allocations += 1
        return Array(self, host)

    def asarray(self, source):
        array = self.empty(source.shape, source.dtype)
        array.set(source)
        return array

    def at(self, address, shape):
        """What an engine sees there. Raises for memory that is freed or too small."""
        return self.memory[address].ravel()[: np.prod(shape)].reshape(shape)

    def RawKernel(self, code, name, options=()):
        kernel = compile_for_cpu(code, name, options)

        def launch(grid, block, args, *, shared_mem=0):
            hosts = [each.host if isinstance(each, Array) else each for each in args]
            self.current_stream().queue.append(lambda: kernel(grid, block, hosts, shared_mem))

        return launch
