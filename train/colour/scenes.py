"""Drawn scenes: a few objects of known colour, in clutter, in any light, through any camera."""

from collections.abc import Iterator
from random import Random

import cv2
import numpy as np

from saytrack.runtime.engines import Floats
from saytrack.train.colour.camera import Camera
from saytrack.train.colour.canvas import HEIGHT, PARTS, WIDTH, Canvas, mottling
from saytrack.train.colour.figures import Figure
from saytrack.train.colour.measuring import Clip, Shot, Sighting, loosened
from saytrack.train.colour.paints import Rgb, facts_of_label, from_hsv, grey, mix_paint
from saytrack.train.colour.things import Thing
from saytrack.train.colour.vehicles import Daylight, Vehicle

Actor = Figure | Vehicle | Thing
USUAL_ALBEDO = 0.2
KINDS: tuple[type[Actor], ...] = (Figure, Vehicle, Thing)
_UNKNOWN, _NONE = facts_of_label(None), facts_of_label("out of view")


class Scene:
    """The same objects, light and camera in each shot, but other poses and scenery."""

    def __init__(self, random: Random) -> None:
        self._random = random
        kind = random.choices(KINDS, [5, 4, 1])[0]
        self._actors: list[Actor] = [kind(random) for _ in range(random.randint(2, 4))]
        if random.random() < 0.15:
            self._actors[0] = random.choice(KINDS)(random)
        self._is_street = random.random() < (0.9 if kind is Vehicle else 0.35)
        self._camera = Camera(random, 0.45 if kind is Vehicle else 0.1)
        is_sunny = random.random() < (0.6 if self._is_street else 0.2)
        blue = random.uniform(0.05, 0.3) * is_sunny
        self._light = Daylight(
            np.exp([-blue, 0, blue]),
            np.exp([blue / 4, 0, -blue / 4]) * random.uniform(*(2, 10) if is_sunny else (0, 1)),
        )
        # What lights one object is seldom quite what lights the scene. Gloss makes it bluer.
        tint = 0.09 if kind is Vehicle else 0.055
        shifts = [
            (random.gauss(0.6 * (kind is Vehicle), 1) * tint, random.gauss(-0.25, 0.4) * tint)
            for _ in self._actors
        ]
        self._tints = [np.exp([-blue, green, blue]) for blue, green in shifts]
        self._sunlit_share = random.uniform(0.3, 1) if is_sunny else 1
        self._size = random.uniform(0.6, 1.3)
        self._is_close = random.random() < (0.15 if self._is_street else 0.45)
        self._is_row = kind is Vehicle and random.random() < 0.25

    def shoot(self) -> Shot:
        random, canvas = self._random, Canvas()
        ground = self._draw_scenery(canvas)
        places = [self._place(actor, number) for number, actor in enumerate(self._actors)]
        suns = [self._sun() for _ in places]
        for (x, y, size), sun in zip(places, suns, strict=True):
            if self._is_street and random.random() < 0.75:  # the ground is lit as the object is
                canvas.light = self._lit(sun, 0.7)
                canvas.oval((x, y + 0.7 * size), (1.3 * size, 0.45 * size), ground)
        drawn = {}
        for number in sorted(range(len(places)), key=lambda at: places[at][1] + places[at][2] / 2):
            (x, y, size), actor, canvas.owner = places[number], self._actors[number], number + 1
            tint = self._tints[number]
            if isinstance(actor, Vehicle):
                light = Daylight(
                    self._light.sky * tint * random.lognormvariate(-0.1, 0.25),
                    self._light.sun * tint * suns[number],
                )
                actor.draw(canvas, random, (x, y), size, light)
            else:
                canvas.light = (
                    tint
                    * self._lit(
                        max(suns[number], self._sunlit_share / 2), random.uniform(0.35, 0.8)
                    )
                ).tolist()
                actor.draw(canvas, random, (x, y), size)
            drawn[number] = _area(canvas.layers[..., 3], number)
            canvas.owner, canvas.light = 0, self._lit(suns[number], 0.5)
            for _ in range(random.choice([0, 0, 1, 3, 6])):  # odds and ends
                spot = x + random.gauss(0, 0.25) * size, y + random.gauss(0, 0.3) * size
                radii = size * random.uniform(0.015, 0.08), size * random.uniform(0.015, 0.08)
                canvas.oval(spot, radii, mix_paint(random, "thing").rgb)
            if random.random() < 0.15:  # a table, a hedge or a post
                left, top = (
                    x + size * random.uniform(-0.5, 0.1),
                    y + size * random.uniform(-0.1, 0.3),
                )
                far = random.choice([(left + size, y + size), (left + size / 12, y - size)])
                canvas.rectangle((left, top), far, mix_paint(random, "scenery").rgb)
        radiance, parts = cv2.cvtColor(canvas.layers, cv2.COLOR_RGBA2RGB), canvas.layers[..., 3]
        usual = USUAL_ALBEDO * float(np.mean(self._lit(self._sunlit_share, 0.55)))
        image = self._camera.photograph(random, self._mottled(np.asarray(radiance), parts), usual)
        scale = np.array(image.shape[1::-1] * 2, np.float32) / ((WIDTH, HEIGHT) * 2)
        seen = (self._sighting(parts.astype(np.uint8), *each) for each in drawn.items())
        return Shot(
            image,
            [each._replace(box=(each.box * scale).astype(np.float32)) for each in seen if each],
        )

    def _sun(self) -> float:
        random = self._random
        return (
            random.uniform(0.7, 1) if random.random() < self._sunlit_share else random.random() ** 6
        )

    def _lit(self, sun: float, facing: float) -> list[float]:
        light = self._light.sky * 0.85 + self._light.sun * sun * facing
        return list((light * self._random.lognormvariate(0, 0.1)).tolist())

    def _place(self, actor: Actor, number: int) -> tuple[float, float, float]:
        """Its centre and height."""
        random = self._random
        x = WIDTH * (number + random.gauss(0.5, 0.22)) / len(self._actors)
        size = self._size * random.lognormvariate(0, 0.2)
        if self._is_row:  # parked along a kerb, each partly behind the last
            nearness = self._size * 0.75**number * random.lognormvariate(0, 0.05)
            return WIDTH * (0.85 - 0.5 * nearness), HEIGHT * (0.42 + 0.22 * nearness), 36 * nearness
        if not isinstance(actor, Figure):
            return x, HEIGHT * random.uniform(0.45, 0.8), 23 * size
        if self._is_close:  # cut by the frame anywhere from the knees to the chest
            height = size * random.uniform(80, 140)
            return x, HEIGHT + height * random.uniform(-0.25, 0.2), height
        return x, HEIGHT * random.uniform(0.42, 0.6), 62 * size

    def _draw_scenery(self, canvas: Canvas) -> Rgb:
        """Returns the ground's colour."""
        random, uniform = self._random, self._random.uniform
        wall, ground, *clutter = (mix_paint(random, "scenery").rgb for _ in range(7))
        if self._is_street and random.random() < 0.85:
            ground = from_hsv(uniform(20, 50), uniform(0, 0.12), uniform(0.33, 0.7))
        horizon, gloom = (
            HEIGHT * uniform(0.2, 0.65),
            random.choice([1, uniform(0.1, 1), uniform(0.7, 1.8)]),
        )

        def light_scenery() -> None:
            canvas.light = [gloom * each for each in self._lit(self._sun(), random.random() * 0.7)]

        light_scenery()
        canvas.rectangle((0, 0), (WIDTH, HEIGHT), wall)
        canvas.light = self._lit(self._sun(), 0.7)
        canvas.rectangle((0, horizon), (WIDTH, HEIGHT), ground)
        if self._is_street:
            canvas.light = (self._light.sky * uniform(1, 2.5)).tolist()
            sky = random.choice([grey(1), (0.55, 0.85, 1.2)])
            canvas.oval(
                (uniform(0, WIDTH), 0), (uniform(10, WIDTH), uniform(0.3, 1) * horizon), sky
            )
        for _ in range(random.randrange(24)):
            light_scenery()
            x, y = uniform(0, WIDTH), uniform(0, horizon + 10 if self._is_street else HEIGHT * 0.85)
            wide, tall = (random.lognormvariate(1.7, 0.8) for _ in range(2))
            canvas.rectangle((x - wide, y - tall), (x + wide, y + tall), random.choice(clutter))
        for _ in range(random.randrange(5)):  # doorways, and the dark under things
            x, y = uniform(0, WIDTH), uniform(0, 0.7 * HEIGHT)
            canvas.rectangle(
                (x, y), (x + uniform(4, 16), y + uniform(4, 16)), grey(uniform(0, 0.015))
            )
        return ground

    def _mottled(self, light: Floats, parts: Floats) -> Floats:
        """Folds, dirt and dappled shade, and more of them on the scenery."""
        random = self._random
        scenery, objects = (np.float32(random.uniform(0.1, most)) for most in (0.8, 0.6))
        depth = np.where(parts < PARTS, scenery, objects)
        tinted = np.array([1, 0, 0]) + random.uniform(0.05, 0.3) * np.array(
            [[0, 1, 0.3], [0, 0, -0.3], [0, -1, 0.3]]
        )
        noise = cv2.transform(mottling(random), tinted)
        return np.asarray(light * np.exp(noise * cv2.cvtColor(depth, cv2.COLOR_GRAY2RGB)))

    def _sighting(self, parts: Floats, number: int, drawn: int) -> Sighting | None:
        """Nothing for an object that a detector would miss."""
        random, actor, first = self._random, self._actors[number], (number + 1) * PARTS
        main, lower, other = (np.count_nonzero(parts == first + part) for part in (1, 2, 3))
        area = main + lower + other
        if area < max(30, 0.35 * drawn) or random.random() < 0.08:
            return None
        left, top, width, height = cv2.boundingRect((parts // PARTS == number + 1).view(np.uint8))
        box = np.array([left, top, left + width, top + height], np.float32)
        lower_facts = _NONE
        if actor.lower and lower > 0.04 * area:
            lower_facts = actor.lower.facts if lower > 0.1 * area else _UNKNOWN
        facts = np.concatenate([actor.paint.facts if main > 0.12 * area else _UNKNOWN, lower_facts])
        body = actor.label if random.random() < 0.98 or actor.lower else "other"
        return Sighting(number, body, loosened(random, box, random.uniform(0.01, 0.06)), facts)


def _area(parts: Floats, number: int) -> int:
    """Of the object that was drawn last."""
    return int(np.count_nonzero(parts // PARTS == number + 1))


def drawn_clips(random: Random, count: int) -> Iterator[Clip]:
    for _ in range(count):
        scene = Scene(random)
        yield [scene.shoot() for _ in range(random.choice([1, 1, 1, 1, 2, 3]))]
