"""Corrects each matched track by its detection, and fits each class's noise to how the corrections fall.

A well-tuned filter's normalised innovations are of unit size and independent. Ones that keep their sign mean that
objects turn faster than it expects; ones that alternate mean that it is chasing the detector's noise. Large ones that
keep their sign mean that this one object has turned, fallen or grown, and its filter is opened up to follow.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.motion import edges, kalman
from motserve.tracking.motion.clock import BURST_SECONDS
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    MEASUREMENT_NOISE_RANGE,
    NONE,
    PROCESS_NOISE_RANGE,
    ClassModel,
    Detection,
    Track,
    clamp,
)

#: The noise is learned from tracks with this many detections in a row, and from innovations up to this size.
SETTLED_HITS = 3
INNOVATION_LIMIT = 2.0
#: A manoeuvre is taken to last at least this long, however close the frames.
MANOEUVRE_SECONDS = 0.1
MAX_SPEED = 20.0  # sizes a second


@compiled
def _learn_noise(track: Track, model: ClassModel, rules: Rules, axis: int, normalised: float, matches: int) -> None:
    rate = min(rules.adaptation_rate, 0.5 / matches)  # A crowd must not move the noise too far in one frame.
    now = clamp(normalised, -INNOVATION_LIMIT, INNOVATION_LIMIT)
    before = clamp(track.normalised_innovation[axis], -INNOVATION_LIMIT, INNOVATION_LIMIT)
    excess, correlation = abs(now) - rules.usual_innovation, now * before - rules.usual_correlation
    if rules.adaptive_noise:
        process = model.process_noise[axis] * (1 + rate * (excess + correlation))
        measurement = model.measurement_noise[axis] * (1 + rate * (excess - correlation))
        model.process_noise[axis] = clamp(process, 1 / PROCESS_NOISE_RANGE, PROCESS_NOISE_RANGE)
        model.measurement_noise[axis] = clamp(measurement, 1 / MEASUREMENT_NOISE_RANGE, MEASUREMENT_NOISE_RANGE)
        own = track.own_noise[axis]
        own += rules.running_rate * (rules.own_noise_weight * (excess + correlation) - own)
        track.own_noise[axis] = max(own, 1 / MEASUREMENT_NOISE_RANGE - 1)
    if axis < 2:
        speed = min(abs(track.velocity[axis]) / kalman.size_along(track, axis), MAX_SPEED)
        model.mean_square_speed[axis] += rate * (speed**2 - model.mean_square_speed[axis])


@compiled
def _correct_axis(
    track: Track, detection: Detection, model: ClassModel, rules: Rules, axis: int, innovation: float
) -> float:
    """Correct one axis, and return the normalised innovation."""
    variance = kalman.measurement_variance(track, model, rules, axis) * detection.noise_factor
    normalised = innovation / math.sqrt(track.position_variance[axis] + variance)
    crowding = 1.0 + rules.crowding_noise * detection.crowding**2 if rules.occlusion_damping else 1.0
    # A lost track's last innovation is stale. It has turned while out of sight if this one alone passes the gate.
    before = normalised / rules.manoeuvre_gate if track.lost else track.normalised_innovation[axis]
    persistence = normalised * before / crowding
    if detection.leap:
        rate = (axis < 2) / max(track.unseen_seconds, BURST_SECONDS)
        kalman.add_noise(track, axis, innovation**2, rate)
        if track.id > 0:  # It turned at some time within the step, so its new velocity is not known yet.
            track.velocity_variance[axis] += (innovation * rate) ** 2
    elif rules.manoeuvres and persistence > rules.manoeuvre_gate:
        rate = (axis < 2) * rules.manoeuvre_speed / max(track.unseen_seconds, MANOEUVRE_SECONDS)
        kalman.add_noise(track, axis, innovation**2 * (1 - rules.manoeuvre_gate / persistence), rate)
    elif rules.occlusion_damping:
        variance *= 1.0 + rules.outlier_noise * normalised**2
    kalman.correct(track, axis, innovation, variance * crowding)
    return normalised


@compiled
def _correct_span(
    track: Track, detection: Detection, model: ClassModel, rules: Rules, axis: int, may_be_cut: bool, matches: int
) -> None:
    """Correct the centre and the size along one direction: by both edges, or by the free one if the other is cut."""
    size_axis = 2 + axis
    side = held = edges.held_side(track, detection, model, rules, axis)
    size_variance = kalman.measurement_variance(track, model, rules, size_axis) * detection.noise_factor
    deviation = math.sqrt(track.position_variance[size_axis] + size_variance)
    growth = detection.position[size_axis] - track.position[size_axis]
    if side == 0 and may_be_cut:
        side = edges.shrunk_side(track, detection, axis, rules.cut_gate * deviation * edges.flexibility(model, rules))
    edges.note_edges(track, detection, axis, held)
    if held != 0:  # What looked like a change of size was the free edge's motion.
        track.velocity[axis] -= held * track.velocity[size_axis] / 2
        track.velocity[size_axis] = 0.0
    offset = edges.edge(detection, axis, -side) - edges.edge(track, axis, -side)
    centre = _correct_axis(track, detection, model, rules, axis, offset)
    if side == 0:
        size = _correct_axis(track, detection, model, rules, size_axis, growth)
    else:
        size = growth / deviation
        kalman.correct(track, size_axis, 0.0, size_variance)
        inward_share = 0.0 if held != 0 else -math.expm1(-track.unseen_seconds / rules.cut_seconds)
        edges.move_edge(track, detection, axis, side, inward_share)
    if held == 0 and track.run >= SETTLED_HITS and detection.calibrated_score > 0:
        _learn_noise(track, model, rules, axis, centre, matches)
        _learn_noise(track, model, rules, size_axis, size, matches)
    track.normalised_innovation[axis], track.normalised_innovation[size_axis] = centre, size if side == 0 else 0.0
    track.held[axis] = held != 0 or (track.held[axis] and side != 0 and size < -rules.cut_gate)
    track.cut[axis] = side


@compiled
def correct_tracks(tracks: Rows[Track], detections: Rows[Detection], models: Rows[ClassModel], rules: Rules) -> None:
    """Correct each matched track by its detection."""
    matches = 0
    for track in tracks:
        matches += track.detection != NONE
    for track in tracks:
        if track.detection == NONE:
            continue
        detection = detections[track.detection]
        # A box that shrinks one way while it grows the other has fallen or turned, and is not cut.
        grown = edges.has_grown(track, detection, 0), edges.has_grown(track, detection, 1)
        for axis in range(2):
            may_be_cut = rules.cut_edges and not grown[1 - axis]
            _correct_span(track, detection, models[track.model], rules, axis, may_be_cut, matches)
