"""Does the visibility mask keep an occluder out of the embedding? Needs the train extra.

    python -m benchmarks.psmot.occlusion DATA SEQUENCE [--model psmot-balance]

DATA is the training data's folder (docs/training.md). Only its held-out parts are read: Market-1501's query crops,
whose identities were never trained on, and VOC's person-free test photos. SEQUENCE is MOT16-09, for its labelled
visibility. Every region is the labelled box, so that the three rules are compared on the same ones.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from itertools import count, pairwise
from pathlib import Path

import cv2
import numpy as np
import torch

from motserve_engines.folders import find_folder
from motserve_engines.manifest import read_manifest
from motserve_engines.placement import place_for
from motserve_engines.psmot.contract import roi_layout
from motserve_engines.synthetic.compositing import paste
from motserve_kernels.roi.layout import VisibilityRule, make_rois
from motserve_kernels.roi.operators import CpuRoiOperators
from motserve_training.data.cutouts import box_around
from motserve_training.data.folders import read_photos
from motserve_training.data.pictures import read_picture
from motserve_training.weights import read_network

CELL = (160, 192)
PERSON_HEIGHT, MARKET_WIDTH_SCALE = 128, 0.82
GALLERY_SIZE, EPISODES = 50, 400
COVERS = {"none": (0, 0), "10-30%": (0.1, 0.3), "30-60%": (0.3, 0.6), "60-80%": (0.6, 0.8)}
RULES = {"no mask": VisibilityRule.NONE, "paper's band": VisibilityRule.BAND, "our rule": VisibilityRule.THRESHOLD}


class Describer:
    """The network, and the served RoI operators under each rule."""

    def __init__(self, model):
        self.manifest, self.network = read_manifest(find_folder(model)), read_network(model)
        layout = roi_layout(self.manifest)
        self.operators = {name: CpuRoiOperators(replace(layout, rule=rule)) for name, rule in RULES.items()}

    @torch.no_grad()
    def describe(self, image, boxes):
        """For each rule, a row a box: the visible share, then the embedding."""
        maps = self.network(torch.from_numpy(image[None]), self.manifest.grid)
        classes, deltas, reid = (item.permute(0, 2, 3, 1).contiguous().numpy() for item in maps[2:])
        rois, rows = make_rois(0, np.array(boxes)), {}
        for name, operators in self.operators.items():
            predictions = operators.classify(classes, deltas, rois)
            shares = predictions["visible_bins"] / self.manifest.grid**2
            rows[name] = np.column_stack([shares, operators.embed(reid, rois, predictions["mask"])])
        return rows


def read_sprite(path, height=PERSON_HEIGHT):
    sprite = read_picture(path, alpha=True)
    return cv2.resize(sprite, (round(sprite.shape[1] * height / sprite.shape[0] * MARKET_WIDTH_SCALE), height))


def compose(person, others, cover, background, random):
    """A cell with the person in it, that share of their silhouette behind one of the others; and their box."""
    cell, sprite = cv2.resize(read_picture(background), CELL), read_sprite(person)
    left, top = (CELL[0] - sprite.shape[1]) // 2, 16
    silhouette = np.zeros(cell.shape[:2], bool)
    area, covered = paste(cell, sprite, left, top)
    silhouette[area] = covered
    while True:
        trial = cell.copy()
        if cover[1]:
            occluder = read_sprite(random.choice(others), round(PERSON_HEIGHT * random.uniform(1, 1.25)))
            area, covered = paste(trial, occluder, left + random.integers(-45, 46), top + random.integers(-5, 50))
        if not cover[1] or cover[0] <= (silhouette[area] & covered).sum() / silhouette.sum() <= cover[1]:
            return trial, box_around(sprite, left, top)


def describe_cells(describer, cells):
    """Runs the cells eight to a frame."""
    rows = defaultdict(list)
    for start in range(0, len(cells), 8):
        frame, boxes = np.zeros((2 * CELL[1], 4 * CELL[0], 3), np.uint8), []
        for place, (cell, box) in enumerate(cells[start : start + 8]):
            left, top = place % 4 * CELL[0], place // 4 * CELL[1]
            frame[top : top + CELL[1], left : left + CELL[0]] = cell
            boxes.append(box + np.tile((left, top), 2))
        for name, described in describer.describe(frame, boxes).items():
            rows[name].append(described)
    return {name: np.vstack(parts) for name, parts in rows.items()}


def rank_one(queries, gallery):
    """How often a query's nearest among 50 identities is its own."""
    random, similarities, hits = np.random.default_rng(0), queries @ gallery.T, []
    for _ in range(EPISODES):
        chosen = random.choice(len(gallery), GALLERY_SIZE, replace=False)
        hits.append(similarities[np.ix_(chosen, chosen)].argmax(axis=1) == np.arange(GALLERY_SIZE))
    return 100 * np.mean(hits)


