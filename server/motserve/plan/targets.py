"""What a frame has that is worth a look: the tracks that are not at rest, and movement that no track explains."""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from motserve.plan.leads import boxes_of
from motserve.plan.looks import CHEAP_SHARE, ENLARGED_SHARE, GOOD_SIDE, LEAST_SIDE, SURE_SIDE, Inputs, Look
from motserve.plan.memory import Rate
from motserve.plan.movement import RECENT_SECONDS, Mask, Movement
from motserve.tracking import Survey
from motserve_engines.manifest import Size

#: A track is at rest if it is slower than this many sides a second, and its cells have not changed for this long.
REST_SPEED = 0.15
REST_SECONDS = 1.0
#: A track explains the movement within this many sides of its box, such as of its limbs and its shadow.
EXPLAINED_MARGIN = 0.2
#: A look leaves this many sides around a track, and around movement, which may be of only a part of its object.
TRACK_MARGIN = 0.5
MOVEMENT_MARGIN = 0.75
#: Movement in up to this many cells may be of an object that the whole frame shows too small.
SMALL_CELLS = 6
#: What moves has a side of about this share of its cells', which it fills only in part.
FILLED_SHARE = 0.6

_OUTWARD = np.array([-1, -1, 1, 1])


def sides_of(boxes: np.ndarray) -> np.ndarray:
    """The square root of each box's area."""
    return np.sqrt((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))


def are_slow(survey: Survey) -> Mask:
    """Which tracks hardly move."""
    return np.hypot(*survey.velocities.T) < REST_SPEED * sides_of(survey.boxes)


def at_rest(survey: Survey, movement: Movement, source_size: Size) -> Mask:
    """Which tracks need neither optical flow nor a look of their own."""
    in_doubt = survey.missed | survey.awaited
    return are_slow(survey) & ~(in_doubt | movement.has_changed(survey.boxes, source_size, REST_SECONDS))


def swept(survey: Survey, seconds: float, margin: float) -> np.ndarray:
    """Boxes that hold the tracks now and so many seconds on, with so many sides to spare."""
    travel = survey.velocities * seconds
    reach = np.concatenate([np.minimum(travel, 0), np.maximum(travel, 0)], axis=1)
    return survey.boxes + reach + margin * sides_of(survey.boxes)[:, None] * _OUTWARD


class Choice(NamedTuple):
    """A look, and the cells whose movement it is to explain."""

    look: Look
    examined: Mask


class _Blobs(NamedTuple):
    """Patches of unexplained movement. Patch `row` has the label `row + 1`."""

    labels: np.ndarray
    boxes: np.ndarray
    sides: np.ndarray
    is_small: Mask


