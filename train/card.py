"""An untrained head, with the names of everything that it will know."""

from saytrack.models.head import HeadConfig, MexHead
from saytrack.train.lexicon import CLASSES


def new_head(terms: str) -> MexHead:
    classes = [*CLASSES, "unknown"]
    card = {
        "terms": terms,
        "vocabulary": {},
        "threshold": 0.5,
        "classes": classes,
        "literals": ["a"],
    }
    return MexHead(HeadConfig(len(classes), 1), card)
