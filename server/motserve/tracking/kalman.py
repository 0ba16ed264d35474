"""The motion filter: for each axis a Kalman filter on position and velocity, stepped in seconds.

Velocity is an Ornstein-Uhlenbeck process: it is pushed about at random and fades, so a lost dancer is sought near
where she was and a lost walker further along his way. The axes are independent, which makes a track's covariance
twelve numbers and a step a few multiplications.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.detections import MIN_SIDE
from motserve.tracking.table import AXES, Record, Records

#: Starting values, for the centre and for the size. `noise` fits jitter, agility and wander to the stream.
CENTRE_JITTER = 0.017  # sizes: a sure detection's error
SIZE_JITTER = 0.028
CENTRE_AGILITY = 0.33  # sizes a second: how far velocity wanders in one second
SIZE_AGILITY = 0.07
CENTRE_SPEED = 3.0  # sizes a second: the spread of velocities in the long run
SIZE_SPEED = 0.09
CENTRE_WANDER = 0.11  # sizes in one second: movement that velocity does not explain
SIZE_WANDER = 0.085
#: A newcomer's speed is unknown to within this many sizes a second, plus the stream's usual speed.
BIRTH_SPEED = 1.2
VERTICAL_SHARE = 0.2  # things move less up and down the picture than across it
VERTICAL_WANDER = 0.8  # and wander a little less
MIN_FADING = 0.01  # a second; keeps the closed forms below well conditioned


@compiled
def size_along(record: Record, axis: int) -> float:
    """Return the pixels that one size spans along an axis: the box's width or its height."""
    return record.position[2 + axis % 2]


@compiled
def _movement_share(axis: int) -> float:
    return VERTICAL_SHARE if axis == 1 else 1.0


@compiled
def measurement_variance(track: Record, stream: Record, axis: int) -> float:
    """Return the variance of a sure detection of this track, in pixels squared."""
    jitter = (CENTRE_JITTER if axis < 2 else SIZE_JITTER) * size_along(track, axis)
    return jitter**2 * stream.jitter[axis]


@compiled
def transition(stream: Record, axis: int, seconds: float) -> tuple[float, float, float, float, float]:
    """Return F's right column, then Q's position, cross and velocity terms in sizes squared, for a step."""
    share = _movement_share(axis)
    push = ((CENTRE_AGILITY if axis < 2 else SIZE_AGILITY) * share) ** 2 * stream.agility[axis]
    speed = (CENTRE_SPEED if axis < 2 else SIZE_SPEED) * share
    wander = (CENTRE_WANDER if axis < 2 else SIZE_WANDER) * (VERTICAL_WANDER if axis % 2 else 1.0)
    fading = max(push / (2 * speed**2), MIN_FADING)
    travel = -math.expm1(-fading * seconds) / fading
    half_travel = -math.expm1(-2 * fading * seconds) / (2 * fading)
    position_noise = (
        push * max(seconds - 2 * travel + half_travel, 0.0) / fading**2 + wander**2 * stream.agility[axis] * seconds
    )
    return travel, 1 - fading * travel, position_noise, push * travel**2 / 2, push * half_travel


@compiled
def predict(tracks: Records, stream: Record, seconds: float) -> None:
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
def start(track: Record, detection: Record, stream: Record) -> None:
    """Put a new track's filter on its detection, at rest but unsure of that."""
    for axis in range(AXES):
        track.position[axis] = detection.position[axis]
    for axis in range(AXES):
        speed = BIRTH_SPEED * _movement_share(axis) + math.sqrt(stream.pace[axis]) if axis < 2 else SIZE_SPEED
        track.velocity[axis] = track.covariance[axis] = track.surprise[axis] = 0.0
        track.position_variance[axis] = measurement_variance(track, stream, axis) * detection.doubt
        track.velocity_variance[axis] = (speed * size_along(track, axis)) ** 2


@compiled
def correct(track: Record, axis: int, measured: float, variance: float) -> None:
    """Correct one axis of a track by a measurement of the given variance."""
    spread = track.position_variance[axis] + variance
    innovation = measured - track.position[axis]
    covariance = track.covariance[axis]
    track.position[axis] += track.position_variance[axis] / spread * innovation
    track.velocity[axis] += covariance / spread * innovation
    track.velocity_variance[axis] = max(track.velocity_variance[axis] - covariance**2 / spread, 0.0)
    track.covariance[axis] *= variance / spread
    track.position_variance[axis] *= variance / spread
