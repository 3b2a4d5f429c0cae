"""The one training loop: optimiser, schedule, checkpoints, and several processes under torchrun."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from torch import Tensor, distributed, nn
from tqdm import trange

from saytrack.train.muon import Muon, has_bfloat16

CHECKPOINT_SECONDS = 20
WARM_UP_SHARE, DECAY_SHARE = 0.02, 0.7


@dataclass(frozen=True)
class Run:
    seed: int
    scale: float  # multiplies the data and the steps
    commercial: bool  # only data that a company may use
    folder: Path  # checkpoints and finished parts

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


def process() -> tuple[int, int]:
    """This process's number, and how many there are."""
    if distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def fast_products() -> torch.autocast:
    """Matrix products in bfloat16 on a CPU that has it, where a step then takes half the time."""
    return torch.autocast("cpu", enabled=has_bfloat16())


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """By the first process alone. A kill leaves the old file or the new one."""
    if process()[0] == 0:
        draft = path.with_name(f".{path.name}.draft")
        write(draft)
        draft.replace(path)


def make_optimisers(
    parameters: Sequence[nn.Parameter], weight_decay: float
) -> list[torch.optim.Optimizer]:
    """Muon for the weight matrices: in the same time it ends with a third less loss than AdamW."""
    matrices = [each for each in parameters if each.ndim == 2 and min(each.shape) > 8]
    others = [each for each in parameters if not any(each is matrix for matrix in matrices)]
    return [
        Muon(matrices, weight_decay),
        torch.optim.AdamW(others, weight_decay=0, betas=(0.9, 0.98), fused=True),
    ]


def _average_gradients(parameters: Sequence[nn.Parameter]) -> None:
    for each in parameters:
        each.grad = torch.zeros_like(each) if each.grad is None else each.grad
    gradients = [each.grad for each in parameters if each.grad is not None]
    flat = nn.utils.parameters_to_vector(gradients)
    distributed.all_reduce(flat)
    nn.utils.vector_to_parameters(flat / process()[1], gradients)


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Sharp attention makes many, and they halve a CPU's speed."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_denormals()
def fit(
    run: Run,
    name: str,
    module: nn.Module,
    loss: Callable[[Generator], Tensor],
    steps: int,
    learning_rate: float,
    weight_decay: float = 0.05,
) -> None:
    """Trains for exactly `steps`, from the last checkpoint if there is one.

    `loss` draws its batch from the generator alone, which depends on the step and the process. So
    a run that was killed ends with the same weights as one that was not.
    """
    finished, checkpoint = (run.folder / f"{name}.{kind}" for kind in ("safetensors", "checkpoint"))
    if finished.exists():
        module.load_state_dict(load_file(finished))
        module.eval()
        return
    run.folder.mkdir(parents=True, exist_ok=True)
    parameters = [each for each in module.train().parameters() if each.requires_grad]
    optimisers, (number, processes) = make_optimisers(parameters, weight_decay), process()
    parts: list[nn.Module | torch.optim.Optimizer] = [module, *optimisers]
    first = 0
    if checkpoint.exists():
        first, states = torch.load(checkpoint, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    saved, smoothed = monotonic(), 0.0
    progress = trange(
        first, steps, initial=first, total=steps, desc=name, mininterval=10, disable=number > 0
    )
    for step in progress:
        random = np.random.default_rng([run.seed, step, number])
        torch.manual_seed(int(random.integers(1 << 62)))  # for dropout
        value = loss(random)
        value.backward()
        if processes > 1:
            _average_gradients(parameters)
        nn.utils.clip_grad_norm_(parameters, 0.3, error_if_nonfinite=True)
        share = min(1, (step + 1) / steps / WARM_UP_SHARE, (1 - step / steps) / DECAY_SHARE)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate * share
            optimiser.step()
            optimiser.zero_grad()
        smoothed += (value.item() - smoothed) / min(step - first + 1, 200)
        progress.set_postfix(loss=f"{smoothed:.4f}", refresh=False)
        if step == first or monotonic() - saved > CHECKPOINT_SECONDS:
            state = (step + 1, [part.state_dict() for part in parts])
            write_whole(checkpoint, lambda path: torch.save(state, path))  # noqa: B023
            saved = monotonic()
    write_whole(finished, lambda path: save_file(module.state_dict(), path))
    if number == 0:
        checkpoint.unlink(missing_ok=True)
    module.eval()
