"""Fits the MEX paper's similarity calibration, s' = s + a * p + b, and the match threshold.

Give it pairs that the head was not trained on: on those it was, its scores are too sure.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits


def fit_constants(logits: Tensor, pseudo_frequencies: Tensor, truth: Tensor) -> Tensor:
    """(a, b) of greatest likelihood. Each argument has a value per (track, sentence) pair."""
    spread = pseudo_frequencies.std().clamp(
        min=1e-6
    )  # frequencies are tiny; this conditions the search
    constants = torch.zeros(2, requires_grad=True)
    optimiser = torch.optim.LBFGS([constants], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = binary_cross_entropy_with_logits(
            logits + constants[0] * pseudo_frequencies / spread + constants[1], truth
        )
        value.backward()
        return value

    optimiser.step(loss)
    return constants.detach() / torch.stack([spread, torch.ones(())])


def f1(matches: Tensor, truth: Tensor) -> float:
    return float(2 * (matches * truth).sum() / (matches.sum() + truth.sum()).clamp(min=1))


def fit_threshold(logits: Tensor, truth: Tensor) -> float:
    """The score, in steps of 0.05, at which F1 is highest."""
    return max(
        (step / 20 for step in range(4, 17)), key=lambda bar: f1(logits.sigmoid() >= bar, truth)
    )
