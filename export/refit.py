"""Refit the committed INT8 recipes: `python -m saytrack.export.refit FP32_BUNDLE SOURCE...`."""

import argparse
import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path

import numpy as np

from saytrack.calib.probe import Feed, image_feeds
from saytrack.calib.ranges import DEFAULT_RANGES, detector_input, fit_ranges
from saytrack.calib.search import fit_recipe
from saytrack.export.int8 import quantise_for_tensorrt
from saytrack.export.onnx_files import load_graph
from saytrack.export.reference import evenly
from saytrack.models.detector import GPU_INPUT_SIZES, INPUT_SIZES
from saytrack.runtime.command import run_command
from saytrack.runtime.engines import Pixels, Size
from saytrack.runtime.errors import Error
from saytrack.runtime.manifest import read_manifest
from saytrack.runtime.video import video

FRAMES = 12  # from each source
SHEET = (6, 8)  # rows and columns of crops
HEADROOM = 1.3  # for TensorRT's clipped ranges: other scenes are louder than these few
TERMS = "from footage under MIT (Udacity) and CC BY 4.0 (Intel; Zenodo record 6634554)"


def frames_of(path: Path) -> Iterator[Pixels]:
    """Spread over a video. A folder holds crops of one size, which are laid out in sheets."""
    rows, columns = SHEET if path.is_dir() else (1, 1)
    count, wanted = sum(1 for _ in video(path).times()), FRAMES * rows * columns
    if count < wanted:
        raise Error(f"{path} has {count} images, and {wanted} are needed")
    frames = video(path).pick(evenly(list(range(count)), wanted))
    for _ in range(FRAMES):
        yield np.vstack(
            [np.hstack([x.image for x in islice(frames, columns)]) for _ in range(rows)]
        )


def feeds_of(sources: Sequence[Path], sizes: Sequence[Size]) -> list[Feed]:
    return image_feeds(detector_input(x, sizes) for path in sources for x in frames_of(path))


def refit(bundle: Path, sources: Sequence[Path], terms: str, output: Path) -> None:
    manifest = read_manifest(bundle)
    if manifest.precision != "fp32":
        raise Error(f"ranges are fitted in FP32, and {bundle} is {manifest.precision}")
    model = load_graph(bundle, "detector")
    feeds = feeds_of(sources, GPU_INPUT_SIZES)
    recipe = fit_recipe(model, feeds, "auto", quantise_for_tensorrt, cpu=False)
    wider = {name: [round(HEADROOM * x, 3) for x in ends] for name, ends in recipe.ranges.items()}
    content = {
        "detector": next(source.name for source in manifest.sources if source.role == "detector"),
        "terms": terms,
        "backbone": manifest.backbone,
        "ranges": fit_ranges(model, feeds_of(sources, INPUT_SIZES))["minmax"],  # the CPU's
        "tensorrt": asdict(recipe) | {"ranges": wider},
    }
    text = json.dumps(content, indent=1)
    one_line_a_list = re.sub(r"\[[^\]]*\]", lambda match: "".join(match[0].split()), text)
    output.write_text(one_line_a_list + "\n")


def main() -> int:
    parser = argparse.ArgumentParser(description="Refit the default INT8 recipes.")
    parser.add_argument("bundle", type=Path, help="a bundle built with --target onnx")
    parser.add_argument("sources", type=Path, nargs="+", help="videos, and folders of crops")
    parser.add_argument("--terms", default=TERMS, help="of the sources, for a build to print")
    parser.add_argument("-o", "--output", type=Path, default=DEFAULT_RANGES)
    arguments = parser.parse_args()
    return run_command("refit", lambda: refit(**vars(arguments)))


if __name__ == "__main__":
    sys.exit(main())
