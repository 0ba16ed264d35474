"""Corrects matched tracks, and fits the filter's noise to the stream from how the corrections fall.

A well-tuned filter's surprises are of unit size and independent. Surprises that keep their sign mean that objects
turn faster than it expects; ones that alternate mean that it is chasing the detector's jitter.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.kalman import correct, measurement_variance, size_along
from motserve.tracking.table import AXES, NONE, Record, Records, clamp

SURPRISE_LIMIT = 2.0  # standard deviations; larger ones are mistakes, not noise
#: The mean size and the correlation that the fit aims at. Part of a detector's error lasts from frame to frame.
USUAL_SURPRISE = 0.64
USUAL_PERSISTENCE = 0.26
SETTLED_HITS = 3
ADAPTATION_RATE = 0.02  # for each match
MAX_FRAME_RATE = 0.5  # for all of a frame's matches
FIRST_PACE = 1.5  # sizes a second
MAX_PACE = 20.0
PACE_RATE = 0.02
#: The factor by which each variance may rise or fall from its starting value.
AGILITY_RANGE = 30.0
JITTER_RANGE = 3.3
#: A measurement's variance grows with its squared surprise, so that a box which suddenly shrinks or jumps, as when
#: something hides part of it, drags the track only a little.
OUTLIER_DOUBT = 0.13
#: It grows too with its squared IoU with a neighbour: a detector smears overlapping objects together.
CROWDING_DOUBT = 10.0
SUDDEN_SECONDS = 0.15


@compiled
def _damped(variance: float, surprise: float, track: Record, detection: Record, stream: Record, axis: int) -> float:
    """Return a measurement's variance, raised by the signs that something hides part of the object."""
    variance *= 1.0 + OUTLIER_DOUBT * surprise**2 + CROWDING_DOUBT * detection.crowding**2
    if axis >= 2 or track.unseen_seconds > SUDDEN_SECONDS:
        return variance
    # Hiding one edge moves the box's centre by half of what it takes off the side, though the object has not moved.
    # That is the likely cause of a sudden shrinking, unless this stream's objects often change their shape.
    hidden = max(track.position[2 + axis] - detection.position[2 + axis], 0.0)
    return variance + (hidden / 2) ** 2 / max(stream.agility[2 + axis], 1.0)


@compiled
def _adapt(stream: Record, axis: int, excess: float, persistence: float, samples: int) -> None:
    rate = min(ADAPTATION_RATE, MAX_FRAME_RATE / samples)
    agility = stream.agility[axis] * math.exp(rate * (excess + persistence))
    jitter = stream.jitter[axis] * math.exp(rate * (excess - persistence))
    stream.agility[axis] = clamp(agility, 1 / AGILITY_RANGE, AGILITY_RANGE)
    stream.jitter[axis] = clamp(jitter, 1 / JITTER_RANGE, JITTER_RANGE)


@compiled
def _learn_pace(track: Record, stream: Record, axis: int) -> None:
    speed = min(abs(track.velocity[axis]) / size_along(track, axis), MAX_PACE)
    stream.pace[axis] += PACE_RATE * (speed**2 - stream.pace[axis])


@compiled
def correct_tracks(tracks: Records, detections: Records, stream: Record, rules: Record) -> None:
    """Correct each matched track by its detection, and learn from those that have been followed steadily."""
    for axis in range(AXES):
        excess, persistence, samples = 0.0, 0.0, 0
        for track in tracks:
            if track.detection == NONE:
                continue
            detection = detections[track.detection]
            variance = measurement_variance(track, stream, axis) * detection.doubt
            innovation = detection.position[axis] - track.position[axis]
            surprise = innovation / math.sqrt(track.position_variance[axis] + variance)
            if rules.occlusion_damping:
                variance = _damped(variance, surprise, track, detection, stream, axis)
            correct(track, axis, detection.position[axis], variance)
            surprise = clamp(surprise, -SURPRISE_LIMIT, SURPRISE_LIMIT)
            if track.run >= SETTLED_HITS and detection.sureness > 0:
                excess += abs(surprise) - USUAL_SURPRISE
                persistence += surprise * track.surprise[axis] - USUAL_PERSISTENCE
                samples += 1
                if axis < 2:
                    _learn_pace(track, stream, axis)
            track.surprise[axis] = surprise
        if rules.adaptive_noise and samples > 0:
            _adapt(stream, axis, excess, persistence, samples)
