"""A caller's own detections, or tracks, for one frame."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from saytrack.runtime.engines import Floats
from saytrack.runtime.errors import Error
from saytrack.runtime.native.binding import CheckedDetections


def numbers(values: ArrayLike, name: str, dtype: Any = np.float32) -> NDArray[Any]:
    """A private, read-only copy of a caller's numbers."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "fiu":
        raise Error(f"{name} must be numbers, not {array.dtype}")
    copy = array.astype(dtype, order="C")
    copy.setflags(write=False)
    return copy


def _whole_numbers(values: ArrayLike) -> NDArray[np.int64]:
    with np.errstate(invalid="ignore"):
        ids = numbers(values, "ids", np.int64)
    if not np.array_equal(ids, np.asarray(values)):
        raise Error("ids must be whole numbers that fit in 64 bits")
    return ids


@dataclass(frozen=True, eq=False, init=False)
class Detections:
    """Corner boxes [n, 4] in frame pixels, confidences [n] from 0 to 1, and label names [n].

    With `ids` [n] they are the caller's tracks: IDs and boxes come back as they were given.
    """

    boxes: Floats
    confidences: Floats
    labels: tuple[str, ...]
    ids: NDArray[np.int64] | None
    checked: CheckedDetections = field(repr=False)

    def __init__(
        self,
        boxes: ArrayLike,
        confidences: ArrayLike,
        labels: Iterable[str],
        ids: ArrayLike | None = None,
    ) -> None:
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            raise Error("labels must be a list with one name for each box")
        names = tuple(labels.tolist() if isinstance(labels, np.ndarray) else labels)
        if not all(issubclass(kind, str) for kind in set(map(type, names))):
            raise Error('labels must be names such as "car", not class numbers')
        corners, sureness = numbers(boxes, "boxes"), numbers(confidences, "confidences")
        if corners.shape == (0,):
            corners = corners.reshape(0, 4)
        if corners.ndim != 2 or corners.shape[1] != 4:
            raise Error(f"boxes must have shape (n, 4), not {corners.shape}")
        own_ids, expected = None if ids is None else _whole_numbers(ids), corners.shape[:1]
        for name, shape in (
            ("confidences", sureness.shape),
            ("labels", (len(names),)),
            ("ids", expected if own_ids is None else own_ids.shape),
        ):
            if shape != expected:
                raise Error(f"{name} must have shape {expected}, one for each box, not {shape}")
        checked = CheckedDetections(corners, sureness, own_ids)
        vars(self).update(
            boxes=corners, confidences=sureness, labels=names, ids=own_ids, checked=checked
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> tuple[type["Detections"], tuple[object, ...]]:
        return Detections, (self.boxes, self.confidences, self.labels, self.ids)
