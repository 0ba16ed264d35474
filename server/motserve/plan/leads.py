"""Places that may hold an object which has no track: where one was just lost, or was detected too faintly to start one.

A dim or small object that hardly moves is found, and found again, only by close looks at these.
"""

import numpy as np

from motserve.plan.memory import LEAD_LOOKS, MAX_LEADS, Lead
from motserve_engines.placement import Region
from motserve_kernels.boxes import iou_matrix

#: Boxes that overlap by more than this are taken to be of one object.
SAME_OVERLAP = 0.2


def boxes_of(leads: tuple[Lead, ...]) -> np.ndarray:
    """N×4, each at least a pixel wide and high, whatever a checkpoint said."""
    boxes = np.array([box for box, _ in leads], np.float64).reshape(-1, 4)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1)
    return boxes


def looked_at(leads: tuple[Lead, ...], region: Region | None) -> tuple[Lead, ...]:
    """After a close look. Those that it showed have one look less to come, and go last."""
    left, top, right, bottom = region or (-np.inf, -np.inf, np.inf, np.inf)
    others, shown = [], []
    for box, looks in leads:
        if not (left <= (box[0] + box[2]) / 2 <= right and top <= (box[1] + box[3]) / 2 <= bottom):
            others.append((box, looks))
        elif looks > 1:
            shown.append((box, looks - 1))
    return (*others, *shown)


def renewed(leads: tuple[Lead, ...], sightings: np.ndarray, tracked: np.ndarray) -> tuple[Lead, ...]:
    """With these boxes in front, and without any that a track or an earlier one stands for."""
    if not len(sightings) + len(leads):
        return leads
    boxes, looks = np.concatenate([sightings, boxes_of(leads)]), [LEAD_LOOKS] * len(sightings) + [n for _, n in leads]
    rows = np.flatnonzero(~(iou_matrix(boxes, tracked) > SAME_OVERLAP).any(axis=1))
    rows = rows[~np.tril(iou_matrix(boxes[rows], boxes[rows]) > SAME_OVERLAP, -1).any(axis=1)][:MAX_LEADS]
    return tuple((tuple(np.rint(boxes[row]).astype(int).tolist()), looks[row]) for row in rows)
