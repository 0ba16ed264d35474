"""Puts any detector's scores on one scale, "sureness": 0 where a detection is as likely real as not, 1 where typical.

Detectors differ widely: of those we tried, one is half right at a score of 0.4 and another at 0.95. In logits,
that point follows the detector's typical score closely, and the typical score can be read off the stream.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.table import Record, Records, clamp

MAX_LOGIT = 9.0
#: Scores up to this never start a track or move the scale: an empty scene must not promote its noise.
NOISE_SCORE = 0.3
FIRST_TYPICAL_LOGIT = 2.0
SCORE_MEMORY = 2000.0  # detections
#: The even-odds logit is this line in the typical logit.
EVEN_SLOPE = 0.61
EVEN_OFFSET = -0.79
MIN_SPAN = 0.7  # logits between even odds and typical
MIN_SURENESS = -1.5
MAX_SURENESS = 1.3
#: Measurement variance grows by this exponent for each unit of sureness lost, and of the object hidden.
DOUBT_PER_SURENESS = 2.7
DOUBT_PER_HIDDEN_SHARE = 2.0


@compiled
def _logit(score: float) -> float:
    return clamp(math.log(score / (1.0 - score)), -MAX_LOGIT, MAX_LOGIT)


@compiled
def rate_detections(detections: Records, stream: Record, rules: Record) -> None:
    """Learn the stream's typical score, then fill in each detection's sureness and doubt."""
    for detection in detections:
        detection.sureness = _logit(detection.score)
        if rules.score_calibration and detection.score > NOISE_SCORE:
            weight = detection.score**2
            stream.score_weight = min(stream.score_weight + weight, SCORE_MEMORY)
            stream.typical_logit += (detection.sureness - stream.typical_logit) * weight / stream.score_weight
    follows_stream = math.isnan(rules.high_score)
    even = EVEN_SLOPE * stream.typical_logit + EVEN_OFFSET if follows_stream else _logit(rules.high_score)
    span = max(stream.typical_logit - even, MIN_SPAN)
    for detection in detections:
        detection.sureness = clamp((detection.sureness - even) / span, MIN_SURENESS, MAX_SURENESS)
        unsure, hidden = 1.0 - detection.sureness, 1.0 - detection.visible_share
        exponent = DOUBT_PER_SURENESS * unsure + DOUBT_PER_HIDDEN_SHARE * hidden
        detection.doubt = math.exp(exponent) if rules.occlusion_damping else 1.0
