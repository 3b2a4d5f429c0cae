"""The names of a detector's classes: the user's, else the model's own, else COCO's."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from saytrack.export.progress import report
from saytrack.models.coco import ANNOTATED_COCO_IDS, COCO_IDS, COCO_NAMES, UNANNOTATED_COCO_IDS
from saytrack.runtime.errors import Error, one_line

Names = dict[int, str]  # by the detector's class number
Given = Names | list[str]

HOLDERS = ("names", "id2label", "categories", "class_names", "classes", "labels")
NUMBERED_LINE = re.compile(r"(\d+)[\s:,=]+(\S.*)")
PLACEHOLDER = re.compile(r"(label|class)?_?\d+", re.IGNORECASE)
NO_CLASS = {"n/a", "???", "background", "__background__", "_background_"}
# Pascal VOC's spellings, which RT-DETR and D-FINE on the hub use for COCO's classes.
RESPELT = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}


def read_labels(path: Path) -> Given:
    """A name a line, with or without its number; or a list or a map in YAML or JSON."""
    try:
        text = path.read_text("utf-8-sig")
        if path.suffix.lower() == ".json":
            return names_in(json.loads(text))
        if path.suffix.lower() in (".yaml", ".yml"):
            return names_in(yaml.load(text, yaml.BaseLoader))  # all text: "no" is a name too
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        numbered = [match.groups() for match in map(NUMBERED_LINE.fullmatch, lines) if match]
        return names_in(dict(numbered) if len(numbered) == len(lines) else lines)  # type: ignore[arg-type]
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise Error(f"cannot read the class names in {path}: {one_line(error)}") from error


def names_in(content: Any) -> Given:
    """Raises ValueError for what is no list of names, map of them, or COCO's `categories`."""
    if isinstance(content, Mapping):
        content = next((content[key] for key in HOLDERS if key in content), content)
    if isinstance(content, list) and all(
        isinstance(each, Mapping) and {"id", "name"} <= each.keys() for each in content
    ):
        content = {each["id"]: each["name"] for each in content}
    if isinstance(content, Mapping):
        if not all(str(key).isdecimal() for key in content):
            content = {str(number): name for name, number in content.items()}
        if all(str(key).isdecimal() for key in content) and _are_names(list(content.values())):
            return {int(number): name.strip() for number, name in content.items()}
    elif isinstance(content, list) and _are_names(content):
        return [name.strip() for name in content]
    raise ValueError("it holds no list of names, and no map from class numbers to names")


def _are_names(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(each, str) and each.strip() for each in values)


def trained_classes(names: Names) -> list[int]:
    """Hub models call COCO's unannotated classes "N/A", or name them."""
    is_coco = len(names) == COCO_IDS and names.get(1) == "person"
    unused = UNANNOTATED_COCO_IDS if is_coco else frozenset()
    return [x for x in sorted(names) if x not in unused and names[x].lower() not in NO_CLASS]


def choose_names(
    count: int | None, own: Given | None, labels: Path | None, spare: int = 0
) -> Names:
    """For a detector with `count` class outputs, of which the last `spare` may have no name."""
    if labels:
        names = _numbered(read_labels(labels), count, spare, str(labels))
    elif own and not all(
        map(PLACEHOLDER.fullmatch, own if isinstance(own, list) else own.values())
    ):
        names = _numbered(own, count, spare, "its metadata")
    elif count in (len(COCO_NAMES), COCO_IDS):
        report(f"The detector names none of its {count} classes: COCO's are assumed (see --labels)")
        names = _numbered(list(COCO_NAMES), count, spare, "COCO")
    else:
        classes = "classes" if count is None else f"{count} classes"
        raise Error(f"it does not name its {classes}; give --labels FILE, with one name a line")
    names = {number: names[number] for number in trained_classes(names)}
    if not names:
        raise Error("none of its classes has a name but the background")
    respelt = {number: RESPELT.get(name, name) for number, name in names.items()}
    return respelt if tuple(respelt.values()) == COCO_NAMES else names


def _numbered(given: Given, count: int | None, spare: int, origin: str) -> Names:
    if isinstance(given, dict):
        if count is not None and max(given) >= count:
            raise Error(f"its classes are 0 to {count - 1}, and {origin} names class {max(given)}")
        return given
    if (count, len(given)) == (COCO_IDS, len(COCO_NAMES)):
        return dict(zip(ANNOTATED_COCO_IDS, given, strict=True))
    if count is not None and not count - spare <= len(given) <= count:
        raise Error(
            f"it has {count} classes, and {origin} lists {len(given)}; "
            'to name only some, give --labels a file of lines such as "1: forklift"'
        )
    return dict(enumerate(given))
