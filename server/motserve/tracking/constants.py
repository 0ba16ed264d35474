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
    even_slope: float = fitted(0.658)
    even_offset: float = fitted(0.894)

    # The Kalman filter's starting noise, which each class then scales to fit its own motion.
    centre_error: float = fitted(0.0128)  # of a typical detection, in sizes
    size_error: float = fitted(0.0367)
    centre_acceleration: float = fitted(0.261)  # how far velocity drifts in one second, in sizes a second
    size_acceleration: float = fitted(0.0587)
    random_walk: float = fitted(0.0695)  # movement in one second that velocity does not explain, in sizes
    size_speed: float = fitted(0.0719)  # the usual rate of growth, in sizes a second
    birth_speed: float = fitted(1.5)  # a new track may be this much faster than its class, in sizes a second
    vertical_share: float = fitted(0.3)  # movement up and down the picture, against that across it

    shared_velocity: float = fitted(0.35)  # how much of an innovation that all tracks share is a change of velocity

    # What the noise is scaled to reach: the normalised innovations' mean size, and their correlation between frames.
    usual_innovation: float = fitted(0.5)
    usual_correlation: float = fitted(0.16)
    adaptation_rate: float = fitted(0.018)  # for each match
    own_noise_weight: float = fitted(1.59)  # how far a track's own innovations move its noise from its class's

    # A higher value trusts a detection less if it scores low, overlaps a neighbour's, or is a lone outlier.
    low_score_noise: float = fitted(2.65)
    crowding_noise: float = fitted(3.91)
    outlier_noise: float = fitted(0.203)

    # Manoeuvres.
    manoeuvre_gate: float = fitted(9.41)  # the product of two innovations in a row above which the object has turned
    manoeuvre_speed: float = fitted(0.322)  # how much of a manoeuvre is a change of velocity

    # Cut edges.
    cut_gate: float = fitted(3.76)  # standard deviations by which a box must shrink on one side to count as cut
    flexibility: float = fitted(2.53)  # how much more it takes in a class whose boxes often change shape
    cut_seconds: float = fitted(0.406)  # the time in which a track comes to accept such a box as its size

    # The match score: the weight of each term.
    match_bias: float = fitted(3.34)
    innovation_weight: float = fitted(1.02)
    variance_weight: float = fitted(0.262)
    overlap_weight: float = fitted(6.44)
    score_weight: float = fitted(3.66)
    score_change_weight: float = fitted(1.46)
    age_weight: float = fitted(2.87)
    vertical_weight: float = fitted(8.35)
    fallback_overlap: float = fitted(0.249)  # the IoU at which a pair is matched for want of any better
    firm_match_score: float = fitted(12.0)  # MOTDT's first two stages leave weaker pairs to the third

    # The life cycle. A level is a calibrated score.
    running_rate: float = fitted(0.143)  # the share of a running mean that each detection replaces
    birth_level: float = fitted(0.277)  # starts a track
    confirming_evidence: float = fitted(0.647)  # the sum that confirms it
    instant_trust: float = fitted(0.627)  # it is confirmed at once if this share of such tracks were seen again
    poor_level: float = fitted(0.315)  # this far below 0, a box is at its noisiest, and a track is shown only if steady
    coasting_deviation: float = fitted(0.12)  # a lost track is reported while its box is known this well, in sizes
    occluded_coasting: float = fitted(2.5)  # how much less well will do where another object covers it
