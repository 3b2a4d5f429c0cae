"""A bundle's `manifest.json`: what the folder holds, and the checksums that prove it whole."""

import hashlib
import json
import shlex
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from saytrack.runtime.engines import MAX_NOUNS, Size
from saytrack.runtime.errors import Error
from saytrack.runtime.native.binding import DUPLICATE_OVERLAP, FRAME_TOKENS, TRACK_TOKENS

MANIFEST = "manifest.json"
FORMAT_KEY = "saytrack_bundle"
FORMAT = 2  # raise it also when a token keeps its shape and changes its meaning
BUILD_COMMAND = "python -m export build-engine"
TOKEN_HEAD = "tokens"  # the design whose encoder, fusion and scorer read the C loop's tokens
TOKEN_SHAPES = (*TRACK_TOKENS, *FRAME_TOKENS)

ONNX_RUNTIME_TARGETS = ("cpu", "onnx")
RTX_TARGETS = ("rtx-sm75", "rtx-sm86")
TARGETS = (*ONNX_RUNTIME_TARGETS, "cuda", *RTX_TARGETS)

TRACKS_PER_CALL = 256  # on ONNX Runtime; longer lists are split
# The head's TensorRT engines have this one shape, so that one CUDA graph serves every frame.
TILE_TRACKS, TILE_SENTENCES = 64, 16


@dataclass(frozen=True)
class Confidence:
    """The detector's own thresholds on 1 - P(no object)."""

    low: float
    high: float
    birth: float


@dataclass(frozen=True)
class Source:
    """Something that is packed in the bundle."""

    role: str
    name: str
    terms: str


@dataclass(frozen=True)
class Manifest:
    preset: str
    target: str
    precision: str
    labels: tuple[str, ...]
    input_sizes: tuple[Size, ...]  # in the order of a TensorRT engine's profiles
    queries: int
    confidence: Confidence
    backbone: str  # a fingerprint of DETR's backbone, which INT8 ranges belong to; else empty
    head_width: int
    head_heads: int
    card: dict[str, Any]  # the head's `terms`, `vocabulary` and `threshold`
    sources: tuple[Source, ...]
    family: str = "DETR"  # of the detector
    duplicate_overlap: float = DUPLICATE_OVERLAP  # the IoU from which two boxes of a class are one
    head_design: str = TOKEN_HEAD
    token_shapes: tuple[int, ...] = TOKEN_SHAPES
    shipped_weights: str | None = None  # `shipped_weights_checksum`, if the head is a shipped one
    customised: bool = False  # whether a flag but --preset and --target shaped it
    tensorrt: str | None = None  # the version that built the engines
    gpu: str | None = None  # what they were built for, such as "sm_87 (Orin)"
    engines: dict[str, dict[str, int]] = field(default_factory=dict)  # weights, activations: bytes
    # Each precision that was tried on the device -> its `detect_ms`, or its `failure`.
    candidates: dict[str, dict[str, Any]] = field(default_factory=dict)
    calibration: dict[str, Any] = field(default_factory=dict)  # how the precision was fitted
    accuracy: dict[str, dict[str, Any]] = field(default_factory=dict)  # by back end that ran
    files: dict[str, str] = field(default_factory=dict)  # name -> SHA-256

    @property
    def finds_any_noun(self) -> bool:
        """Then `labels` are only what its detector looks for when it is told nothing."""
        return self.preset == "open"

    @property
    def classes(self) -> int:
        """The C of the detector's logits."""
        return MAX_NOUNS if self.finds_any_noun else len(self.labels)

    @property
    def has_token_head(self) -> bool:
        return self.head_design == TOKEN_HEAD

    def with_source(self, source: Source) -> "Manifest":
        """In place of any with the same role."""
        others = (each for each in self.sources if each.role != source.role)
        return replace(self, sources=(*others, source))

    @property
    def checksum(self) -> str:
        return _content_checksum(asdict(self))

    def rebuild_command(self, folder: Path) -> str:
        """What builds this bundle's engines again, for the device that it is run on."""
        return _rebuild_command(folder, self.precision)


def build_command(folder: Path) -> str:
    return f"{BUILD_COMMAND} -o {shlex.quote(str(folder))}"


def is_engine(name: str) -> bool:
    return name.endswith(".engine")


def _rebuild_command(folder: Path, precision: str) -> str:
    source = shlex.quote(str(folder))
    return f"{build_command(folder)} --from {source} --target cuda --precision {precision}"


def _content_checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _file_checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def shipped_weights_checksum() -> str:
    """Of all the heads that come with this saytrack."""
    paths = sorted(Path(__file__).parents[1].glob("models/weights/*.safetensors"))
    return _content_checksum({path.name: _file_checksum(path) for path in paths})


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write the manifest, with the checksums of the files that are now in the folder."""
    paths = sorted(path for path in folder.iterdir() if path.name != MANIFEST)
    manifest = replace(manifest, files={path.name: _file_checksum(path) for path in paths})
    content = {FORMAT_KEY: FORMAT, "checksum": manifest.checksum, **asdict(manifest)}
    (folder / MANIFEST).write_text(json.dumps(content, indent=1) + "\n")


def read_manifest(folder: Path, *, check_engines: bool = True) -> Manifest:
    """The manifest of a bundle, once it and every file have matched their checksums."""

    def unusable(cause: str, file: str = MANIFEST) -> Error:
        command = build_command(folder)
        if is_engine(file):
            command = _rebuild_command(folder, content["precision"])
        return Error(f"the bundle {folder} {cause}; rebuild it: {command}")

    if not (folder / MANIFEST).is_file():
        raise Error(f"{folder} is not a bundle: it has no {MANIFEST}")
    try:
        content = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        raise unusable(f"is damaged: {MANIFEST} is unreadable") from error
    if not isinstance(content, dict) or FORMAT_KEY not in content:
        raise Error(f"{folder} is not a bundle: its {MANIFEST} is not saytrack's")
    if (version := content.pop(FORMAT_KEY)) != FORMAT:
        raise unusable(f"has format {version!r}, and this saytrack reads format {FORMAT}")
    if content.pop("checksum", None) != _content_checksum(content):
        raise unusable(f"is damaged: {MANIFEST} does not match its checksum")
    if tuple(content["token_shapes"]) != TOKEN_SHAPES:
        raise unusable("has a head for other tokens than this saytrack makes")
    for name, checksum in content["files"].items():
        if is_engine(name) and not check_engines:
            continue
        try:
            found = _file_checksum(folder / name)
        except OSError as error:
            raise unusable(f"is damaged: cannot read {name} ({error.strerror})", name) from error
        if found != checksum:
            raise unusable(f"is damaged: {name} does not match its checksum", name)
    content.update(
        labels=tuple(content["labels"]),
        token_shapes=TOKEN_SHAPES,
        input_sizes=tuple(map(tuple, content["input_sizes"])),
        confidence=Confidence(**content["confidence"]),
        sources=tuple(Source(**source) for source in content["sources"]),
    )
    return Manifest(**content)
