"""Can Fine-Match pick one object out of five that it never trained on? Needs the train extra.

    python -m benchmarks.fine_match.generalisation DATA [--matcher fine-match]

DATA is the training data's folder (docs/fine-match.md). Only held-out parts are read: ETH-80's unseen categories, VOC's
test photos as their backgrounds, Market-1501's query crops, and the cars of india_highway's gantry cameras. The matcher
runs as it is served on the CPU.
"""

import argparse
from collections import defaultdict
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch

from motserve.session.gallery import as_evidence
from motserve.tracking.matching.appearance import CLEAR_SIMILARITY
from motserve_engines import load_matcher
from motserve_engines.fine_match.crops import cut_crops
from motserve_training.data.pictures import read_picture
from motserve_training.fine_match.config import IdentitySet, MatcherConfig
from motserve_training.fine_match.episodes import lay, piece_of
from motserve_training.fine_match.identities import read_identities
from motserve_training.fine_match.network import TRUNK_LEVEL
from motserve_training.network.blocks import bgr_trunk, standardise

WAYS, EPISODES = 5, 1000
CARS, FAR_PIXELS = 400, 40
OBJECT_IN_CROP = np.array([0.06, 0.06, 0.94, 0.94])


def whole(picture):
    return np.array([[0, 0, *picture.shape[1::-1]]])


def eth80_episodes(paths, random):
    """Another view of an object, then five objects of its category, itself first, each from any view."""
    objects = defaultdict(list)
    for path in paths:
        objects[path.stem.split("_")[0]].append(path)
    for _ in range(EPISODES):
        target, *others = (objects[name] for name in random.choice(list(objects), WAYS, replace=False))
        yield [*random.choice(target, 2, replace=False), *(random.choice(views) for views in others)]


def market_episodes(paths, random):
    """A person in one camera, then five people in a second camera, that person first."""
    cameras = defaultdict(dict)
    for path in paths:
        person, place = path.stem.split("_")[:2]
        cameras[place[:2]][person] = path
    for _ in range(EPISODES):
        first, second = (cameras[name] for name in random.choice(sorted(cameras), 2, replace=False))
        person = random.choice(sorted(first.keys() & second.keys()))
        others = random.choice(sorted(second.keys() - {person}), WAYS - 1, replace=False)
        yield [first[person], second[person], *(second[other] for other in others)]


def car_episodes(objects, random):
    """A car from afar, then five cars of other photos as they were labelled, that car first."""
    cars = list({views[0].path: views[0] for views in objects}.values())
    cars = [cars[number] for number in random.choice(len(cars), CARS, replace=False)]
    for _ in range(EPISODES):
        chosen = [cars[number] for number in random.choice(CARS, WAYS, replace=False)]
        yield [(chosen[0], True), *((car, False) for car in chosen)]


def car_crop(view, is_far, random):
    """The set has one view of each car. A far one is made of it: mirrored, loosely boxed, small and relit."""
    box = np.array(view.box)
    box += is_far * random.normal(0, 0.06, 4) * np.tile(box[2:] - box[:2], 2)
    crop = cut_crops(read_picture(view.path), box)[0]
    if not is_far:
        return crop
    small = cv2.resize(crop[:, ::-1], (FAR_PIXELS, FAR_PIXELS * 3 // 4), interpolation=cv2.INTER_AREA)
    return cut_crops(cv2.convertScaleAbs(small, alpha=random.uniform(0.8, 1.2)), whole(small))[0]


def accuracies(episodes, read_crop, matcher, trunk):
    """The share of episodes in which each method puts the right object first, a tie being a miss.

    Then the shares of the right and of the wrong objects that Fine-Match finds alike enough to recall a lost track.
    """

    @cache
    @torch.no_grad()
    def describe(path):
        crop = read_crop(path)
        features = trunk(standardise(torch.from_numpy(crop[None])))[0][0].numpy()
        vectors = features.mean(axis=(1, 2)), features.ravel()
        return matcher.embed(crop, whole(crop))[0], *(vector / np.linalg.norm(vector) for vector in vectors)

    wins = []
    for episode in episodes:
        maps, pooled, flat = map(np.array, zip(*map(describe, episode), strict=True))
        scores = matcher.compare(maps[1:], maps[[0] * WAYS]), pooled[1:] @ pooled[0], flat[1:] @ flat[0]
        recalled = 2 * as_evidence(scores[0]) - 1 >= CLEAR_SIMILARITY
        wins.append([*(row[0] > row[1:].max() for row in scores), recalled[0], recalled[1:].mean()])
    return np.mean(wins, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--matcher", default="fine-match")
    arguments = parser.parse_args()
    data, random = arguments.data, np.random.default_rng(0)
    matcher = load_matcher(arguments.matcher, "cpu")
    trunk = bgr_trunk(MatcherConfig().backbone, (TRUNK_LEVEL,), pretrained=True)[0].eval()
    backgrounds = sorted((data / "voc2007_test/images").glob("*.jpg"))

    def on_a_background(path):
        crop = piece_of(read_picture(backgrounds[random.integers(len(backgrounds))]), random)
        lay(crop, read_picture(path, alpha=True), OBJECT_IN_CROP)
        return crop

    def as_it_is(path):
        picture = read_picture(path)
        return cut_crops(picture, whole(picture))[0]

    def report(name, shares):
        print(f"{name:<26}" + "".join(f"{100 * share:>16.1f}" for share in shares))

    headings = "Fine-Match", "trunk, pooled", "trunk, flat", "right recalls", "false recalls"
    print(f"{f'% of {EPISODES} episodes':<26}" + "".join(f"{heading:>16}" for heading in headings))
    categories = defaultdict(list)
    for path in sorted((data / "cutouts/eth80_unseen").glob("*.png")):
        categories[path.stem.split("_")[0].rstrip("0123456789")].append(path)
    rows = []
    for category, paths in categories.items():
        rows.append(accuracies(eth80_episodes(paths, random), on_a_background, matcher, trunk))
        report(f"ETH-80 {category}", rows[-1])
    report("ETH-80 mean", np.mean(rows, axis=0))
    people = sorted((data / "identities/market_query").glob("*.jpg"))
    report("Market-1501, two cameras", accuracies(market_episodes(people, random), as_it_is, matcher, trunk))
    others = "person", "bicycle", "motorcycle", "bus", "truck"
    cars = car_episodes(read_identities(data, IdentitySet(path="india_highway"), others, data), random)
    report("Cars, near and far", accuracies(cars, lambda key: car_crop(*key, random), matcher, trunk))


if __name__ == "__main__":
    main()
