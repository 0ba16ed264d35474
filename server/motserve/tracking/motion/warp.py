"""Moves the tracks with the picture: by the camera's measured motion, or a change of resolution."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motserve.tracking.compiler import compiled
from motserve.tracking.errors import InputError
from motserve.tracking.state.columns import Rows, Vector
from motserve.tracking.state.records import AXES, MAX_COORDINATE, MAX_STATE, MIN_SIDE, Track, as_box, centre_of, clamp

MAX_ZOOM = 100.0


def check_camera_motion(camera_motion: ArrayLike) -> NDArray[np.float64]:
    """Return the affine map as an array, or raise InputError."""
    affine = np.array(camera_motion, np.float64, order="C")
    if affine.shape != (2, 3):
        raise InputError(f"camera_motion must be a 2×3 affine map, got shape {affine.shape}")
    if not (np.abs(affine) <= (MAX_ZOOM, MAX_ZOOM, MAX_COORDINATE)).all():
        raise InputError(f"camera_motion must be finite, and zoom by at most {MAX_ZOOM:g}, got {affine.tolist()}")
    return affine


def check_frame_size(frame_size: tuple[float, float]) -> tuple[float, float]:
    """Return (width, height) as floats, or raise InputError."""
    if len(frame_size) != 2 or not (1 <= frame_size[0] <= MAX_COORDINATE and 1 <= frame_size[1] <= MAX_COORDINATE):
        raise InputError(f"frame_size must be (width, height), each from 1 to {MAX_COORDINATE:g}, got {frame_size}")
    return float(frame_size[0]), float(frame_size[1])


@compiled
def _warp_box(box: Vector, affine: np.ndarray, zoom: tuple[float, float]) -> None:
    x, y = centre_of(as_box(box))
    for axis in range(2):
        centre = clamp(affine[axis, 0] * x + affine[axis, 1] * y + affine[axis, 2], -MAX_STATE / 2, MAX_STATE / 2)
        half = clamp((box[axis + 2] - box[axis]) / 2 * zoom[axis], 0.0, MAX_STATE / 2)
        box[axis], box[axis + 2] = centre - half, centre + half


@compiled
def warp(tracks: Rows[Track], affine: np.ndarray) -> None:
    """Carry every track through a 2×3 affine map. Boxes stay upright, so a roll moves them but keeps their size."""
    zoom = (math.hypot(affine[0, 0], affine[1, 0]), math.hypot(affine[0, 1], affine[1, 1]))
    for track in tracks:
        x, y, across, down = track.position[0], track.position[1], track.velocity[0], track.velocity[1]
        for axis in range(2):
            track.position[axis] = affine[axis, 0] * x + affine[axis, 1] * y + affine[axis, 2]
            track.velocity[axis] = affine[axis, 0] * across + affine[axis, 1] * down
            track.position[axis + 2] = max(track.position[axis + 2] * zoom[axis], MIN_SIDE)
            track.velocity[axis + 2] *= zoom[axis]
        _warp_box(track.last_edges, affine, zoom)
        _warp_box(track.rest_box, affine, zoom)
        _warp_box(track.first_box, affine, zoom)
        for axis in range(AXES):
            track.position_variance[axis] *= zoom[axis % 2] ** 2
            track.covariance[axis] *= zoom[axis % 2] ** 2
            track.velocity_variance[axis] *= zoom[axis % 2] ** 2
