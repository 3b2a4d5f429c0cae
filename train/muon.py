"""Muon (Jordan et al., 2024): momentum, made nearly orthogonal before each step.

torch's own always works in bfloat16, which is over ten times slower on a CPU that lacks it.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

MOMENTUM, ITERATIONS = 0.95, 5
QUINTIC = (3.4445, -4.775, 2.0315)  # sends every singular value of 0 to 1 towards 1
ADAM_SIZE = 0.2  # the root mean square of a usual AdamW step, so both take one learning rate


def has_bfloat16() -> bool:
    return bool(torch.cpu._is_avx512_bf16_supported())


def orthogonalised(matrices: Tensor) -> Tensor:
    """[B, rows, columns], by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    result: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    result, (a, b, c) = result.bfloat16() if has_bfloat16() else result, QUINTIC
    for _ in range(ITERATIONS):
        gram = result @ result.mT
        result = result.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), result, beta=a)
    return result


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[nn.Parameter], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,), by_shape = self.param_groups, defaultdict(list)
        for matrix in (each for each in group["params"] if each.grad is not None):
            mean = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            ahead = matrix.grad.lerp(mean.lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            by_shape[matrix.shape].append((matrix, ahead))
        for shape, pairs in by_shape.items():
            matrices, directions = zip(*pairs, strict=True)
            for matrix, step in zip(matrices, orthogonalised(torch.stack(directions)), strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(step, alpha=-group["lr"] * ADAM_SIZE * max(shape) ** 0.5)
