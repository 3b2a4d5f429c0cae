"""Everything that the head is trained and measured on, gathered from the data sets."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from saytrack.runtime.engines import Pixels
from saytrack.runtime.errors import Error
from saytrack.runtime.native.binding import Loop
from saytrack.runtime.prompts import plain_text
from saytrack.train import grammar
from saytrack.train.batches import dress
from saytrack.train.colours import ColourBank, ColourSource
from saytrack.train.facts import Query, kinds_in
from saytrack.train.kitti_tracks import KittiVideo, supported
from saytrack.train.recording import Samples, concatenate
from saytrack.train.refer_kitti import TEST_VIDEOS, VALIDATION_VIDEOS, Expression, ReferKitti
from saytrack.train.simulator import simulate

DATA_SETS = ("refer-kitti", "refer-kitti-v2", "coco", "vehicle-colour")
# Training videos that give no gradient: the similarity calibration is fitted on them.
HELD_OUT_VIDEOS = ("0004", "0009", "0010")

Sentences = dict[str, Query]
Case = tuple[Samples, Sentences]


@dataclass(frozen=True)
class CorpusSize:
    scenes: int = 14000
    replays: int = 12  # of each real video
    colours: int = 20000  # of each kind of body
    sentences: int = 40000

    def scaled(self, share: float) -> "CorpusSize":
        return CorpusSize(*(max(1, round(count * share)) for count in vars(self).values()))


@dataclass(frozen=True)
class Corpus:
    real: Samples
    simulated: Samples
    colours: dict[str, ColourBank]
    generated: Sentences  # from the grammar
    written: Sentences  # from Refer-KITTI
    frequencies: dict[str, float]  # each v1 sentence's share of the referred boxes
    unseen: dict[str, list[Case]]  # never trained on, by the name of their source


def _generate(count: int, seed: int) -> Sentences:
    return {plain_text(text): query for text, query in islice(grammar.sentences(seed), count)}


def _sentences(expressions: Iterable[Expression]) -> Sentences:
    texts = ((plain_text(each.sentence), query) for query, each in supported(expressions))
    return {text: query for text, query in texts if len(text.split()) <= grammar.MAX_WORDS}


def _simulated_cases(
    size: CorpusSize, source: ColourSource, trained: Container[str], seed: int
) -> Iterator[Case]:
    """New scenes and repaintings, with wordings that training did not see."""
    random = np.random.default_rng(seed)
    samples, colours = simulate(size.scenes + 3, seed), source.banks(size.colours, seed)
    fresh = [
        each for each in _generate(size.sentences + 30, seed).items() if each[0] not in trained
    ]
    for start in range(0, len(fresh), 64):
        sentences = dict(fresh[start : start + 64])
        yield dress(random, samples.draw(random, 256), colours, list(sentences.values())), sentences


def gather(data: Path, size: CorpusSize, seed: int) -> Corpus:
    if missing := [name for name in DATA_SETS if not (data / name).is_dir()]:
        raise Error(f"{data} lacks the data sets {', '.join(missing)}; see docs/training.md")
    v1, v2 = (ReferKitti(data / name) for name in DATA_SETS[:2])
    videos = sorted({*v1.videos, *v2.videos} - {*TEST_VIDEOS, *VALIDATION_VIDEOS})
    random, loop = np.random.default_rng(seed), Loop()
    real, held_out, referred = [], [], Counter[str]()
    written: Sentences = {}
    street_cars: list[tuple[str, list[Pixels]]] = []
    for name in tqdm(videos, desc="real videos", disable=None):
        first, second = v1.expressions(name), v2.expressions(name)
        video = KittiVideo(v1, name, first + second)
        if name in HELD_OUT_VIDEOS:
            asked = {
                text: query
                for text, query in _sentences(first).items()
                if "colour" not in kinds_in(query)
            }
            held_out.append((video.plain(loop), asked))
            continue
        written |= _sentences(first + second)
        street_cars += video.car_views()
        for each in first:
            referred[plain_text(each.sentence)] += sum(map(len, each.ids_by_frame.values()))
        for with_images in (False, True, True) if video.images else (False,):
            real += [video.varied(random, loop, with_images) for _ in range(size.replays)]

    source, generated = ColourSource(data, street_cars), _generate(size.sentences, seed)
    simulated_cases = _simulated_cases(size.scaled(0.06), source, generated | written, seed + 1)
    return Corpus(
        real=concatenate(real),
        simulated=simulate(size.scenes, seed),
        colours=source.banks(size.colours, seed),
        generated=generated,
        written=written,
        frequencies={text: count / referred.total() for text, count in referred.items()},
        unseen={"held-out videos": held_out, "simulated": list(simulated_cases)},
    )
