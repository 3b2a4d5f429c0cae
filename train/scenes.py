"""Seeded 3D scenes: a camera, and vehicles, people and things that move on a ground plane.

Metres and seconds. x is to the right and z ahead of the camera's start. A heading of 0 is along z,
and it grows in a turn to the right. T frames, N objects.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[np.float64]
SECONDS = 6.0
LANE = 3.5
LEFT_HAND_TRAFFIC = 0.35  # about the share of the world that drives on the left
FRAME_SIZES = [(1242, 375), (1280, 720), (1920, 1080), (640, 480), (720, 1280), (960, 400)]
BODIES = {  # length, width, height
    "car": (4.2, 1.7, 1.52),
    "truck": (7.0, 2.3, 2.8),
    "bus": (11.0, 2.5, 3.1),
    "motorcycle": (2.0, 0.7, 1.2),
    "bicycle": (1.7, 0.5, 1.05),
    "person": (0.55, 0.6, 1.72),
    "object": (0.8, 0.6, 0.8),  # takes the label of any other class in training
}
OFF_ROAD = ("person", "object")
ROLES = ("parked", "same", "oncoming", "crossing", "queue", *OFF_ROAD)


class Setting(NamedTuple):
    share: float
    mount: str
    roles: tuple[float, ...]  # how common each of ROLES is
    heights: tuple[float, float] = (1.1, 2)  # of the camera
    depths: tuple[float, float] = (3, 30)  # of people and objects
    traffic_speeds: tuple[float, float] = (3, 15)


SETTINGS = {
    "street": Setting(0.38, "vehicle", (3, 1.2, 1.2, 0.3, 0, 1, 0.4)),
    "highway": Setting(0.14, "vehicle", (0.1, 4, 1, 0, 0, 0, 0.1), traffic_speeds=(13, 33)),
    "junction": Setting(0.13, "fixed", (1, 1, 1.5, 1.5, 0.7, 1.2, 0.3)),
    "pole": Setting(0.1, "fixed", (1, 1.5, 1.5, 1, 0.3, 2, 0.3), (3, 9), (10, 40)),
    "walkway": Setting(0.15, "hand", (0.4, 0.1, 0.1, 0.2, 0, 5, 1), (0.4, 2.6)),
    "room": Setting(0.1, "hand", (0, 0, 0, 0, 0, 2, 3), (0.4, 2.8), (1.5, 8)),
}


class Actor(NamedTuple):
    """An object, as the camera sees it at one moment."""

    label: str
    size: Array
    offset: float
    depth: float
    heading: float
    speed: float


@dataclass(frozen=True)
class Path:
    position: Array  # [T, 2]
    heading: Array  # [T]
    speed: Array  # [T]
    turn: Array  # [T], radians a second, beyond the bend of the road


@dataclass(frozen=True)
class Scene:
    times: Array
    frame_size: tuple[int, int]
    focal_length: float  # pixels
    camera_height: float
    pitch: Array  # [T], downward
    camera: Path
    labels: list[str]
    sizes: Array  # [N, 3]
    paths: list[Path]


def wander(random: Generator, times: Array, seconds: float, shape: tuple[int, ...] = ()) -> Array:
    """Noise of about unit size [T, *shape] that changes over `seconds`."""
    place = times / seconds + random.random()
    knots = random.normal(size=(int(place[-1]) + 2, *shape))
    share = (place % 1).reshape(-1, *[1] * len(shape))
    return np.asarray(
        1.2 * (knots[place.astype(int)] * (1 - share) + knots[place.astype(int) + 1] * share)
    )


def _path(random: Generator, times: Array, speed: float, bend: float, turn_chance: float) -> Path:
    """Starts at the origin, heading along z."""
    speeds = speed * (1 + random.triangular(0, 0, 0.15) * wander(random, times, 3))
    if 0 < speed < 10 and random.random() < 0.12:  # pulls away, or comes to a stop
        speeds *= (
            random.choice([-1, 1]) * (times - random.uniform(1, SECONDS - 1)) / (0.5 + speed / 3)
        ).clip(0, 1)
    turn = np.zeros_like(times)
    if 0 < speed < 10 and random.random() < turn_chance:
        rate = random.uniform(0.3, 0.6)
        turning = abs(times - random.uniform(0, SECONDS)) < np.pi / 4 / rate
        turn = turning * random.choice([-rate, rate]) * (speeds / speed).clip(0, 1)
    step = times[1]
    heading = np.cumsum(turn + bend * speeds) * step
    position = (
        np.cumsum(speeds[:, None] * np.stack([np.sin(heading), np.cos(heading)], 1), 0) * step
    )
    return Path(position, heading, speeds, turn)


def rotate(points: Array, angle: Array | float) -> Array:
    """(x, z) points [..., 2] turned to the right."""
    x, z, sine, cosine = points[..., 0], points[..., 1], np.sin(angle), np.cos(angle)
    return np.stack([x * cosine + z * sine, z * cosine - x * sine], -1)


def _vehicle(random: Generator, role: str, flow: float, side: int) -> tuple[float, float, float]:
    """Offset to the right, heading and speed. `side` is 1 where traffic keeps right."""
    if role == "parked":
        kerb = random.choice([-1, 1])
        offset = kerb * (
            random.uniform(2.3, 4.5)
            + (kerb != side) * random.uniform(0, 3)
            + random.exponential(1.5)
        )
        if random.random() < 0.15:
            return offset + kerb * random.uniform(2, 10), random.choice([-1, 1]) * np.pi / 2, 0
        return (
            offset,
            np.pi * ((kerb != side) ^ (random.random() < (0.08 if kerb == side else 0.25))),
            0,
        )
    if role == "queue":
        return LANE * random.choice([0, 0, 1, -1]), 0, 0
    if role == "same":
        lane = random.choice([0, 0, 0, 1, -1, -1, -2, 2, -3])
        speed = flow * random.triangular(0.7, 1, 1.35) - side * lane * random.uniform(0, 2)
        return LANE * lane, 0, flow if random.random() < 0.2 else max(speed, 1.5)
    if role == "oncoming":
        return (
            -side * (LANE * random.choice([1, 1, 1, 2]) + random.exponential(1.5)),
            np.pi,
            flow * random.uniform(0.6, 1.4),
        )
    heading = random.choice([-1, 1]) * np.pi / 2 + random.normal(0, 0.35)
    return random.uniform(-15, 15), heading, random.uniform(3, 13)


def _camera(random: Generator, times: Array, setting: Setting, flow: float, bend: float) -> Path:
    carried = setting.mount == "hand" and random.random() < 0.45
    speed = flow if setting.mount == "vehicle" else random.uniform(0.4, 1.8) * carried
    path = _path(random, times, speed, bend, 0.25)
    if setting.mount == "hand" and random.random() < 0.4:
        pan = random.uniform(0.01, 0.15) * wander(random, times, random.uniform(1, 4))
        return replace(path, heading=path.heading + pan)
    return path


def _actor(
    random: Generator, role: str, setting: Setting, flow: float, side: int, view: float
) -> Actor:
    """`view` is the frame's width over the focal length."""
    if role not in OFF_ROAD:
        label = str(random.choice(list(BODIES)[:5], p=[0.84, 0.07, 0.03, 0.03, 0.03]))
        offset, heading, speed = _vehicle(random, role, flow, side)
        depth = random.uniform(6, 65 if role in ("same", "crossing") else 45)
        size = np.exp(random.normal(0, 0.07, 3)) * BODIES[label]
        return Actor(
            label, size, random.normal(offset, 0.35), depth, random.normal(heading, 0.02), speed
        )
    depth = random.uniform(*setting.depths)
    on_a_pavement = random.normal(random.integers(4) * np.pi / 2, 0.2)
    heading = random.choice([random.uniform(-np.pi, np.pi), on_a_pavement])
    gaits = [0, random.uniform(0.6, 1.9), random.uniform(3, 6)]
    if role == "person":
        speed, scale = random.choice(gaits, p=[0.33, 0.59, 0.08]), random.normal(0, 0.07, 3)
    else:
        speed = random.choice(gaits, p=[0.65, 0.28, 0.07])
        scale = random.normal(random.normal(-0.7 * (setting.depths[1] < 10), 0.5), 0.3, 3)
    offset = depth * view * random.uniform(-0.5, 0.5)
    return Actor(role, np.exp(scale) * BODIES[role], offset, depth, heading, speed)


