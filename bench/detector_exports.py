"""Real exports of each detector family, in a bundle beside the library's own post-processing.

    pip install ultralytics onnxslim rfdetr    # in an environment of its own: Ultralytics is AGPL
    python -m bench.detector_exports [NAME...] [--target rtx-sm86] [--keep DIR]

The weights are random, with their statistics set on the sample video so that boxes and scores vary.
That shows that a bundle reads a family as its library does, and nothing about accuracy.
"""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from tabulate import tabulate
from torch import nn

from bench.small_detectors import Export, Found, awaken, real_time_detr
from saytrack import Bundle, Error, video
from saytrack.export.build import BuildOptions, build_bundle
from saytrack.export.isolated import isolated
from saytrack.export.precision import convert
from saytrack.export.sample import sample_video
from saytrack.export.tensorrt_builder import build_engines
from saytrack.runtime.engines import Pixels
from saytrack.runtime.gate import DetectorCase, objects, overlaps
from saytrack.runtime.manifest import read_manifest
from saytrack.runtime.native.binding import nearest_size, resize

FRAMES = (40, 100, 160, 220)


def ultralytics(config: str, folder: Path, images: list[Pixels], **settings: Any) -> Export:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder))
    library = import_module("ultralytics")
    library.settings.update(sync=False)
    kind = library.RTDETR if config.startswith("rtdetr") else library.YOLO
    model = kind(config)
    model.model.names = {number: f"thing {number}" for number in model.model.names}
    for name, layer in model.model.named_modules():  # louder class layers, for some sure boxes
        if isinstance(layer, nn.Conv2d) and layer.bias is not None and "cv3" in name:
            layer.weight.data *= 2
    awaken(model.model, images, (320, 320))
    model.model.pt_path = str(folder / "model.pt")
    path = Path(model.export(format="onnx", imgsz=320, **settings))
    exported = kind(path)

    def find(image: Pixels, floor: float) -> Found:
        bgr = np.ascontiguousarray(image[..., ::-1])
        # With no suppression: the loop's own comes after clipping, and also merges classes.
        (result,) = exported.predict(bgr, conf=floor, iou=1, imgsz=320, max_det=3000, verbose=False)
        names = [result.names[int(number)] for number in result.boxes.cls]
        return Found(result.boxes.xyxy.numpy(), result.boxes.conf.numpy(), names)

    return Export(path, find)


def rf_detr(folder: Path, images: list[Pixels]) -> Export:
    model = import_module("rfdetr").RFDETRNano(pretrain_weights=None, device="cpu")
    network = model.model.model
    nn.init.normal_(network.bbox_embed.layers[-1].weight, std=0.05)
    network.class_embed.weight.data *= 2
    path = Path(model.export(str(folder), verbose=False))

    def find(image: Pixels, floor: float) -> Found:
        found = model.predict(image.copy(), threshold=floor)
        return Found(found.xyxy, found.confidence, list(found.data["class_name"]))

    return Export(path, find)


EXPORTS: dict[str, Callable[[Path, list[Pixels]], Export]] = {
    "yolov8": partial(ultralytics, "yolov8n.yaml"),
    "yolov8-opset12": partial(ultralytics, "yolov8n.yaml", opset=12, simplify=False),
    "yolo11-dynamic": partial(ultralytics, "yolo11n.yaml", dynamic=True),
    "yolo11-seg": partial(ultralytics, "yolo11n-seg.yaml"),
    "yolo26": partial(ultralytics, "yolo26n.yaml", nms=False),
    "yolo26-anchors": partial(ultralytics, "yolo26n.yaml"),
    "ultralytics-rtdetr": partial(ultralytics, "rtdetr-l.yaml"),
    "rf-detr": rf_detr,
    **{x: partial(real_time_detr, x) for x in ("rt_detr", "rt_detr_v2", "d_fine")},
    **{f"{x}-deploy": partial(real_time_detr, x, deploy=True) for x in ("rt_detr", "d_fine")},
}


def compare(bundle: Bundle, export: Export, frames: list[Pixels]) -> dict[str, float]:
    """Of the bundle's ten surest boxes in each frame, against the library's box of that class."""
    manifest, ious, changes, missed = bundle.manifest, [], [], 0
    for frame in frames:
        size = nearest_size(manifest.input_sizes, frame.shape[1::-1])
        image = resize(frame, size)  # both get these pixels
        case = DetectorCase(image, *bundle.engines.detect(image))
        boxes, confidences, labels = (x[:10] for x in objects(case, 0, manifest.duplicate_overlap))
        theirs = export.find(image, max(0.9 * float(confidences[-1]) - 2e-4, 1e-6))
        corners = theirs.boxes.clip(0, 2 * size).astype(np.float32)
        for iou, confidence, label in zip(
            overlaps(boxes, corners), confidences, labels, strict=True
        ):
            own = iou * (np.array(theirs.names) == manifest.labels[label])
            ious.append(own.max(initial=0))
            changes.append(abs(theirs.scores[own.argmax()] - confidence))
        named = np.isin(theirs.names, manifest.labels)
        surer = corners[named & (theirs.scores > 1.01 * confidences[-1])]
        surer = surer[(surer[:, :2] < surer[:, 2:]).all(1)]
        missed += int((overlaps(surer, boxes).max(1) < manifest.duplicate_overlap).sum())
    return {
        "boxes": len(ious),
        "least IoU": min(ious),
        "score error": max(changes),
        "missed": missed,
    }


def try_engines(portable: Path, folder: Path, target: str) -> str:
    """In FP16 with no gate: random weights amplify rounding, and are sure of little."""
    shutil.copytree(portable, folder, dirs_exist_ok=True)
    manifest = replace(read_manifest(folder), target=target, precision="fp16")
    try:
        isolated(build_engines, folder, convert(folder, manifest, None))
    except Error as error:
        return str(error)
    return "builds"


@contextmanager
def workplace(kept: Path | None) -> Iterator[Path]:
    with TemporaryDirectory() as scratch:
        yield kept or Path(scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(EXPORTS))
    parser.add_argument("--target", help="also build FP16 engines for this target")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for the exports and bundles")
    arguments = parser.parse_args()
    frames = [frame.image for frame in video(sample_video()).pick(FRAMES)]
    rows = []
    with workplace(arguments.keep) as root, redirect_stdout(sys.stderr):
        for name in arguments.names or EXPORTS:
            (folder := root / name).mkdir(parents=True, exist_ok=True)
            torch.manual_seed(0)
            export = EXPORTS[name](folder, frames)
            options = BuildOptions(target="onnx", detector=str(export.path), output=folder / "onnx")
            bundle = Bundle(portable := build_bundle(options))
            row: dict[str, Any] = {"export": name, "read as": bundle.manifest.family}
            row |= compare(bundle, export, frames)
            if target := arguments.target:
                row[target] = try_engines(portable, folder / target, target)
            print(json.dumps(row, default=float))
            rows.append(row)
    print(tabulate(rows, "keys", "github", floatfmt=".4f"))


if __name__ == "__main__":
    main()
