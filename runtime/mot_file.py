"""MOTChallenge tables: rows of frame, id, left, top, width, height, confidence and more."""

import csv
import math
import os
import re
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from saytrack.runtime.detections import Detections
from saytrack.runtime.errors import Error

FRAME, ID, LEFT, TOP, WIDTH, HEIGHT, CONFIDENCE = range(7)
_LAYOUT = "frame, id, left, top, width, height, confidence"
_LARGEST_WHOLE_NUMBER = 2**31 - 1

# What a header may call each column. Without names for left and top, x and y are taken for them.
_COLUMN_NAMES = (
    ("frame", "frameid"),
    ("id", "trackid"),
    ("left", "bbleft", "x1", "xmin", "x"),
    ("top", "bbtop", "y1", "ymin", "y"),
    ("width", "bbwidth", "w"),
    ("height", "bbheight", "h"),
    ("confidence", "conf", "score"),
    ("x", "class"),
    ("y", "visibility"),
    ("z",),
)
_OTHER_BOX_NAMES = {"right", "bottom", "x2", "y2", "xmax", "ymax", "cx", "cy", "xcenter", "ycenter"}
_KNOWN_NAMES = _OTHER_BOX_NAMES.union(*_COLUMN_NAMES)


def read_mot_rows(path: str | os.PathLike[str]) -> NDArray[np.float64]:
    """The table as [rows, columns], sorted by frame and otherwise as written.

    It has at least six columns; an empty file gives no rows and ten columns.
    """
    return _read_table(Path(path))[0]


def read_detections(
    path: str | os.PathLike[str],
    label: str = "person",
    keep_ids: bool = False,
    confidence_range: tuple[float, float] | None = None,
) -> dict[int, Detections]:
    """The detections of each frame that has any, by frame index from 0.

    Detection files may number their rows in the id column, so it is read only with `keep_ids`.
    `confidence_range` is the pair of raw scores that stand for confidences 0 and 1.
    """
    path = Path(path)
    rows, lines = _read_table(path)

    def require(valid: NDArray[np.bool_], column: int, problem: str) -> None:
        if not valid.all():
            row = np.flatnonzero(~valid)[lines[~valid].argmin()]
            raise Error(f"{path}, line {lines[row]}: {problem.format(f'{rows[row, column]:g}')}")

    require(_is_whole(rows[:, FRAME], 1), FRAME, "the frame is {}, but frames count 1, 2, 3")
    require(rows[:, WIDTH] >= 0, WIDTH, "the width is {}; the columns are " + _LAYOUT)
    require(rows[:, HEIGHT] >= 0, HEIGHT, "the height is {}; the columns are " + _LAYOUT)
    if keep_ids:
        require(_is_whole(rows[:, ID], 0), ID, "{} is no track ID; read the file as detections")

    kept = (rows[:, WIDTH] > 0) & (rows[:, HEIGHT] > 0)
    if rows.shape[1] <= CONFIDENCE or np.all(rows[:, CONFIDENCE] == -1):
        confidences = np.ones(len(rows))
    elif confidence_range is not None:
        low, high = confidence_range
        if not -math.inf < low < high < math.inf:
            raise Error(f"the confidence range must rise, not go from {low:g} to {high:g}")
        confidences = np.interp(rows[:, CONFIDENCE], confidence_range, (0, 1))
    else:
        confidences = rows[:, CONFIDENCE]
        problem = "the confidence {} is outside 0..1; give the file's confidence range"
        require((confidences >= 0) & (confidences <= 1), CONFIDENCE, problem)
        kept &= confidences > 0  # ground truth flags the boxes to ignore with 0
    if len(rows) and not kept.any():
        raise Error(f"{path}: every row has an empty box or a 0 in column 7, which means ignore")

    rows, confidences = rows[kept], confidences[kept]
    boxes = np.hstack([rows[:, LEFT:WIDTH], rows[:, LEFT:WIDTH] + rows[:, WIDTH:CONFIDENCE]])
    detections = {}
    for frame, start, count in zip(
        *np.unique(rows[:, FRAME].astype(int), return_index=True, return_counts=True), strict=True
    ):
        part = slice(start, start + count)
        ids = rows[part, ID].astype(np.int64) if keep_ids else None
        try:
            detections[int(frame) - 1] = Detections(
                boxes[part], confidences[part], [label] * count, ids
            )
        except Error as error:
            raise Error(f"{path}, frame {frame}: {error}") from error
    return detections


