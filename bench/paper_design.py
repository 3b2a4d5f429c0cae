"""The cost of the MEX paper's design in torch: DETR, then its model on five tracks and a sentence.

Prints seconds a frame: `python -m bench.paper_design CLIP`.
"""

import statistics
import sys
import time
from itertools import islice

import torch

from bench.design_models import Paper
from bench.peer_models import Detr, Image
from saytrack import video

TRACKS, FRAMES = 5, 8


@torch.inference_mode()
def seconds_a_frame(clip: str) -> float:
    detector, model = Detr(), Paper("mex")
    model.load_encoders()
    prompts = model.prompts(1)

    def timed_step(image: Image) -> float:
        start = time.perf_counter()
        boxes, scores = detector(image)
        model.score(image, boxes[scores[:, 0].argsort()[-TRACKS:]], prompts)
        return time.perf_counter() - start

    # The median leaves out the first frame's warm-up.
    return statistics.median(timed_step(frame.image) for frame in islice(video(clip), FRAMES))


if __name__ == "__main__":
    print(seconds_a_frame(sys.argv[1]))
