"""Seeded 3D scenes: a camera, and groups of things that move on and beside a road.

Everything moves in the road's coordinates, `along` it and `aside` to the right of the camera's
lane, and the road then bends. In a square or a room the road is straight and unused.
Metres and seconds; a heading grows in a turn to the right. T frames, G groups, N objects.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from saytrack.runtime.engines import Size
from saytrack.train.motion.things import Member, laden, mounted, people, pick, thing
from saytrack.train.motion.truth import NOBODY, Array, States

LEFT_HAND_TRAFFIC = 0.15
FRAME_RATES = (5, 5, 7.5, 10, 10, 10, 10, 10, 12, 15, 15, 20, 25, 30, 30, 60)
FRAME_SIZES = ((1242, 375), (1280, 720), (1920, 1080), (640, 480), (720, 1280), (960, 400))
MOST_FRAMES = 240
Range = tuple[float, float]


class Setting(NamedTuple):
    share: float
    mount: str
    crowd: dict[str, float]  # the mean number of groups in each role, of which a scene has a part
    speeds: Range = (4, 14)  # of the traffic
    heights: Range = (1.2, 1.9)  # of the camera
    depths: Range = (5, 35)  # of what is off the road


SETTINGS = {
    "street": Setting(
        0.27,
        "driven",
        {"parked": 16, "same": 1.3, "oncoming": 2, "crossing": 0.5, "turning": 0.7, "queue": 0.3}
        | {"people": 1.5, "rider": 0.4, "sign": 0.7},
    ),
    "road": Setting(
        0.13,
        "driven",
        {"parked": 0.8, "same": 2.5, "oncoming": 7, "jam": 0.4, "rider": 0.2},
        (9, 22),
    ),
    "highway": Setting(0.07, "driven", {"same": 8, "oncoming": 1, "jam": 9}, (8, 32)),
    "junction": Setting(
        0.09,
        "waiting",
        {"parked": 2, "same": 2, "oncoming": 2.5, "crossing": 2.5, "turning": 2, "queue": 2}
        | {"people": 3, "rider": 0.7, "sign": 1},
    ),
    "precinct": Setting(
        0.09,
        "driven",
        {"parked": 3, "oncoming": 0.3, "people": 14, "rider": 1.5, "seat": 1, "idle": 1},
        (1.5, 7),
        depths=(5, 25),
    ),
    "roadside": Setting(
        0.1,
        "fixed",
        {"parked": 3, "same": 3.5, "oncoming": 3.5, "crossing": 1, "turning": 1.5, "queue": 0.7}
        | {"people": 2, "rider": 1.5, "sign": 0.3},
        heights=(1.2, 9),
        depths=(10, 35),
    ),
    "square": Setting(
        0.07,
        "fixed",
        {"people": 10, "rider": 1.2, "seat": 1, "idle": 1.5, "animal": 0.5, "machine": 0.8},
        heights=(1.2, 10),
        depths=(6, 26),
    ),
    "walkway": Setting(
        0.11,
        "carried",
        {"parked": 1, "people": 6, "rider": 1.5, "seat": 0.8, "idle": 1.5, "animal": 0.7}
        | {"machine": 0.6},
        heights=(0.5, 2),
        depths=(3, 18),
    ),
    "room": Setting(
        0.07,
        "carried",
        {"people": 2, "furniture": 3.5, "pet": 0.4},
        heights=(0.6, 2.8),
        depths=(2, 7),
    ),
}


class Plan(NamedTuple):
    """How a group moves. It is at its place and heading at the `moment`."""

    members: list[Member]
    moment: float
    along: float
    aside: float
    heading: float = 0
    speed: float = 0
    follows: float = 0  # how much of the camera's changes of speed it shares
    turn: float = 0  # radians a second, through a corner
    corner: float = 0  # the time of the middle of the corner
    meander: float = 0.004  # radians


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


def wander(random: Generator, times: Array, seconds: float, shape: tuple[int, ...] = ()) -> Array:
    """Smooth noise of about unit size [T, *shape] that changes over `seconds`."""
    place = (times - times[0]) / seconds + random.random()
    knots = random.standard_normal((int(place[-1]) + 2, *shape), np.float32)
    share = np.sin(place % 1 * np.pi / 2).reshape(-1, *[1] * len(shape)) ** 2
    before = knots[place.astype(int)]
    return np.asarray(1.15 * (before + share * (knots[place.astype(int) + 1] - before)))


def _sign(random: Generator) -> int:
    return 1 if random.random() < 0.5 else -1


class _Stage:
    """The camera's drive and the street's layout, from which each role's plans are drawn."""

    def __init__(self, random: Generator, setting: Setting, times: Array, view: float) -> None:
        self.random, self.setting, self.times, self.view = random, setting, times, view
        self.side = -1 if random.random() < LEFT_HAND_TRAFFIC else 1
        self.lane, self.flow = random.uniform(2.7, 3.8), random.uniform(*setting.speeds)
        self.divide = random.exponential(2.5) * (random.random() < 0.4)
        self.lanes = [0] + [
            lane * self.side
            for lane in (1, -1, -2)
            if random.random() < (0.75 if "jam" in setting.crowd else 0.2)
        ]
        self.lane_speeds = {
            lane: random.normal(1 - 0.1 * lane * self.side, 0.15) for lane in self.lanes
        }
        self.inner = min(lane * self.side for lane in self.lanes) * self.lane
        self.outer = max(lane * self.side for lane in self.lanes) * self.lane
        self.baggage, self.idlers = (
            random.uniform(0, 0.7) * (random.random() < 0.7),
            random.beta(1.2, 2.6),
        )
        self.corner = setting.mount == "driven" and self.flow < 10 and random.random() < 0.35
        self.speed = self._camera_speed()
        self.along = np.cumsum(self.speed) * times[1]
        self.aside, self.heading = 0.0, random.normal(0, 0.012)
        if setting.mount == "fixed":
            self.heading = random.uniform(-np.pi, np.pi)
            self.aside = -np.sin(self.heading) * random.uniform(7, 22) + random.normal(0, 3)
        elif setting.mount == "carried":
            self.heading = (
                random.normal(0, 0.1) if self.speed.any() else random.uniform(-np.pi, np.pi)
            )

    def _camera_speed(self) -> Array:
        random, times, mount = self.random, self.times, self.setting.mount
        if mount == "fixed" or random.random() < {"waiting": 0.5, "carried": 0.55}.get(mount, 0):
            return np.zeros_like(times)
        usual = random.uniform(0.4, 1.7) if mount == "carried" else self.flow
        speed = usual * np.exp(random.uniform(0.02, min(0.3, 2 / usual)) * wander(random, times, 5))
        if mount == "waiting" or (usual < 14 and random.random() < 0.12):
            start = random.uniform(0.2, 0.8) * times[-1]
            speed *= (_sign(random) * (times - start) * random.uniform(1, 2.5) / usual).clip(0, 1)
        return np.asarray(speed)

    def _in_view(self, members: list[Member], depth: float) -> Plan:
        frame = self.random.integers(len(self.times))
        right, heading = depth * self.view * self.random.uniform(-0.5, 0.5), self.heading
        along = self.along[frame] + depth * np.cos(heading) - right * np.sin(heading)
        aside = self.aside + depth * np.sin(heading) + right * np.cos(heading)
        return Plan(members, self.times[frame], along, aside)

    def _vehicle(self, parked: bool = False) -> list[Member]:
        shares = {"car": 85.0, "truck": 6, "bus": 3, "motorcycle": 3}
        label = pick(self.random, shares)
        if label == "motorcycle" and not parked:
            return mounted(self.random, label)
        return [thing(self.random, label)]

    def _on_road(self, aside: float, nearest: float = 5, farthest: float = 55) -> Plan:
        plan = self._in_view(self._vehicle(), self.random.uniform(nearest, farthest))
        return plan._replace(aside=self.random.normal(aside, 0.3))

    def parked(self, count: int) -> list[Plan]:
        """Rows along the kerbs, in bays or further back."""
        random, plans = self.random, list[Plan]()
        while len(plans) < count:
            kerb = _sign(random)
            room = self.outer if kerb == self.side else -self.inner + random.uniform(0, 4.5)
            aside = (
                room + random.uniform(2.2, 3.6) + random.exponential(5) * (random.random() < 0.3)
            )
            bay = (random.random() < 0.22) * (np.pi / 2 if random.random() < 0.75 else 0.9)
            backwards = (kerb != self.side) ^ (
                random.random() < (0.04 if kerb == self.side else 0.22)
            )
            along = self._in_view([], random.uniform(0, 35)).along
            for _ in range(min(int(random.integers(1, 8)), count - len(plans))):
                members, turned = (
                    self._vehicle(parked=True),
                    random.random() < (0.3 if bay else 0.07),
                )
                length = members[0].size[1 if bay else 0] + 0.8 + random.exponential(2)
                heading = kerb * bay + np.pi * (backwards ^ turned) + random.normal(0, 0.03)
                place = kerb * random.normal(aside + 1.7 * np.sin(bay), 0.25)
                plans.append(Plan(members, 0, along + length / 2, place, heading, meander=0))
                along += length
        return plans

    def jam(self, count: int) -> list[Plan]:
        """A whole lane at its own speed, nose to tail."""
        random, speed = self.random, max(self.flow - self.random.uniform(-3, 12), 2)
        first = self._on_road(_sign(random) * self.lane * random.integers(1, 3), -10, 15)
        places = first.along + np.cumsum(random.uniform(7, 10 + speed, count))
        return [
            self._on_road(first.aside)._replace(moment=first.moment, along=along, speed=speed)
            for along in places.tolist()
        ]

    def plan(self, role: str) -> Plan:
        random, side = self.random, self.side
        if role == "same":
            lane = self.lanes[random.integers(len(self.lanes))] * (random.random() < 0.8)
            pace = random.normal(self.lane_speeds[lane], 0.07) if lane else random.normal(1, 0.05)
            follows = float(self.speed.any() and random.random() < (0.6 if lane else 0.9))
            plan = self._on_road(lane * self.lane, 3 if lane else 8)
            return plan._replace(speed=max(self.flow * pace, 1.5), follows=follows)
        if role == "oncoming":
            lanes = 1 + (random.random() < 0.2)
            plan = self._on_road(side * (self.inner - lanes * self.lane - self.divide))
            return plan._replace(heading=np.pi, speed=max(self.flow, 6) * random.normal(1, 0.17))
        if role == "queue":
            facing = random.random() < 0.4
            aside = (
                self.inner * side - side * self.lane
                if facing
                else random.choice(self.lanes) * self.lane
            )
            plan = self._on_road(aside, 6, 30)._replace(heading=np.pi * facing, meander=0)
            return plan._replace(speed=self.flow, follows=1) if not facing else plan
        if role == "crossing":
            heading = _sign(random) * np.pi / 2 + random.normal(0, 0.3)
            plan = self._on_road(random.uniform(-12, 12), 9, 45)
            return plan._replace(heading=heading, speed=random.uniform(3, 13))
        if role == "turning":  # caught in the middle of the corner
            plan, rate = self._on_road(random.uniform(-7, 7), 9, 40), random.uniform(0.25, 0.6)
            return plan._replace(
                heading=np.pi / 4 + np.pi / 2 * random.integers(4),
                speed=random.uniform(3, 8),
                turn=_sign(random) * rate,
                corner=plan.moment,
            )
        return self._off_road(role)

    def _group(self, role: str) -> tuple[list[Member], float]:
        """Its members and its speed."""
        random = self.random

        def one_of(*labels: str) -> str:
            return labels[random.integers(len(labels))]

        gait = pick(random, {"still": self.idlers, "walk": 1 - self.idlers, "run": 0.09})
        pace = {"still": 0, "walk": random.triangular(0.5, 1.35, 2), "run": random.uniform(2.8, 5)}[
            gait
        ]
        if role == "people":
            return people(random, self.baggage * (0.3 if gait == "run" else 1)), pace
        if role == "rider":
            label = pick(random, {"bicycle": 7, "motorcycle": 1.5, "horse": 1, "skateboard": 0.6})
            speed = random.uniform(*{"motorcycle": (3, 11), "horse": (1, 4)}.get(label, (1.8, 7)))
            return mounted(random, label), speed * (random.random() > 0.12)
        if role == "seat":
            return mounted(random, one_of("bench", "bench", "chair")), 0
        if role in ("animal", "pet"):
            kinds = ("dog", "cat") if role == "pet" else ("dog", "dog", "horse", "cow", "sheep")
            return [thing(random, one_of(*kinds))], pace
        if role == "machine":
            return [thing(random, one_of("forklift", "cart"))], pace
        if role == "sign":
            sign = thing(random, one_of("traffic light", "traffic light", "stop sign"))
            return [sign._replace(elevation=random.uniform(1.8, 4.5))], 0
        if role == "idle":
            others = ("motorcycle", "bench", "fire hydrant", "suitcase", "backpack")
            group = [thing(random, one_of(*["bicycle"] * 4, *others))]
            if random.random() < 0.3:
                right, ahead = random.uniform(0.7, 1.6) * _sign(random), random.normal(0, 0.6)
                group.append(thing(random, "person")._replace(right=right, ahead=ahead, sway=0.03))
            return group, 0
        use, seat = random.random(), one_of("chair", "chair", "couch", "bed")
        if use < 0.25:
            return laden(random, "dining table", ("laptop", "cup", "bottle", "bowl", "book")), 0
        if use < 0.37:
            return laden(random, seat, ("cat", "dog", "laptop", "backpack", "handbag")), 0
        if use < 0.6:
            return mounted(random, seat), 0
        alone = thing(random, one_of(seat, seat, "potted plant", "tv", "suitcase", "bottle"))
        return [alone._replace(elevation=random.uniform(0.5, 1.3) * (alone.label == "tv"))], 0

    def _off_road(self, role: str) -> Plan:
        random, (members, speed) = self.random, self._group(role)
        plan = self._in_view(members, random.uniform(*self.setting.depths))
        heading, driven = random.uniform(-np.pi, np.pi), self.setting.mount == "driven"
        if random.random() < (0.8 if driven else 0.5):  # along the road, or else across it
            heading = np.pi * random.integers(2) + np.pi / 2 * (random.random() < 0.2)
            heading += random.normal(0, 0.1)
        if driven and random.random() < 0.8:
            plan = plan._replace(aside=_sign(random) * (1.7 + random.gamma(2, 1.8)))
        if self.setting.depths[1] < 10:
            speed *= 0.75
        turns = speed > 0 and random.random() < 0.18
        return plan._replace(
            heading=heading,
            speed=speed,
            turn=turns * _sign(random) * random.uniform(0.35, 1.1),
            corner=plan.moment + random.normal(0, 1.5),
            meander=random.uniform(0.01, 0.06) * (speed > 0),
        )

    def plans(self) -> list[Plan]:
        random, plans = self.random, list[Plan]()
        # A driven camera passes things, so a longer drive needs more of them.
        plenty = random.uniform(0.5, 1.3) * (0.5 + self.times[-1] / 14 if self.speed.any() else 1)
        for role, mean in self.setting.crowd.items():
            count = min(random.poisson(mean * plenty * random.gamma(1.5, 1 / 1.5)), 30)
            rows = {"parked": self.parked, "jam": self.jam}.get(role)
            plans += rows(count) if rows else [self.plan(role) for _ in range(count)]
        return plans or self.plans()


def _courses(random: Generator, stage: _Stage, plans: list[Plan]) -> tuple[Array, ...]:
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


def _road(random: Generator, stage: _Stage) -> tuple[Array, Array, Array]:
    """Places along it, its curvature there, and the part of that which is only a gentle bend."""
    places = np.arange(-60, stage.along[-1] + 130, 0.5)
    bend = wander(random, places, 20 * stage.flow) * random.exponential(0.025) / stage.flow
    bend = bend.clip(-0.008, 0.008) * (stage.setting.mount == "driven")
    radius = stage.flow / random.uniform(0.25, 0.6)
    middle, length = random.uniform(0, stage.along[-1] + 1), radius * random.uniform(0.5, 1.7)
    corner = (
        _sign(random) * stage.corner / radius * np.exp(-((2 * (places - middle) / length) ** 4))
    )
    return places, bend + corner, bend


def _clear(plans: list[Plan], along: Array, aside: Array, stage: _Stage) -> Array:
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
    stage = _Stage(random, setting, times, frame_size[0] / focal_length)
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
