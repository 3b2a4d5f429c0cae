"""Draws a result on its frame: the sentences, boxes, IDs and trails."""

import colorsys
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from saytrack.runtime.result import Result, Track
from saytrack.runtime.video import Image

Colour = tuple[int, int, int]  # BGR
Point = tuple[int, int]

TRAIL_SECONDS = 1.0
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WHITE, _GREY, _INK = (255, 255, 255), (200, 200, 200), (24, 20, 18)
_HUE_STEP = 0.412  # of a turn: yellow, blue, pink, green, violet
_FAINT_OPACITY = 0.5
_LEGEND_OPACITY = 0.75
_LEGEND_SHARE_OF_HEIGHT = 0.25


def colour(number: int) -> Colour:
    """Bright colours that carry dark text, with neighbouring numbers far apart in hue."""
    hue = (0.13 + number * _HUE_STEP) % 1
    saturation = 0.5 if 0.58 < hue < 0.8 else 0.75  # deep blues would be too dark
    red, green, blue = colorsys.hsv_to_rgb(hue, saturation, 1.0)
    return round(255 * blue), round(255 * green), round(255 * red)


class Annotator:
    """Draws the frames of one video in order. It remembers only the live tracks' trails."""

    def __init__(self, size: tuple[int, int], scale: float = 1.0) -> None:
        """`size` is that of the images drawn on, which are the source's times `scale`."""
        self._width, self._height = size
        self._scale = scale
        # Everything is sized by the frame's area, so that it looks alike when shown full screen.
        self._text_height = max(10, round((self._width * self._height) ** 0.5 / 56))
        self._padding = round(self._text_height * 0.35)
        self._line = max(2, round(self._text_height / 6))
        self._weight = max(1, round(self._text_height / 12))
        self._font_scale = cv2.getFontScaleFromHeight(_FONT, self._text_height, self._weight)
        self._trails: dict[int, deque[tuple[float, Point]]] = {}

    def draw(self, image: Image, result: Result) -> None:
        """Draw in place. With no sentences every track stands out, in the colour of its ID."""
        tracks = result.tracks
        self._extend_trails(tracks, result.time)
        palette = {sentence: colour(number) for number, sentence in enumerate(result.prompts)}
        shown = []
        for track in tracks:
            colours = [palette[s] for s in track.matches] if palette else [colour(track.id)]
            if colours:
                shown.append((track, colours))
            else:
                self._draw_faint(image, track)
        for track, colours in shown:
            self._draw_trail(image, track, colours[0])
            self._draw_box(image, track, colours)
        # Tags go last, so that no box strikes through one.
        for track, colours in shown:
            self._draw_tag(image, track, colours[0])
        self._draw_legend(image, result)

    def _corners(self, track: Track) -> tuple[int, int, int, int]:
        limits = [self._width - 1, self._height - 1] * 2
        corners = np.clip(np.rint(np.multiply(track.box, self._scale)), 0, limits)
        left, top, right, bottom = corners.astype(int).tolist()
        return left, top, right, bottom

    def _extend_trails(self, tracks: Sequence[Track], time: float) -> None:
        self._trails = {track.id: self._trails.get(track.id, deque()) for track in tracks}
        for track in tracks:
            left, _, right, bottom = self._corners(track)
            trail = self._trails[track.id]
            trail.append((time, ((left + right) // 2, bottom)))
            while trail[0][0] < time - TRAIL_SECONDS:
                trail.popleft()

    def _draw_faint(self, image: Image, track: Track) -> None:
        left, top, right, bottom = self._corners(track)
        region = image[top : bottom + 1, left : right + 1]
        marked = region.copy()
        cv2.rectangle(marked, (0, 0), (right - left, bottom - top), _WHITE, self._line - 1)
        origin = (self._padding, self._padding + self._text_height * 3 // 4)
        self._write(marked, str(track.id), origin, _WHITE, size=0.75)
        region[:] = cv2.addWeighted(marked, _FAINT_OPACITY, region, 1 - _FAINT_OPACITY, 0)

    def _draw_trail(self, image: Image, track: Track, tint: Colour) -> None:
        points = [point for _, point in self._trails[track.id]]
        for step in range(1, len(points)):
            thickness = max(1, round(self._line * step / len(points)))  # tapers with age
            cv2.line(image, points[step - 1], points[step], tint, thickness, cv2.LINE_AA)

    def _draw_box(self, image: Image, track: Track, colours: Sequence[Colour]) -> None:
        """One ring for each sentence that matches, the first outermost; thin while predicted."""
        left, top, right, bottom = self._corners(track)
        thickness = self._line if track.state == "detected" else self._line // 2
        for ring, tint in enumerate(colours):
            inset = ring * (self._line + 1)
            if ring == 0 or 4 * inset < min(right - left, bottom - top):
                corners = (left + inset, top + inset), (right - inset, bottom - inset)
                cv2.rectangle(image, *corners, tint, thickness)

    def _draw_tag(self, image: Image, track: Track, tint: Colour) -> None:
        left, top, right, _ = self._corners(track)
        text = f"{track.id} {_printable(track.label)}"
        if self._tag_width(text) > right - left:
            text = str(track.id)
        width, height = self._tag_width(text), self._text_height + 2 * self._padding
        left = max(0, min(left - self._line // 2, self._width - width))
        top = max(0, top - height)
        cv2.rectangle(image, (left, top), (left + width, top + height), tint, cv2.FILLED)
        self._write(image, text, (left + self._padding, top + height - self._padding), _INK)

    def _draw_legend(self, image: Image, result: Result) -> None:
        """Chips flow from the top left; those that would hide too much are only counted."""
        gap, height = 2 * self._padding, self._text_height + 4 * self._padding
        rows = max(1, int(_LEGEND_SHARE_OF_HEIGHT * self._height / (height + gap)))
        # A chip keeps its width as its count changes, so the legend does not jump.
        swatch = self._tag_width("00")
        left, row = gap, 0
        for number, sentence in enumerate(result.prompts):
            text = self._shorten(_printable(sentence), self._width - swatch - 4 * gap)
            width = swatch + self._tag_width(text) + gap
            if left > gap and left + width > self._width - gap:
                left, row = gap, row + 1
            top = gap + row * (height + gap)
            baseline = top + height - 2 * self._padding
            if row == rows:
                more = f"and {len(result.prompts) - number} more"
                _shade(image[top : top + height, left : left + self._tag_width(more)])
                self._write(image, more, (left + self._padding, baseline), _GREY)
                return
            _shade(image[top : top + height, left : left + width])
            image[top : top + height, left : left + swatch] = colour(number)
            count = str(int(result.matches[:, number].sum()))
            centred = left + (swatch - self._tag_width(count)) // 2 + self._padding
            self._write(image, count, (centred, baseline), _INK)
            self._write(image, text, (left + swatch + gap, baseline), _WHITE)
            left += width + gap

    def _shorten(self, text: str, width: int) -> str:
        while len(text) > 4 and (needed := self._tag_width(text)) > width:
            text = text[: max(1, min(len(text) - 4, len(text) * width // needed))] + "..."
        return text

    def _tag_width(self, text: str) -> int:
        (width, _), _ = cv2.getTextSize(text, _FONT, self._font_scale, self._weight)
        return width + 2 * self._padding

    def _write(self, image: Image, text: str, origin: Point, tint: Colour, size: float = 1) -> None:
        scale = self._font_scale * size
        cv2.putText(image, text, origin, _FONT, scale, tint, self._weight, cv2.LINE_AA)


def _shade(region: Image) -> None:
    region[:] = region * (1 - _LEGEND_OPACITY) + np.array(_INK) * _LEGEND_OPACITY


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
