"""An untrained head, with the names of everything that it will know."""

import numpy as np

from saytrack.models.facts import (
    ATTRIBUTES,
    BODIES,
    COLOURS,
    LOWER_COLOURS,
    MOTION,
    RANKS,
    RELATIONS,
)
from saytrack.models.head import HeadConfig, MexHead
from saytrack.runtime.labels import UNKNOWN_CLASS
from saytrack.train.lexicon import BODY_OF, CLASSES, GROUPS, LABEL_CLASS, STAND_INS, VOCABULARY

THRESHOLD = 0.4
CALIBRATION_SENTENCES = 256
CLASS_ROWS = [*CLASSES, UNKNOWN_CLASS, *STAND_INS]
MEMBERS = {  # group -> which of CLASS_ROWS are in it
    group: np.isin(CLASS_ROWS, members) | (group == "anything") for group, members in GROUPS.items()
}
LITERALS = [
    *(f"{sign}{fact}" for fact in (*ATTRIBUTES, *RELATIONS, *GROUPS) for sign in ("", "not ")),
    *(f"partner {group}" for group in GROUPS),
    *RANKS,
]


def new_head(terms: str) -> MexHead:
    card = {
        "terms": terms,
        "checks_reading": False,  # an untrained head would refuse everything
        "threshold": THRESHOLD,
        "vocabulary": VOCABULARY,
        "classes": CLASS_ROWS,
        "groups": {
            group: sorted(members)
            for group, members in GROUPS.items()
            if group not in ("anything", *STAND_INS)
        },
        "label_classes": LABEL_CLASS,
        "literals": LITERALS,
        "needed_by": {"colour": [*COLOURS, *LOWER_COLOURS], "motion": list(MOTION)},
        "learned_needs": ["motion"],  # of a sentence that only fine-tuning taught
    }
    head = MexHead(HeadConfig(len(CLASS_ROWS), len(LITERALS), CALIBRATION_SENTENCES), card)
    for row, name in enumerate([*CLASSES, UNKNOWN_CLASS]):
        head.bodies[row, BODIES.index(BODY_OF.get(name, "other"))] = 1
    return head
