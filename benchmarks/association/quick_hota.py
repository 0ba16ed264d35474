"""HOTA in a few milliseconds, for the fit alone. Every published figure comes from TrackEval.

It follows TrackEval's steps, but matches each frame's boxes greedily where TrackEval solves an assignment.
"""

import numpy as np

from motserve_kernels.boxes import iou
from motserve_kernels.compiling import compiled

THRESHOLDS = np.arange(0.05, 0.99, 0.05)
DISTRACTORS = (2, 7, 8, 12)
COUNTED, DISTRACTOR, IGNORED = 0, 1, 2


def prepare_truth(truth: np.ndarray) -> np.ndarray:
    """Turn MOTChallenge rows into rows of frame (from 0), left, top, right, bottom, dense ID and role, by frame."""
    truth = truth[np.argsort(truth[:, 0], kind="stable")]
    counted = (truth[:, 6] != 0) & (truth[:, 7] == 1)
    roles = np.where(np.isin(truth[:, 7], DISTRACTORS), DISTRACTOR, np.where(counted, COUNTED, IGNORED))
    ids = np.unique(truth[:, 1], return_inverse=True)[1]
    return np.column_stack([truth[:, 0] - 1, truth[:, 2:4], truth[:, 2:4] + truth[:, 4:6], ids, roles])


@compiled
def _overlaps(truth: np.ndarray, result: np.ndarray) -> np.ndarray:
    """Return a row (truth's row, result's row, IoU) for each two boxes of one frame that touch."""
    found, first = [], 0
    for row in range(len(truth)):
        while first < len(result) and result[first, 0] < truth[row, 0]:
            first += 1
        box, other = (truth[row, 1], truth[row, 2], truth[row, 3], truth[row, 4]), first
        while other < len(result) and result[other, 0] == truth[row, 0]:
            overlap = iou(box, (result[other, 1], result[other, 2], result[other, 3], result[other, 4]))
            if overlap > 0:
                found.append((float(row), float(other), overlap))
            other += 1
    table = np.empty((len(found), 3))
    for index, each in enumerate(found):
        table[index, 0], table[index, 1], table[index, 2] = each
    return table


@compiled
def _greedy(rows: np.ndarray, columns: np.ndarray, order: np.ndarray, size: int) -> np.ndarray:
    """Return which pairs are matched when each is taken, in the given order, if both of its boxes are free."""
    taken, matched = np.zeros((2, size), np.bool_), np.zeros(len(rows), np.bool_)
    for index in order:
        if not (taken[0, rows[index]] or taken[1, columns[index]]):
            matched[index] = taken[0, rows[index]] = taken[1, columns[index]] = True
    return matched


def counts(truth: np.ndarray, result: np.ndarray) -> np.ndarray:
    """Return, at each threshold, the sum of the true positives' association scores, and TP + FP + FN.

    `truth` is from `prepare_truth`, and `result` has its first six columns.
    """
    table, size = _overlaps(truth, result), max(len(truth), len(result))
    rows, columns, overlaps = table[:, 0].astype(int), table[:, 1].astype(int), table[:, 2]
    (close,) = np.nonzero(overlaps >= 0.5)
    matched = _greedy(rows, columns, close[np.argsort(-overlaps[close])], size)
    kept, counted = np.ones(len(result), bool), truth[:, 6] == COUNTED
    kept[columns[matched & (truth[rows, 6] == DISTRACTOR)]] = False
    valid = kept[columns] & counted[rows]
    rows, columns, overlaps = rows[valid], columns[valid], overlaps[valid]

    objects, tracks = truth[:, 5].astype(int), result[:, 5].astype(int)
    lengths = np.add.outer(np.bincount(objects, counted), np.bincount(tracks, kept, 1))
    links = objects[rows] * lengths.shape[1] + tracks[columns]
    links, inverse = np.unique(links, return_inverse=True)
    lengths = lengths.ravel()[links]
    shares = overlaps / (np.bincount(rows, overlaps)[rows] + np.bincount(columns, overlaps)[columns] - overlaps)
    together = np.bincount(inverse, shares)
    matched = _greedy(rows, columns, np.argsort(-(together / (lengths - together))[inverse] * overlaps), size)
    inverse, overlaps = inverse[matched], overlaps[matched]
    hits = np.array([np.bincount(inverse[overlaps >= least], minlength=len(links)) for least in THRESHOLDS])
    return np.array([(hits**2 / (lengths - hits)).sum(axis=1), counted.sum() + kept.sum() - hits.sum(axis=1)])


def hota(summed_counts: np.ndarray) -> np.ndarray:
    """Return the HOTA of the sequences whose `counts` were summed. Leading dimensions are kept."""
    return 100 * np.sqrt(summed_counts[..., 0, :] / summed_counts[..., 1, :]).mean(axis=-1)
