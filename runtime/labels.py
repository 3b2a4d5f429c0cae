"""Label names, the numbers that the C loop knows them by, and their class tokens."""

from collections.abc import Sequence

import numpy as np

from saytrack.runtime.bundle import Bundle
from saytrack.runtime.engines import Floats
from saytrack.runtime.errors import Error
from saytrack.runtime.native.binding import Labels
from saytrack.runtime.prompts import encode_labels

MAX_LABELS = 4096


class LabelTable:
    def __init__(self) -> None:
        self.names: tuple[str, ...] = ()
        self._numbers: dict[str, int] = {}
        self._tokens: dict[int, Floats] = {}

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

    def class_tokens(self, bundle: Bundle, labels: Labels) -> Floats:
        """[N, D]. A name is encoded when a track first bears it."""
        numbers = labels.tolist()
        if new := sorted(set(numbers) - self._tokens.keys()):
            tokens = encode_labels(bundle, [self.names[number] for number in new])
            self._tokens.update(zip(new, tokens, strict=True))
        return np.array([self._tokens[number] for number in numbers], np.float32)
