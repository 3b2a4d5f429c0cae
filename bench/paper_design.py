"""The cost of the MEX paper's design: DETR, then SwinV2-T on the frame and on five crops.

SwinV2 has random weights, which cost the same as trained ones. The text encoder and the fusion
are left out, so this is a lower bound. Prints seconds a frame: `python -m bench.paper_design CLIP`.
"""

import statistics
import sys
import time
from itertools import islice

import torch
import transformers
from torchvision.ops import roi_align

from bench.peer_models import Detr, Image
from saytrack import video

CROPS, CROP_SIZE, FRAMES = 5, 256, 8


@torch.inference_mode()
def seconds_a_frame(clip: str) -> float:
    detector = Detr()
    encoder = transformers.Swinv2Model(
        transformers.Swinv2Config(image_size=CROP_SIZE, window_size=8)
    )
    encoder.eval()

    def timed_step(image: Image) -> float:
        start = time.perf_counter()
        boxes, scores = detector(image)
        whole = [0, 0, image.shape[1], image.shape[0]]
        regions = torch.tensor([whole, *boxes[scores[:, 0].argsort()[-CROPS:]].tolist()])
        pixels = torch.from_numpy(image).permute(2, 0, 1)[None] / 255
        encoder(roi_align(pixels, [regions], CROP_SIZE, sampling_ratio=1))
        return time.perf_counter() - start

    # The median leaves out the first frame's warm-up.
    return statistics.median(timed_step(frame.image) for frame in islice(video(clip), FRAMES))


if __name__ == "__main__":
    print(seconds_a_frame(sys.argv[1]))
