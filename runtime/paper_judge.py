"""Scores tracks with the MEX paper's own model, from the graphs of `export/paper_graphs.py`.

N tracks, S sentences, D width.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from tokenizers import Tokenizer

from saytrack.kernels.launch import on_stream
from saytrack.kernels.mex_attention import AXES, mex_attention
from saytrack.runtime.engines import Floats, Pixels
from saytrack.runtime.errors import UnsupportedPrompt
from saytrack.runtime.gpu.cuda import GpuQueue
from saytrack.runtime.onnx_engines import Graph
from saytrack.runtime.paper_inputs import EARLIER_SECONDS, frame_and_crops, pad_pieces, pieces_of
from saytrack.runtime.vocabulary import words_of

TOKENIZER = "paper-tokenizer.json"
Tensors = dict[str, Floats]


class Moment(NamedTuple):
    time: float
    rows: dict[int, int]  # by track ID
    view: Tensors  # no sentence changes it, so new prompts can use the past too


class KernelFusion:
    """The fusion graph's twin on the CUDA kernel."""

    def __init__(self, heads: int) -> None:
        self._gpu, self._heads = GpuQueue(urgent=True), heads

    def __call__(self, **tensors: Floats) -> Tensors:
        gpu = self._gpu
        with gpu.turn(), on_stream(gpu.stream):
            inputs = [gpu.cupy.asarray(tensors[name]) for name in AXES]
            return {"fused": mex_attention(*inputs, heads=self._heads).get()}


class PaperJudge:
    """The judge of one camera. It remembers the last `EARLIER_SECONDS`, and nothing older."""

    def __init__(self, folder: Path, card: Mapping[str, Any], *, on_gpu: bool = False) -> None:
        self._card, self._known = card, frozenset(card["vocabulary"])
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._text = Graph(folder / "paper-text.onnx", mapped=True)
        self._image = Graph(folder / "paper-image.onnx", parallel=True)
        self._view = Graph(folder / "paper-view.onnx")
        self._scorer = Graph(folder / "paper-scorer.onnx")
        self._fusion: Callable[..., Tensors] = Graph(folder / "paper-fusion.onnx")
        if on_gpu and card["fusion"] == "mex":
            self._fusion = KernelFusion(card["heads"])
        self.reset()

    def for_another_camera(self) -> "PaperJudge":
        """It shares the networks, and has a past of its own."""
        other = copy(self)
        other.reset()
        return other

    def reset(self) -> None:
        self._past: deque[Moment] = deque()

    def encode(self, sentences: Sequence[str]) -> Tensors:
        """What `score` needs of one sentence or more. Raises `UnsupportedPrompt`."""
        parts = []
        for row in [self._checked_pieces(sentence) for sentence in sentences]:
            pieces, mask = pad_pieces([row], self._card["max_pieces"])
            parts.append(self._text(pieces=pieces, piece_mask=mask))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _checked_pieces(self, sentence: str) -> list[int]:
        words = words_of(sentence)
        advice = f'it knows sentences such as "{self._card["examples"][0]}"'
        if not words:
            raise UnsupportedPrompt(f"a sentence is empty; {advice}")
        if unknown := list(dict.fromkeys(word for word in words if word not in self._known)):
            named = ", ".join(f'"{word}"' for word in unknown)
            cause = f"the paper's model judges only words that it was trained on; {advice}"
            raise UnsupportedPrompt(f"cannot judge {named} in {sentence!r}: {cause}", unknown)
        pieces = pieces_of(self._tokenizer, sentence)
        if len(pieces) > (most := self._card["max_pieces"]):
            raise UnsupportedPrompt(f"{sentence!r} is too long: use at most about {most - 5} words")
        return pieces

    def score(
        self, prompts: Tensors, image: Pixels, time: float, ids: ArrayLike, boxes: ArrayLike
    ) -> Floats:
        """An RGB frame [H, W, 3], with its tracks' IDs [N] and corners [N, 4] -> logits [N, S]."""
        rows = {int(id): row for row, id in enumerate(np.asarray(ids))}
        if not rows:
            return np.empty((0, len(prompts["offsets"])), np.float32)
        squares = frame_and_crops(image, boxes, self._card["image_size"])
        # One at a time, so that the encoder's working memory does not grow with the crowd.
        features = np.concatenate([self._image(images=each[None])["features"] for each in squares])
        now = Moment(time, rows, self._view(frame_features=features[0], crop_features=features[1:]))
        earlier = self._remember(now)

        fused = self._fusion(**now.view, **prompts)["fused"]  # [N, S, D]
        before = fused.copy()  # for a track that is too young to have been seen earlier
        if earlier is not now and (both := rows.keys() & earlier.rows.keys()):
            then = self._fusion(**earlier.view, **prompts)["fused"]
            before[[rows[id] for id in both]] = then[[earlier.rows[id] for id in both]]
        return self._scorer(now=fused, earlier=before, **prompts)["logits"]

    def _remember(self, now: Moment) -> Moment:
        """Returns the moment that is nearest to `EARLIER_SECONDS` ago, which may be `now`."""
        past, wanted = self._past, now.time - EARLIER_SECONDS
        past.append(now)
        while len(past) > 1 and (past[0].time + past[1].time) / 2 <= wanted:
            past.popleft()
        return past[0]
