"""What a real detector does to perfect boxes: it jitters them, and misses the hidden ones."""

import numpy as np
from numpy.typing import NDArray

from saytrack.train.metrics import Boxes


def jitter(boxes: Boxes, noise: NDArray[np.float64], pixels: float = 0) -> Boxes:
    """Moves each side by `noise` [..., 4] of the box's size plus `pixels`."""
    size = np.tile(boxes[..., 2:] - boxes[..., :2], 2)
    moved = boxes + noise * (size + pixels)
    moved[..., 2:] = np.maximum(moved[..., 2:], moved[..., :2] + 1)
    return moved


def visibility(boxes: Boxes) -> NDArray[np.float64]:
    """[..., n, 4] -> the share of each box left by the nearer (lower) box that hides it most."""
    own, other = boxes[..., :, None, :], boxes[..., None, :, :]
    sides = np.minimum(own[..., 2:], other[..., 2:]) - np.maximum(own[..., :2], other[..., :2])
    hidden = sides.clip(0).prod(-1) * (other[..., 3] > own[..., 3])
    area = (boxes[..., 2:] - boxes[..., :2]).prod(-1).clip(1e-6)
    return np.asarray(1 - hidden.max(-1, initial=0) / area)
