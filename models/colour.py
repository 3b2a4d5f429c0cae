"""Colours from a track's rows, which runtime/native/colour.h lays out."""

from torch import Tensor, cat, nn

from saytrack.models.facts import BODIES, COLOURS, LOWER_COLOURS, SPARE

BANDS, BAND_FEATURES, VIEW_FEATURES = 5, 22, 14


class ColourNet(nn.Module):
    """One small net reads each band of the box in the light of the view. A second joins them."""

    def __init__(self, band_width: int = 64, band_code: int = 32, width: int = 144) -> None:
        super().__init__()
        context = VIEW_FEATURES + len(BODIES)
        self.band = nn.Linear(BAND_FEATURES, band_width)
        self.light = nn.Linear(context, band_width, bias=False)
        self.code = nn.Sequential(nn.ReLU(), nn.Linear(band_width, band_code), nn.ReLU())
        self.join = nn.Sequential(
            nn.Linear(BANDS * band_code + context, width),
            nn.GELU(),
            nn.Linear(width, 104),
            nn.GELU(),
            nn.Linear(104, len(COLOURS) + len(LOWER_COLOURS) + SPARE),
        )

    def forward(self, rows: Tensor, body: Tensor) -> Tensor:
        """[N, COLOUR_ROWS, FEATURES] and [N, BODIES] to logits [N, 2 * COLOURS + SPARE]."""
        features = rows[:, :, 1:].flatten(1)
        bands = features[:, :-VIEW_FEATURES].reshape(-1, BANDS, BAND_FEATURES)
        context = cat([features[:, -VIEW_FEATURES:], body], 1)
        codes = self.code(self.band(bands) + self.light(context)[:, None])
        logits: Tensor = self.join(cat([codes.flatten(1), context], 1))
        return logits
