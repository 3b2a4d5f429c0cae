"""The accuracy gate: a back end against stored FP32 outputs on real frames.

Objects are matched by overlap, because a small change can move one from a query to another.
"""

from collections import Counter
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from saytrack.runtime.engines import EncodedPrompts, Engines, Floats, Pixels
from saytrack.runtime.errors import Error
from saytrack.runtime.manifest import Manifest
from saytrack.runtime.native import binding

REFERENCE = "reference.npz"
MIN_OBJECTS = 20  # with fewer, two borderline objects would decide
MIN_TRACKS = 10
SAME_OBJECT_IOU = 0.5
CERTAIN = 0.995  # or twice the `high` confidence, for a detector whose scores are lower
MIN_CLASS_OBJECTS, MIN_CLASS_FOUND = 10, 0.5  # so that a common class cannot hide a lost one
# A measure -> its least and greatest allowed value, and its meaning.
LIMITS = {
    "found": (0.9, 1.0, "the share of FP32's objects that it finds"),
    "genuine": (0.9, 1.0, "the share of its objects that FP32 finds"),
    "same_label": (0.9, 1.0, "the share of objects that keep their label"),
    "iou": (0.88, 1.0, "the mean IoU of its boxes with FP32's"),
    "confidence_error": (0.0, 0.015, "the mean change of an object's confidence"),
    "score_error": (0.0, 0.03, "the largest change of a sentence's score"),
}


class DetectorCase(NamedTuple):
    image: Pixels  # RGB, at one of the input sizes
    logits: Floats
    boxes: Floats


class HeadCase(NamedTuple):
    track_features: Floats
    classes: Floats
    frame_features: Floats
    logits: Floats


@dataclass(frozen=True)
class Reference:
    """Real inputs, with what the FP32 graphs made of them."""

    detector: list[DetectorCase]
    head: list[HeadCase]
    prompts: EncodedPrompts | None  # with no head cases, for a head that reads no tokens

    def save(self, folder: Path) -> None:
        prompts = vars(self.prompts) if self.prompts else {}
        arrays: dict[str, Any] = {f"prompts.{k}": v for k, v in prompts.items()}
        for kind in ("detector", "head"):
            for index, case in enumerate(getattr(self, kind)):
                arrays |= {f"{kind}.{index}.{k}": v for k, v in case._asdict().items()}
        np.savez_compressed(folder / REFERENCE, **arrays)

    @classmethod
    def load(cls, folder: Path) -> "Reference":
        with np.load(folder / REFERENCE) as arrays:

            def cases(kind: str, names: tuple[str, ...]) -> list[list[NDArray[Any]]]:
                count = sum(key.startswith(kind) for key in arrays) // len(names)
                return [[arrays[f"{kind}.{i}.{name}"] for name in names] for i in range(count)]

            prompts = [arrays.get(f"prompts.{x.name}") for x in fields(EncodedPrompts)]
            return cls(
                [DetectorCase(*case) for case in cases("detector", DetectorCase._fields)],
                [HeadCase(*case) for case in cases("head", HeadCase._fields)],
                None if prompts[0] is None else EncodedPrompts(*prompts),
            )


class Objects(NamedTuple):
    boxes: Floats
    confidences: Floats
    labels: NDArray[Any]


def objects(
    case: DetectorCase, floor: float, overlap: float = binding.DUPLICATE_OVERLAP
) -> Objects:
    height, width, _ = case.image.shape
    return Objects(*binding.decode(case.logits, case.boxes, (width, height), floor, overlap))


