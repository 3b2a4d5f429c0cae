"""Seeded 3D scenes: a camera, and groups of things that move on and beside a road.

Everything moves in the road's coordinates, `along` it and `aside` to the right of the camera's
lane, and the road then bends. In a square or a room the road is straight and unused.
Metres and seconds; a heading grows in a turn to the right. T frames, G groups, N objects.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from saytrack.runtime.engines import Size
from saytrack.train.motion.staging import SETTINGS, Plan, Stage, random_sign, wander
from saytrack.train.motion.things import Member, pick
from saytrack.train.motion.truth import NOBODY, Array, States

FRAME_RATES = (5, 5, 7.5, 10, 10, 10, 10, 10, 12, 15, 15, 20, 25, 30, 30, 60)
FRAME_SIZES = ((1242, 375), (1280, 720), (1920, 1080), (640, 480), (720, 1280), (960, 400))
MOST_FRAMES = 240


@dataclass(frozen=True)
class Scene:
    times: Array
    frame_size: Size
    focal_length: float  # pixels
    camera_height: float
    pitch: Array  # [T], downward
    ego: Array  # [T, 2]: speed, and yaw rate to the left
    labels: Array  # [N]
    groups: Array  # [N]
    states: States  # [T * N], by frame


def _courses(random: Generator, stage: Stage, plans: list[Plan]) -> tuple[Array, ...]:
    """Along, aside, heading and speed on the road, each [T, G]."""
    times, step, count = stage.times[:, None], stage.times[1], len(plans)
    moment, along, aside, heading, usual, follows, turn, corner, meander = np.array(
        [plan[1:] for plan in plans]
    ).T
    unsteadiness = random.uniform(0, 1, count) * np.minimum(0.15, 0.9 / usual.clip(0.1))
    speed = usual * np.exp(unsteadiness * wander(random, stage.times, 3.5, (count,)))
    speed *= np.where(follows, stage.speed[:, None] / stage.flow, 1)
    # Some slow down, often to a stop, and as many speed up.
    rate = random.uniform(1, 3.5, count) * random.choice([-1, 1], count)
    least = random.uniform(-0.7, 0.7, count).clip(0) + 0.5 * (usual > 15)
    ramp = (0.5 + (times - moment - random.normal(0, 1.5, count)) * rate / usual.clip(0.1)).clip(
        least, 1
    )
    speed *= np.where((random.random(count) < 0.22) & (turn == 0), ramp.clip(max=1), 1)
    turning = turn * (abs((times - corner) * turn) < np.pi / 4)
    # Or change lane, in about four seconds.
    swerve = (
        (random.random(count) < 0.08)
        * (usual > 6)
        * (turn == 0)
        * random.choice([-1.3, 1.3], count)
    )
    change = swerve / usual.clip(1) * np.exp(-(((times - moment) / 1.5) ** 2))
    at = (moment / step).round().astype(int), np.arange(count)

    def integral(rates: Array, value: Array) -> Array:
        sums = np.cumsum(rates, 0) * step
        return np.asarray(sums - sums[at] + value)

    drift = meander * wander(random, stage.times, 2, (count,)) + change
    heading = integral(turning, heading) + drift * (speed / usual.clip(0.1)).clip(max=1)
    along, aside = (
        integral(speed * np.cos(heading), along),
        integral(speed * np.sin(heading), aside),
    )
    return along, aside, heading, speed


def _road(random: Generator, stage: Stage) -> tuple[Array, Array, Array]:
    """Places along it, its curvature there, and the part of that which is only a gentle bend."""
    places = np.arange(-60, stage.along[-1] + 130, 0.5)
    bend = wander(random, places, 20 * stage.flow) * random.exponential(0.025) / stage.flow
    bend = bend.clip(-0.008, 0.008) * (stage.setting.mount == "driven")
    radius = stage.flow / random.uniform(0.25, 0.6)
    middle, length = random.uniform(0, stage.along[-1] + 1), radius * random.uniform(0.5, 1.7)
    corner = (
        random_sign(random)
        * stage.corner
        / radius
        * np.exp(-((2 * (places - middle) / length) ** 4))
    )
    return places, bend + corner, bend


def _clear(plans: list[Plan], along: Array, aside: Array, stage: Stage) -> Array:
    """[G]: which groups neither run into the camera nor, if they are vehicles, into each other."""
    along, aside, camera = along[::3], aside[::3], stage.along[::3, None]
    length, width = np.array([plan.members[0].size[:2] for plan in plans]).T
    girth = 1.0 if stage.setting.mount in ("driven", "waiting") else 0.1
    ahead = abs(along - camera - girth) < length / 2 + 2 * girth
    clear = ~(ahead & (abs(aside - stage.aside) < width / 2 + girth)).any(0)
    big = np.flatnonzero(clear & (length > 3))
    along, aside = along[:, big], aside[:, big]
    meet = (abs(along[..., None] - along[:, None]) < 2.7) & (
        abs(aside[..., None] - aside[:, None]) < 1.6
    )
    clear[big[np.tril(meet.any(0), -1).any(1)]] = False
    return np.asarray(clear)


def _last_second(values: Array, rate: float) -> Array:
    """The mean rate of change [T, ...]: nobody sees a turn or a stop in the instant it begins."""
    now = np.arange(len(values)).clip(1)
    before = (now - round(rate)).clip(0)
    return np.asarray((values[now] - values[before]) * rate / (now - before)[:, None])


def make_scene(random: Generator, setting_name: str | None = None) -> Scene:
    name = setting_name or pick(random, {name: each.share for name, each in SETTINGS.items()})
    setting, rate = SETTINGS[name], FRAME_RATES[random.integers(len(FRAME_RATES))]
    seconds = random.uniform(7, 22) if setting.mount == "driven" else random.uniform(5, 10)
    times = np.arange(min(int(seconds * rate), MOST_FRAMES)) / rate
    wide = setting.mount in ("driven", "waiting") and random.random() < 0.4
    frame_size = FRAME_SIZES[0 if wide else random.integers(len(FRAME_SIZES))]
    angle = random.triangular(*(65, 81, 100) if wide else (40, 75, 115))
    focal_length = max(frame_size) / 2 / np.tan(np.radians(angle) / 2)
    stage = Stage(random, setting, times, frame_size[0] / focal_length)
    plans = stage.plans()
    along, aside, heading, speed = _courses(random, stage, plans)
    places, curvature, bend = _road(random, stage)
    direction = np.cumsum(curvature) * 0.5
    centre = np.cumsum(np.exp(1j * direction)) * 0.5  # z + ix

    # The camera is the first column from here on.
    kept = np.append(True, _clear(plans, along, aside, stage))
    stray = 0.35 * wander(random, places, 8 * stage.flow) * (setting.mount == "driven")
    own_aside = stage.aside + np.interp(stage.along, places, stray)
    own_heading = stage.heading + np.interp(stage.along, places, np.gradient(stray, 0.5))
    along, aside, heading, speed = (
        np.column_stack(pair)
        for pair in (
            (stage.along, along),
            (own_aside, aside),
            (own_heading, heading),
            (stage.speed, speed),
        )
    )
    squeeze = np.interp(along, places, curvature) * aside  # of the inside of a corner
    kept[1:] &= (np.where(speed > 0, abs(squeeze), squeeze)[:, 1:] < 0.7).all(0)
    if kept.sum() < 2:
        return make_scene(random, setting_name)
    road = np.interp(along, places, direction)
    position = np.interp(along, places, centre) + 1j * aside * np.exp(1j * road)
    course = np.cos(heading) * (1 - squeeze) + 1j * np.sin(heading)
    heading, speed = np.unwrap(road + np.angle(course), axis=0), speed * abs(course)
    shaky = setting.mount == "carried" and random.random() < (0.8 if stage.speed.any() else 0.35)
    if shaky:
        heading[:, 0] += random.uniform(0.01, 0.2) * wander(random, times, random.uniform(1.5, 5))
    turn, acceleration = _last_second(heading, rate), _last_second(speed, rate)

    members, groups, firsts = list[Member](), list[int](), list[int]()
    for group in np.flatnonzero(kept)[1:].tolist():
        own = plans[group - 1].members
        firsts += [len(members)] * len(own)
        groups += [group] * len(own)
        members += own
    labels, sizes, right, ahead, elevation, mount, holder, sway = map(
        np.array, zip(*members, strict=True)
    )
    swaying = sway[:, None] * wander(random, times, 1.3, (len(members), 2))
    position = (
        position[:, groups]
        - position[:, :1]
        + np.exp(1j * heading[:, groups])
        * (ahead + swaying[..., 0] + 1j * (right + swaying[..., 1]))
    )
    position *= np.exp(-1j * heading[:, :1])
    x, z = position.imag, position.real
    bent = np.interp(stage.along + 12, places, bend)[:, None] * z**2 / 2
    mount, holder = (np.where(each == NOBODY, NOBODY, each + firsts) for each in (mount, holder))
    states = States(
        np.tile(np.arange(len(members)), len(times)),
        np.tile(mount, len(times)),
        np.tile(holder, len(times)),
        np.tile(sizes, (len(times), 1)),
        x.ravel(),
        z.ravel(),
        np.tile(elevation, len(times)),
        (x - bent).ravel(),
        (heading[:, groups] - heading[:, :1]).ravel(),
        speed[:, groups].ravel(),
        (speed[:, groups] - speed[:, :1]).ravel(),
        turn[:, groups].ravel(),
        acceleration[:, groups].ravel(),
    )

    # A high camera looks down at the scene, and a moving one shakes.
    height = setting.heights[0] + np.ptp(setting.heights) * random.random() ** (
        1 + (setting.mount == "fixed")
    )
    aim = np.arctan(max(height - 1.4, 0) / np.mean(setting.depths)) * random.uniform(0.7, 1.7)
    aim += random.normal(-0.01, 0.015) if wide else random.normal(0.1 * (name == "room"), 0.06)
    shake = random.uniform(0.001, 0.012 if shaky else 0.005) * (shaky | (stage.speed > 0.1))
    pitch = aim + shake * (wander(random, times, 0.4) + wander(random, times, 3))
    ego = np.column_stack([speed[:, 0], -np.gradient(heading[:, 0], times[1])])
    return Scene(
        times, frame_size, focal_length, height, pitch, ego, labels, np.array(groups), states
    )
