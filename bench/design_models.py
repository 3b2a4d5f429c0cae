"""The designs that `designs.py` compares, in FP32 torch, behind one interface.

SwinV2-T and CLIP's text tower have random weights, which cost the same as trained ones.
"""

from typing import Any, Protocol

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn

from saytrack.models.head import MexHead
from saytrack.models.language import Language
from saytrack.models.paper import GRID, PaperConfig, PaperHead, View
from saytrack.models.paper_encoders import ImageEncoder, TextEncoder
from saytrack.runtime.engines import CLASS_FEATURES, Pixels
from saytrack.runtime.native.binding import FRAME_TOKENS, TRACK_LABELS, TRACK_TOKENS
from saytrack.runtime.paper_inputs import frame_and_crops

PIECES = 10  # in a sentence
SWIN_SIZE = 256


class Design(Protocol):
    @property
    def head(self) -> nn.Module:
        """What is trained."""

    def load_encoders(self) -> list[nn.Module]:
        """What is frozen. `prompts` and `score` need them."""

    def prompts(self, sentences: int) -> Any: ...

    def score(self, image: Pixels, boxes: NDArray[np.float32], prompts: Any) -> Tensor:
        """One frame's logits [tracks, sentences]."""

    def training_logits(self, tracks: int, sentences: int) -> Tensor:
        """From frozen features, which training computes beforehand."""


def _pieces(sentences: int) -> tuple[Tensor, Tensor]:
    return torch.randint(1000, (sentences, PIECES)), torch.ones(sentences, PIECES)


class Paper:
    def __init__(self, fusion: str) -> None:
        self.head = PaperHead(PaperConfig(fusion=fusion), {})
        self._earlier: View | None = None

    def load_encoders(self) -> list[nn.Module]:
        swin = transformers.Swinv2Model(
            transformers.Swinv2Config(image_size=SWIN_SIZE, window_size=8)
        )
        self._image = ImageEncoder(swin, SWIN_SIZE, [0.5] * 3, [0.25] * 3)
        self._text = TextEncoder(transformers.CLIPTextModel(transformers.CLIPTextConfig()))
        return [self._image, self._text]

    def prompts(self, sentences: int) -> Any:
        return self.head.prompt_encoder(*self._text(*_pieces(sentences)))

    def score(self, image: Pixels, boxes: NDArray[np.float32], prompts: Any) -> Tensor:
        """As in `PaperJudge`: one image at a time, and the earlier moment is not encoded again."""
        squares = torch.from_numpy(frame_and_crops(image, boxes, SWIN_SIZE))
        features = torch.cat([self._image(each) for each in squares.split(1)])
        now = self.head.view_encoder(features[0], features[1:])
        earlier, self._earlier = self._earlier or now, now
        logits: Tensor = self.head(now, earlier, prompts)
        return logits

    def training_logits(self, tracks: int, sentences: int) -> Tensor:
        head, config = self.head, self.head.config
        moments = torch.rand(2, 2, tracks, GRID * GRID, config.image_width)
        words = torch.rand(sentences, PIECES, config.text_width)
        prompts = head.prompt_encoder(words, torch.ones(sentences, PIECES), words[:, 0])
        logits: Tensor = head(*(head.view_encoder(*each) for each in moments), prompts)
        return logits


class Road:
    """It starts from the C loop's tokens, whose cost `saytrack profile` reports."""

    def __init__(self) -> None:
        self.head = MexHead.load()

    def load_encoders(self) -> list[nn.Module]:
        self._language = Language(self.head.config.language_model)
        return [self._language]

    def prompts(self, sentences: int) -> Any:
        pieces, mask = _pieces(sentences)
        return self.head.prompt_encoder(*self._language(pieces, mask), mask), mask

    def score(self, image: Pixels, boxes: NDArray[np.float32], prompts: Any) -> Tensor:
        return self._logits(len(boxes), *prompts)

    def training_logits(self, tracks: int, sentences: int) -> Tensor:
        words = torch.rand(sentences, PIECES, self.head.config.language_width)
        mask = torch.ones(sentences, PIECES)
        return self._logits(tracks, self.head.prompt_encoder(words, words[:, 0], mask), mask)

    def _logits(self, tracks: int, prompts: Any, word_mask: Tensor) -> Tensor:
        rows, frame = torch.ones(tracks, *TRACK_TOKENS), torch.ones(FRAME_TOKENS)
        classes = torch.ones(tracks, TRACK_LABELS, CLASS_FEATURES)
        logits: Tensor = self.head(
            self.head.track_encoder(rows, classes, frame), prompts, word_mask
        )
        return logits
