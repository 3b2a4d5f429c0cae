"""Label names, the numbers that the C loop knows them by, and the class that each one means."""

import re
from collections.abc import Mapping, Sequence

from saytrack.runtime.errors import Error

MAX_LABELS = 4096
UNKNOWN_CLASS = "unknown"


def class_of(label: str, label_classes: Mapping[str, str]) -> str:
    """By its last words, which hold the noun: "Passenger_Car" is a car, "bus stop" is not."""
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", label).casefold())
    endings = (" ".join(words[-count:]) for count in (3, 2, 1))
    return next((label_classes[each] for each in endings if each in label_classes), UNKNOWN_CLASS)


class LabelTable:
    def __init__(self) -> None:
        self.names: tuple[str, ...] = ()
        self._numbers: dict[str, int] = {}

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
