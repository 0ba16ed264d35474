"""Calibrates any detector's scores: 0 where a detection is as likely real as not, and 1 where it is typical.

Detectors differ widely, and so do one detector's classes: one is half right at a score of 0.4 and another at 0.95. In
logits, that point follows the typical score closely, and each class's typical score can be read off the stream.
"""

import math

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import MAX_LOGIT, ClassModel, Detection, Track, clamp

#: Scores up to this never start a track or move the scale: an empty scene must not promote its noise.
NOISE_SCORE = 0.3
#: However high a class's other scores are, one that the detector calls likelier than not may start a track.
LIKELY_SCORE = 0.5
SCORE_MEMORY = 2000.0  # detections
MIN_SPAN = 0.7  # logits between even odds and typical
MAX_CALIBRATED_SCORE = 1.4


@compiled
def _logit(score: float) -> float:
    return clamp(math.log(score / (1.0 - score)), -MAX_LOGIT, MAX_LOGIT)


@compiled
def calibrate(detections: Rows[Detection], models: Rows[ClassModel], rules: Rules) -> None:
    """Learn each class's typical score, then fill in each detection's calibrated score and noise factor."""
    for detection in detections:
        logit = detection.calibrated_score = _logit(detection.score)
        if rules.score_calibration and detection.score > NOISE_SCORE:
            model, weight = models[detection.model], detection.score**2
            model.score_weight = min(model.score_weight + weight, SCORE_MEMORY)
            model.typical_logit += (logit - model.typical_logit) * weight / model.score_weight
    fixed = _logit(rules.high_score)
    for detection in detections:
        typical = models[detection.model].typical_logit
        even = rules.even_slope * typical - rules.even_offset if math.isnan(rules.high_score) else fixed
        score = (detection.calibrated_score - even) / max(typical - even, MIN_SPAN)
        detection.calibrated_score = clamp(score, -MAX_CALIBRATED_SCORE, MAX_CALIBRATED_SCORE)
        # A hidden share counts as that much score lost.
        shortfall = 2.0 - max(detection.calibrated_score, -rules.poor_level) - detection.visible_share
        detection.noise_factor = math.exp(rules.low_score_noise * shortfall) if rules.occlusion_damping else 1.0


@compiled
def may_start_track(detection: Detection, rules: Rules) -> bool:
    """Return whether a detection scores well enough to start a track."""
    if not math.isnan(rules.birth_score):
        return detection.score >= rules.birth_score
    is_high = detection.score > NOISE_SCORE and detection.calibrated_score >= rules.birth_level
    return is_high or detection.score >= LIKELY_SCORE


@compiled
def may_start_when_moving(track: Track, rules: Rules) -> bool:
    """Return whether a new track scores well enough for an ID, if it is seen to move steadily."""
    if not math.isnan(rules.moving_birth_score):
        return bool(track.score >= np.float32(rules.moving_birth_score))
    return track.calibrated_score > -rules.poor_level
