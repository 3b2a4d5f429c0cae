"""`Engines` on the CUDA device that is current when they are made."""

import threading
from pathlib import Path

import numpy as np

from saytrack.runtime.engines import Floats, Pixels
from saytrack.runtime.errors import Error
from saytrack.runtime.gpu.cuda import GpuQueue
from saytrack.runtime.gpu.detector import Detection, GpuDetector
from saytrack.runtime.gpu.head import GpuHead
from saytrack.runtime.manifest import Manifest


class GpuEngines:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest
        if manifest.has_token_head:
            head = GpuHead(folder, manifest)
            self.score, self.device = head.score, head.gpu.device
        else:
            self.device = GpuQueue().device
        self._lock = threading.RLock()
        self._detector: GpuDetector | None = None
        self._own: Detection | None = None

    def detection(self) -> Detection:
        """A camera's handle on the detector. A caller with its own detections never loads it."""
        with self._lock:
            if self._detector is None:
                self._detector = GpuDetector(self._folder, self._manifest, self.device)
            return Detection(self._detector)

    def detect(self, image: Pixels, nouns: Floats | None = None) -> tuple[Floats, Floats]:
        if image.dtype != np.uint8:
            raise Error(f"the detector's image must be uint8, not {image.dtype}")
        image = np.ascontiguousarray(image)
        with self._lock:
            self._own = self._own or self.detection()
            self._own.start(image, nouns)
            logits, boxes = self._own.wait()
            return logits.copy(), boxes.copy()
