"""Who is in a scene, and how each group plans to move. `scenes.py` plays the plans out.

Places are in the road's coordinates: `along` it, and `aside` to the right of the camera's lane.
Metres and seconds; a heading grows in a turn to the right. T frames.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from saytrack.train.motion.things import Member, laden, mounted, people, pick, thing
from saytrack.train.motion.truth import Array

LEFT_HAND_TRAFFIC = 0.15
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


def wander(random: Generator, times: Array, seconds: float, shape: tuple[int, ...] = ()) -> Array:
    """Smooth noise of about unit size [T, *shape] that changes over `seconds`."""
    place = (times - times[0]) / seconds + random.random()
    knots = random.standard_normal((int(place[-1]) + 2, *shape), np.float32)
    share = np.sin(place % 1 * np.pi / 2).reshape(-1, *[1] * len(shape)) ** 2
    before = knots[place.astype(int)]
    return np.asarray(1.15 * (before + share * (knots[place.astype(int) + 1] - before)))


def random_sign(random: Generator) -> int:
    return 1 if random.random() < 0.5 else -1


class Stage:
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
            speed *= (random_sign(random) * (times - start) * random.uniform(1, 2.5) / usual).clip(
                0, 1
            )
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
            kerb = random_sign(random)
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
        first = self._on_road(random_sign(random) * self.lane * random.integers(1, 3), -10, 15)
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
            heading = random_sign(random) * np.pi / 2 + random.normal(0, 0.3)
            plan = self._on_road(random.uniform(-12, 12), 9, 45)
            return plan._replace(heading=heading, speed=random.uniform(3, 13))
        if role == "turning":  # caught in the middle of the corner
            plan, rate = self._on_road(random.uniform(-7, 7), 9, 40), random.uniform(0.25, 0.6)
            return plan._replace(
                heading=np.pi / 4 + np.pi / 2 * random.integers(4),
                speed=random.uniform(3, 8),
                turn=random_sign(random) * rate,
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
                right, ahead = random.uniform(0.7, 1.6) * random_sign(random), random.normal(0, 0.6)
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
            plan = plan._replace(aside=random_sign(random) * (1.7 + random.gamma(2, 1.8)))
        if self.setting.depths[1] < 10:
            speed *= 0.75
        turns = speed > 0 and random.random() < 0.18
        return plan._replace(
            heading=heading,
            speed=speed,
            turn=turns * random_sign(random) * random.uniform(0.35, 1.1),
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