def _route(random: Generator, times: Array, actor: Actor, camera: Path, bend: float) -> Path:
    """It stands as described at one moment, and moves on from there both ways in time."""
    along = np.cos(actor.heading) * (actor.label not in OFF_ROAD)
    path, at = _path(random, times, actor.speed, bend * along, 0.22), random.integers(len(times))
    ahead = np.array([actor.offset + bend * actor.depth**2 / 2, actor.depth])
    place = camera.position[at] + rotate(ahead, camera.heading[at])
    facing = camera.heading[at] + actor.heading + bend * actor.depth - path.heading[at]
    position = place + rotate(path.position - path.position[at], facing)
    return replace(path, position=position, heading=path.heading + facing)


def make_scene(random: Generator) -> Scene:
    times = np.arange(0, SECONDS, 1 / random.choice([5, 10, 10, 10, 15, 25, 30, 30, 60]))
    setting = SETTINGS[random.choice(list(SETTINGS), p=[each.share for each in SETTINGS.values()])]
    flow = random.uniform(*setting.traffic_speeds)
    bend = random.normal(0, 0.03 / flow) * (random.random() < 0.5)
    camera, height = _camera(random, times, setting, flow, bend), random.uniform(*setting.heights)
    # A high camera looks down at the scene, and a moving one shakes.
    aim = np.arctan(max(height - 1.7, 0) / np.mean(setting.depths)) + random.normal(0, 0.04)
    pitch = aim + random.uniform(0, 0.006) * wander(random, times, 0.4) * camera.speed.any()
    frame_size = FRAME_SIZES[random.integers(len(FRAME_SIZES))]
    focal_length = max(frame_size) / 2 / np.tan(np.radians(random.triangular(45, 78, 110)) / 2)

    mix = random.dirichlet(0.7 * np.add(setting.roles, 1e-3))
    roles = random.choice(ROLES, int(np.exp(random.uniform(0.7, 3))), p=mix).tolist()
    side, view = -1 if random.random() < LEFT_HAND_TRAFFIC else 1, frame_size[0] / focal_length
    actors = [_actor(random, role, setting, flow, side, view) for role in roles]
    paths = [_route(random, times, actor, camera, bend) for actor in actors]
    labels, sizes = [each.label for each in actors], np.array([each.size for each in actors])
    return Scene(times, frame_size, focal_length, height, pitch, camera, labels, sizes, paths)
