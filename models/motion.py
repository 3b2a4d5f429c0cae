"""Place, motion and relations from a track's rows. N tracks, P partners."""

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

WIDTH, PAIR_WIDTH, DEPTH = 208, 64, 3
OWN_ROWS = MOTION_ROWS - PARTNERS


class MotionNet(nn.Module):
    """Each partner is read with the same weights. Their sum informs the track's own facts: a
    person on a bicycle does not walk.
    """

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.Linear(OWN_ROWS * FEATURES + len(BODIES), WIDTH)
        self.partner = nn.Linear(FEATURES + len(BODIES), PAIR_WIDTH)
        self.to_pair = nn.Linear(WIDTH, PAIR_WIDTH)
        self.pair = nn.Sequential(nn.ReLU(), nn.Linear(PAIR_WIDTH, PAIR_WIDTH), nn.ReLU())
        self.from_pairs = nn.Linear(PAIR_WIDTH, WIDTH)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.ReLU())
            for _ in range(DEPTH)
        )
        self.norm = nn.LayerNorm(WIDTH)
        self.facts = nn.Linear(WIDTH, len(PLACE) + len(MOTION) + SPARE)
        self.to_relations = nn.Linear(WIDTH, PAIR_WIDTH)
        self.relations = nn.Sequential(
            nn.ReLU(),
            nn.Linear(PAIR_WIDTH, PAIR_WIDTH),
            nn.ReLU(),
            nn.Linear(PAIR_WIDTH, len(RELATIONS)),
        )

    def forward(self, rows: Tensor, bodies: Tensor) -> tuple[Tensor, Tensor]:
        """Rows [N, MOTION_ROWS, FEATURES] and bodies [N, 1 + P, BODIES] -> logits of the facts
        [N, PLACE + MOTION + SPARE] and of the relations [N, P, RELATIONS].
        """
        hidden = self.own(cat([rows[:, :OWN_ROWS].flatten(1), bodies[:, 0]], 1)).relu()
        partners = self.partner(cat([rows[:, OWN_ROWS:], bodies[:, 1:]], 2))
        pairs = self.pair(partners + self.to_pair(hidden)[:, None]) * rows[:, OWN_ROWS:, :1]
        hidden = hidden + self.from_pairs(pairs.sum(1))
        for layer in self.layers:
            hidden = hidden + layer(hidden)
        hidden = self.norm(hidden)
        return self.facts(hidden), self.relations(pairs + self.to_relations(hidden)[:, None])
