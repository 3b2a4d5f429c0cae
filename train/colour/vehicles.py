"""Draws vehicles: a body and a cabin in three dimensions, glossy, under a sun and a sky.

A vehicle points along x, with y to its left and z up.
"""

from collections.abc import Sequence
from math import cos, sin
from random import Random
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from saytrack.runtime.engines import Floats
from saytrack.train.colour.canvas import MAIN, OTHER, Canvas, Point
from saytrack.train.colour.paints import grey, mix_paint

PAINT, GLASS, RUBBER, HUB, TAIL_LAMP, HEAD_LAMP, PLATE, SKIRT, LIVERY = range(9)
# A block's corners are numbered 4 * top + 2 * front + left, and the cabin's from 8. A face lists
# its two lower corners, then its two upper ones.
_BLOCK = {
    "rear": (0, 1, 4, 5),
    "front": (3, 2, 7, 6),
    "left": (1, 3, 5, 7),
    "right": (0, 2, 4, 6),
    "top": (4, 5, 6, 7),
}
_NORMALS = {
    "rear": (-1, 0, 0),
    "front": (1, 0, 0),
    "left": (0, 1, 0),
    "right": (0, -1, 0),
    "top": (0, 0, 1),
}
# Patches of a face: material, left, right, bottom, top, and how far the surface turns upward.
_Patch = tuple[int, float, float, float, float, float]
_PANELS = [(PAINT, 0, 1, 0, 0.45, -0.15), (PAINT, 0, 1, 0.45, 0.8, 0.1), (PAINT, 0, 1, 0.8, 1, 0.6)]
_SIDE = [
    *_PANELS,
    (LIVERY, 0.3, 0.7, 0.4, 0.65, 0.1),
    *((RUBBER, x - 0.085, x + 0.085, -0.3, 0.5, 0) for x in (0.19, 0.81)),
    *((HUB, x - 0.04, x + 0.04, -0.12, 0.3, 0) for x in (0.19, 0.81)),
    (TAIL_LAMP, 0, 0.05, 0.65, 0.85, 0),
]
_END = [(RUBBER, 0.02, 0.98, -0.3, 0, -0.5), *_PANELS, (SKIRT, 0, 1, 0, 0.22, 0)]
_BODY: dict[str, Sequence[_Patch]] = {
    "rear": [
        *_END,
        (PLATE, 0.37, 0.63, 0.45, 0.58, 0),
        *((TAIL_LAMP, x, x + 0.19, 0.65, 0.9, 0) for x in (0, 0.81)),
    ],
    "front": [
        *_END,
        (RUBBER, 0.27, 0.73, 0.52, 0.75, 0),
        (PLATE, 0.37, 0.63, 0.25, 0.38, 0),
        *((HEAD_LAMP, x, x + 0.19, 0.6, 0.8, 0.2) for x in (0.02, 0.79)),
    ],
    "left": _SIDE,
    "right": _SIDE,
    "top": [(PAINT, 0, 1, 0, 1, 0)],
}
_SCREEN = [(PAINT, 0, 1, 0, 1, 0.7), (GLASS, 0.08, 0.92, 0.1, 0.85, 0.8)]
_WINDOWS = [(PAINT, 0, 1, 0, 1, 0.4), *((GLASS, x, x + 0.39, 0.1, 0.85, 0.3) for x in (0.09, 0.53))]
_CABIN: dict[str, Sequence[_Patch]] = {
    "rear": _SCREEN,
    "front": _SCREEN,
    "left": _WINDOWS,
    "right": _WINDOWS,
    "top": _BODY["top"],
}


class _Mesh(NamedTuple):
    blends: Floats  # [patches, 4, 16]: each patch's corners from the two blocks'
    faces: Floats  # [patches, 3]: the normal of its face
    normals: Floats  # [patches, 3]
    materials: NDArray[np.int64]
    is_cargo_wall: NDArray[np.bool_]  # glass that a van does not have