class Targets:
    """One frame's. Each part is worked out when it is first asked for, since most frames need none."""

    def __init__(self, inputs: Inputs, survey: Survey, standing: Mask, movement: Movement, seconds: float) -> None:
        self._inputs, self._survey, self._movement, self._seconds = inputs, survey, movement, seconds
        self._standing, self._active = standing, np.flatnonzero(~standing)

    @property
    def has_tracks(self) -> bool:
        """Whether any track is not at rest."""
        return len(self._active) > 0

    @property
    def has_movement(self) -> bool:
        """Whether something that no track explains moves, and is large enough for the usual look."""
        return not self._blobs.is_small.all()

    def whole(self) -> Choice:
        """The whole frame."""
        return Choice(self._inputs.whole(self._largest_side), self._examined(~self._blobs.is_small))

    def usual(self, turn: int) -> Choice:
        """The tracks and the movement, but for what is too small to be shown with the rest.

        It pays for no more than the whole frame's scale, unless that would show a track too small.
        """
        inputs, survey, blobs, (rows, share) = self._inputs, self._survey, self._blobs, self._served(turn)
        # A track that was missed may have been shown too small. One of an unwanted class need only be held in view.
        track_scales = np.maximum(GOOD_SIDE / self._sides, inputs.whole_scale * survey.missed) * survey.wanted
        track_scales, is_large = np.maximum(track_scales, LEAST_SIDE / self._sides)[rows], ~blobs.is_small
        # The largest thing that moves sets the scale for movement, since the lesser may be its parts or its shadow.
        sides = np.concatenate([self._sides[rows], blobs.sides[is_large]])
        wanted = max(track_scales.max(initial=0), GOOD_SIDE / sides.max())
        needed = min(wanted, inputs.whole_scale) if self._is_large[rows].all() else SURE_SIDE / self._sides[rows].min()
        boxes = np.concatenate([self._boxes[rows], blobs.boxes[is_large]])
        return Choice(inputs.cover(boxes, needed, wanted, self._largest_side, share), self._examined(is_large))

    def close(self, rate: Rate) -> Choice | None:
        """A cheap look at some of what the usual one leaves out, if anything. Tracks, leads and movement take turns.

        After the whole frame, it may also be at tracks at rest, which that shows too small to end.
        """
        checks_rest = rate.since_whole_seconds < rate.since_close_seconds
        is_left = ~self._standing | (checks_rest & (self._sides * self._inputs.whole_scale < SURE_SIDE))
        is_left[self._served(rate.turn)[0]] = False
        blobs, rows, leads = self._blobs, np.flatnonzero(is_left & self._survey.wanted), boxes_of(rate.leads)
        small, first_blob, firsts = np.flatnonzero(blobs.is_small), len(rows) + len(leads), []
        kinds = sum(len(kind) > 0 for kind in (rows, leads, small))
        if len(rows):
            firsts.append(rate.close_turn // kinds % len(rows))
        if len(leads):
            firsts.append(len(rows))
        if len(small):  # Where the picture has changed least for nothing, a change is most likely an object.
            tolerances = np.bincount(blobs.labels.ravel(), self._movement.tolerances.ravel() + 1.0)[small + 1]
            firsts.append(first_blob + int(np.argmin(tolerances / blobs.sides[small] ** 3)))
        if not firsts:
            return None
        lead_sides = sides_of(leads)
        boxes = np.concatenate([self._boxes[rows], leads + lead_sides[:, None] * _OUTWARD, blobs.boxes[small]])
        sides = np.concatenate([self._sides[rows], lead_sides, blobs.sides[small]])
        chosen = self._inputs.nearest(boxes, sides, firsts[rate.close_turn % kinds], CHEAP_SHARE)
        side = sides[chosen].min()
        look = self._inputs.cover(boxes[chosen], SURE_SIDE / side, GOOD_SIDE / side, 0.0, CHEAP_SHARE)
        return Choice(look, np.isin(blobs.labels, small[chosen[chosen >= first_blob] - first_blob] + 1))

    def _served(self, turn: int) -> tuple[np.ndarray, float]:
        """The tracks for the usual look, and the share of the detector's largest input that it may have.

        They are all that are not at rest, if an enlarged look can show them. Otherwise they are the larger ones.
        """
        rows, is_large = self._active, self._is_large[self._active]
        if is_large.all():
            return rows, 1.0
        share = ENLARGED_SHARE if is_large.any() else 1.0
        together = self._inputs.nearest(self._boxes[rows], self._sides[rows], turn % len(rows), share)
        return (rows[is_large], 1.0) if len(together) < len(rows) and is_large.any() else (rows[together], share)

    def _examined(self, chosen: Mask) -> Mask:
        """The cells of these patches, and those that have changed on tracks, which may not have moved either."""
        return self._movement.recent & np.append(True, chosen)[self._blobs.labels]

    @cached_property
    def _sides(self) -> np.ndarray:
        return sides_of(self._survey.boxes)

    @cached_property
    def _is_large(self) -> Mask:
        return np.asarray(self._sides * self._inputs.whole_scale >= LEAST_SIDE)

    @property
    def _largest_side(self) -> float:
        return float(self._sides[self._survey.wanted].max(initial=0))

    @cached_property
    def _boxes(self) -> np.ndarray:
        return swept(self._survey, self._seconds, TRACK_MARGIN)

    @cached_property
    def _blobs(self) -> _Blobs:
        movement, source_size = self._movement, self._inputs.source_size
        if (moving := movement.recent).any():
            moving &= ~movement.under(swept(self._survey, -RECENT_SECONDS, EXPLAINED_MARGIN), source_size)
        if not moving.any():
            return _Blobs(np.zeros(moving.shape, np.int32), np.empty((0, 4)), np.empty(0), np.empty(0, np.bool_))
        _, labels, stats, _ = cv2.connectedComponentsWithStats(moving.view(np.uint8))
        cell, corners, extents, cells = movement.cell_size(source_size), stats[1:, :2], stats[1:, 2:4], stats[1:, 4]
        sides = np.sqrt(cells * cell.prod())
        boxes = np.concatenate([corners * cell, (corners + extents) * cell], axis=1)
        return _Blobs(
            labels, boxes + MOVEMENT_MARGIN * sides[:, None] * _OUTWARD, FILLED_SHARE * sides, cells <= SMALL_CELLS
        )
