"""Putting a bundle in its place whole, or not at all."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from saytrack.runtime.engines import NOUNS
from saytrack.runtime.errors import Error
from saytrack.runtime.gate import REFERENCE
from saytrack.runtime.manifest import FORMAT_KEY, MANIFEST
from saytrack.runtime.nouns import NOUN_TOKENIZER
from saytrack.runtime.reader import CLASS_TOKENS, TOKENIZER

BUNDLE_FILES = {MANIFEST, REFERENCE, CLASS_TOKENS, TOKENIZER, NOUNS, NOUN_TOKENIZER} | {
    f"{graph}.{kind}"
    for graph in ("detector", "noun_text", "text", "encoder", "fusion", "scorer")
    for kind in ("onnx", "weights", "engine")
}


def listed_files(path: Path) -> set[str]:
    """A head of another design has files of its own."""
    try:
        return set(json.loads((path / MANIFEST).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def check_replaceable(path: Path) -> None:
    """Only an empty folder or a bundle, even a damaged one, with nothing else in it."""
    if not path.exists():
        return
    if not path.is_dir():
        raise Error(f"{path} is a file, and a bundle is a folder; choose another -o")
    names = {entry.name for entry in path.iterdir()}
    marked = MANIFEST in names and FORMAT_KEY.encode() in (path / MANIFEST).read_bytes()
    if names and not marked and not {REFERENCE, "fusion.onnx"} <= names:
        raise Error(f"{path} is not a bundle, so it is not replaced; choose another -o")
    if others := names - BUNDLE_FILES - listed_files(path):
        raise Error(f"{path} holds {min(others)}, which is no part of a bundle; move it first")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """An empty folder that becomes `path` if the block succeeds, and vanishes if it does not."""
    path = path.resolve()
    check_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        check_replaceable(path)
        try:
            if path.exists():
                path.rename(old)
            new.rename(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)
