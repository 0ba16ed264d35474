"""Corrects matched tracks, and fits the filter's noise to the stream from how the corrections fall.

A well-tuned filter's surprises are of unit size and independent. Surprises that keep their sign mean that objects
turn faster than it expects; ones that alternate mean that it is chasing the detector's jitter.
"""

import math

from motserve.tracking.kalman import correct, measurement_variance
from motserve.tracking.table import AXES, NONE, Record, Records, clamp, compiled

SURPRISE_LIMIT = 2.0  # standard deviations; larger ones are mistakes, not noise
USUAL_SURPRISE = 0.7
USUAL_PERSISTENCE = 0.1
SETTLED_HITS = 3
FIRST_RATE = 0.1
LAST_RATE = 0.01
RATE_SAMPLES = 50.0  # the rate halves after this many matches
MAX_FRAME_RATE = 0.5
LOG_AGILITY_RANGE = 4.0
LOG_JITTER_RANGE = 3.0
SHRINK_TOLERANCE = 0.1  # share of a side
SHRINK_DOUBT = 30.0


@compiled
def _shrink_doubt(track: Record, detection: Record, axis: int) -> float:
    """Return the factor on a measurement's variance when the box is suddenly shorter: something hides part of it."""
    side = 2 + axis % 2
    return 1.0 + SHRINK_DOUBT * max(1.0 - detection.position[side] / track.position[side] - SHRINK_TOLERANCE, 0.0)


@compiled
def _adapt(stream: Record, axis: int, excess: float, persistence: float, samples: int) -> None:
    rate = min(LAST_RATE + FIRST_RATE / (1 + stream.noise_samples / RATE_SAMPLES), MAX_FRAME_RATE / samples)
    agility = stream.log_agility[axis] + rate * (excess + persistence)
    jitter = stream.log_jitter[axis] + rate * (excess - persistence)
    stream.log_agility[axis] = clamp(agility, -LOG_AGILITY_RANGE, LOG_AGILITY_RANGE)
    stream.log_jitter[axis] = clamp(jitter, -LOG_JITTER_RANGE, LOG_JITTER_RANGE)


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
            surprise = clamp(surprise, -SURPRISE_LIMIT, SURPRISE_LIMIT)
            if track.run >= SETTLED_HITS and detection.sureness > 0:
                excess += abs(surprise) - USUAL_SURPRISE
                persistence += surprise * track.surprise[axis] - USUAL_PERSISTENCE
                samples += 1
            track.surprise[axis] = surprise
            if rules.occlusion_damping:
                variance *= _shrink_doubt(track, detection, axis)
            correct(track, axis, detection.position[axis], variance)
        if rules.adaptive_noise and samples > 0:
            _adapt(stream, axis, excess, persistence, samples)
            stream.noise_samples += samples / AXES
