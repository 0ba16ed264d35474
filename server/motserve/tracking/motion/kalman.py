"""The motion filter: for each axis a Kalman filter on position and velocity, stepped in seconds.

Velocity is an Ornstein-Uhlenbeck process: it is pushed about at random and fades. The centre's hardly fades, but the
size's soon does, so a lost box travels on and stops growing. The axes are independent, which makes a track's
covariance twelve numbers and a step a few multiplications.
"""

import math

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.constants import Constants
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import AXES, MIN_SIDE, ClassModel, Detection, State, Track

MIN_FADING = 0.01  # a second, and the centre's own; keeps the closed forms below well conditioned
#: A side counts as at least this share of the other, since a sliver may be all that shows of an object.
MIN_ASPECT = 0.25


@compiled
def size_along(track: Track, axis: int) -> float:
    """Return the pixels that one size spans along an axis: the box's width or its height."""
    return max(track.position[2 + axis % 2], MIN_ASPECT * track.position[3 - axis % 2])


@compiled
def measurement_variance(track: Track, model: ClassModel, constants: Constants, axis: int) -> float:
    """Return the variance of a typical detection of this track, in pixels squared."""
    error = (constants.centre_error if axis < 2 else constants.size_error) * size_along(track, axis)
    return error**2 * model.measurement_noise[axis]


@compiled
def transition(
    model: ClassModel, constants: Constants, axis: int, seconds: float
) -> tuple[float, float, float, float, float]:
    """Return F's right column, then Q's position, cross and velocity terms in sizes squared, for a step."""
    share = constants.vertical_share if axis % 2 else 1.0
    acceleration = (constants.centre_acceleration if axis < 2 else constants.size_acceleration) * share
    push = acceleration**2 * model.process_noise[axis]
    fading = MIN_FADING if axis < 2 else max(push / (2 * constants.size_speed**2), MIN_FADING)
    travel = -math.expm1(-fading * seconds) / fading
    half_travel = -math.expm1(-2 * fading * seconds) / (2 * fading)
    position_noise = push * max(seconds - 2 * travel + half_travel, 0.0) / fading**2
    position_noise += constants.random_walk**2 * model.process_noise[axis] * seconds
    return travel, 1 - fading * travel, position_noise, push * travel**2 / 2, push * half_travel


@compiled
def predict(tracks: Rows[Track], models: Rows[ClassModel], constants: Constants, seconds: float) -> None:
    """Move every track forward in time, but for those that stand still or were lost at rest."""
    transitions = np.empty((len(models), 5))
    for axis in range(AXES):
        for row, model in enumerate(models):
            for place, term in enumerate(transition(model, constants, axis, seconds)):
                transitions[row, place] = term
        for track in tracks:
            if track.state == State.PARKED or track.standing:
                continue
            travel, kept, area = transitions[track.model, 0], transitions[track.model, 1], size_along(track, axis) ** 2
            area *= 1 + track.own_noise[axis]
            covariance, velocity_variance = track.covariance[axis], track.velocity_variance[axis]
            moved = track.position[axis] + travel * track.velocity[axis]
            # A fast-shrinking box may halve in a step, but never turn inside out.
            track.position[axis] = moved if axis < 2 else max(moved, track.position[axis] / 2, MIN_SIDE)
            track.velocity[axis] *= kept
            carried = track.position_variance[axis] + travel * (2 * covariance + travel * velocity_variance)
            track.position_variance[axis] = max(carried, 0.0) + transitions[track.model, 2] * area
            track.covariance[axis] = kept * (covariance + travel * velocity_variance)
            track.covariance[axis] += transitions[track.model, 3] * area
            track.velocity_variance[axis] = kept**2 * velocity_variance + transitions[track.model, 4] * area


@compiled
def scale_velocities(tracks: Rows[Track], scale: float) -> None:
    """Change the unit of time in which the velocities were measured."""
    for track in tracks:
        for axis in range(AXES):
            track.velocity[axis] *= scale
            track.covariance[axis] *= scale
            track.velocity_variance[axis] *= scale**2


@compiled
def start(track: Track, detection: Detection, model: ClassModel, constants: Constants) -> None:
    """Put a new track's filter on its detection, with a velocity of zero that is very uncertain."""
    for axis in range(AXES):
        track.position[axis] = detection.position[axis]
    for axis in range(AXES):
        speed = constants.size_speed
        if axis < 2:
            speed = constants.birth_speed * (constants.vertical_share if axis == 1 else 1.0)
            speed += math.sqrt(model.mean_square_speed[axis])
        track.position_variance[axis] = measurement_variance(track, model, constants, axis) * detection.noise_factor
        track.velocity_variance[axis] = (speed * size_along(track, axis)) ** 2


@compiled
def add_noise(track: Track, axis: int, variance: float, rate: float) -> None:
    """Allow for a jump of the given variance, which comes with a change of velocity of `rate` times the jump."""
    track.position_variance[axis] += variance
    track.covariance[axis] += variance * rate
    track.velocity_variance[axis] += variance * rate**2


@compiled
def correct(track: Track, axis: int, innovation: float, variance: float) -> None:
    """Correct one axis by a measurement of the given variance, which lies `innovation` from the prediction."""
    total = track.position_variance[axis] + variance
    covariance = track.covariance[axis]
    track.position[axis] += track.position_variance[axis] / total * innovation
    track.velocity[axis] += covariance / total * innovation
    track.velocity_variance[axis] = max(track.velocity_variance[axis] - covariance**2 / total, 0.0)
    track.covariance[axis] *= variance / total
    track.position_variance[axis] *= variance / total


@compiled
def correct_velocity(track: Track, axis: int, innovation: float, variance: float) -> None:
    """The same for a measurement of its velocity."""
    total = track.velocity_variance[axis] + variance
    covariance = track.covariance[axis]
    moved = track.position[axis] + covariance / total * innovation
    track.position[axis] = moved if axis < 2 else max(moved, track.position[axis] / 2, MIN_SIDE)
    track.velocity[axis] += track.velocity_variance[axis] / total * innovation
    track.position_variance[axis] = max(track.position_variance[axis] - covariance**2 / total, 0.0)
    track.covariance[axis] *= variance / total
    track.velocity_variance[axis] *= variance / total
