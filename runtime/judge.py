"""One tracker's sentences, ready for the loop: what scores them, and what must be detected."""

from collections.abc import Collection, Sequence

import numpy as np

from saytrack.runtime.bundle import Bundle
from saytrack.runtime.engines import CLASS_FEATURES, Floats
from saytrack.runtime.errors import UnsupportedPrompt
from saytrack.runtime.labels import LabelTable
from saytrack.runtime.native.binding import Labels
from saytrack.runtime.vocabulary import words_of


class ClassTokens:
    """The class token of each of a table's labels, as the table grows."""

    def __init__(self, bundle: Bundle, table: LabelTable, stand_ins: dict[str, str]) -> None:
        self._reader, self._table = bundle.reader, table
        self._stand_ins = {_spelling(label): name for label, name in stand_ins.items()}
        self._tokens: Floats = np.empty((0, CLASS_FEATURES), np.float32)

    def __getitem__(self, numbers: Labels) -> Floats:
        if new := self._table.names[len(self._tokens) :]:
            tokens = [self._reader.class_token(x, self._stand_ins.get(_spelling(x))) for x in new]
            self._tokens = np.concatenate([self._tokens, tokens])
        return self._tokens[numbers]


def _spelling(label: str) -> tuple[str, ...]:
    return tuple(words_of(label))


class Judge:
    """`declared` are the labels of the caller's own detector, where the caller has said."""

    def __init__(
        self, bundle: Bundle, sentences: Sequence[str], table: LabelTable, declared: Sequence[str]
    ) -> None:
        manifest, self._reader = bundle.manifest, bundle.reader
        known = dict.fromkeys((*declared, *manifest.labels, *table.names))
        own = [label for label in known if label not in self._reader.classes_in(label)]
        self._prompts = self._reader.read(sentences, own, any_noun=manifest.finds_any_noun)
        self.asked, named = self._prompts.asked, self._prompts.named
        self._classes = ClassTokens(bundle, table, self._prompts.stand_ins)
        self._engines = bundle.engines

        # For a detector that finds any noun.
        groups = (
            manifest.labels if x == "anything" else self._reader.classes_in(x) or [x] for x in named
        )
        self.nouns = tuple(dict.fromkeys(noun for group in groups for noun in group))
        detected = self.nouns if manifest.finds_any_noun else manifest.labels
        self._faults = {
            False: self._unfound(detected, "the bundle's detector does not find it"),
            True: self._unfound(declared, "it is not among `labels` or `--label`")
            if declared
            else None,
        }
        if all(self._faults.values()):
            self.check(supplied=True)

    def _unfound(self, labels: Collection[str], cause: str) -> tuple[str, list[str]] | None:
        found = {*labels, *map(self._reader.class_of, labels)}
        for name, sentence in self._prompts.named.items():
            if name != "anything" and found.isdisjoint([name, *self._reader.classes_in(name)]):
                some = ", ".join([*labels][:8]) + ", ..." * (len(labels) > 8)
                return f'cannot judge "{name}" in {sentence!r}: {cause} ({some})', [name]
        return None

    def check(self, *, supplied: bool) -> None:
        """Raises for a sentence about a class that this frame's boxes can never have."""
        if fault := self._faults[supplied]:
            raise UnsupportedPrompt(*fault)

    def score(self, track_features: Floats, labels: Labels, frame_features: Floats) -> Floats:
        classes = self._classes[labels]
        logits = self._engines.score(track_features, classes, frame_features, self._prompts.encoded)
        starts = self._prompts.starts
        return logits if len(starts) == logits.shape[1] else np.maximum.reduceat(logits, starts, 1)
