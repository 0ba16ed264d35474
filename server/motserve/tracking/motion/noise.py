"""Corrects matched tracks, and fits the filter's noise to the stream from how the corrections fall.

A well-tuned filter's normalised innovations are of unit size and independent. Ones that keep their sign mean that
objects turn faster than it expects; ones that alternate mean that it is chasing the detector's jitter.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.motion.kalman import correct, measurement_variance, size_along
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    AXES,
    MEASUREMENT_NOISE_RANGE,
    NONE,
    PROCESS_NOISE_RANGE,
    Detection,
    Stream,
    Track,
    clamp,
)

INNOVATION_LIMIT = 2.0  # standard deviations; larger ones are mistakes, not noise
#: The mean size and the correlation that the fit aims at. Part of a detector's error lasts from frame to frame.
USUAL_INNOVATION = 0.64
USUAL_PERSISTENCE = 0.26
SETTLED_HITS = 3
ADAPTATION_RATE = 0.02  # for each match
MAX_FRAME_RATE = 0.5  # for all of a frame's matches
MAX_SPEED = 20.0  # sizes a second
SPEED_RATE = 0.02
#: A measurement's variance grows with its squared normalised innovation, so that a box which suddenly shrinks or
#: jumps, as when something hides part of it, drags the track only a little.
OUTLIER_NOISE = 0.13
#: It grows too with its squared IoU with a neighbour: a detector smears overlapping objects together.
CROWDING_NOISE = 10.0
SUDDEN_SECONDS = 0.15


@compiled
def _damped(variance: float, normalised: float, track: Track, detection: Detection, stream: Stream, axis: int) -> float:
    """Return a measurement's variance, raised by the signs that something hides part of the object."""
    variance *= 1.0 + OUTLIER_NOISE * normalised**2 + CROWDING_NOISE * detection.crowding**2
    if axis >= 2 or track.unseen_seconds > SUDDEN_SECONDS:
        return variance
    # Hiding one edge moves the box's centre by half of what it takes off the side, though the object has not moved.
    # That is the likely cause of a sudden shrinking, unless this stream's objects often change their shape.
    hidden = max(track.position[2 + axis] - detection.position[2 + axis], 0.0)
    return variance + (hidden / 2) ** 2 / max(stream.process_noise[2 + axis], 1.0)


@compiled
def _adapt(stream: Stream, axis: int, excess: float, persistence: float, samples: int) -> None:
    rate = min(ADAPTATION_RATE, MAX_FRAME_RATE / samples)
    process_noise = stream.process_noise[axis] * math.exp(rate * (excess + persistence))
    measurement_noise = stream.measurement_noise[axis] * math.exp(rate * (excess - persistence))
    stream.process_noise[axis] = clamp(process_noise, 1 / PROCESS_NOISE_RANGE, PROCESS_NOISE_RANGE)
    stream.measurement_noise[axis] = clamp(measurement_noise, 1 / MEASUREMENT_NOISE_RANGE, MEASUREMENT_NOISE_RANGE)


@compiled
def _learn_speed(track: Track, stream: Stream, axis: int) -> None:
    speed = min(abs(track.velocity[axis]) / size_along(track, axis), MAX_SPEED)
    stream.mean_square_speed[axis] += SPEED_RATE * (speed**2 - stream.mean_square_speed[axis])


@compiled
def correct_tracks(tracks: Rows[Track], detections: Rows[Detection], stream: Stream, rules: Rules) -> None:
    """Correct each matched track by its detection, and learn from those that have been followed steadily."""
    for axis in range(AXES):
        excess, persistence, samples = 0.0, 0.0, 0
        for track in tracks:
            if track.detection == NONE:
                continue
            detection = detections[track.detection]
            variance = measurement_variance(track, stream, axis) * detection.noise_factor
            innovation = detection.position[axis] - track.position[axis]
            normalised = innovation / math.sqrt(track.position_variance[axis] + variance)
            if rules.occlusion_damping:
                variance = _damped(variance, normalised, track, detection, stream, axis)
            correct(track, axis, detection.position[axis], variance)
            normalised = clamp(normalised, -INNOVATION_LIMIT, INNOVATION_LIMIT)
            if track.run >= SETTLED_HITS and detection.calibrated_score > 0:
                excess += abs(normalised) - USUAL_INNOVATION
                persistence += normalised * track.normalised_innovation[axis] - USUAL_PERSISTENCE
                samples += 1
                if axis < 2:
                    _learn_speed(track, stream, axis)
            track.normalised_innovation[axis] = normalised
        if rules.adaptive_noise and samples > 0:
            _adapt(stream, axis, excess, persistence, samples)
