"""Fits a model's `score_weights`, and shows how far apart its right and wrong boxes score. Needs the train extra.

    python -m benchmarks.psmot.score_weights FOLDER [--model psmot-balance] [--photos 600]

FOLDER is a fully labelled folder that the model was not trained on. The fit is a logistic regression of whether a box
that survives NMS has an IoU of 0.5 with a label of its class.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize

from benchmarks.psmot.photos import labelled_photos, match_classes
from motserve_engines import load_detector
from motserve_engines.manifest import ScoreWeights
from motserve_engines.psmot.scores import evidence, final_score


def collect(detector, folder, limit):
    """A row for each box of a class that the folder labels: its evidence, its score, and whether it is right."""
    evidence_by_score, rows, labelled = {}, [], set()

    def recording(anchors, predictions, weights):
        scores = final_score(anchors, predictions, weights)
        evidence_by_score.update(zip(scores, evidence(anchors, predictions), strict=True))
        return scores

    with patch("motserve_engines.psmot.detector.final_score", recording):
        for labels, found in labelled_photos(detector, folder, limit):
            labelled |= {label.class_id for label in labels}
            for class_id in set(found.class_ids):
                pairs = zip(*match_classes(labels, found, [class_id]), strict=True)
                rows += [(class_id, *evidence_by_score[score], score, outcome) for score, outcome in pairs]
    table = np.array([row[1:] for row in rows if row[0] in labelled])
    return table[~np.isnan(table[:, -1])]


def fit(logits, right):
    inputs, signs = np.column_stack([logits, np.ones(len(logits))]), 1 - 2 * right
    weights = minimize(lambda trial: np.logaddexp(0, signs * (inputs @ trial)).mean(), np.zeros(inputs.shape[1])).x
    return ScoreWeights(**dict(zip(ScoreWeights.model_fields, weights.round(2), strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--photos", type=int, default=600)
    arguments = parser.parse_args()
    with load_detector(arguments.model, "cpu", workers=1) as model:
        boxes = collect(model, arguments.folder, arguments.photos)
    print(f"fitted on {len(boxes)} boxes: {fit(boxes[:, :3], boxes[:, -1])}")
    for least in np.arange(0, 1, 0.1):
        band = boxes[(least <= boxes[:, 3]) & (boxes[:, 3] < least + 0.1), -1]
        print(f"scores from {least:.1f}: {band.sum():.0f} of {len(band)} boxes are right")
