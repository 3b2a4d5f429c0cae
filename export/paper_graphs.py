"""The MEX paper's own model from torch to the FP32 ONNX graphs that `PaperJudge` runs."""

from itertools import islice
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from saytrack.export.head_graphs import ExportedHead
from saytrack.export.onnx_files import save_graph
from saytrack.export.sample import sample_video
from saytrack.export.tracing import quiet_libraries, trace
from saytrack.models.paper import GRID, PaperConfig, PaperHead, Prompts
from saytrack.models.paper_encoders import ImageEncoder, TextEncoder, load_tokenizer
from saytrack.runtime.errors import Error, load
from saytrack.runtime.manifest import Source
from saytrack.runtime.paper_inputs import EARLIER_SECONDS, frame_and_crops, pad_pieces, pieces_of
from saytrack.runtime.paper_judge import TOKENIZER, PaperJudge
from saytrack.runtime.video import video

KNOWN_TERMS = dict.fromkeys(
    (
        PaperConfig.image_encoder,
        "facebook/dinov2-small",
        "google/owlvit-base-patch32",
        "microsoft/resnet-50",
        "sentence-transformers/all-MiniLM-L6-v2",
        "timm/resnet18.a1_in1k",
    ),
    "Apache-2.0",
)
CHECKED_FRAMES = (100, 111, 10)  # start, stop and step: two frames of the sample video
CHECKED_BOXES = np.array([[40, 90, 300, 260], [400, 20, 470, 250]])
TOLERANCE = 0.01  # in logits


class SentenceEncoder(nn.Module):
    """Word pieces and their mask -> `Prompts`."""

    def __init__(self, text: TextEncoder, head: PaperHead) -> None:
        super().__init__()
        self.text, self.prompt_encoder = text, head.prompt_encoder
        self.max_pieces = text.max_pieces

    def forward(self, pieces: Tensor, piece_mask: Tensor) -> Prompts:
        prompts: Prompts = self.prompt_encoder(*self.text(pieces, piece_mask))
        return prompts


def _write(
    folder: Path, name: str, module: nn.Module, inputs: dict[str, Tensor], outputs: tuple[str, ...]
) -> None:
    """The encoders take one image or sentence at a time, so that any of them can be traced."""
    pairs = {0: "N", 1: "S"}
    axes = {
        "crop_features": {0: "N"},
        **dict.fromkeys(("fused", "now", "earlier", "logits"), pairs),
    }
    for tensor in (*inputs, *outputs):
        per_sentence = tensor in Prompts._fields and name != "text"
        usual = {0: "N"} if tensor.startswith("track") else {0: "S"} if per_sentence else {}
        axes.setdefault(tensor, usual)
    graph = load("graph", f"paper-{name}", lambda: trace(module, inputs, outputs, **axes))
    save_graph(graph, folder, f"paper-{name}")


def _write_graphs(
    folder: Path, head: PaperHead, image: ImageEncoder, text: SentenceEncoder
) -> None:
    tracks, sentences = 3, 5  # unlike each other and 1, so that tracing confuses none
    pieces, piece_mask = map(torch.from_numpy, pad_pieces([[1, 2, 3]] * sentences, text.max_pieces))
    features = torch.zeros(tracks, GRID * GRID, image.width)
    seen = {"frame_features": features[0], "crop_features": features}
    view, words = head.view_encoder(**seen), text(pieces, piece_mask)._asdict()
    whole = {name: words.pop(name) for name in ("sentences", "offsets")}
    fused = head.fusion(*view, **words)

    images = torch.zeros(1, image.size, image.size, 3, dtype=torch.uint8)
    one_sentence = {"pieces": pieces[:1], "piece_mask": piece_mask[:1]}
    moments = {"now": fused, "earlier": fused.clone()}
    _write(folder, "image", image, {"images": images}, ("features",))
    _write(folder, "text", text, one_sentence, Prompts._fields)
    _write(folder, "view", head.view_encoder, seen, view._fields)
    _write(folder, "fusion", head.fusion, view._asdict() | words, ("fused",))
    _write(folder, "scorer", head.scorer, moments | whole, ("logits",))


def _logit_error(
    judge: PaperJudge,
    head: PaperHead,
    image: ImageEncoder,
    text: SentenceEncoder,
    tokenizer: Tokenizer,
) -> float:
    """The most that the graphs differ from torch, from real pixels and sentences to logits."""
    sentences, views = head.card["examples"], []
    prompts = judge.encode(sentences)
    frames = islice(video(sample_video()), *CHECKED_FRAMES)
    for moment, frame in enumerate(frames):
        rgb = np.ascontiguousarray(frame.image[..., ::-1])
        logits = judge.score(prompts, rgb, moment * EARLIER_SECONDS, [1, 2], CHECKED_BOXES)
        features = image(torch.from_numpy(frame_and_crops(rgb, CHECKED_BOXES, image.size)))
        views.append(head.view_encoder(features[0], features[1:]))
    pieces = pad_pieces([pieces_of(tokenizer, each) for each in sentences], text.max_pieces)
    expected = head(views[1], views[0], text(*map(torch.from_numpy, pieces)))
    return float(np.abs(logits - expected.numpy()).max())


@torch.no_grad()
def export_paper(folder: Path, weights: Path) -> ExportedHead:
    """Write the `paper-*` files, and check them against torch."""
    with quiet_libraries():
        head = load("head", weights, lambda: PaperHead.load(weights))
        config = head.config
        image_name, text_name = config.image_encoder, config.text_encoder
        image = load("image encoder", image_name, lambda: ImageEncoder.load(image_name))
        language = load("text encoder", text_name, lambda: TextEncoder.load(text_name))
        tokenizer = load("tokenizer", text_name, lambda: load_tokenizer(text_name))
        if (image.width, language.width) != (config.image_width, config.text_width):
            raise Error(f"{weights} was trained on other encoders than {image_name}, {text_name}")
        text = SentenceEncoder(language, head).eval()
        tokenizer.save(str(folder / TOKENIZER))
        _write_graphs(folder, head, image, text)

    card = head.card | {
        "design": "paper",
        "fusion": config.fusion,
        "heads": config.heads,
        "image_size": image.size,
        "max_pieces": text.max_pieces,
    }
    error = _logit_error(PaperJudge(folder, card), head, image, text, tokenizer)
    if not error <= TOLERANCE:
        raise Error(f"the graphs of {weights} differ from torch by {error:.3g} in a logit")
    sources = [
        Source(role, name, KNOWN_TERMS.get(name, "see its model card"))
        for role, name in (("image encoder", image_name), ("text encoder", text_name))
    ]
    sources.append(Source("head", weights.name, head.card["terms"]))
    return ExportedHead(config.width, config.heads, card | {"logit_error": error}, tuple(sources))
