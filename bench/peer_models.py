"""The neural peers, as a user of transformers would run them: FP32 torch on the CPU."""

import hashlib
from collections.abc import Sequence
from typing import Any, Protocol

import cv2
import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torchvision.ops import box_convert
from tqdm import tqdm

from saytrack.runtime.bundle import cache_path
from saytrack.train.referring_task import Task

Image = NDArray[np.uint8]  # [height, width, 3] BGR
# Corner boxes in pixels [candidates, 4], and their scores [candidates, queries].
Candidates = tuple[NDArray[np.float32], NDArray[np.float32]]


class Detector(Protocol):
    recipe: str  # everything but the pixels that its output depends on

    def __call__(self, image: Image) -> Candidates: ...


class OwlVit:
    """Scores every candidate box against each sentence. Sentences are encoded once."""

    source = "google/owlvit-base-patch32"

    def __init__(self, sentences: Sequence[str]) -> None:
        self.recipe = repr((self.source, list(sentences)))
        self._model: Any = transformers.OwlViTForObjectDetection.from_pretrained(self.source)
        self._processor: Any = transformers.OwlViTProcessor.from_pretrained(self.source)
        inputs = self._processor(
            text=[list(sentences)],
            images=np.zeros((32, 32, 3), np.uint8),
            truncation=True,
            return_tensors="pt",
        )
        with torch.inference_mode():
            self._queries = self._model(**inputs).text_embeds

    @torch.inference_mode()
    def __call__(self, image: Image) -> Candidates:
        pixels = self._processor(images=_rgb(image), return_tensors="pt").pixel_values
        grid = self._model.image_embedder(pixels)[0]
        patches = grid.flatten(1, 2)
        logits = self._model.class_predictor(patches, self._queries)[0]
        boxes = self._model.box_predictor(patches, grid)
        return _corners(boxes[0], image), logits[0].sigmoid().numpy()


class Detr:
    """Scores every candidate box as a car, at the pixel budget of saytrack's own detector."""

    source = "facebook/detr-resnet-50"
    size = (1056, 320)

    def __init__(self) -> None:
        self.recipe = repr((self.source, self.size))
        self._model: Any = transformers.DetrForObjectDetection.from_pretrained(self.source)
        self._processor: Any = transformers.AutoImageProcessor.from_pretrained(self.source)

    @torch.inference_mode()
    def __call__(self, image: Image) -> Candidates:
        size = {"width": self.size[0], "height": self.size[1]}
        output = self._model(**self._processor(_rgb(image), size=size, return_tensors="pt"))
        car = self._model.config.label2id["car"]
        return _corners(output.pred_boxes[0], image), output.logits[0].softmax(-1)[:, [car]].numpy()


def detect_video(detector: Detector, task: Task) -> list[Candidates]:
    """The candidates of each frame, kept in the user's cache under a digest of their inputs."""
    digest = hashlib.sha256(detector.recipe.encode())
    for image in task.images():
        digest.update(image.tobytes())
    folder = cache_path() / "bench"
    path = folder / f"{digest.hexdigest()[:24]}.npz"
    if not path.exists():
        name = type(detector).__name__
        frames = tqdm(task.images(), name, task.frame_count, leave=False, disable=None)
        boxes, scores = zip(*map(detector, frames), strict=True)
        folder.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part.npz")
        np.savez(unfinished, boxes=boxes, scores=scores)
        unfinished.replace(path)
    with np.load(path) as cached:
        return list(zip(cached["boxes"], cached["scores"], strict=True))


def _rgb(image: Image) -> Any:
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _corners(boxes: torch.Tensor, image: Image) -> NDArray[np.float32]:
    """From centre and size as fractions of the image."""
    height, width = image.shape[:2]
    corners = box_convert(boxes, "cxcywh", "xyxy") * torch.tensor([width, height] * 2)
    return np.asarray(corners, np.float32)
