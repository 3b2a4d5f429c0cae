"""What the paper's model is given, made by the same code in training and on the device."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from tokenizers import Tokenizer

from saytrack.runtime.engines import Floats, Pixels
from saytrack.runtime.errors import Error
from saytrack.runtime.images import arrays_of, host_picture, is_on_gpu
from saytrack.runtime.native.binding import resize
from saytrack.runtime.vocabulary import words_of

EARLIER_SECONDS = 0.4  # between the two moments at which a track is seen


def host_rgb(image: object, pixel_format: str) -> Pixels:
    """What a caller gives to `Tracker.step`, as RGB at its own size."""
    if image is None or any(map(is_on_gpu, arrays_of(image, pixel_format))):
        raise Error("the paper's model judges crops of the frame: give an image in host memory")
    return resize(image, host_picture(image, pixel_format).size, pixel_format)


def square(image: Pixels, size: int) -> Pixels:
    """[H, W, 3] -> [size, size, 3], in its own proportions, centred on black."""
    import cv2  # here, so that `saytrack doctor` starts with a broken OpenCV

    scale = size / max(image.shape[:2])
    height, width = (max(round(side * scale), 1) for side in image.shape[:2])
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    padded = np.zeros((size, size, 3), np.uint8)
    top, left = (size - height) // 2, (size - width) // 2
    padded[top : top + height, left : left + width] = cv2.resize(
        image, (width, height), interpolation=method
    )
    return padded


def frame_and_crops(image: Pixels, boxes: ArrayLike, size: int) -> Pixels:
    """[1 + N, size, size, 3]. A box is cut to the image, and keeps at least one pixel."""
    sides = np.array(image.shape[1::-1])
    corners = np.rint(boxes).reshape(-1, 2, 2)
    starts = corners[:, 0].clip(0, sides - 1)
    ends = corners[:, 1].clip(starts + 1, sides)
    crops = [image[y1:y2, x1:x2] for x1, y1, x2, y2 in np.hstack([starts, ends]).astype(int)]
    return np.stack([square(each, size) for each in (image, *crops)])


def pieces_of(tokenizer: Tokenizer, sentence: str) -> list[int]:
    return list(tokenizer.encode(" ".join(words_of(sentence))).ids)


def pad_pieces(rows: Sequence[Sequence[int]], length: int) -> tuple[NDArray[np.int64], Floats]:
    """The pieces and their mask, both [S, length]."""
    pieces = np.array([[*row, *[0] * (length - len(row))] for row in rows], np.int64)
    mask = np.arange(length) < np.array([len(row) for row in rows])[:, None]
    return pieces, mask.astype(np.float32)
