"""Do people who leave the picture regain their IDs?

    python -m benchmarks.fine_match.recall FOLDER [--camera c3] [--others 20] [--matcher fine-match]

FOLDER holds Market-1501 crops of identities that nothing was trained on. A group walks across a picture one by one, and
each comes back 10 to 60 s after leaving: half where they left, and half from the other side. The first walk shows a
person's earliest crop, and the second the latest, which was taken at least 10 s later or by another camera.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from motserve.session.records import DecodedFrame, SessionOptions
from motserve.session.session import Session
from motserve_engines import FrameResult, load_matcher

FPS, WALK_SECONDS, LANES, WIDTH = 5, 2.4, 4, 400
CROP_WIDTH, CROP_HEIGHT = 64, 128
MARKET_FPS = 25


class Walk(NamedTuple):
    start: float
    person: int
    lane: int
    is_leftward: bool
    crop: np.ndarray


def read_people(folder, camera):
    """Each person's earliest and latest crop."""
    sightings = defaultdict(list)
    for path in sorted(folder.glob(f"[0-9]*_{camera}*.jpg")):
        person, place, frame = path.stem.split("_")[:3]
        sightings[int(person)].append((place, int(frame), path))
    ends = [(seen[0], seen[-1]) for person, seen in sightings.items() if person > 0]
    return [(a[2], b[2]) for a, b in ends if a[0] != b[0] or b[1] - a[1] >= 10 * MARKET_FPS]


def plan_walks(people, random):
    """No two share a lane at one time."""
    walks = []

    def is_free(start, lane):
        return all(walk.lane != lane or abs(walk.start - start) > WALK_SECONDS + 1 for walk in walks)

    for person, (path, _) in enumerate(people):
        walks.append(Walk(1.0 * person, person, person % LANES, random.random() < 0.5, cv2.imread(str(path))))
    for first, (_, path) in zip(list(walks), people, strict=True):
        while not is_free(start := first.start + WALK_SECONDS + random.uniform(10, 60), first.lane):
            pass
        walks.append(Walk(start, first.person, first.lane, random.random() < 0.5, cv2.imread(str(path))))
    return walks


def track(walks, matcher):
    """The last ID of each walk."""
    options = SessionOptions(tracker_settings={"max_recall_seconds": 65}, fixed_camera=True, with_checkpoints=False)
    session, ids = Session(options, None, matcher, 0), {}
    for time in np.arange(0, max(walk.start for walk in walks) + WALK_SECONDS, 1 / FPS):
        canvas, boxes, present = np.full((LANES * 140 + 10, WIDTH + 2 * CROP_WIDTH, 3), 110, np.uint8), [], []
        for number, walk in enumerate(walks):
            if 0.04 < (share := (time - walk.start) / WALK_SECONDS) < 0.96:
                left, top = (
                    round((1 - share if walk.is_leftward else share) * (WIDTH + CROP_WIDTH)),
                    10 + 140 * walk.lane,
                )
                canvas[top : top + CROP_HEIGHT, left : left + CROP_WIDTH] = walk.crop
                boxes.append([max(left - CROP_WIDTH, 0), top, min(left, WIDTH), top + CROP_HEIGHT])
                present.append(number)
        image = canvas[:, CROP_WIDTH:-CROP_WIDTH]
        found = FrameResult(np.reshape(boxes, (-1, 4)), np.full(len(boxes), 0.9), np.zeros(len(boxes), np.int32))
        tracks = session.step(DecodedFrame(time, image, image.shape[1::-1], found, brought_detections=True)).tracks
        ids |= {
            present[row]: track for row, track in zip(tracks.detection_indices, tracks.ids, strict=True) if row >= 0
        }
    return ids


def judge(walks, ids):
    """Counts of (whether it is a return, what ID it got)."""
    outcomes, owners, seen = Counter(), {}, set()
    for number, walk in sorted(enumerate(walks), key=lambda item: item[1].start):
        owner = owners.get(ids[number])
        outcomes[walk.person in seen, "new" if owner is None else "own" if owner == walk.person else "other"] += 1
        owners.setdefault(ids[number], walk.person)
        seen.add(walk.person)
    return outcomes


def measure(people, others, groups, matcher):
    random, outcomes, size = np.random.default_rng(0), Counter(), others + 1
    for first in range(0, min(groups, len(people) // size) * size, size):
        walks = plan_walks(people[first : first + size], random)
        outcomes += judge(walks, track(walks, matcher))
    count = outcomes.total() / 2
    print(
        f"{count:.0f} returns among {others} others: {outcomes[True, 'own'] / count:.0%} regain their ID, and"
        f" {outcomes[True, 'other'] / count:.1%} get another's."
        f" So do {outcomes[False, 'other'] / count:.1%} of newcomers"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--camera", default="c3", help="or c for any")
    parser.add_argument("--others", type=int, default=20)
    parser.add_argument("--groups", type=int, default=5)
    parser.add_argument("--matcher", default="fine-match")
    arguments = parser.parse_args()
    with load_matcher(arguments.matcher, "cpu") as matcher:
        measure(read_people(arguments.folder, arguments.camera), arguments.others, arguments.groups, matcher)
