"""Place, motion and relations from a track's rows."""

from torch import Tensor, cat, nn

from saytrack.models.facts import (
    BODIES,
    FEATURES,
    MOTION,
    MOTION_ROWS,
    PARTNERS,
    PLACE,
    RELATIONS,
    SPARE,
)


class MotionNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        inputs = MOTION_ROWS * FEATURES + (1 + PARTNERS) * len(BODIES)
        self.trunk = nn.Sequential(nn.Linear(inputs, 256), nn.ReLU())
        self.facts = nn.Linear(256, len(PLACE) + len(MOTION) + SPARE)
        self.relations = nn.Linear(256, PARTNERS * len(RELATIONS))

    def forward(self, rows: Tensor, bodies: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.trunk(cat([rows.flatten(1), bodies.flatten(1)], 1))
        return self.facts(hidden), self.relations(hidden).reshape(-1, PARTNERS, len(RELATIONS))
