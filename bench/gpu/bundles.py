"""Bundles with seeded random weights and the box finder, made with no network."""

import shutil
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import torch
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace
from transformers import BertConfig, BertModel, DetrConfig, DetrForObjectDetection, ResNetConfig

from bench.gpu.box_finder import BoxFinder
from bench.gpu.scene import LABELS, OBJECTS, Scene
from bench.gpu.torch_tensorrt import Network
from saytrack import Bundle, video
from saytrack.export.head_graphs import TextEncoder, write_head
from saytrack.export.onnx_files import save_graph
from saytrack.export.reference import SENTENCES, record_reference
from saytrack.export.tracing import quiet_libraries, trace
from saytrack.models.detector import CONFIDENCE, Detector
from saytrack.models.head import Tracks
from saytrack.runtime.engines import CLASS_FEATURES, Size
from saytrack.runtime.manifest import (
    TILE_SENTENCES,
    TILE_TRACKS,
    Confidence,
    Manifest,
    read_manifest,
    write_manifest,
)
from saytrack.runtime.native.binding import FRAME_TOKENS, TRACK_LABELS, TRACK_TOKENS
from saytrack.train.card import new_head

GATE_FRAMES = 8


class RandomModels:
    """With `detr`, the detector does all the work of DETR-R50 as well."""

    def __init__(self, sizes: Sequence[Size], *, detr: bool = False) -> None:
        self.sizes = tuple(sizes)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.head = new_head("random weights").eval().requires_grad_(False)
            self.detector = BoxFinder(random_detr() if detr else None)

    def export(self, folder: Path) -> Path:
        """A bundle of target onnx, with its reference outputs."""
        folder.mkdir(parents=True)
        words = sorted({word for phrase in SENTENCES for word in phrase.split()})
        numbers = {word: number for number, word in enumerate(["[PAD]", "[UNK]", *words])}
        tokenizer = Tokenizer(WordLevel(numbers, "[UNK]"))
        tokenizer.pre_tokenizer = Whitespace()
        tokenizer.enable_padding()
        tokenizer.save(str(folder / "tokenizer.json"))
        config = self.head.config
        manifest = Manifest(
            preset="road",
            target="onnx",
            precision="fp32",
            labels=LABELS,
            input_sizes=self.sizes,
            queries=OBJECTS,
            confidence=Confidence(**CONFIDENCE),
            backbone="random",
            head_width=config.width,
            head_heads=config.heads,
            card=self.head.card,
            sources=(),
        )
        with TemporaryDirectory() as scratch, quiet_libraries(), torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            language: Any = {"hidden_size": config.language_width, "intermediate_size": 64}
            language |= {"vocab_size": len(numbers), "num_hidden_layers": 3}
            BertModel(BertConfig(**language)).save_pretrained(scratch)
            write_head(folder, self.head, TextEncoder(scratch, self.head))
            image = torch.zeros(1, 96, 160, 3, dtype=torch.uint8)
            graph = trace(self.detector, {"image": image}, ["logits", "boxes"])
            save_graph(graph, folder, "detector")
            write_manifest(folder, manifest)
            scene = Scene((640, 360))
            for index in range(GATE_FRAMES):
                cv2.imwrite(f"{scratch}/{index}.png", scene.image(index))
            record_reference(Bundle(folder), video(scratch)).save(folder)
        write_manifest(folder, manifest)
        return folder

    def networks(self, device: str, between: type = np.float16) -> dict[str, Network]:
        """For `TorchTensorRt`. `between` is the type of the tensors around the MEX kernel."""
        head, detector = deepcopy(self.head).to(device), deepcopy(self.detector).to(device)
        tracks, sentences, width = TILE_TRACKS, TILE_SENTENCES, head.config.width
        tokens = {
            "track_features": (tracks, *TRACK_TOKENS),
            "classes": (tracks, TRACK_LABELS, CLASS_FEATURES),
            "frame_features": FRAME_TOKENS,
        }
        pairs = {
            "fused": (tracks, sentences, width),
            "summaries": (tracks, width),
            "sentences": (sentences, width),
            "offsets": (sentences,),
        }
        return {
            "detector": Network(
                detector,
                {"image": np.uint8, "logits": np.float32, "boxes": np.float32},
                [{"image": (1, rows, columns, 3)} for columns, rows in self.sizes],
            ),
            "encoder": Network(
                head.track_encoder,
                dict.fromkeys(tokens, np.float32) | dict.fromkeys(Tracks._fields, between),
                [tokens],
            ),
            "scorer": Network(
                lambda **inputs: [head.scorer(**inputs)],
                dict.fromkeys((*pairs, "logits"), np.float32)
                | dict.fromkeys(("fused", "summaries"), between),
                [pairs],
            ),
        }


def random_detr() -> Detector:
    backbone: Any = {"out_features": ["stage4"]}
    settings: Any = {"backbone_config": ResNetConfig(**backbone), "num_labels": 80}
    settings["attn_implementation"] = "eager"
    return Detector(DetrForObjectDetection(DetrConfig(**settings)))


def with_stand_in_engines(portable: Path, folder: Path) -> Path:
    """A copy of target cuda, whose engine files name the networks of `RandomModels.networks`."""
    shutil.copytree(portable, folder)
    for role in ("detector", "encoder", "scorer"):
        (folder / f"{role}.engine").write_text(role)
    manifest = read_manifest(portable)
    write_manifest(folder, replace(manifest, target="cuda", tensorrt="0", gpu="any GPU"))
    return folder
