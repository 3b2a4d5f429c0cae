"""Fits the two constants of the MEX paper's similarity calibration, s' = s + a * p + b.

As in the paper, a calibrated logit from 0 up is a match. So the constants are chosen for that
decision, by F1, and not by likelihood, which a few wrong labels on very sure pairs would rule.
Give it pairs that the head was not trained on.
"""

from itertools import product

import torch
from torch import Tensor

# In logits. A few held-out videos cannot justify more, and a tie goes to the smaller.
SHIFTS = sorted(torch.linspace(-1, 1, 21).tolist(), key=abs)


def f1(matches: Tensor, truth: Tensor) -> float:
    return float(2 * (matches * truth).sum() / (matches.sum() + truth.sum()).clamp(min=1))


def fit_constants(logits: Tensor, pseudo_frequencies: Tensor, truth: Tensor) -> Tensor:
    """(a, b). Each argument has a value per (track, sentence) pair."""
    slopes = [shift / float(pseudo_frequencies.max()) for shift in SHIFTS]

    def quality(constants: tuple[float, float]) -> float:
        a, b = constants
        return f1(logits + a * pseudo_frequencies + b >= 0, truth)

    return torch.tensor(max(product(slopes, SHIFTS), key=quality))
