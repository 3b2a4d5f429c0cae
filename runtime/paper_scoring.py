"""One tracker's sentences in a bundle of the paper's design, ready for the loop."""

from collections.abc import Sequence
from weakref import proxy

from saytrack.runtime.engines import Floats
from saytrack.runtime.native.binding import Asked, Loop
from saytrack.runtime.paper_inputs import host_rgb
from saytrack.runtime.paper_judge import PaperJudge


class PaperScoring:
    """`nouns` are the detector's own labels: this model does not say what a sentence names."""

    def __init__(
        self, judge: PaperJudge, sentences: Sequence[str], loop: Loop, nouns: tuple[str, ...]
    ) -> None:
        # The loop holds this object, and a cycle would delay freeing both.
        self._judge, self._loop, self._prompts = judge, proxy(loop), judge.encode(sentences)
        self.asked, self.nouns = (Asked(frozenset(["colour"])),) * len(sentences), nouns

    def show(self, image: object, pixel_format: str, time: float) -> None:
        """Before the loop's step, so that a frame with no pixels is refused and changes nothing."""
        self._frame = host_rgb(image, pixel_format), time

    def score(self, *tokens: object) -> Floats:
        tracks = self._loop.rows()
        return self._judge.score(self._prompts, *self._frame, tracks["id"], tracks["box"])
