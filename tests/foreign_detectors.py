"""ONNX files with the layouts of other projects' exports, around a finder of three painted boxes.

Each undoes the preprocessing that its family expects, so any other makes it find nothing.
"""

import shutil

import cv2
import numpy as np
import onnx
import torch
from torch import nn

from saytrack.export.head_graphs import ExportedHead
from saytrack.export.tracing import quiet_libraries
from saytrack.models.detector_ends import IMAGENET
from saytrack.runtime.manifest import read_manifest

NAMES = ["forklift", "pallet", "worker"]  # painted red, green and blue
SCORES = torch.tensor([0.9, 0.8, 0.7])
PAINT, GROUND = 200, 10
PLACES = np.array([[0.1, 0.2, 0.3, 0.7], [0.4, 0.1, 0.6, 0.4], [0.65, 0.5, 0.9, 0.9]])
ULTRALYTICS = {"task": "detect", "names": str(dict(enumerate(NAMES))), "license": "AGPL-3.0"}


def painted(size, shift=0.0):
    """A BGR frame and its boxes."""
    image = np.full((size[1], size[0], 3), GROUND, np.uint8)
    boxes = ((PLACES + shift) * np.tile(size, 2)).round()
    for channel, (x1, y1, x2, y2) in enumerate(boxes.astype(int)):
        image[y1:y2, x1:x2, 2 - channel] = PAINT
    return image, boxes


def write_footage(folder):
    folder.mkdir()
    for index in range(24):
        cv2.imwrite(str(folder / f"{index}.bmp"), painted((320, 180), index / 400)[0])
    return folder


def find(pixels, classes=3):
    """RGB from 0 to 1 -> corners in pixels [3, 4], and scores [3, classes]."""
    planes = pixels[0] * 255
    paint = ((planes - PAINT).abs() < 20) & (planes.sum(0) < PAINT + 3 * GROUND)
    edges = []
    for covered in (paint.float().amax(1), paint.float().amax(2)):
        start = (covered.cumsum(1) < 0.5).float().sum(1)
        edges.append((start, start + covered.sum(1)))
    (x1, x2), (y1, y2) = edges
    seen = (x2 > x1).float()
    # Like a real detector, it offers doubtful boxes where there is nothing.
    idle = torch.tensor([[60.0, 60, 70, 70], [70, 70, 80, 80], [80, 60, 90, 70]])
    corners = torch.where(seen[:, None] > 0, torch.stack([x1, y1, x2, y2], 1), idle)
    doubts = 0.01 + 0.02 * planes.mean((1, 2)) / 255
    return corners, torch.eye(3, classes) * (seen * SCORES + (1 - seen) * doubts)[:, None] + 1e-5


def centres(corners):
    return torch.cat([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]], 1)


def sides(pixels):
    return torch.tensor([pixels.shape[3], pixels.shape[2]]).repeat(2)


def yolo(pixels, classes=3):
    """Each object has several anchors, with boxes that differ a little."""
    corners, scores = find(pixels, classes)
    anchors = [torch.cat([centres(corners + x / 8), scores * (1 - x / 50)], 1) for x in range(8)]
    return torch.cat([*anchors, torch.zeros(100, 4 + classes)]).T[None]


def yolo26(pixels):
    corners, scores = find(pixels)
    best, places = scores[None].flatten(1).topk(6)
    rows = [corners[places[0] // 3], best.T, (places % 3).T.float()]
    return torch.cat(rows, 1)[None]


def rf_detr(pixels):
    mean, deviation = (torch.tensor(each)[:, None, None] for each in IMAGENET)
    corners, scores = find(pixels * deviation + mean, 4)
    return (centres(corners) / sides(pixels))[None], (scores / (1 - scores)).log()[None]


def deployed(pixels, sizes):
    corners, scores = find(pixels)
    best, places = scores[None].flatten(1).topk(6)
    corners = corners / sides(pixels) * sizes.repeat(1, 2)
    return places % 3, corners[places // 3], best


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def write_onnx(path, function, metadata=(), shape=(1, 3, 160, 160), outputs=None, **settings):
    inputs = {"images": torch.zeros(shape)}
    if function is deployed:
        inputs["orig_target_sizes"] = torch.tensor([[160, 160]])
    usual = {deployed: ["labels", "boxes", "scores"], rf_detr: ["dets", "labels"]}
    names = {"input_names": list(inputs), "output_names": outputs or usual.get(function, ["out"])}
    with quiet_libraries():
        settings = {"opset_version": 17, "dynamo": False} | settings
        torch.onnx.export(Function(function), tuple(inputs.values()), path, **names, **settings)
    model = onnx.load(path)
    onnx.helper.set_model_props(model, dict(metadata))
    onnx.save(model, path)
    return path


def copied_head(bundle):
    """For `HEAD_DESIGNS`: it takes the head of this bundle, which is quicker than an export."""

    def export(folder, weights):
        for path in bundle.iterdir():
            if path.stem not in ("detector", "manifest", "reference"):
                shutil.copy(path, folder)
        manifest = read_manifest(bundle)
        return ExportedHead(manifest.head_width, manifest.head_heads, manifest.card, ())

    return export
