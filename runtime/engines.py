"""The contract between the frame loop and a back end (ONNX Runtime or TensorRT).

N tracks, S sentences, L words, D head width, Q detector queries, C classes.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Pixels = NDArray[np.uint8]
Size = tuple[int, int]  # width, height

MAX_WORD_PIECES = 32
MAX_NOUNS = 128
NOUNS = "nouns.npy"  # the input `nouns` for the manifest's labels, where the detector takes one
CLASS_FEATURES = 64


@dataclass(frozen=True, eq=False)
class EncodedPrompts:
    """What the head needs of a set of sentences. It never changes, so a back end may cache it."""

    word_keys: Floats  # [S, L, D]
    word_values: Floats  # [S, L, D]
    word_mask: Floats  # [S, L], 1 for a word and 0 for padding
    sentences: Floats  # [S, D], unit length
    offsets: Floats  # [S], the similarity calibration's shift of the logit


class Engines(Protocol):
    """Runs a bundle's networks. Safe to call from any thread; returned arrays are the caller's."""

    def detect(self, image: Pixels, nouns: Floats | None = None) -> tuple[Floats, Floats]:
        """RGB [H, W, 3] at one of the bundle's input sizes -> logits and boxes.

        Logits are [Q, C + 1] with "no object" last. Boxes are [Q, 4]: centre and size, 0 to 1.
        `nouns` is for a detector that finds any; without them it looks for the manifest's labels.
        """

    def score(
        self,
        track_features: Floats,
        classes: Floats,
        frame_features: Floats,
        prompts: EncodedPrompts,
    ) -> Floats:
        """N >= 1 tracks' rows [N, 15, 32] and classes [N, 4, 64], the frame's [2, 32] -> [N, S]."""
