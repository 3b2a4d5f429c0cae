"""Draws people: jointed figures in any pose, with bare skin, hair, bags and mixed clothes."""

from math import cos, sin
from random import Random

from saytrack.train.colour.canvas import LOWER, MAIN, OTHER, Canvas, Point
from saytrack.train.colour.paints import Rgb, from_hsv, grey, mix_paint


def _reach(start: Point, angle: float, length: float) -> Point:
    """An angle of 0 points down."""
    return start[0] + length * sin(angle), start[1] + length * cos(angle)


def _between(start: Point, end: Point, share: float) -> Point:
    return start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1])


def _dimmed(rgb: Rgb, gain: float) -> Rgb:
    return rgb[0] * gain, rgb[1] * gain, rgb[2] * gain


class Figure:
    label = "person"

    def __init__(self, random: Random) -> None:
        uniform = random.uniform
        self.paint = mix_paint(random, "upper")
        self.lower = self.paint if random.random() < 0.14 else mix_paint(random, "lower")
        tone = random.triangular(0.3, 0.95, 0.8)
        self._skin = from_hsv(uniform(10, 28), uniform(0.55, 0.72) - 0.35 * tone, tone)
        self._hair = from_hsv(
            uniform(15, 40), uniform(0.1, 0.6), 0.07 + 0.65 * random.random() ** 3
        )
        self._hat, self._shoes, self._trim, self._bag = (
            mix_paint(random, "upper").rgb for _ in range(4)
        )
        self._sleeves = random.choice([0, 0.5, 0.6, 0.7, 2, 2, 2, 2])  # in limbs' halves
        self._legs = random.choice([0.5, 0.8, 1, 2, 2, 2, 2, 2, 2, 2])
        self._hem = random.choice([0.9, 1, 1, 1.1, 1.15, 1.2, 1.3, uniform(1.2, 1.65)])
        self._girth, self._head = uniform(0.85, 1.3), random.triangular(0.9, 1.45, 1)
        shares = {"hat": 0.2, "long hair": 0.25, "skirt": 0.1, "open": 0.2, "print": 0.2}
        shares |= {"stripes": 0.05, "bag": 0.25, "trimmed sleeves": 0.07}
        self._has = {name for name, share in shares.items() if random.random() < share}

    def draw(self, canvas: Canvas, random: Random, centre: Point, size: float) -> None:
        """`size` is the height when standing, and `centre` is where the hips are."""
        pose = random.choices(["walking", "sitting", "lively"], [0.55, 0.17, 0.28])[0]
        facing, way = random.random(), random.choice([-1, 1])  # 0 is from the side
        lean = random.gauss(0, {"walking": 0.05, "sitting": 0.2, "lively": 0.45}[pose])
        neck = _reach(centre, lean, -0.33 * size)
        half = size * self._girth * (0.065 + 0.04 * facing)
        for side in (-1, 1):
            if pose == "sitting":
                thigh, shin = way * random.uniform(0.9, 1.7), random.gauss(0, 0.3)
            else:
                thigh = side * abs(random.gauss(0, 0.17 if pose == "walking" else 0.5))
                shin = thigh - way * abs(random.gauss(0, 0.2 if pose == "walking" else 0.7))
            hip = centre[0] + side * half * 0.5 * facing, centre[1]
            foot = self._limb(canvas, random, hip, (thigh, shin), size, LOWER)
            canvas.line(foot, (foot[0] + way * 0.04 * size, foot[1]), 0.05 * size, self._shoes)
        if "skirt" in self._has:
            hem = _reach(centre, 0, size * 0.23 * min(self._legs, 1.4))
            self._panel(canvas, centre, hem, (half, 1.3 * half), self.lower.rgb, LOWER)
        self._panel(
            canvas,
            _between(neck, centre, 0.85),
            _between(neck, centre, 1.2),
            (half * 0.9, half * 0.9),
            self.lower.rgb,
            LOWER,
        )
        from_behind = random.random() < 0.35
        self._torso(canvas, random, neck, centre, half, from_behind)
        for side in (-1, 1):
            lively = pose != "walking" or random.random() < 0.25
            arm = side * abs(random.gauss(0.1, 0.7 if lively else 0.12))
            forearm = arm + random.gauss(0, 1.4 if lively else 0.3)
            shoulder = neck[0] + side * half * facing, neck[1] + 0.04 * size
            hand = self._limb(canvas, random, shoulder, (arm, forearm), size, MAIN)
            canvas.oval(hand, (0.022 * size, 0.028 * size), self._skin)
        if "bag" in self._has:
            x, y = _between(neck, centre, random.uniform(0.4, 1.3))
            radii = size * random.uniform(0.04, 0.08), size * random.uniform(0.05, 0.1)
            canvas.oval((x + half * random.uniform(-1.4, 1.4), y), radii, self._bag)
        self._draw_head(canvas, neck, lean, 0.066 * size * self._head, from_behind)

    def _limb(
        self, canvas: Canvas, random: Random, joint: Point, angles: Point, size: float, part: int
    ) -> Point:
        """Draws a leg for LOWER or an arm for MAIN, and returns where it ends."""
        length, width, clothed, cloth = (
            (0.235, 0.09, self._legs, self.lower.rgb)
            if part == LOWER
            else (0.155, 0.06, self._sleeves, self.paint.rgb)
        )
        if part == MAIN and "trimmed sleeves" in self._has:
            cloth, part = self._trim, OTHER
        for number, angle in enumerate(angles):
            end, lit = (
                _reach(joint, angle, length * size),
                random.lognormvariate(-0.25 if part == LOWER else -0.05, 0.22),
            )
            thick, covered = width * size * self._girth * (1 - 0.2 * number), clothed - number
            if covered < 1:
                canvas.line(joint, end, 0.85 * thick, _dimmed(self._skin, lit))
            if covered > 0:
                hem = _between(joint, end, min(covered, 1))
                canvas.line(joint, hem, thick, _dimmed(cloth, lit), part)
            joint = end
        return joint

    @staticmethod
    def _panel(
        canvas: Canvas, top: Point, bottom: Point, halves: Point, rgb: Rgb, part: int = OTHER
    ) -> None:
        (x, y), (low_x, low_y), (half, low_half) = top, bottom, halves
        corners = (x - half, y), (x + half, y), (low_x + low_half, low_y), (low_x - low_half, low_y)
        canvas.polygon(corners, rgb, part)

    def _torso(
        self, canvas: Canvas, random: Random, neck: Point, hips: Point, half: float, behind: bool
    ) -> None:
        def at(share: float) -> Point:
            return _between(neck, hips, share)

        self._panel(canvas, neck, at(self._hem), (half, half), self.paint.rgb, MAIN)
        edge = half * random.choice([-0.7, 0.7])
        shaded = _dimmed(self.paint.rgb, random.uniform(0.4, 1))
        top, bottom = ((x + edge, y) for x, y in (neck, at(self._hem)))
        self._panel(canvas, top, bottom, (0.3 * half, 0.3 * half), shaded, MAIN)
        if "stripes" in self._has:
            for share in (0.2, 0.45, 0.7):
                self._panel(canvas, at(share), at(share + 0.03), (half, half), self._trim)
        if "print" in self._has:
            radii = half * random.uniform(0.2, 0.55), half * random.uniform(0.1, 0.45)
            canvas.oval(at(random.uniform(0.25, 0.55)), radii, self._trim)
        if "open" in self._has and not behind:
            halves = half * random.uniform(0.15, 0.4), half * random.uniform(0, 0.25)
            shirt = random.choice([self._trim, grey(0.8)])
            self._panel(canvas, neck, at(random.uniform(0.4, 1)), halves, shirt)
        if not behind or not self._sleeves:
            bare = random.uniform(0.2, 0.45) if self._sleeves else 0.7
            canvas.oval(neck, (half * bare, half * bare), self._skin)

    def _draw_head(
        self, canvas: Canvas, neck: Point, lean: float, radius: float, behind: bool
    ) -> None:
        x, y = _reach(neck, lean, -1.15 * radius)
        if "long hair" in self._has:
            drop = 1.1 if behind else 0.3
            canvas.oval((x, y + drop * radius), (radius, (1 + drop) * radius), self._hair)
        crown = self._hat if "hat" in self._has else self._hair
        canvas.oval((x, y - 0.2 * radius), (0.88 * radius, 0.9 * radius), crown)
        if not behind:
            canvas.oval((x, y + 0.3 * radius), (0.7 * radius, 0.85 * radius), self._skin)
