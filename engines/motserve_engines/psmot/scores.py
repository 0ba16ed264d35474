"""A detection's score, from what the two stages say of it."""

import numpy as np

from motserve_engines.manifest import ScoreWeights

LEAST_PROBABILITY = 1e-3


def evidence(anchor_probabilities: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """For each RoI, the logits that `ScoreWeights` weighs: (R, 3)."""
    columns = anchor_probabilities, predictions["masked_probability"], predictions["mean_probability"]
    chances = np.column_stack(columns).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return np.log(chances / (1 - chances))


def final_score(anchor_probabilities: np.ndarray, predictions: np.ndarray, weights: ScoreWeights | None) -> np.ndarray:
    """A focal loss draws the anchors' probabilities toward a half, and the weights spread them out again."""
    if weights is None:
        return np.sqrt(anchor_probabilities * predictions["masked_probability"])
    slopes = np.array([weights.anchor, weights.masked, weights.mean], np.float32)
    return (1 + np.tanh((evidence(anchor_probabilities, predictions) @ slopes + weights.bias) / 2)) / 2
