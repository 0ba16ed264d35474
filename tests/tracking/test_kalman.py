"""The filter against filterpy, with its matrices derived independently from the continuous model."""

import numpy as np
import pytest

from motserve.tracking.motion import kalman
from motserve.tracking.settings import TrackerSettings, pack_rules
from motserve.tracking.state.records import AXES, ClassModel, Detection, Track

filterpy = pytest.importorskip("filterpy.kalman", reason="filterpy is in the test extra")
common = pytest.importorskip("filterpy.common")


RULES = pack_rules(TrackerSettings())


def continuous_model(axis, scale):
    """dx = v dt + random walk, dv = -fading v dt + push: the drift matrix, and the noise's root in sizes."""
    part, share = "centre" if axis < 2 else "size", RULES["vertical_share"] if axis % 2 else 1
    push = RULES[f"{part}_acceleration"] * share * scale**0.5
    fading = max((axis >= 2) * push**2 / (2 * RULES["size_speed"] ** 2), kalman.MIN_FADING)
    return np.array([[0, 1], [0, -fading]]), np.diag([RULES["random_walk"] * scale**0.5, push])


def covariance(track, axis):
    cross = track["covariance"][axis]
    return np.array([[track["position_variance"][axis], cross], [cross, track["velocity_variance"][axis]]])


@pytest.mark.parametrize("process_noise", [0.05, 1.0, 20.0])
def test_uneven_steps_with_misses_equal_filterpy(process_noise):
    random = np.random.default_rng(0)
    tracks, models, detection = Track.rows(1), ClassModel.rows(1), Detection.rows(1)[0]
    models["process_noise"] = process_noise
    detection["position"], detection["noise_factor"] = (300, 200, 50, 120), 1
    track = tracks[0]
    kalman.start(track, detection, models[0], RULES)
    oracles = [filterpy.KalmanFilter(2, 1) for _ in range(AXES)]
    for axis, oracle in enumerate(oracles):
        oracle.x, oracle.P = np.array([track["position"][axis], 0.0]), covariance(track, axis)
        oracle.H = np.array([[1.0, 0.0]])

    for seconds in random.choice([1 / 30, 0.1, 0.5], 40):
        sizes = [oracles[2 + axis % 2].x[0] for axis in range(AXES)]
        detection["position"] += random.normal((40 * seconds, 0, 0, 0), 2)
        seen = random.random() < 0.7
        kalman.predict(tracks, models, RULES, seconds)
        for axis, oracle in enumerate(oracles):
            drift, noise = continuous_model(axis, process_noise)
            oracle.F, oracle.Q = common.van_loan_discretization(drift, noise * sizes[axis], seconds)
            oracle.predict()
            if seen:
                variance = random.uniform(1, 9)
                oracle.update(detection["position"][axis], variance)
                kalman.correct(track, axis, detection["position"][axis] - track["position"][axis], variance)
            np.testing.assert_allclose((track["position"][axis], track["velocity"][axis]), oracle.x, 1e-6, 1e-6)
            np.testing.assert_allclose(covariance(track, axis), oracle.P, 1e-5, 1e-7)
