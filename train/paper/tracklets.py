"""Ground-truth tracklets with frames, and the sentences that refer to them.

B boxes and K sentences of one video; the other letters are those of `models/paper.py`.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from saytrack.models.paper_encoders import ImageEncoder
from saytrack.runtime.errors import Error
from saytrack.runtime.paper_inputs import EARLIER_SECONDS, frame_and_crops
from saytrack.runtime.video import read_image
from saytrack.train.refer_kitti import TEST_VIDEOS, VALIDATION_VIDEOS, ReferKitti

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Tracklets:
    """A tracklet is a box, with the same object's box `EARLIER_SECONDS` before."""

    video: str
    images: list[Path]  # those that have a box
    image_of: Rows  # [B], places in `images`, in order
    boxes: NDArray[np.float64]  # [B, 4], corners as fractions of the image
    ids: Rows  # [B]
    earlier: Rows  # [B], the row of the earlier box; its own row where there is none
    sentences: list[str]
    truth: NDArray[np.bool_]  # [B, K]


def read_tracklets(data: Path, fps: float | None = None) -> list[Tracklets]:
    """Of each video that has frames, and is neither a test nor a validation video."""
    dataset = ReferKitti(data, fps=fps)
    kept_out = {video for video, _ in dataset.listed()}
    if kept_out:  # Refer-KITTI itself: a user's video may have any name
        kept_out |= {*TEST_VIDEOS, *VALIDATION_VIDEOS}
    found = (_read_video(dataset, video) for video in dataset.videos if video not in kept_out)
    if not (videos := [each for each in found if each]):
        others = f" ({', '.join(sorted(kept_out))} are kept out)" if kept_out else ""
        raise Error(
            f"the paper's model learns from pixels, and no training video of {data} has labelled"
            f" frames in KITTI/training/image_02{others}"
        )
    return videos


def _read_video(dataset: ReferKitti, video: str) -> Tracklets | None:
    if not (files := dataset.frame_files(video)):
        return None
    labels, expressions = dataset.boxes(video), dataset.expressions(video)
    images = {frame: files[frame] for frame in sorted(labels.keys() & files.keys())}
    if not (images and expressions):
        return None
    seen = [(frame, int(id)) for frame in images for id in labels[frame][0]]
    rows = {pair: row for row, pair in enumerate(seen)}
    gap = round(EARLIER_SECONDS * dataset.frame_rate)
    corners = np.concatenate([labels[frame][1] for frame in images])
    return Tracklets(
        video,
        list(images.values()),
        image_of=np.searchsorted(list(images), [frame for frame, _ in seen]),
        boxes=corners / np.tile(dataset.frame_size(video), 2),
        ids=np.array([id for _, id in seen]),
        earlier=np.array([rows.get((f - gap, id), row) for row, (f, id) in enumerate(seen)]),
        sentences=[each.sentence for each in expressions],
        truth=np.array(
            [[id in each.ids_by_frame.get(f, ()) for each in expressions] for f, id in seen]
        ),
    )


@torch.no_grad()
def encode_pixels(tracklets: Tracklets, encoder: ImageEncoder) -> dict[str, Tensor]:
    """`frames` [images, F, C] and `crops` [B, T, C], in FP16."""
    features = []
    for place, path in enumerate(tqdm(tracklets.images, tracklets.video, disable=None)):
        image = np.ascontiguousarray(read_image(path)[..., ::-1])
        boxes = tracklets.boxes[tracklets.image_of == place] * np.tile(image.shape[1::-1], 2)
        squares = frame_and_crops(image, boxes, encoder.size)
        features.append(encoder(torch.from_numpy(squares)).half())
    return {
        "frames": torch.stack([each[0] for each in features]),
        "crops": torch.cat([each[1:] for each in features]),
    }
