"""Track encoder, MEX kernel and scorer as one CUDA graph, over tiles of tracks and sentences.

Dimension letters are those of `runtime.engines`, with F frame tokens and T track tokens.
"""

from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from saytrack.kernels.launch import DeviceArray
from saytrack.kernels.mex_attention import AXES, mex_attention
from saytrack.runtime.engines import CLASS_FEATURES, MAX_WORD_PIECES, EncodedPrompts, Floats
from saytrack.runtime.errors import Error
from saytrack.runtime.gpu.cuda import Block, GpuQueue, Layout
from saytrack.runtime.manifest import TILE_SENTENCES, TILE_TRACKS, Manifest
from saytrack.runtime.native.binding import FRAME_TOKENS, TRACK_LABELS, TRACK_TOKENS
from saytrack.runtime.tensorrt_engines import Engine


class GpuHead:
    """Rows past the real tracks hold earlier ones, whose answers nobody reads."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.gpu = gpu = GpuQueue(urgent=True)
        tracks, sentences, width = TILE_TRACKS, TILE_SENTENCES, manifest.head_width
        token_layout: Layout = {
            "track_features": ((tracks, *TRACK_TOKENS), np.float32),
            "classes": ((tracks, TRACK_LABELS, CLASS_FEATURES), np.float32),
            "frame_features": (FRAME_TOKENS, np.float32),
        }
        with gpu.turn():
            encoder = Engine(folder, "encoder", manifest, gpu)
            scorer = Engine(folder, "scorer", manifest, gpu)
            attention = encoder.dtypes["track_keys"]
            self._prompt_layout: Layout = {
                "word_keys": ((sentences, MAX_WORD_PIECES, width), attention),
                "word_values": ((sentences, MAX_WORD_PIECES, width), attention),
                "word_mask": ((sentences, MAX_WORD_PIECES), attention),
                "sentences": ((sentences, width), np.float32),
                "offsets": ((sentences,), np.float32),
            }
            self._tokens, tokens = Block(gpu.pinned, token_layout), Block(gpu.zeros, token_layout)
            self._prompts = Block(gpu.zeros, self._prompt_layout)
            self._logits = gpu.pinned((tracks, sentences), np.float32)
            # The graph holds only addresses, so this object keeps every buffer alive.
            self._tensors = tensors = tokens.arrays | self._prompts.arrays
            tensors["fused"] = gpu.zeros((tracks, sentences, width), attention)
            self._engines = encode, score = encoder.bind(tensors), scorer.bind(tensors)
            fuse = partial(mex_attention, heads=manifest.head_heads, stream=gpu.stream)
            staged, logits = self._tokens, self._logits

            def work() -> None:
                gpu.copy(tokens.bytes, staged.bytes)
                encode()
                fuse(*(tensors[name] for name in AXES), out=tensors["fused"])
                score()
                gpu.copy(logits, tensors["logits"])

            self._replay = gpu.record(work)
        self._tiles: WeakKeyDictionary[EncodedPrompts, list[DeviceArray]] = WeakKeyDictionary()
        self._loaded: DeviceArray = None

    def score(
        self,
        track_features: Floats,
        classes: Floats,
        frame_features: Floats,
        prompts: EncodedPrompts,
    ) -> Floats:
        gpu, staged = self.gpu, self._tokens.arrays
        logits = np.empty((len(classes), len(prompts.offsets)), np.float32)
        with gpu.turn():
            if prompts not in self._tiles:
                self._tiles[prompts] = self._upload(prompts)
            staged["frame_features"][:] = frame_features
            for index, tile in enumerate(self._tiles[prompts]):
                if tile is not self._loaded:
                    self._loaded = None
                    gpu.copy(self._prompts.bytes, tile)
                    self._loaded = tile
                columns = slice(index * TILE_SENTENCES, (index + 1) * TILE_SENTENCES)
                for start in range(0, len(classes), TILE_TRACKS):
                    rows = slice(start, start + TILE_TRACKS)
                    tracks, sentences = logits[rows, columns].shape
                    staged["track_features"][:tracks] = track_features[rows]
                    staged["classes"][:tracks] = classes[rows]
                    self._replay()
                    gpu.stream.synchronize()
                    logits[rows, columns] = self._logits[:tracks, :sentences]
        return logits

    def _upload(self, prompts: EncodedPrompts) -> list[DeviceArray]:
        if (words := prompts.word_mask.shape[1]) > MAX_WORD_PIECES:
            raise Error(f"a sentence has at most {MAX_WORD_PIECES} word pieces, not {words}")
        tiles = []
        for start in range(0, len(prompts.offsets), TILE_SENTENCES):
            tile = Block(partial(np.zeros, dtype=np.uint8), self._prompt_layout)
            tile.arrays["word_mask"][:, 0] = 1  # the kernel needs a word in a padding sentence too
            for name, array in vars(prompts).items():
                part = array[start : start + TILE_SENTENCES]
                tile.arrays[name][tuple(map(slice, part.shape))] = part
            tiles.append(self.gpu.zeros(tile.bytes.shape))
            self.gpu.copy(tiles[-1], tile.bytes)
            self.gpu.stream.synchronize()  # before the host's copy is freed
        return tiles
