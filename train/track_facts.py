"""Some tracks' facts by name, from arrays. N tracks, P partners."""

import numpy as np
from numpy.typing import NDArray

from saytrack.models.facts import ATTRIBUTES, RELATIONS
from saytrack.runtime.engines import Floats
from saytrack.train.card import MEMBERS

NO_STAND_IN = -1
COLUMNS = {name: at for names in (ATTRIBUTES, RELATIONS) for at, name in enumerate(names)}
_MEMBERS = {group: np.append(members, False) for group, members in MEMBERS.items()}


class TrackFacts(dict[str, Floats]):
    def __init__(
        self,
        attributes: Floats,  # [N, ATTRIBUTES]
        relations: Floats,  # [N, P, RELATIONS]
        classes: NDArray[np.intp],  # [N, 1 + P], places in CLASS_ROWS: its own, then its partners'
        stand_ins: NDArray[np.intp],  # the same, or NO_STAND_IN
    ) -> None:
        self._attributes, self._relations = attributes, relations
        self._classes, self._stand_ins = classes, stand_ins

    def __missing__(self, fact: str) -> Floats:
        relation, _, group = fact.rpartition(":")
        if group not in _MEMBERS:
            return self._attributes[:, COLUMNS[fact]]
        inside = _MEMBERS[group][self._classes] | _MEMBERS[group][self._stand_ins]
        if not relation:
            return np.asarray(inside[:, 0], np.float32)
        return np.asarray((inside[:, 1:] * self._relations[..., COLUMNS[relation]]).max(1))
