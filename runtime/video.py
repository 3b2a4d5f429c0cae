"""Frames and their timestamps, from a video file or a folder of images."""

import configparser
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Container, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from saytrack.runtime.errors import Error

DEFAULT_FPS = 30.0
MIN_FPS, MAX_FPS = 0.2, 10_000.0
IMAGE_SUFFIXES = frozenset(
    {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)

Image = NDArray[np.uint8]
Readings = Generator[tuple[Image | None, float], None, None]


@dataclass(frozen=True, eq=False)
class Frame:
    image: Image  # [height, width, 3] BGR, upright, owned by the caller
    time: float  # seconds since the first frame
    index: int  # from 0


class Video(ABC):
    """A recording. Each iteration reads it from the start."""

    path: Path
    files: tuple[Path, ...]  # every file that is read
    frame_count: int | None  # as the file declares it; None if it does not
    fps: float  # the mean rate; Frame.time is exact
    size: tuple[int, int]  # (width, height) of the upright frames

    @abstractmethod
    def _read(self, wanted: Container[int] | None = None) -> Readings:
        """Each frame's time, with its image if it is wanted. None wants them all."""

    def _first_size(self) -> tuple[int, int]:
        for frame in self.pick([0]):
            return frame.image.shape[1], frame.image.shape[0]
        raise Error(f"{self.path} is damaged or empty: it has no frames")

    def times(self) -> Iterator[float]:
        """Of the frames that are really there, without the cost of their images."""
        return (time for _, time in self._read(()))

    def pick(self, indices: Iterable[int] | None) -> Generator[Frame, None, None]:
        """These frames, or all, in order and of whatever size."""
        wanted = None if indices is None else set(indices)
        with closing(self._read(wanted)) as readings:
            stop = None if wanted is None else int(max(wanted)) + 1
            for index, (image, time) in enumerate(islice(readings, stop)):
                if image is not None:
                    yield Frame(image, time, index)

    def __iter__(self) -> Iterator[Frame]:
        with closing(self.pick(None)) as frames:
            for frame in frames:
                height, width = frame.image.shape[:2]
                if (width, height) != self.size:
                    where = self.files[frame.index] if self.path.is_dir() else self.path
                    raise Error(
                        f"{where}: frame {frame.index} is {width}x{height}, "
                        f"but the first frame is {self.size[0]}x{self.size[1]}"
                    )
                yield frame


def video(source: str | os.PathLike[str], fps: float | None = None) -> Video:
    """Open a video file or a folder of images, and check that its first frame can be read.

    `fps` spaces the frames evenly, in place of a file's timestamps or a folder's seqinfo.ini.
    """
    if fps is not None:
        check_rate(fps, "fps")
    if not os.fspath(source):
        raise Error("the name of the video is empty")
    if "://" in os.fspath(source):
        # The address is not echoed, because it may hold a password.
        raise Error("the source is a URL; only video files and image folders can be read")
    path = Path(source)
    if path.is_dir():
        return _ImageFolder(path, fps)
    if not path.exists():
        raise Error(f"{path}: no such file or folder")
    if not path.is_file():
        raise Error(f"{path} is a device or a pipe; only video files and image folders can be read")
    if path.stat().st_size == 0:
        raise Error(f"{path} is empty")
    # A host that brings its own frames never loads FFmpeg.
    from saytrack.runtime.video_file import VideoFile

    return VideoFile(path, fps)


def check_rate(fps: float, name: str) -> float:
    if not MIN_FPS <= fps <= MAX_FPS:
        raise Error(f"{name} must lie between {MIN_FPS:g} and {MAX_FPS:g}, not {fps:g}")
    return fps


class _ImageFolder(Video):
    def __init__(self, path: Path, fps: float | None) -> None:
        self.path = path
        self._images = sorted(filter(is_image, path.iterdir()), key=_as_people_number)
        if not self._images:
            raise Error(f"{path} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
        nearby = (folder / "seqinfo.ini" for folder in (path, path.resolve().parent))
        seqinfo = [file for file in nearby if file.is_file()][:1]
        self.files = (*self._images, *seqinfo)
        self.frame_count = len(self._images)
        self.fps = float(fps or (_seqinfo_rate(seqinfo[0]) if seqinfo else DEFAULT_FPS))
        self.size = self._first_size()

    def _read(self, wanted: Container[int] | None = None) -> Readings:
        for index, file in enumerate(self._images):
            yield read_image(file) if wanted is None or index in wanted else None, index / self.fps


def is_image(file: Path) -> bool:
    # Hidden files include the "._0001.jpg" metadata that macOS leaves on memory cards.
    return file.suffix.lower() in IMAGE_SUFFIXES and not file.name.startswith(".")


def _as_people_number(file: Path) -> tuple[list[str | int], str]:
    """A sort key that puts frame2 before frame10."""
    parts = re.split(r"(\d+)", file.stem.casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], file.name


def _seqinfo_rate(file: Path) -> float:
    seqinfo = configparser.ConfigParser(interpolation=None)
    try:
        seqinfo.read_string(file.read_text(encoding="utf-8-sig", errors="replace"))
        rate = seqinfo.getfloat("Sequence", "frameRate")
    except (configparser.Error, ValueError) as error:
        raise Error(f"{file} gives no frameRate under [Sequence]; fix it or give fps") from error
    return check_rate(rate, f"frameRate in {file}")


def _is_cut_jpeg(content: bytes) -> bool:
    """A Jetson's OpenCV fills in the missing part. A thumbnail's end marker does not count."""
    if not content.startswith(b"\xff\xd8"):
        return False
    at = 2
    while content[at : at + 1] == b"\xff" and b"\xe0" <= content[at + 1 : at + 2] <= b"\xef":
        at += 2 + int.from_bytes(content[at + 2 : at + 4], "big")  # past a block of metadata
    return content.find(b"\xff\xd9", at) < 0


def read_image(file: Path) -> Image:
    import cv2  # here, so that `saytrack doctor` starts with a broken OpenCV

    try:
        content = file.read_bytes()
        image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    except OSError as error:
        raise Error(f"{file}: {error.strerror}") from error
    except cv2.error:
        image = None
    if image is None or _is_cut_jpeg(content):
        raise Error(f"{file} is damaged or not an image")
    return np.asarray(image, dtype=np.uint8)
