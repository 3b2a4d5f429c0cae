"""Label names, the numbers that the C loop knows them by, and their class tokens."""

from collections.abc import Sequence

import numpy as np

from saytrack.runtime.bundle import Bundle
from saytrack.runtime.engines import CLASS_FEATURES, Floats
from saytrack.runtime.errors import Error

MAX_LABELS = 4096


class LabelTable:
    def __init__(self) -> None:
        self.names: tuple[str, ...] = ()
        self._numbers: dict[str, int] = {}
        self.tokens: Floats = np.empty((0, CLASS_FEATURES), np.float32)  # [names, C]

    def numbers(self, names: Sequence[str]) -> list[int]:
        known = self._numbers
        try:
            return [known[name] for name in names]
        except KeyError:
            grown = tuple(dict.fromkeys((*self.names, *names)))
        if len(grown) > MAX_LABELS:
            raise Error(f"a tracker can know at most {MAX_LABELS} different labels")
        self.names, self._numbers = grown, {name: number for number, name in enumerate(grown)}
        return self.numbers(names)

    def encode(self, bundle: Bundle) -> None:
        if len(self.names) > len(self.tokens):
            self.tokens = np.array([bundle.reader.class_token(name) for name in self.names])
