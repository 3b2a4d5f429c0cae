"""How well probabilities name colours."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from saytrack.models.facts import BODIES, COLOURS
from saytrack.runtime.engines import Floats
from saytrack.train.colour.measuring import Samples

SEVEN = ("black", "white", "grey", "red", "blue", "green", "yellow")  # silver counts as grey
MATCH = 0.4
_SEVEN = [COLOURS.index(name) for name in SEVEN]
_VEHICLES = [BODIES.index(name) for name in ("car", "truck", "bus")]


def _groups(samples: Samples) -> Iterator[tuple[str, NDArray[np.bool_], slice]]:
    own, lower = slice(len(COLOURS)), slice(len(COLOURS), 2 * len(COLOURS))
    is_person = samples.bodies == BODIES.index("person")
    yield "vehicles", np.isin(samples.bodies, _VEHICLES), own
    yield "upper", is_person, own
    yield "lower", is_person, lower


def score(probabilities: Floats, samples: Samples) -> dict[str, float]:
    """For vehicles, upper and lower clothing: how often the likeliest of seven colours is right,
    and the F1 of all known facts at the score that makes a match."""
    scores = {}
    for name, chosen, columns in _groups(samples):
        answers, facts = probabilities[chosen, columns], samples.facts[chosen, columns]
        is_true, is_false, is_said = facts > 0.8, facts < 0.2, answers >= MATCH
        if (named := is_true[:, _SEVEN].any(1)).any():
            best = answers[:, _SEVEN].argmax(1)
            scores[f"{name} accuracy"] = float(is_true[:, _SEVEN][named, best[named]].mean())
            hits, errors = (is_true & is_said).sum(), np.where(is_said, is_false, is_true).sum()
            scores[f"{name} F1"] = float(2 * hits / (2 * hits + errors))
    return scores
