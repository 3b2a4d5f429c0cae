"""What the head can tell about a track. docs/motion.md and docs/colour.md give the meanings."""

PLACE = ("left", "right", "ahead", "near", "far")
GAIT = ("moving", "walking", "running")
HEADING = (
    "same",
    "opposite",
    "across",
    "oncoming",
    "approaching",
    "leaving",
    "crossing",
    "leftward",
    "rightward",
)
MANOEUVRE = ("turning", "turning left", "turning right", "faster", "slower", "braking")
MOTION = (*GAIT, *HEADING, *MANOEUVRE)
COLOURS = (  # of a thing, or of a person's upper clothing
    "black",
    "white",
    "silver",
    "grey",
    "red",
    "orange",
    "yellow",
    "green",
    "blue",
    "purple",
    "pink",
    "brown",
    "light",
    "dark",
)
LOWER_COLOURS = tuple(f"lower {colour}" for colour in COLOURS)
ATTRIBUTES = (*PLACE, *MOTION, *COLOURS, *LOWER_COLOURS)

RELATIONS = ("on", "with", "next to", "left of", "right of", "behind", "in front of")
RANKS = ("nearest", "farthest", "leftmost", "rightmost", "largest", "smallest")
BODIES = ("person", "car", "truck", "bus", "motorcycle", "bicycle", "animal", "other")
SPARE = 4  # outputs of each net that stand for nothing until fine-tuning gives them a use

# A track's rows from the C loop: place and motion, then its partners, then colour.
FEATURES, PARTNERS = 32, 3
MOTION_ROWS, COLOUR_ROWS = 8 + PARTNERS, 4
