"""Motion words on new simulated scenes: by kind of camera, and by what the tracker is told."""

from collections import defaultdict

import numpy as np
from tqdm import trange

from bench.report import Findings, Row, Setup
from saytrack import Bundle, Camera, Tracker
from saytrack.runtime.engines import Floats
from saytrack.train.facts import UNKNOWN, parse, truth
from saytrack.train.lexicon import GROUPS
from saytrack.train.motion.clip import Clip
from saytrack.train.motion.simulator import simulate

SEED, SCENES = 2028, 150
TURNING = 0.08  # radians a second
SENTENCES = (
    *("moving cars", "parked cars", "oncoming cars", "cars driving in the same direction"),
    *("cars crossing", "cars turning", "cars faster than us"),
    *("people walking", "people standing", "people crossing", "people approaching"),
)
TOLD = {  # whether it has the image's motion; `ego` and `camera`
    "Boxes alone": (False, False),
    "With images": (True, False),
    "With `ego` and `camera` too": (True, True),
}


def _counts(bundle: Bundle, clip: Clip) -> Floats:
    """[frames, 3, SENTENCES]: true matches, all matches, and the tracks that should match."""
    queries, lens, counts = list(map(parse, SENTENCES)), clip.lens, []
    camera = lens and Camera(np.degrees(lens.field_of_view), lens.height, np.degrees(lens.pitch))
    with Tracker(SENTENCES, bundle=bundle, frame_size=clip.frame_size, camera=camera) as tracker:
        for frame in clip.replay():
            result = tracker.step(
                None, frame.time, frame.detections, ego=frame.ego, camera_motion=frame.camera_motion
            )
            labels = frame.detections.labels
            classes = {x: np.isin(labels, GROUPS[x]).astype(np.float32) for x in ("car", "person")}
            rows = result.rows["detection_index"]
            answers = np.stack([truth(query, frame.facts | classes) for query in queries], 1)
            wanted, found = answers[rows[rows >= 0]], result.matches[rows >= 0]
            pairs = [found & (wanted == 1), found & (wanted != UNKNOWN), wanted == 1]
            counts.append(np.sum(pairs, 1) * clip.times[1])  # so that a frame rate has no say
    return np.array(counts, np.float32)


def _cases(clip: Clip) -> dict[str, np.ndarray]:
    """The frames that each row of the table counts."""
    assert clip.ego is not None
    driven, turning = clip.ego[:, 0] > 0.5, abs(clip.ego[:, 1]) > TURNING
    every, rate, width = np.ones_like(driven), round(1 / clip.times[1], 1), clip.frame_size[0]
    return {
        "All": every,
        "Camera at rest": ~driven & ~turning,
        "Camera moving": driven & ~turning,
        "Camera turning": turning,
        "5 to 7.5 frames a second": every & (rate < 10),
        "10 to 20 frames a second": every & (10 <= rate <= 20),
        "25 to 60 frames a second": every & (rate > 20),
        "Under 1,000 pixels wide": every & (width < 1000),
    }


def motion_by_camera(setup: Setup, scenes: int = SCENES) -> Findings:
    random = np.random.default_rng(SEED)
    totals: dict[str, dict[str, Floats]] = defaultdict(
        lambda: defaultdict(lambda: np.zeros((3, len(SENTENCES)), np.float32))
    )
    for _ in trange(scenes, leave=False, disable=None):
        clip = simulate(random)
        for name, (image, more) in TOLD.items():
            counts = _counts(setup.bundle, clip.told(image=image, ego=more, lens=more))
            for case, frames in _cases(clip).items():
                totals[case][name] += counts[frames].sum(0)

    def row(name: str, by_told: dict[str, Floats], columns: slice) -> Row:
        sums = {told: counts[:, columns].sum(1) for told, counts in by_told.items()}
        return {"Case": name} | {x: float(200 * n[0] / (n[1] + n[2])) for x, n in sums.items()}

    rows = [row(case, by_told, slice(None)) for case, by_told in totals.items()]
    rows += [row(f'"{x}"', totals["All"], slice(at, at + 1)) for at, x in enumerate(SENTENCES)]
    return Findings("Motion words on simulated scenes (F1 in percent)", rows, [])
