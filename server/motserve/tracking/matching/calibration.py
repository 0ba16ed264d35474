"""Calibrates any detector's scores: 0 where a detection is as likely real as not, and 1 where it is typical.

Detectors differ widely: of those we tried, one is half right at a score of 0.4 and another at 0.95. In logits,
that point follows the detector's typical score closely, and the typical score can be read off the stream.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import MAX_LOGIT, Detection, Stream, clamp

#: Scores up to this never start a track or move the scale: an empty scene must not promote its noise.
NOISE_SCORE = 0.3
SCORE_MEMORY = 2000.0  # detections
#: The even-odds logit is this line in the typical logit.
EVEN_SLOPE = 0.61
EVEN_OFFSET = -0.79
MIN_SPAN = 0.7  # logits between even odds and typical
MIN_CALIBRATED_SCORE = -1.5
MAX_CALIBRATED_SCORE = 1.3
#: Measurement variance grows by this exponent for each unit of calibrated score lost, and of the object hidden.
NOISE_PER_CALIBRATED_SCORE = 2.7
NOISE_PER_HIDDEN_SHARE = 2.0


@compiled
def _logit(score: float) -> float:
    return clamp(math.log(score / (1.0 - score)), -MAX_LOGIT, MAX_LOGIT)


@compiled
def rate_detections(detections: Rows[Detection], stream: Stream, rules: Rules) -> None:
    """Learn the stream's typical score, then fill in each detection's calibrated score and noise factor."""
    for detection in detections:
        detection.calibrated_score = _logit(detection.score)
        if rules.score_calibration and detection.score > NOISE_SCORE:
            weight = detection.score**2
            stream.score_weight = min(stream.score_weight + weight, SCORE_MEMORY)
            stream.typical_logit += (detection.calibrated_score - stream.typical_logit) * weight / stream.score_weight
    follows_stream = math.isnan(rules.high_score)
    even = EVEN_SLOPE * stream.typical_logit + EVEN_OFFSET if follows_stream else _logit(rules.high_score)
    span = max(stream.typical_logit - even, MIN_SPAN)
    for detection in detections:
        detection.calibrated_score = clamp(
            (detection.calibrated_score - even) / span, MIN_CALIBRATED_SCORE, MAX_CALIBRATED_SCORE
        )
        unsure, hidden = 1.0 - detection.calibrated_score, 1.0 - detection.visible_share
        exponent = NOISE_PER_CALIBRATED_SCORE * unsure + NOISE_PER_HIDDEN_SHARE * hidden
        detection.noise_factor = math.exp(exponent) if rules.occlusion_damping else 1.0
