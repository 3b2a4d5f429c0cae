"""The two ends that give any detector a bundle's interface.

In: `image`, uint8 RGB [1, H, W, 3]. Out: `logits` [1, Q, C + 1] with "no object" last, and `boxes`
[1, Q, 4], centre and size from 0 to 1. A network has A anchors or R rows in place of Q queries.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

GREY = 114  # what YOLO's training pads with
ABSENT = -30.0  # the logit of a class that a row does not have
MARGIN = 1e-4  # keeps the logits of the scores 0 and 1 finite, in FP16 too


class Colours(NamedTuple):
    """What a network subtracts from RGB between 0 and 1, and what it then divides by."""

    mean: Sequence[float] = (0.0, 0.0, 0.0)
    deviation: Sequence[float] = (1.0, 1.0, 1.0)


IMAGENET = Colours((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def planes(image: Tensor) -> Tensor:
    """TensorRT allows nothing but a cast on a uint8 tensor, so the cast comes first."""
    return image.float().permute(0, 3, 1, 2)


def normaliser(colours: Colours) -> nn.Module:
    """As one operator: ONNX Runtime is slow to broadcast over three interleaved channels."""
    norm = nn.BatchNorm2d(3, affine=False)
    norm.running_mean = 255 * torch.tensor(colours.mean)
    norm.running_var = (255 * torch.tensor(colours.deviation)) ** 2
    return norm.eval()


def with_no_object(logits: Tensor) -> Tensor:
    """Logits of sigmoids [1, Q, C], and one more that makes 1 - P(no object) the best sigmoid."""
    spread = (logits - logits.amax(-1, keepdim=True)).exp().sum(-1, keepdim=True)
    return torch.cat([logits, spread.log()], -1)


def logits_of(scores: Tensor) -> Tensor:
    return (scores + MARGIN).log() - ((1 - scores).relu() + MARGIN).log()


def centres_of(corners: Tensor) -> Tensor:
    least, greatest = corners[..., :2], corners[..., 2:]
    return torch.cat([(least + greatest) / 2, greatest - least], -1)


class Stretch(nn.Module):
    """`image` -> `pixels` [1, 3, H, W]."""

    def __init__(self, colours: Colours) -> None:
        super().__init__()
        self.normalise = normaliser(colours)

    def forward(self, image: Tensor) -> Tensor:
        pixels: Tensor = self.normalise(planes(image))
        return pixels


class Letterbox(nn.Module):
    """`image` -> `pixels` from 0 to 1, padded evenly to a `multiple`, and the image's `window`.

    The window is [2, 4]: what to subtract from a box's centre and size, and what to divide by.
    """

    def __init__(self, multiple: tuple[int, int]) -> None:
        super().__init__()
        self.multiple = multiple

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        pixels = planes(image)
        sides, multiple = torch._shape_as_tensor(pixels)[[3, 2]], torch.tensor(self.multiple)
        spare = (sides + multiple - 1) // multiple * multiple - sides
        before = spare // 2
        after = spare - before
        margins = (before[0], after[0], before[1], after[1])
        padded = nn.functional.pad(pixels, margins, value=GREY)  # type: ignore[arg-type]
        return padded / 255, torch.cat([before, 0 * before, sides, sides]).reshape(2, 4).float()


class Layout(nn.Module):
    """Reads one family's outputs. `columns` are the numbers of the classes that have names."""

    def __init__(self, columns: Sequence[int]) -> None:
        super().__init__()
        self.columns = torch.tensor(columns)

    def one_class_each(self, labels: Tensor, scores: Tensor) -> Tensor:
        """Class numbers and their scores, both [1, R, 1] -> logits."""
        own = labels.float() == self.columns.float()
        return with_no_object(torch.where(own, logits_of(scores), ABSENT))


class Queries(Layout):
    """RF-DETR, and transformers' RT-DETR and D-FINE: logits of sigmoids, and boxes like ours."""

    def forward(self, logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        return with_no_object(logits.index_select(2, self.columns)), boxes


class Deployed(Layout):
    """RT-DETR and D-FINE with their post-processing: corners in a square of `SIDE` pixels."""

    SIDE = 1024

    def forward(self, labels: Tensor, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.one_class_each(labels[..., None], scores[..., None])
        return logits, centres_of(boxes / self.SIDE)


class Anchors(Layout):
    """YOLOv8 and 11: [1, 4 + C, A], centre and size in pixels, then scores. The best Q go on."""

    def __init__(self, columns: Sequence[int], queries: int) -> None:
        super().__init__(columns)
        self.queries = queries

    def forward(self, output: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
        scores = output.index_select(1, self.columns + 4)
        best = scores.amax(1).topk(self.queries).indices[0]
        scores, boxes = (x.index_select(2, best).transpose(1, 2) for x in (scores, output[:, :4]))
        return with_no_object(logits_of(scores)), (boxes - window[0]) / window[1]


class CornerRows(Layout):
    """YOLO26 and v10: [1, R, 6], corners in pixels, a score and a class."""

    def forward(self, output: Tensor, window: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.one_class_each(output[..., 5:6], output[..., 4:5])
        return logits, (centres_of(output[..., :4]) - window[0]) / window[1]


class CentreRows(Layout):
    """Ultralytics' RT-DETR: [1, R, 6], a box like ours, a score and a class."""

    def forward(self, output: Tensor) -> tuple[Tensor, Tensor]:
        return self.one_class_each(output[..., 5:6], output[..., 4:5]), output[..., :4]
