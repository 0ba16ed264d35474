"""Stamps in, times out."""

import numpy as np
import pytest

from motserve_client import Frame
from motserve_client.timeline import CallerTimeline, CameraTimeline, RecordingTimeline
from tests.support.footage import FPS, walkers

UNIX = 1.8e9
SECONDS = np.arange(120 * FPS) / FPS
LATER = SECONDS >= 10


def camera_times(stamps, arrivals=SECONDS, clock=None):
    timeline, clock = CameraTimeline(), UNIX + arrivals if clock is None else clock
    return np.array([timeline.advance(*each) for each in zip(stamps, clock, arrivals, strict=True)]) - UNIX


def test_a_good_cameras_steps_are_kept_through_jitter_and_a_stall():
    arrivals = np.maximum.accumulate(SECONDS + np.random.default_rng(0).uniform(0, 0.3, len(SECONDS)))
    held_up = (SECONDS > 20) & (SECONDS < 24.5)
    arrivals[held_up] = 24.5 + (SECONDS[held_up] - 20) / 50
    times = camera_times(SECONDS + 77, np.maximum.accumulate(arrivals))
    np.testing.assert_allclose(np.diff(times), 1 / FPS, atol=1e-5)


@pytest.mark.parametrize("every", [1, FPS])
@pytest.mark.parametrize(
    "stamps",
    [
        *(SECONDS + jump * LATER for jump in (3600, -600, 2**32 / 90_000 - 600, 3, 1, -1)),
        *(SECONDS * rate for rate in (0.5, 0.99, 1.01, 2, 90, 0)),
        [None] * len(SECONDS),
    ],
)
def test_s34_times_stay_near_the_machines_whatever_the_cameras_clock_does(stamps, every):
    times = camera_times(stamps[::every], SECONDS[::every])
    assert np.abs(times - SECONDS[::every]).max() < 2
    assert np.diff(times).min() > 0
    np.testing.assert_allclose(np.diff(times)[-20:], every / FPS, rtol=1 / 3)  # It is not corrected in leaps.


@pytest.mark.parametrize("stamps", [SECONDS, [None] * len(SECONDS)])
@pytest.mark.parametrize(
    ("jump", "settling_seconds", "steps_back"), [(86_400, 2, 0), (4, 2, 0), (-20, 42, 0), (-3600, 3, 1)]
)
def test_times_follow_a_jump_of_the_machines_clock(stamps, jump, settling_seconds, steps_back):
    clock = SECONDS + jump * LATER
    times = camera_times(stamps, clock=UNIX + clock)
    assert np.abs(times - clock)[(10 + settling_seconds) * FPS :].max() < 1
    assert np.count_nonzero(np.diff(times) <= 0) == steps_back


@pytest.mark.parametrize("seed", range(20))
def test_any_jumps_and_drifts_of_a_camera_leave_times_rising_and_near(seed):
    chance, count = np.random.default_rng(seed), len(SECONDS)
    rates = np.repeat(chance.choice([0, 0.3, 1, 1, 3], 12), count // 12)
    jumps = (chance.random(count) < 0.01) * chance.choice([-1, 1], count) * 10 ** chance.uniform(-2, 5, count)
    arrivals = np.maximum.accumulate(SECONDS + chance.uniform(0, 0.2, count))
    times = camera_times(np.cumsum(rates / FPS + jumps), arrivals)
    assert np.abs(times - arrivals).max() < 2
    assert np.diff(times).min() >= 0


@pytest.mark.parametrize(
    ("stamps", "times"),
    [
        ([5, 6, 7, 5, 6], [0, 1, 2, 3, 4]),
        ([5, 6, 60, 61], [0, 1, 55, 56]),
        ([5, 6, 5000, 5001], [0, 1, 2, 3]),
        ([5, 6, 90, 8, 0, 10], [0, 1, 2, 3, 4, 5]),
        ([None, 6, None, 8, 8], [0, 1, 2, 3, 3]),
    ],
    ids=["joined", "a pause", "a wrap", "strays", "missing and repeated"],
)
def test_a_recordings_times_start_at_zero_and_only_go_forward(stamps, times):
    timeline = RecordingTimeline(1, longest_gap=1000)
    assert list(map(timeline.advance, stamps, [*stamps[1:], None])) == times


@pytest.mark.parametrize(
    ("stamps", "times"),
    [
        ([50, 52, 54, 0, 2, 10], [50, 52, 54, 56, 58, 66]),
        ([50, 52, 54, 0, 58], [50, 52, 54, 56, 58]),
        ([50, 52, 1e15, 56], [50, 52, 1e15, 56]),
        ([50, 52, 51.5, 54, None], [50, 52, 52, 54, 56]),
    ],
    ids=["reset", "a stray behind", "a stray ahead", "out of order and missing"],
)
def test_a_callers_times_carry_on_after_a_reset_and_a_stray_costs_only_itself(stamps, times):
    assert list(map(CallerTimeline(1).advance, stamps)) == times


def test_results_have_the_time_that_was_tracked_when_the_callers_clock_is_reset_or_missing(blob_server):
    frames = [Frame(None, 100 + index % 50 / FPS, walkers(index, 2)) for index in range(100)]
    with blob_server.client() as client:
        results = list(client.stream().track_all(frames))
        untimed = list(client.stream(frame_rate=10).track_all([Frame(detections=walkers(0))] * 3))
    assert [result.time for result in results] == pytest.approx(100 + SECONDS[:100])
    assert (results[-1].frame is frames[-1], results[-1].ids.tolist()) == (True, [1, 2])
    assert [result.time for result in untimed] == pytest.approx([0, 0.1, 0.2])
