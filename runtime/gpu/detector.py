"""The detector's engine, replayed as a CUDA graph while the host measures the camera's motion."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from saytrack.kernels.launch import DeviceArray, Shape
from saytrack.runtime.engines import Floats, Pixels
from saytrack.runtime.errors import Error
from saytrack.runtime.gpu.cuda import Block, GpuQueue, Layout
from saytrack.runtime.manifest import Manifest
from saytrack.runtime.onnx_engines import stored_inputs
from saytrack.runtime.tensorrt_engines import Engine


class Recorded(NamedTuple):
    image: DeviceArray
    replay: Callable[[], None]


class GpuDetector:
    """Shared by all cameras. Its stream runs their frames in the order they were queued."""

    def __init__(self, folder: Path, manifest: Manifest, device: int) -> None:
        self.gpu = gpu = GpuQueue(device)
        self._profiles = [(height, width, 3) for width, height in manifest.input_sizes]
        self._recorded: dict[Shape, Recorded] = {}
        self.layout: Layout = {
            "logits": ((1, manifest.queries, manifest.classes + 1), "float32"),
            "boxes": ((1, manifest.queries, 4), "float32"),
        }
        self.stored_nouns = stored_inputs(folder).get("nouns")
        with gpu.turn():
            self._engine = Engine(folder, "detector", manifest, gpu)
            self.outputs = Block(gpu.zeros, self.layout)
            self.other_inputs: dict[str, DeviceArray] = {}
            if self.stored_nouns is not None:
                self.other_inputs["nouns"] = gpu.zeros(self.stored_nouns.shape, "float32")

    def recorded(self, shape: Shape) -> Recorded:
        """The graph for one input size, made on first use. Call it inside a turn."""
        if shape not in self._recorded:
            if shape not in self._profiles:
                shapes = " or ".join(str(list(each)) for each in self._profiles)
                raise Error(f"the detector takes an image of shape {shapes}, not {list(shape)}")
            image = self.gpu.zeros((1, *shape))
            tensors = {"image": image, **self.other_inputs, **self.outputs.arrays}
            run = self._engine.bind(tensors, self._profiles.index(shape))
            self._recorded[shape] = Recorded(image, self.gpu.record(run))
        return self._recorded[shape]


class Detection:
    """One camera's run of the detector, and where its answer lands."""

    def __init__(self, detector: GpuDetector) -> None:
        self._detector, gpu = detector, detector.gpu
        with gpu.turn():
            self._answer = Block(gpu.pinned, detector.layout)
            if detector.stored_nouns is not None:
                self._staged_nouns = gpu.pinned(detector.stored_nouns.shape, "float32")
            # The wait is long, so the thread sleeps through it and leaves its core to others.
            self._began, self._ended = gpu.cupy.cuda.Event(), gpu.cupy.cuda.Event(block=True)
        self._nouns: Floats | None = None  # those that are staged
        self.seconds = 0.0  # the last run's time on the device

    def start(self, image: DeviceArray | Pixels, nouns: Floats | None = None) -> None:
        """`image` is contiguous RGB at one of the input sizes, and stays unchanged until `wait`.

        `nouns` are those of `Engines.detect`, and never change.
        """
        detector, gpu = self._detector, self._detector.gpu
        nouns = detector.stored_nouns if nouns is None else nouns
        if nouns is not self._nouns:
            self._staged_nouns[:] = self._nouns = nouns
        with gpu.turn():
            recorded = detector.recorded(image.shape)
            self._began.record(gpu.stream)
            gpu.copy(recorded.image, image)
            if nouns is not None:  # for every frame, since another camera's may have come between
                gpu.copy(detector.other_inputs["nouns"], self._staged_nouns)
            recorded.replay()
            gpu.copy(self._answer.bytes, detector.outputs.bytes)
            self._ended.record(gpu.stream)

    def wait(self) -> tuple[Floats, Floats]:
        """Logits and boxes, borrowed until the next `start`."""
        gpu = self._detector.gpu
        with gpu.context():  # no turn: other cameras queue their frames meanwhile
            self._ended.synchronize()
            self.seconds = gpu.cupy.cuda.get_elapsed_time(self._began, self._ended) / 1000
        return self._answer.arrays["logits"][0], self._answer.arrays["boxes"][0]