def report_identities(describer, data, limit):
    random, views = np.random.default_rng(0), defaultdict(list)
    for path in sorted((data / "cutouts/market_query").glob("*.png")):
        views[path.stem[:4]].append(path)
    # The query set has one view a camera, so each pair is across cameras.
    pairs = [random.choice(paths, 2, replace=False) for paths in views.values() if len(paths) > 1][:limit]
    backgrounds = [photo.path for photo in read_photos(data / "voc2007_test", ["person"], data) if not photo.labels]

    def described(view, cover):
        others = ([pair[view] for pair in pairs if pair is not own] for own in pairs)
        cells = [
            compose(pair[view], rest, cover, random.choice(backgrounds), random)
            for pair, rest in zip(pairs, others, strict=True)
        ]
        return describe_cells(describer, cells)

    gallery = described(0, COVERS["none"])
    print(f"Rank-1 among {GALLERY_SIZE} of {len(pairs)} identities\n\n| Cover | {' | '.join(RULES)} | Visible share |")
    for name, cover in COVERS.items():
        queries = described(1, cover)
        ranks = " | ".join(f"{rank_one(queries[rule][:, 1:], gallery[rule][:, 1:]):.1f}" for rule in RULES)
        print(f"| {name} | {ranks} | {queries['our rule'][:, 0].mean():.2f} |")


def report_visibility(describer, sequence, every=10):
    truth = np.loadtxt(sequence / "gt/gt.txt", delimiter=",")
    truth = truth[(truth[:, 6] == 1) & (truth[:, 7] == 1)]
    video, labelled, shares = cv2.VideoCapture(str(sequence / "video.mp4")), [], defaultdict(list)
    for number in count(1):
        if not video.grab():
            break
        rows = truth[truth[:, 0] == number]
        if number % every == 0 and len(rows):
            frame = place_for(describer.manifest, video.retrieve()[1])
            boxes = frame.to_input(np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]))
            labelled += rows[:, 8].tolist()
            for name, described in describer.describe(frame.pixels, boxes).items():
                shares[name] += described[:, 0].tolist()
    print(f"\nCorrelation of the visible share with {len(labelled)} labelled visibilities")
    for name in ("paper's band", "our rule"):
        print(f"{name}: r = {np.corrcoef(labelled, shares[name])[0, 1]:.2f}")
    covers, ours = 1 - np.array(labelled), np.array(shares["our rule"])
    for least, most in pairwise((0, 0.1, 0.3, 0.6, 0.8, 1)):
        share = ours[(least <= covers) & (covers <= most)].mean()
        print(f"labelled cover {least:.0%} to {most:.0%}: our visible share is {share:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sequence", type=Path)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--identities", type=int, default=750)
    arguments = parser.parse_args()
    model = Describer(arguments.model)
    report_identities(model, arguments.data, arguments.identities)
    report_visibility(model, arguments.sequence)
