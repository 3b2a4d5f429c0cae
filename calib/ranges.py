"""INT8 ranges of the detector's backbone: the least and greatest activation on real frames.

`python -m saytrack.calib.ranges FP32_BUNDLE DATA` refits the committed default.
"""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
from onnx.helper import make_empty_tensor_value_info, make_node

from saytrack.calib.backbone import activations, backbone_steps
from saytrack.runtime.command import run_command
from saytrack.runtime.engines import Pixels, Size
from saytrack.runtime.errors import Error
from saytrack.runtime.manifest import read_manifest
from saytrack.runtime.native import binding

Ranges = dict[str, tuple[float, float]]  # by the names of `backbone.activations`

DEFAULT_RANGES = Path(__file__).with_name("default_ranges.json")
# Folder of images, the leading share of it to use, and how many to take. None of these is scored.
DEFAULT_FRAMES = (
    ("coco/train2017_128/images", 1.0, 32),
    ("refer-kitti/KITTI/training/image_02/0000", 1.0, 8),
    ("refer-kitti/KITTI/training/image_02/0001", 1.0, 4),
    ("refer-kitti/KITTI/training/image_02/0006", 1.0, 8),
    ("mot/MOT17-09/img1", 0.5, 4),
    ("mot/TUD-Stadtmitte/img1", 0.5, 2),
    ("mot/TUD-Campus/img1", 0.5, 2),
)


def detector_input(image: Pixels, sizes: Sequence[Size]) -> Pixels:
    """A BGR frame as the tracker would give it to the detector."""
    return binding.resize(image, binding.nearest_size(sizes, (image.shape[1], image.shape[0])))


def fit_ranges(detector: Path, frames: Iterable[Pixels], sizes: Sequence[Size]) -> Ranges:
    """Run the FP32 graph on BGR frames, and keep the extremes of each activation."""
    model = onnx.load(detector)
    tensors = activations(backbone_steps(model.graph))
    del model.graph.output[:]
    for name, tensor in tensors.items():
        for operator in ("ReduceMin", "ReduceMax"):
            model.graph.node.append(make_node(operator, [tensor], [f"{name}.{operator}"]))
            model.graph.output.append(make_empty_tensor_value_info(f"{name}.{operator}"))
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    runs = [session.run(None, {"image": detector_input(frame, sizes)[None]}) for frame in frames]
    extremes = np.reshape(runs, (len(runs), len(tensors), 2))
    return {
        name: (float(f"{extremes[:, i].min():.4g}"), float(f"{extremes[:, i].max():.4g}"))
        for i, name in enumerate(tensors)
    }


def default_ranges(backbone: str) -> Ranges:
    """The committed ranges, if they were fitted for the backbone with this fingerprint."""
    content = json.loads(DEFAULT_RANGES.read_text())
    if content["backbone"] != backbone:
        raise Error(
            f"the default INT8 ranges fit only {content['detector']}; "
            "give --calib VIDEO, or another --precision"
        )
    return {name: (low, high) for name, (low, high) in content["ranges"].items()}


def default_frames(data: Path) -> Iterator[Pixels]:
    for folder, share, count in DEFAULT_FRAMES:
        files = sorted((data / folder).iterdir())
        if len(files) * share < count:
            raise Error(f"{data / folder} has too few images")
        for index in np.linspace(0, len(files) * share, count, endpoint=False, dtype=int):
            image = cv2.imread(str(files[index]))
            if image is None:
                raise Error(f"{files[index]} is not an image")
            yield np.asarray(image, np.uint8)


def refit_default(bundle: Path, data: Path, output: Path) -> None:
    manifest = read_manifest(bundle)
    if manifest.precision != "fp32":
        raise Error(f"ranges are fitted in FP32, and {bundle} is {manifest.precision}")
    ranges = fit_ranges(bundle / "detector.onnx", default_frames(data), manifest.input_sizes)
    detector = next(source.name for source in manifest.sources if source.role == "detector")
    content = {"detector": detector, "backbone": manifest.backbone, "ranges": ranges}
    output.write_text(json.dumps(content, indent=1) + "\n")


def main() -> int:
    parser = argparse.ArgumentParser(description="Refit the default INT8 ranges.")
    parser.add_argument("bundle", type=Path, help="a bundle built with --target onnx")
    parser.add_argument("data", type=Path, help="the folder with coco, refer-kitti and mot")
    parser.add_argument("-o", "--output", type=Path, default=DEFAULT_RANGES)
    arguments = parser.parse_args()
    return run_command("ranges", lambda: refit_default(**vars(arguments)))


if __name__ == "__main__":
    sys.exit(main())
