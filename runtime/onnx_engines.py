"""The ONNX Runtime back end, on the CPU."""

import os
import threading
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from saytrack.runtime.engines import NOUNS, EncodedPrompts, Floats, Pixels
from saytrack.runtime.errors import Error, one_line
from saytrack.runtime.manifest import TRACKS_PER_CALL

MAX_THREADS = 8  # DETR at these sizes has too little work in a layer for more
FLOAT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


def session_options(*, parallel: bool) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Left to itself, ONNX Runtime counts the machine's cores and not this process's share.
    cores = min(len(os.sched_getaffinity(0)), MAX_THREADS)
    options.intra_op_num_threads = cores if parallel else 1
    # Workers may spin between the layers of a run, but not against the video decoder after it.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # TensorRT's Q/DQ graphs are simulated in float: their full-range weights overflow on AVX2.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.enable_mem_pattern = False  # it reserves the activations a second time
    return options


class Graph:
    """One ONNX file, loaded by its first call. Any thread may call it."""

    def __init__(self, path: Path, *, parallel: bool = False, mapped: bool = False) -> None:
        """A `mapped` graph reads its weights from their file and keeps no copy of them."""
        self._path = path
        self._options = session_options(parallel=parallel)
        if mapped:
            self._options.add_session_config_entry("session.disable_prepacking", "1")
            self._options.enable_cpu_mem_arena = False
        self._lock = threading.Lock()
        self._session: onnxruntime.InferenceSession | None = None

    def __call__(self, **tensors: NDArray[Any]) -> dict[str, Floats]:
        """Run on those of the named tensors that the graph takes, cast to its float types."""
        with self._lock:
            if self._session is None:
                self._load()
        assert self._session is not None
        inputs = {name: np.asarray(tensors[name], kind) for name, kind in self._inputs.items()}
        results = self._session.run(None, inputs)
        return dict(zip(self._outputs, results, strict=True))

    def _load(self) -> None:
        try:
            session = onnxruntime.InferenceSession(
                self._path, self._options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no other base class
            raise Error(f"ONNX Runtime cannot load {self._path}: {one_line(error)}") from error
        self._inputs = {each.name: FLOAT_TYPES.get(each.type) for each in session.get_inputs()}
        self._outputs = [tensor.name for tensor in session.get_outputs()]
        self._session = session


def stored_inputs(folder: Path) -> dict[str, Floats]:
    """What the detector takes beside the image, when it looks for the manifest's labels."""
    return {"nouns": np.load(folder / NOUNS)} if (folder / NOUNS).exists() else {}


class OnnxEngines:
    """`Engines` over the graphs in a folder. The head's graphs are too small to share out."""

    def __init__(self, folder: Path) -> None:
        self._detector = Graph(folder / "detector.onnx", parallel=True)
        self._stored = stored_inputs(folder)
        self._encoder = Graph(folder / "encoder.onnx")
        self._fusion = Graph(folder / "fusion.onnx")
        self._scorer = Graph(folder / "scorer.onnx")

    def detect(self, image: Pixels, nouns: Floats | None = None) -> tuple[Floats, Floats]:
        others = self._stored if nouns is None else {"nouns": nouns}
        outputs = self._detector(image=image[None], **others)
        return outputs["logits"][0], outputs["boxes"][0]

    def score(
        self,
        track_features: Floats,
        classes: Floats,
        frame_features: Floats,
        prompts: EncodedPrompts,
    ) -> Floats:
        logits = []
        for start in range(0, len(classes), TRACKS_PER_CALL):
            rows = slice(start, start + TRACKS_PER_CALL)
            tensors = self.head_tensors(
                track_features[rows], classes[rows], frame_features, prompts
            )
            logits.append(self._scorer(**tensors)["logits"])
        return np.concatenate(logits)

    def head_tensors(
        self,
        track_features: Floats,
        classes: Floats,
        frame_features: Floats,
        prompts: EncodedPrompts,
    ) -> dict[str, Floats]:
        """The inputs of the encoder, the fusion and the scorer, by name."""
        tensors = vars(prompts) | {
            "track_features": track_features,
            "classes": classes,
            "frame_features": frame_features,
        }
        tensors |= self._encoder(**tensors)
        return tensors | self._fusion(**tensors)