def overlaps(first: Floats, second: Floats) -> Floats:
    """IoU of each pair of corner boxes, [len(first), len(second)]."""
    a, b = first[:, None], second[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    iou: Floats = shared / np.maximum(areas - shared, 1e-6)
    return iou


class Match(NamedTuple):
    """What became of one object on the other side."""

    label: int
    found: bool
    same_label: bool = False
    iou: float = 0.0
    confidence_error: float = 1.0


def matches(sure: Objects, candidates: Objects) -> list[Match]:
    result = []
    ious = overlaps(sure.boxes, candidates.boxes)
    for label, confidence, iou in zip(sure.labels, sure.confidences, ious, strict=True):
        if iou.max(initial=0) < SAME_OBJECT_IOU:
            result.append(Match(label, False))
            continue
        # DETR often adds a doubtful copy of a box, which must not stand in for the confident one.
        changes = np.abs(candidates.confidences - confidence)
        best = np.where(iou >= SAME_OBJECT_IOU, iou - changes, -np.inf).argmax()
        result.append(
            Match(label, True, label == candidates.labels[best], iou[best], changes[best])
        )
    return result


def agreement(expected: list[Match], built: list[Match]) -> dict[str, Any]:
    """From FP32's objects and the back end's. A mean of nothing is None."""

    def mean(values: list[Any]) -> float | None:
        return round(float(np.mean(values)), 4) if values else None

    found = [match for match in expected if match.found]
    return {
        "objects": len(expected),
        "found": mean([match.found for match in expected]),
        "genuine": mean([match.found for match in built]),
        "same_label": mean([match.same_label for match in found]),
        "iou": mean([match.iou for match in found]),
        "confidence_error": mean([match.confidence_error for match in found]),
    }


def gate_floors(cases: list[DetectorCase], manifest: Manifest) -> tuple[float, float]:
    """The `low` and `high` confidence at which the cases hold enough objects to tell.

    A detector of forklifts finds none in a street. In FP32 its doubtful boxes will do, since they
    should hardly move. They say nothing of what a lower precision does to sure ones.
    """
    low, high = manifest.confidence.low, manifest.confidence.high
    boxes = (objects(case, 0, manifest.duplicate_overlap) for case in cases)
    ranked = -np.sort(-np.concatenate([each.confidences for each in boxes]))
    count = int((ranked >= high).sum())
    if count >= MIN_OBJECTS:
        return low, high
    if manifest.precision != "fp32" or len(ranked) < MIN_OBJECTS:
        raise too_few(f"{count} objects", MIN_OBJECTS)
    least = float(ranked[MIN_OBJECTS - 1])
    return least / 2, least


def too_few(found: str, needed: int) -> Error:
    return Error(
        f"the accuracy gate has too few objects to tell: FP32 finds {found} in its frames, and it "
        f"needs {needed}; give --calib a video with more of what the detector knows"
    )


def refusal(cause: str) -> Error:
    return Error(
        f"the accuracy gate refuses the bundle: {cause}; "
        "build it with a higher --precision, or calibrate INT8 on other frames"
    )


def finite(name: str, values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise refusal(f"its {name} are not finite")
    return values


def measure_detector(
    engines: Engines,
    cases: list[DetectorCase],
    manifest: Manifest,
    floors: tuple[float, float] | None = None,
) -> dict[str, Any]:
    low, high = floors or (manifest.confidence.low, manifest.confidence.high)
    certain = min(CERTAIN, 2 * high)
    decoded = partial(objects, overlap=manifest.duplicate_overlap)
    expected: list[Match] = []
    built: list[Match] = []
    for case in cases:
        logits, boxes = engines.detect(case.image)
        answer = DetectorCase(case.image, finite("class logits", logits), finite("boxes", boxes))
        sure = decoded(case, high)
        found = matches(sure, decoded(answer, low))
        # One input size has too few frames to move the shares, should its profile be broken.
        if not any(match.found for match in found) and (sure.confidences >= certain).any():
            height, width, _ = case.image.shape
            raise refusal(f"it finds nothing in a {width}x{height} frame where FP32 is certain")
        expected += found
        built += matches(decoded(answer, high), decoded(case, low))
    classes = {
        manifest.labels[min(label, len(manifest.labels) - 1)]: agreement(
            *([match for match in side if match.label == label] for side in (expected, built))
        )
        for label, _ in Counter(match.label for match in expected + built).most_common()
    }
    lowered = {"floor": high} if high < manifest.confidence.high else {}
    return {"frames": len(cases), **lowered, **agreement(expected, built), "classes": classes}


def measure_head(engines: Engines, reference: Reference) -> dict[str, float]:
    assert reference.prompts
    if (tracks := sum(len(case.classes) for case in reference.head)) < MIN_TRACKS:
        raise too_few(f"{tracks} tracks", MIN_TRACKS)
    built = np.concatenate([engines.score(*case[:3], reference.prompts) for case in reference.head])
    expected = np.concatenate([case.logits for case in reference.head])
    # The difference of two sigmoids, in a form that cannot overflow.
    errors = np.abs(np.tanh(finite("scores", built) / 2) - np.tanh(expected / 2)) / 2
    return {"tracks": len(expected), "score_error": round(float(errors.max()), 4)}


def run_gate(engines: Engines, reference: Reference, manifest: Manifest) -> dict[str, Any]:
    """The measures of a back end that passes. Raises Error for one that does not.

    All are numbers but `classes`, which holds the detector's measures for each label.
    """
    floors = gate_floors(reference.detector, manifest)
    measures = measure_detector(engines, reference.detector, manifest, floors)
    if manifest.has_token_head:
        measures |= measure_head(engines, reference)
    for name, (least, greatest, meaning) in LIMITS.items():
        value = measures.get(name) or 0
        if not least <= value <= greatest:
            raise refusal(f"{meaning} is {value:.3f}, outside {least:g} to {greatest:g}")
    for label, own in measures["classes"].items():
        if own["objects"] >= MIN_CLASS_OBJECTS and own["found"] < MIN_CLASS_FOUND:
            raise refusal(f"it finds {own['found']:.0%} of FP32's objects of the class {label!r}")
    return measures
