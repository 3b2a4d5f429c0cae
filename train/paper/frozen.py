"""What the frozen encoders make of the training data. It is computed once, and kept in the run."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from saytrack.models.paper_encoders import ImageEncoder, TextEncoder, load_tokenizer
from saytrack.runtime.errors import load
from saytrack.runtime.paper_inputs import pad_pieces, pieces_of
from saytrack.train.fitting import write_whole
from saytrack.train.paper.tracklets import Rows, Tracklets, encode_pixels

SENTENCES_AT_ONCE = 64


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@torch.no_grad()
def _encode_sentences(
    sentences: Sequence[str], encoder: TextEncoder, tokenizer: Tokenizer
) -> dict[str, Tensor]:
    words, masks, embeddings = [], [], []
    for start in range(0, len(sentences), SENTENCES_AT_ONCE):
        rows = [pieces_of(tokenizer, each) for each in sentences[start:][:SENTENCES_AT_ONCE]]
        states, mask, vectors = encoder(
            *map(torch.from_numpy, pad_pieces(rows, max(map(len, rows))))
        )
        words.extend(states.half())
        masks.extend(mask)
        embeddings.extend(vectors)
    return {
        "words": pad_sequence(words, batch_first=True),
        "word_mask": pad_sequence(masks, batch_first=True),
        "embeddings": torch.stack(embeddings),
    }


class Frozen:
    """`key` changes with the encoders' names, the sentences, the boxes and the image files."""

    def __init__(
        self, videos: Sequence[Tracklets], folder: Path, image_encoder: str, text_encoder: str
    ) -> None:
        image = load("image encoder", image_encoder, lambda: ImageEncoder.load(image_encoder))
        text = load("text encoder", text_encoder, lambda: TextEncoder.load(text_encoder))
        tokenizer = load("tokenizer", text_encoder, lambda: load_tokenizer(text_encoder))
        tokenizer.enable_truncation(text.max_pieces)
        self.image_width, self.text_width = image.width, text.width
        self._folder, self.key = folder, ""

        written = {sentence for video in videos for sentence in video.sentences}
        self.sentences = sorted(written, key=lambda each: (len(each), each))  # little is padding
        self._places = {sentence: place for place, sentence in enumerate(self.sentences)}
        encode = partial(_encode_sentences, self.sentences, text, tokenizer)
        self._text = self._kept(digest(text_encoder, self.sentences), encode)
        self._pixels = {}
        for video in videos:
            files = [(path.name, path.stat().st_size) for path in video.images]
            key = digest(image_encoder, files, video.boxes.tobytes())
            self._pixels[video.video] = self._kept(key, partial(encode_pixels, video, image))

    def _kept(self, key: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        self.key = digest(self.key, key)
        path = self._folder / f"paper-features-{key}.safetensors"
        if path.exists():
            return load_file(path)
        tensors = compute()
        self._folder.mkdir(parents=True, exist_ok=True)
        write_whole(path, partial(save_file, tensors))
        return tensors

    def pixels(self, video: Tracklets, rows: Rows) -> tuple[Tensor, Tensor]:
        """The arguments of `ViewEncoder`."""
        features = self._pixels[video.video]
        return features["frames"][video.image_of[rows]].float(), features["crops"][rows].float()

    def text(self, sentences: Sequence[str]) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments of `PromptEncoder`."""
        places, text = [self._places[each] for each in sentences], self._text
        longest = int(text["word_mask"][places].sum(1).max())
        words, mask = (text[name][places, :longest].float() for name in ("words", "word_mask"))
        return words, mask, text["embeddings"][places]
