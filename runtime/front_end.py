"""Gets one camera's frames to the C loop and the detector, by way of the CPU or the GPU."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from saytrack.runtime.bundle import Bundle
from saytrack.runtime.engines import Floats, Size
from saytrack.runtime.errors import Error
from saytrack.runtime.gpu.camera import Camera
from saytrack.runtime.gpu.detector import Detection
from saytrack.runtime.gpu.engines import GpuEngines
from saytrack.runtime.images import (
    PIXEL_FORMATS,
    Picture,
    arrays_of,
    host_picture,
    is_on_gpu,
)
from saytrack.runtime.labels import LabelTable
from saytrack.runtime.native.binding import Detector, Loop, Preprocessed, nearest_size, small_size
from saytrack.runtime.nouns import as_input


class FrontEnd:
    """A frame is resized on the GPU if it is already there, or if the detector is."""

    def __init__(self, loop: Loop, labels: LabelTable, pixel_format: str, frame_size: Size) -> None:
        self._pixel_format = str(pixel_format).lower()
        if self._pixel_format not in PIXEL_FORMATS:
            raise Error(
                f"pixel_format must be one of {', '.join(PIXEL_FORMATS)}, not {pixel_format!r}"
            )
        self._loop, self._labels, self._frame_size = loop, labels, frame_size
        self._sizes: tuple[Size, Size] | None = None  # a frame's, and the detector's input for it
        self._names: tuple[str, ...] = ()
        self._nouns: Floats | None = None  # None for the manifest's labels
        self._camera: Camera | None = None
        self.detection: Detection | None = None  # once a detector on the GPU has been started

    def look_for(self, bundle: Bundle, names: Sequence[str]) -> None:
        """What this camera's detector finds from the next frame on; with none, the bundle's labels.

        It is quick after `bundle.noun_embeddings(names)`. If it raises, nothing has changed.
        """
        names = tuple(dict.fromkeys(names))
        if names != self._names:
            nouns = as_input(bundle.noun_embeddings(names)) if names else None
            self._labels.numbers(names)
            self._names, self._nouns, self._sizes = names, nouns, None

    def prepare(self, image: object, stream: Any, bundle: Bundle | None) -> Picture | Preprocessed:
        """With a `bundle`, its detector is to run. On a GPU it is already running on return."""
        arrays = arrays_of(image, self._pixel_format)
        on_gpu = not isinstance(image, np.ndarray) and all(map(is_on_gpu, arrays))
        if not on_gpu:
            picture = host_picture(image, self._pixel_format)
        engines = bundle.engines if bundle else None
        gpu_engines = engines if isinstance(engines, GpuEngines) else None
        if not self._camera and (on_gpu or gpu_engines or stream is not None):
            self._camera = Camera(gpu_engines.device if gpu_engines else None)
        camera = self._camera
        if camera and on_gpu:
            picture = camera.adopt(arrays, self._pixel_format, stream)
        elif camera and stream is not None:
            camera.wait_for(stream)
        if self._frame_size[0] and picture.size != self._frame_size:
            sizes = f"{picture.size}, but frame_size is {self._frame_size}"
            raise Error(f"the image's (width, height) is {sizes}")
        input_size = self._choose_input(bundle, picture.size) if bundle else None
        if not (camera and (on_gpu or gpu_engines)):
            return picture

        wanted = [(small_size(picture.size), True)]
        if input_size:
            wanted.append((input_size, not gpu_engines))
        small, *inputs = camera.resize(picture if on_gpu else camera.upload(picture), *wanted)
        assert small.host is not None
        if gpu_engines:
            self.detection = self.detection or gpu_engines.detection()
            self.detection.start(inputs[0].device, self._nouns)
            return Preprocessed(picture.size, small.host, self.detection.wait)
        detect = partial(engines.detect, inputs[0].host, self._nouns) if engines else None  # type: ignore[arg-type]
        return Preprocessed(picture.size, small.host, detect)

    def _choose_input(self, bundle: Bundle, frame_size: Size) -> Size:
        if self._sizes is None or self._sizes[0] != frame_size:
            self._sizes = None  # until the loop has the new buffers
            manifest = bundle.manifest
            confidence = manifest.confidence
            labels = self._labels.numbers(self._names or manifest.labels)
            detector = Detector(
                run=partial(bundle.engines.detect, nouns=self._nouns),
                input_size=nearest_size(manifest.input_sizes, frame_size),
                queries=manifest.queries,
                labels=labels + labels[-1:] * (manifest.classes - len(labels)),
                confidence=(confidence.low, confidence.high, confidence.birth),
                duplicate_overlap=manifest.duplicate_overlap,
            )
            self._loop.set_detector(detector)
            self._sizes = frame_size, detector.input_size
        return self._sizes[1]
