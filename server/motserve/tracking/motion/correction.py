"""Corrects each matched track by its detection, and fits its class's noise and its own to how the corrections fall.

A well-tuned filter's normalised innovations are of unit size and independent. Ones that keep their sign mean that
objects turn, fall or grow faster than it expects; ones that alternate mean that it is chasing the detector's noise.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.motion import edges, kalman
from motserve.tracking.motion.clock import BURST_SECONDS
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    BASE_WINDOW,
    NOISE_RANGE,
    NONE,
    STEADY_RUN,
    ClassModel,
    Detection,
    Pair,
    State,
    Track,
    clamp,
    corners,
)
from motserve_kernels.boxes import iou

#: The noise is learned from innovations up to this size.
INNOVATION_LIMIT = 2.0
MAX_SPEED = 20.0  # sizes a second


@compiled
def note_matches(pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]) -> None:
    """Record each match's IoU for the base IoU, and how far each detection lies on that of another track."""
    for pair in pairs:
        track, detection = tracks[pair.track], detections[pair.detection]
        if track.detection == pair.detection:
            for slot in range(BASE_WINDOW):
                is_newest = track.hits == 1 or slot == BASE_WINDOW - 1
                track.overlaps[slot] = pair.overlap if is_newest else track.overlaps[slot + 1]
        elif track.detection != NONE and track.state != State.FAINT and track.group == detection.group:
            detection.crowding = max(detection.crowding, iou(corners(detection), corners(detections[track.detection])))


@compiled
def _learn_noise(track: Track, model: ClassModel, rules: Rules, axis: int, normalised: float) -> None:
    rate, now = rules.adaptation_rate, clamp(normalised, -INNOVATION_LIMIT, INNOVATION_LIMIT)
    before = clamp(track.normalised_innovation[axis], -INNOVATION_LIMIT, INNOVATION_LIMIT)
    excess, correlation = abs(now) - rules.usual_innovation, now * before - rules.usual_correlation
    if rules.adaptive_noise:
        process = model.process_noise[axis] * (1 + rate * (excess + correlation))
        measurement = model.measurement_noise[axis] * (1 + rate * (excess - correlation))
        model.process_noise[axis] = clamp(process, 1 / NOISE_RANGE, NOISE_RANGE)
        model.measurement_noise[axis] = clamp(measurement, 1 / NOISE_RANGE, NOISE_RANGE)
        own = track.own_noise[axis]
        own += rules.running_rate * (rules.own_noise_weight * (excess + correlation) - own)
        track.own_noise[axis] = max(own, -0.7)  # It keeps some of its class's noise.
    if axis < 2:
        speed = min(abs(track.velocity[axis]) / kalman.size_along(track, axis), MAX_SPEED)
        model.mean_square_speed[axis] += rate * (speed**2 - model.mean_square_speed[axis])


@compiled
def _correct_axis(
    track: Track, detection: Detection, model: ClassModel, rules: Rules, axis: int, innovation: float, is_cut: bool
) -> None:
    variance = kalman.measurement_variance(track, model, rules, axis) * detection.noise_factor
    normalised = innovation / math.sqrt(track.position_variance[axis] + variance)
    if detection.leap:
        rate = (axis < 2) / max(track.unseen_seconds, BURST_SECONDS)
        kalman.add_noise(track, axis, innovation**2, rate)
        if track.id > 0:  # It turned at some time within the step, so its new velocity is not known yet.
            track.velocity_variance[axis] += (innovation * rate) ** 2
    elif rules.occlusion_damping:  # A box that lies on a neighbour's, or is far off, may show only a part.
        variance *= (1 + rules.crowding_noise * detection.crowding**2) * (1 + rules.outlier_noise * normalised**2)
    kalman.correct(track, axis, innovation, variance)
    if track.id > 0 and track.run >= STEADY_RUN and not is_cut and detection.calibrated_score > 0:
        _learn_noise(track, model, rules, axis, normalised)
    track.normalised_innovation[axis] = normalised


@compiled
def correct_tracks(tracks: Rows[Track], detections: Rows[Detection], models: Rows[ClassModel], rules: Rules) -> None:
    """Correct each matched track across and down: by both edges, or by the free one if the other is cut."""
    for track in tracks:
        if track.detection == NONE:
            continue
        detection, model = detections[track.detection], models[track.model]
        for axis in range(2):
            cut = edges.cut_side(track, detection, model, rules, axis)
            edges.note_edges(track, detection, axis, cut)
            offset = edges.edge(detection, axis, -cut) - edges.edge(track, axis, -cut)
            growth = detection.position[2 + axis] - track.position[2 + axis]
            _correct_axis(track, detection, model, rules, axis, offset, cut != 0)
            _correct_axis(track, detection, model, rules, 2 + axis, growth if cut == 0 else 0.0, cut != 0)
            if cut != 0 and growth > 0:  # More of it has come into view.
                track.position[axis] += cut * growth / 2
                track.position[2 + axis] += growth
            track.cut[axis] = cut
