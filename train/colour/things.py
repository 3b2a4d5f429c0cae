"""Draws what is neither a person nor a vehicle with a cabin."""

from random import Random

from saytrack.train.colour.canvas import MAIN, OTHER, Canvas, Point
from saytrack.train.colour.paints import grey, mix_paint


class Thing:
    lower = None

    def __init__(self, random: Random) -> None:
        (self.label,) = random.choices(["other", "animal", "motorcycle", "bicycle"], [5, 2, 1, 1])
        use = "animal" if self.label == "animal" else "thing"
        self.paint, self._trim = mix_paint(random, use), mix_paint(random, use).rgb
        self._stretch = random.lognormvariate(0 if self.label == "other" else 0.2, 0.45)

    def draw(self, canvas: Canvas, random: Random, centre: Point, size: float) -> None:
        """`size` is about its height."""
        rgb, wide, tall = self.paint.rgb, size * self._stretch / 2, size / 2

        def at(x: float, y: float) -> Point:
            return centre[0] + wide * random.gauss(x, 0.08), centre[1] + tall * random.gauss(
                y, 0.08
            )

        if self.label == "animal":
            for x in (-0.7, -0.5, 0.3, 0.5):
                canvas.line(at(x, 0), at(x, 1), 0.1 * size, rgb, MAIN)
            canvas.oval(at(-0.1, 0), (0.85 * wide, random.uniform(0.4, 0.8) * tall), rgb, MAIN)
            canvas.oval(at(0.7, -0.6), (0.3 * wide, 0.35 * tall), rgb, MAIN)
        elif self.label == "motorcycle":
            for x in (-0.65, 0.65):
                canvas.oval(at(x, 0.5), (0.35 * wide, 0.5 * tall), grey(0.02))
            canvas.oval(at(0, 0.2), (0.5 * wide, 0.5 * tall), grey(random.uniform(0.02, 0.2)))
            canvas.line(at(-0.7, -0.4), at(0.5, -0.9), 0.12 * size, grey(0.02))
            for x in (-0.5, 0.35):
                canvas.oval(at(x, -0.2), (0.35 * wide, random.uniform(0.2, 0.5) * tall), rgb, MAIN)
        elif self.label == "bicycle":
            for x in (-0.6, 0.6):
                rim = [at(x - 0.4, 0.4), at(x, -0.2), at(x + 0.4, 0.4), at(x, 1)]
                for number, start in enumerate(rim):
                    canvas.line(start, rim[number - 1], 0.04 * size, grey(0.02))
            frame = [at(-0.6, 0.4), at(-0.3, -0.6), at(0.45, -0.7), at(-0.1, 0.4), at(-0.3, -0.6)]
            for number, start in enumerate(frame):
                canvas.line(start, frame[number - 1], 0.06 * size, rgb, MAIN)
        elif random.random() < 0.5:
            canvas.oval(centre, (wide, tall), rgb, MAIN)
        else:
            taper = random.uniform(0.4, 1)
            canvas.polygon([at(-taper, -1), at(taper, -1), at(1, 1), at(-1, 1)], rgb, MAIN)
        for _ in range(random.randrange(4) * (self.label != "bicycle")):
            radii = wide * random.uniform(0.1, 0.4), tall * random.uniform(0.1, 0.35)
            canvas.oval(
                at(random.uniform(-0.6, 0.6), random.uniform(-0.6, 0.6)), radii, self._trim, OTHER
            )
