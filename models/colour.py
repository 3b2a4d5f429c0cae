"""Colours from a track's rows."""

from torch import Tensor, cat, nn

from saytrack.models.facts import BODIES, COLOUR_ROWS, COLOURS, FEATURES, SPARE


class ColourNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(COLOUR_ROWS * FEATURES + len(BODIES), 128),
            nn.ReLU(),
            nn.Linear(128, 2 * len(COLOURS) + SPARE),
        )

    def forward(self, rows: Tensor, body: Tensor) -> Tensor:
        logits: Tensor = self.layers(cat([rows.flatten(1), body], 1))
        return logits
