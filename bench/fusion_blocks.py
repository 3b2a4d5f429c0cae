"""The fusion block alone, where the MEX paper's claim lies: from tokens to [tracks, sentences, D].

Its tensors are too small to show in a process's size, so they are counted as they come and go.
"""

import statistics
import timeit
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from bench.report import Findings, Row, Setup
from saytrack.models.mex import mex_attention
from saytrack.models.paper import GRID, WORDS, PaperConfig, fusion_block

TRACKS, SENTENCES = 10, 16
PAPER_SIZES = PaperConfig.width, GRID * GRID, GRID * GRID, WORDS
BLOCKS = {  # fusion, width, frame tokens, track tokens, words
    "cascade, at iKUN's sizes": ("cascade", 2048, 21 * 21, 7 * 7, 10),
    "cascade, at the paper's sizes": ("cascade", *PAPER_SIZES),
    "MEX as printed, at the paper's sizes": ("printed", *PAPER_SIZES),
    "MEX pooled first, at the paper's sizes": ("mex", *PAPER_SIZES),
}


class TensorMeter(TorchDispatchMode):
    """`peak` is the most bytes at once in the tensors that operators have made inside it."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._alive: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self.peak = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        made, given = (
            {leaf.untyped_storage() for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)}
            for tree in (result, (args, kwargs))
        )
        self._alive.update(made - given)
        self.peak = max(self.peak, sum(each.nbytes() for each in self._alive))
        return result


class Block(nn.Module):
    """With every projection of figure 3, and inputs of its own."""

    def __init__(
        self, fusion: str, width: int, frame_tokens: int, track_tokens: int, words: int
    ) -> None:
        super().__init__()
        heads, printed = PaperConfig.heads, fusion == "printed"
        self.view, joining = fusion_block("mex" if printed else fusion, width, heads)
        self.fusion: Callable[..., Tensor] = (
            partial(mex_attention, heads=heads) if printed else joining
        )
        self.key, self.value = nn.Linear(width, width), nn.Linear(width, width)
        self.frame = torch.randn(frame_tokens, width)
        self.tracks = torch.randn(TRACKS, track_tokens, width)
        self.words = torch.randn(SENTENCES, words, width)

    def forward(self) -> Tensor:
        words = self.key(self.words), self.value(self.words), torch.ones(self.words.shape[:2])
        fused: Tensor = self.fusion(*self.view(self.frame, self.tracks), *words)
        return fused

    @torch.no_grad()
    def infer(self) -> None:
        self()

    def learn(self) -> None:
        self().sum().backward()
        self.zero_grad()


def peak_megabytes(work: Callable[[], object]) -> float:
    with TensorMeter() as meter:
        work()
    return float(meter.peak) / 1e6


def median_milliseconds(work: Callable[[], object]) -> float:
    """Of as many runs as fill a second, or of one; after one to warm up."""
    runs = max(1, int(1 / timeit.timeit(work, number=1)))
    return 1000 * float(statistics.median(timeit.repeat(work, number=1, repeat=runs)))


def counts(block: Block) -> Row:
    """The figures that are the same on every machine."""
    with FlopCounterMode(display=False) as flops:
        block.infer()
    return {
        "Parameters, thousands": sum(each.numel() for each in block.parameters()) / 1e3,
        "MFLOP": flops.get_total_flops() / 1e6,
        "Tensor MB, inference": peak_megabytes(block.infer),
        "Tensor MB, training": peak_megabytes(block.learn),
    }


def fusion_alone(setup: Setup) -> Findings:
    rows: list[Row] = []
    for name, sizes in BLOCKS.items():
        block = Block(*sizes)
        times = {
            "ms, inference": median_milliseconds(block.infer),
            "ms, training": median_milliseconds(block.learn),
        }
        rows.append({"Block": name, **counts(block), **times})
    return Findings(f"The fusion block alone, {TRACKS} tracks and {SENTENCES} sentences", rows)
