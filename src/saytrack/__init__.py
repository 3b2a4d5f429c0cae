"""Say what to track and get stable IDs for it."""

from saytrack.runtime.bundle import Bundle
from saytrack.runtime.camera import Camera, Ego
from saytrack.runtime.detections import Detections
from saytrack.runtime.errors import Error, UnsupportedPrompt
from saytrack.runtime.result import Result, Track
from saytrack.runtime.timings import Timings
from saytrack.runtime.tracker import Tracker
from saytrack.runtime.video import Frame, video

__all__ = [
    "Bundle",
    "Camera",
    "Detections",
    "Ego",
    "Error",
    "Frame",
    "Result",
    "Timings",
    "Track",
    "Tracker",
    "UnsupportedPrompt",
    "video",
]
