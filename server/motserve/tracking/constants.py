"""The constants that are fitted to data, by `python -m benchmarks.association.fit`, which rewrites their values here.

The compiled steps read them from a record, so the fit tries new values without compiling again. A "size" is a length
in units of the object's own width or height. Thresholds that come from a paper or from geometry, and limits on
resources, stay beside the code that uses them.
"""

from motserve.tracking.state.columns import Record, column


def fitted(value: float) -> float:
    """Declare a constant."""
    return column("f8", default=value)


class Constants(Record):
    """Each is positive, and its comment says what it measures or what a higher value does."""

    # Score calibration. The logit at which a detection is as likely real as not is a line in the typical logit.
    even_slope: float = fitted(0.632)
    even_offset: float = fitted(0.736)

    # The Kalman filter's starting noise, which each class then scales to fit its own motion.
    centre_error: float = fitted(0.0101)  # of a typical detection, in sizes
    size_error: float = fitted(0.0301)
    centre_acceleration: float = fitted(0.363)  # how far velocity drifts in one second, in sizes a second
    size_acceleration: float = fitted(0.0666)
    random_walk: float = fitted(0.102)  # movement in one second that velocity does not explain, in sizes
    size_speed: float = fitted(0.0639)  # the usual rate of growth, in sizes a second
    birth_speed: float = fitted(1.17)  # a new track may be this much faster than its class, in sizes a second
    vertical_share: float = fitted(0.367)  # acceleration up and down the picture, against that across it

    shared_velocity: float = fitted(1.7)  # a second: how an innovation that all tracks share changes their velocity

    # What the noise is scaled to reach: the normalised innovations' mean size, and their correlation between frames.
    usual_innovation: float = fitted(0.567)
    usual_correlation: float = fitted(0.188)
    adaptation_rate: float = fitted(0.0173)  # for each match
    own_noise_weight: float = fitted(1.56)  # how far a track's own innovations move its noise from its class's

    # A higher value trusts a detection less if it scores low, overlaps a neighbour's or lies far off.
    low_score_noise: float = fitted(2.59)
    crowding_noise: float = fitted(3.87)
    outlier_noise: float = fitted(0.55)

    flexibility: float = fitted(2.96)  # how much more evidence a cut edge needs in a class whose boxes change shape

    # The match score: the weight of each term, against that of the innovations.
    match_bias: float = fitted(2.83)
    variance_weight: float = fitted(0.362)
    overlap_weight: float = fitted(6.16)
    score_weight: float = fitted(4.23)
    score_change_weight: float = fitted(1.85)
    age_weight: float = fitted(3.69)
    vertical_weight: float = fitted(12.8)
    fallback_overlap: float = fitted(0.202)  # the IoU at which a pair is matched for want of any better
    firm_match_score: float = fitted(12.0)  # MOTDT's first two stages leave weaker pairs to the third

    # The life cycle. A level is a calibrated score.
    running_rate: float = fitted(0.157)  # the share of a running mean that each detection replaces
    birth_level: float = fitted(0.346)  # starts a track
    confirming_evidence: float = fitted(0.601)  # the sum that confirms it
    instant_trust: float = fitted(0.654)  # it is confirmed at once if this share of such tracks were seen again
    poor_level: float = fitted(0.381)  # this far below 0, a box is at its noisiest, and a track is shown only at rest
    coasting_deviation: float = fitted(0.116)  # a lost track is reported while its box is known this well, in sizes
    occluded_coasting: float = fitted(1.93)  # how much less well will do where another object covers it
