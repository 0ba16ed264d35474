"""The motion filter: for each axis a Kalman filter on position and velocity, stepped in seconds.

Velocity is an Ornstein-Uhlenbeck process: it is pushed about at random and fades, so a lost dancer is sought near
where she was and a lost walker further along his way. The axes are independent, which makes a track's covariance
twelve numbers and a step a few multiplications.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import AXES, MIN_SIDE, Detection, Stream, Track

#: Starting values, for the centre and for the size. `noise` scales them to fit the stream.
CENTRE_ERROR = 0.017  # sizes: a confident detection's error
SIZE_ERROR = 0.028
CENTRE_ACCELERATION = 0.33  # sizes a second: how far velocity wanders in one second
SIZE_ACCELERATION = 0.07
CENTRE_SPEED = 3.0  # sizes a second: the spread of velocities in the long run
SIZE_SPEED = 0.09
CENTRE_RANDOM_WALK = 0.11  # sizes in one second: movement that velocity does not explain
SIZE_RANDOM_WALK = 0.085
#: A new track's speed is unknown to within this many sizes a second, plus the stream's usual speed.
BIRTH_SPEED = 1.2
VERTICAL_SHARE = 0.2  # things move less up and down the picture than across it
VERTICAL_RANDOM_WALK = 0.8  # and wander a little less
MIN_FADING = 0.01  # a second; keeps the closed forms below well conditioned


@compiled
def size_along(record: Track | Detection, axis: int) -> float:
    """Return the pixels that one size spans along an axis: the box's width or its height."""
    return record.position[2 + axis % 2]


@compiled
def _movement_share(axis: int) -> float:
    return VERTICAL_SHARE if axis == 1 else 1.0


@compiled
def measurement_variance(track: Track, stream: Stream, axis: int) -> float:
    """Return the variance of a confident detection of this track, in pixels squared."""
    measurement_noise = (CENTRE_ERROR if axis < 2 else SIZE_ERROR) * size_along(track, axis)
    return measurement_noise**2 * stream.measurement_noise[axis]


@compiled
def transition(stream: Stream, axis: int, seconds: float) -> tuple[float, float, float, float, float]:
    """Return F's right column, then Q's position, cross and velocity terms in sizes squared, for a step."""
    share = _movement_share(axis)
    push = ((CENTRE_ACCELERATION if axis < 2 else SIZE_ACCELERATION) * share) ** 2 * stream.process_noise[axis]
    speed = (CENTRE_SPEED if axis < 2 else SIZE_SPEED) * share
    random_walk = (CENTRE_RANDOM_WALK if axis < 2 else SIZE_RANDOM_WALK) * (VERTICAL_RANDOM_WALK if axis % 2 else 1.0)
    fading = max(push / (2 * speed**2), MIN_FADING)
    travel = -math.expm1(-fading * seconds) / fading
    half_travel = -math.expm1(-2 * fading * seconds) / (2 * fading)
    position_noise = (
        push * max(seconds - 2 * travel + half_travel, 0.0) / fading**2
        + random_walk**2 * stream.process_noise[axis] * seconds
    )
    return travel, 1 - fading * travel, position_noise, push * travel**2 / 2, push * half_travel


@compiled
def predict(tracks: Rows[Track], stream: Stream, seconds: float) -> None:
    """Move every track forward in time."""
    for axis in range(AXES):
        travel, kept, position_noise, cross_noise, velocity_noise = transition(stream, axis, seconds)
        for track in tracks:
            area = size_along(track, axis) ** 2
            covariance, velocity_variance = track.covariance[axis], track.velocity_variance[axis]
            moved = track.position[axis] + travel * track.velocity[axis]
            # A fast-shrinking box may halve in a step, but never turn inside out.
            track.position[axis] = moved if axis < 2 else max(moved, track.position[axis] / 2, MIN_SIDE)
            track.velocity[axis] *= kept
            carried = track.position_variance[axis] + travel * (2 * covariance + travel * velocity_variance)
            track.position_variance[axis] = max(carried, 0.0) + position_noise * area
            track.covariance[axis] = kept * (covariance + travel * velocity_variance) + cross_noise * area
            track.velocity_variance[axis] = kept**2 * velocity_variance + velocity_noise * area


@compiled
def start(track: Track, detection: Detection, stream: Stream) -> None:
    """Put a new track's filter on its detection, at rest but unsure of that."""
    for axis in range(AXES):
        track.position[axis] = detection.position[axis]
    for axis in range(AXES):
        speed = (
            BIRTH_SPEED * _movement_share(axis) + math.sqrt(stream.mean_square_speed[axis]) if axis < 2 else SIZE_SPEED
        )
        track.velocity[axis] = track.covariance[axis] = track.normalised_innovation[axis] = 0.0
        track.position_variance[axis] = measurement_variance(track, stream, axis) * detection.noise_factor
        track.velocity_variance[axis] = (speed * size_along(track, axis)) ** 2


@compiled
def correct(track: Track, axis: int, measured: float, variance: float) -> None:
    """Correct one axis of a track by a measurement of the given variance."""
    spread = track.position_variance[axis] + variance
    innovation = measured - track.position[axis]
    covariance = track.covariance[axis]
    track.position[axis] += track.position_variance[axis] / spread * innovation
    track.velocity[axis] += covariance / spread * innovation
    track.velocity_variance[axis] = max(track.velocity_variance[axis] - covariance**2 / spread, 0.0)
    track.covariance[axis] *= variance / spread
    track.position_variance[axis] *= variance / spread
