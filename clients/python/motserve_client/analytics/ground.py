"""Speeds, from points of the picture whose places on flat ground are known."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from motserve_client.analytics.shapes import check_points
from motserve_client.analytics.sightings import Point

Fix = tuple[float, float, float]
"""A time, and an object's place in the picture then."""

#: An event's speed is that of the path within this time of it, before and after.
SPEED_SECONDS = 2.0
#: A path with fewer detections, or one that is shorter in time or in the picture, tells more of jitter than of speed.
MIN_FIXES = 3
MIN_PATH_SECONDS = 0.4
MIN_PATH_SHARE = 0.02
#: Three points lie on one line if their triangle is thinner than this share of its longest side.
MIN_THICKNESS = 0.001
#: How far a point may be from where the others put it, as a share of the ground's extent.
MAX_MISFIT = 0.05
KMH_PER_METRE_PER_SECOND = 3.6


@dataclass(frozen=True)
class Ground:
    """Four or more points of the picture, and where each is on the ground. Raises ValueError if they cannot be so."""

    points: Sequence[Point]
    metres: Sequence[Point]

    def __post_init__(self) -> None:
        check_points(self.points)
        if len(self.points) < 4 or np.shape(self.metres) != np.shape(self.points):
            raise ValueError("the ground needs at least 4 points, and an [x, y] in metres for each")
        metres = np.array(self.metres, float)
        if not (np.isfinite(metres).all() and _has_quadrilateral(np.array(self.points), metres)):
            raise ValueError("the ground needs 4 points of which no 3 lie on one line, in the picture and in metres")
        misfits = np.linalg.norm(self._to_metres(np.array(self.points)) - metres, axis=1)
        if not (misfits <= MAX_MISFIT * np.ptp(metres, axis=0).max()).all():
            raise ValueError("no flat ground fits these points: list the metres in the same order as the points")

    def speed_kmh(self, trail: Sequence[Fix], time: float) -> float | None:
        """The median velocity between any two fixes (Theil and Sen's), which a few stray boxes do not move."""
        fixes = np.array([fix for fix in trail if abs(fix[0] - time) <= SPEED_SECONDS]).reshape(-1, 3)
        metres = self._to_metres(fixes[:, 1:])
        is_on_ground = np.isfinite(metres).all(axis=1)
        fixes, metres = fixes[is_on_ground], metres[is_on_ground]
        if len(fixes) < MIN_FIXES:
            return None
        seconds, *shares = np.ptp(fixes, axis=0)
        if seconds < MIN_PATH_SECONDS or max(shares) < MIN_PATH_SHARE:
            return None
        first, second = np.triu_indices(len(fixes), 1)
        velocities = (metres[second] - metres[first]) / (fixes[second, :1] - fixes[first, :1])
        return round(KMH_PER_METRE_PER_SECOND * float(np.linalg.norm(np.median(velocities, axis=0))), 1)

    @cached_property
    def _homography(self) -> NDArray[np.float64]:
        """To metres from the first point, since a surveyor's coordinates are too large for OpenCV's precision."""
        points, metres = np.array(self.points, float), np.array(self.metres, float)
        matrix = cv2.findHomography(points, metres - metres[0])[0]
        return np.zeros((3, 3)) if matrix is None else matrix * np.sign(matrix[2] @ [*points[0], 1])

    def _to_metres(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """NaN for a point above the horizon."""
        projected = np.column_stack([points, np.ones(len(points))]) @ self._homography.T
        return projected[:, :2] / np.where(projected[:, 2:] > 0, projected[:, 2:], np.nan) + self.metres[0]


def _has_quadrilateral(points: NDArray[np.float64], metres: NDArray[np.float64]) -> bool:
    triples = itertools.combinations(range(len(points)), 3)
    triangles = {three for three in triples if _is_triangle(points[list(three)]) and _is_triangle(metres[list(three)])}
    fours = itertools.combinations(range(len(points)), 4)
    return any(triangles.issuperset(itertools.combinations(four, 3)) for four in fours)


def _is_triangle(corners: NDArray[np.float64]) -> bool:
    sides = corners - np.roll(corners, 1, axis=0)
    return bool(abs(np.linalg.det(sides[:2])) > MIN_THICKNESS * (sides**2).sum(axis=1).max())