def _build_mesh() -> _Mesh:
    rows = []
    for first, block in ((0, _BODY), (8, _CABIN)):
        for face, patches in block.items():
            corners = np.eye(16)[np.add(_BLOCK[face], first)]
            for material, left, right, bottom, top, upward in patches:
                places = (left, bottom), (right, bottom), (right, top), (left, top)
                blend = [[(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v] for u, v in places]
                normal = np.add(_NORMALS[face], (0, 0, upward))
                is_wall = material == GLASS and face != "front" and left < 0.5
                rows.append(
                    (
                        blend @ corners,
                        _NORMALS[face],
                        normal / np.linalg.norm(normal),
                        material,
                        is_wall,
                    )
                )
    return _Mesh(*map(np.array, zip(*rows, strict=True)))


_MESH = _build_mesh()
# Length, width, waist and roof in metres, then the cabin's ends as shares of the length.
_SHAPES = {
    "saloon": (4.5, 1.8, 0.92, 1.42, 0.12, 0.74),
    "hatchback": (4.1, 1.75, 0.95, 1.5, 0.01, 0.76),
    "van": (5, 1.95, 1.2, 2.1, 0, 0.88),
    "truck": (7, 2.4, 1.6, 3.1, 0, 0.97),
    "bus": (11, 2.5, 1.6, 3.1, 0, 1),
}
_LABELS = {"van": ("car", "truck"), "truck": ("truck",), "bus": ("bus",)}


class Daylight(NamedTuple):
    sky: NDArray[np.float64]  # [3]: what it gives a level surface
    sun: NDArray[np.float64]  # [3]: what it gives a surface that faces it


class Vehicle:
    lower = None

    def __init__(self, random: Random) -> None:
        (shape,) = random.choices(list(_SHAPES), [35, 42, 11, 6, 6])
        self.label = random.choice(_LABELS.get(shape, ("car",)))
        self.paint = mix_paint(random, "vehicle", white_share=0.3 * (shape in _LABELS))
        length, width, waist, roof, back, front = (
            value * random.uniform(0.93, 1.05) for value in _SHAPES[shape]
        )
        rake = 0.15 if roof < 1.7 else 0.02
        floors = (0.25, 0, 1, 1), (waist, 0, 1, 1), (waist, back, front, 1)
        self._corners = np.array(
            [
                (length * (x - 0.5), y * width * narrow, z)
                for z, *ends, narrow in (*floors, (roof, back + rake * 0.7, front - rake, 1 - rake))
                for x in ends
                for y in (-0.5, 0.5)
            ]
        ) - (0, 0, roof / 2)
        self._height = roof
        is_closed = shape == "truck" or (shape == "van" and random.random() < 0.5)
        self._materials = np.where(_MESH.is_cargo_wall & is_closed, PAINT, _MESH.materials)
        paint, lamp = self.paint.rgb, random.uniform(0.1, 0.5)
        glass = random.lognormvariate(-3.9, 0.7)
        has_livery = random.random() < (0.5 if roof > 1.7 else 0.03)
        self._albedo = np.array(
            [
                paint,
                (0.85 * glass, glass, glass),
                grey(0.015),
                grey(random.uniform(0.03, 0.45)),
                (lamp, 0.04 * lamp, 0.04 * lamp),
                grey(random.uniform(0.15, 0.7)),
                random.choice([grey(0.6), grey(0.6), grey(0.3), (0.6, 0.45, 0.03)]),
                random.choice([paint, grey(0.025)]),
                mix_paint(random, "thing").rgb if has_livery else paint,
            ]
        )[self._materials]
        self._is_metallic = random.random() < 0.8 - 0.8 * (min(paint) > 0.55)
        self._yaw = random.gauss(0, 0.45) + random.choice(
            [0, 0, np.pi, np.pi, random.uniform(0, 7)]
        )
        self._pitch = random.choice([0.03, 0.06, 0.12, random.uniform(0.1, 0.7)])

    def draw(
        self, canvas: Canvas, random: Random, centre: Point, size: float, light: Daylight
    ) -> None:
        """`size` is about its height."""
        yaw, pitch = self._yaw + random.gauss(0, 0.2), self._pitch
        right = np.array([sin(yaw), -cos(yaw), 0])
        eye = np.array([-cos(yaw) * cos(pitch), -sin(yaw) * cos(pitch), sin(pitch)])
        down = np.array([-cos(yaw) * sin(pitch), -sin(yaw) * sin(pitch), -cos(pitch)])
        flat = self._corners @ np.stack([right, down], 1) * size / self._height + centre
        (left, _), (far_right, bottom) = flat.min(0), flat.max(0)
        owner, canvas.owner, canvas.light = canvas.owner, 0, light.sky.tolist()
        middle = centre[0] + random.gauss(0, 0.15) * size, bottom + 0.1 * size
        canvas.oval(
            middle,
            ((far_right - left) * 0.55, size * random.uniform(0.08, 0.22)),
            grey(random.uniform(0.02, 0.12)),
        )
        canvas.owner, canvas.light = owner, (1, 1, 1)
        shown = _MESH.faces @ eye > 0.02
        radiance = self._shine(random, eye, light)[shown].tolist()
        parts = np.where(self._materials[shown] == PAINT, MAIN, OTHER).tolist()
        for corners, rgb, part in zip(_MESH.blends[shown] @ flat, radiance, parts, strict=True):
            canvas.polygon(corners, rgb, part)
        is_sunny = light.sun.sum() > light.sky.sum()
        for _ in range(random.randrange(6 if is_sunny else 3)):
            spot = (
                centre[0] + random.uniform(-0.4, 0.4) * (far_right - left),
                centre[1] + random.uniform(-0.45, 0.15) * size,
            )
            glint = (light.sky * 0.4 + light.sun * 0.5) * random.lognormvariate(-0.7, 0.8)
            canvas.oval(spot, (size * random.uniform(0.02, 0.14), size * 0.015), glint.tolist())

    def _shine(self, random: Random, eye: Floats, light: Daylight) -> Floats:
        """[patches, 3]. Paint and glass mirror the sky, the more so at a grazing angle."""
        turn, rise = random.uniform(0, 2 * np.pi), random.uniform(0.35, 1.2)
        sun = np.array([cos(turn) * cos(rise), sin(turn) * cos(rise), sin(rise)])
        normals = _MESH.normals
        upward, facing = normals[:, 2:], (normals @ eye).clip(0)[:, None]
        bounce = (light.sky + light.sun * sun[2]) * 0.07
        direct = (normals @ sun).clip(0)[:, None] * light.sun
        lit = light.sky * (0.55 + 0.45 * upward) + bounce * (1 - upward) + direct
        halfway = (sun + eye) / np.linalg.norm(sun + eye)
        sheen = (normals @ halfway).clip(0)[:, None] ** 8 * light.sun
        if self._is_metallic:
            lit = random.uniform(0.45, 0.85) * lit + 0.9 * sheen
        mirrored_up = (2 * facing * upward - eye[2] + 0.1).clip(0, 0.5) * 2
        sky = (
            light.sky
            * random.lognormvariate(0.1, 0.6)
            * np.array([random.uniform(0.6, 1), 1, random.uniform(1, 1.5)])
        )
        mirrored = sky * mirrored_up + 2 * bounce * (1 - mirrored_up)
        gloss = (0.03 + 0.35 * (1 - facing) ** 5) * mirrored + 0.04 * sheen
        if random.random() < 0.25:  # against the sun, whatever faces up is white
            gloss += upward.clip(0) ** 3 * light.sun * random.uniform(0.05, 0.5)
        radiance = self._albedo * lit + gloss * (self._materials != RUBBER)[:, None]
        if random.random() < 0.15:
            radiance[self._materials == TAIL_LAMP] = lit.mean() * np.array([2, 0.12, 0.08])
        return np.asarray(radiance)
