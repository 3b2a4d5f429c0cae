"""What a caller may know about the camera and its motion."""

from math import radians
from typing import NamedTuple

import numpy as np

from saytrack.runtime.detections import numbers
from saytrack.runtime.errors import Error


class Camera(NamedTuple):
    """A camera that looks along the direction of travel."""

    field_of_view: float  # degrees, from the frame's left edge to its right
    height: float | None = None  # metres over the ground
    pitch: float = 0.0  # degrees, downward


class Ego(NamedTuple):
    """The motion of what carries the camera, with the signs of ROS."""

    speed: float  # metres a second, forward
    yaw_rate: float = 0.0  # radians a second, to the left


def lens_of(camera: object) -> tuple[float, float, float]:
    """A `Camera`, or a tuple of its fields, in the loop's units."""
    try:
        field_of_view, height, pitch = Camera(*camera)  # type: ignore[misc]
        return radians(field_of_view), 0 if height is None else height + 0.0, radians(pitch)
    except (TypeError, OverflowError):
        raise Error(f"camera must be (field of view, height, pitch), not {camera!r}") from None


def odometry_of(ego: object) -> tuple[float, float]:
    values = numbers(ego, "ego")  # type: ignore[arg-type]
    if np.shape(values) != (2,):
        raise Error(f"ego must be (speed, yaw rate), not {ego!r}")
    return float(values[0]), float(values[1])