def _is_whole(values: NDArray[np.float64], least: int) -> NDArray[np.bool_]:
    return np.asarray((values % 1 == 0) & (values >= least) & (values <= _LARGEST_WHOLE_NUMBER))


def _read_table(path: Path) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The rows sorted by frame, and the line that each is on."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise Error(f"{path}: {error.strerror}") from error
    if "\0" in text:
        raise Error(f"{path} is not UTF-8 text; save it as CSV in UTF-8")

    rows: list[list[float]] = []
    lines: list[int] = []
    header: list[int] | None = None
    has_title = False
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            cells = [] if line.lstrip().startswith("#") and rows else _split(line)
            values = [_number(cell) for cell in cells]
            if not cells:
                continue
            # A row with a typing mistake still has four numbers, and must not pass for a title.
            if not rows and sum(map(math.isfinite, values)) < min(4, len(values)):
                header = _header_columns(cells) or header
                has_title = True
                continue
            present = range(len(cells))
            columns = list(takewhile(present.__contains__, header or present))
            _check_row(cells, values, columns, len(rows[0]) if rows else len(columns))
        except (ValueError, csv.Error) as problem:
            raise Error(f"{path}, line {number}: {problem}") from problem
        rows.append([values[column] for column in columns])
        lines.append(number)
    if has_title and not header and not rows:
        raise Error(f"{path} has no rows of {_LAYOUT}")

    table = np.array(rows, dtype=np.float64) if rows else np.empty((0, len(_COLUMN_NAMES)))
    order = np.argsort(table[:, FRAME], kind="stable")
    return table[order], np.array(lines, dtype=np.int64)[order]


def _split(line: str) -> list[str]:
    """The cells of a line, without the empty ones that spreadsheets leave at its end."""
    line = re.sub(r",\s+", ",", line.rstrip())  # a tab after a comma only aligns the columns
    separator = next((mark for mark in ";\t," if mark in line), None)
    cells = next(csv.reader([line], delimiter=separator)) if separator else line.split()
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _number(cell: str) -> float:
    """NaN for text. A comma that is left inside a cell is a decimal mark."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _header_columns(cells: list[str]) -> list[int] | None:
    """Where the standard columns are, if the line names them. Any others are skipped."""
    names = [re.sub(r"[^a-z0-9]", "", cell.casefold()) for cell in cells]
    if len(_KNOWN_NAMES.intersection(names)) < 3:
        return None
    columns: list[int] = []
    for usual, aliases in enumerate(_COLUMN_NAMES):
        found = [names.index(alias) for alias in aliases if alias in names]
        if usual <= CONFIDENCE and usual < len(names) and names[usual] not in _KNOWN_NAMES:
            found.append(usual)  # an unfamiliar name in the usual place
        found = [column for column in found if column not in columns]
        if not found and usual <= HEIGHT:
            raise ValueError(f"the header has no {aliases[0]} column; the columns are {_LAYOUT}")
        if not found:
            break
        columns.append(found[0])
    return columns


def _check_row(cells: list[str], values: list[float], columns: list[int], expected: int) -> None:
    for column in columns:
        if not math.isfinite(values[column]):
            raise ValueError(f"column {column + 1} is {cells[column][:40]!r}, not a number")
    if len(columns) <= HEIGHT:
        raise ValueError(f"{len(cells)} columns are too few for {_LAYOUT}")
    if len(columns) != expected:
        raise ValueError(f"{len(columns)} columns, but the first row has {expected}")
