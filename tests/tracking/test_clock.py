"""The clock alone: reported times in, steps out."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motserve.tracking.checkpoint.rows import heading, read_records
from motserve.tracking.motion.clock import Clock, tick

UNIX = 1.8e9


def steps(times):
    clock = Clock.rows(1)[0]
    return np.array([tick(clock, float(time), 30.0, 2.0).seconds for time in times])


def steady(fps, count=200, start=UNIX):
    return start + np.arange(count) / fps


@pytest.mark.parametrize("fps", [1 / 3, 2, 10, 25, 60])
def test_a_good_clock_is_believed_and_so_are_its_gaps(fps):
    times = steady(fps)
    times[50:] += 0.3
    times[55:] += 1.5
    np.testing.assert_allclose(steps(times)[1:], np.diff(times), atol=1e-5)


def test_uneven_times_are_believed():
    intervals = np.random.default_rng(0).uniform(0.02, 0.5, 100)
    np.testing.assert_allclose(steps(np.cumsum(intervals))[1:], intervals[1:])


@pytest.mark.parametrize("stray", [0, UNIX - 30, UNIX + 60, 1e15, math.nan])
@pytest.mark.parametrize("place", [0, 2, 50])
def test_one_stray_time_costs_no_step(stray, place):
    times = steady(25)
    times[place] = stray
    found = steps(times)
    np.testing.assert_allclose(found[5:], 0.04, atol=1e-3)
    assert found[2:].max() < 0.11


@pytest.mark.parametrize("back", [0.5, 5, UNIX])
def test_a_clock_that_is_set_back_carries_on_and_still_shows_gaps(back):
    times = steady(25, 1000)
    times[50:] -= back
    times[900:] += 1
    found = steps(times)
    np.testing.assert_allclose(np.delete(found, 900)[1:], 0.04, atol=1e-3)
    assert found[900] == pytest.approx(1.04, abs=1e-3)


@pytest.mark.parametrize("after", [600.04, math.nan])
def test_a_long_gap_counts_once_the_next_frame_bears_it_out(after):
    found = steps([*steady(25, 10, -0.4), 600, after, math.nan])
    np.testing.assert_allclose(found[-3:], [0.04, 600.04, 0.04], atol=1e-3)


@pytest.mark.parametrize(
    "disturb",
    [
        np.floor,
        lambda times: np.floor(times + 0.9),
        lambda times: times[np.arange(200) // 8 * 8 + 7] + np.arange(200) % 8 * 0.002,
        lambda times: times[np.arange(200) // 4 * 4 + np.tile([3, 1, 0, 2], 50)],
        lambda times: np.where(np.arange(200) % 3, np.nan, times),
    ],
    ids=["whole seconds", "begun mid-second", "bursts", "out of order", "mostly missing"],
)
def test_coarse_bursty_and_missing_times_give_the_true_step(disturb):
    found = steps(disturb(steady(25)))
    np.testing.assert_allclose(found[60:], 0.04, rtol=0.05)
    assert found.max() < 0.1


def test_bursts_of_any_length_give_even_steps_and_a_gap_among_them_shows():
    ends = np.cumsum(np.random.default_rng(0).integers(3, 10, 40))
    times = np.repeat(ends, np.diff(ends, prepend=0)) / 25
    times[ends[30] :] += 1.5
    found = steps(times)
    assert found[ends[30]] == pytest.approx(1.5, abs=0.3)
    np.testing.assert_allclose(np.delete(found, ends[30])[ends[8] :], 0.04, rtol=0.25)


def test_a_very_fast_camera_is_not_taken_for_a_burst_for_long():
    np.testing.assert_allclose(steps(steady(240, 700, 0))[-100:], 1 / 240, rtol=0.01)


@pytest.mark.parametrize("unit", [1e3, 1e6, 1e9])
def test_times_in_a_smaller_unit_keep_their_proportions(unit):
    times = steady(25)
    times[100:] += 0.2
    found = steps(times * unit)
    np.testing.assert_allclose(found[[1, 99, 100, 101]], [0.1, 0.1, 0.6, 0.1], rtol=1e-3)


def test_velocities_are_rescaled_when_a_guessed_interval_is_measured():
    clock = Clock.rows(1)[0]
    scales = [tick(clock, float(number // 10), 30.0, 2.0).velocity_scale for number in range(50)]
    assert math.prod(scales) == pytest.approx(10 / 30)


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(allow_infinity=False) | st.floats(0, 3) | st.just(math.nan), max_size=30))
def test_any_times_give_finite_steps_and_a_state_that_a_checkpoint_accepts(times):
    clocks = Clock.rows(1)
    for time in times:
        step = tick(clocks[0], time, 30.0, 2.0)
        assert 0 <= step.seconds < math.inf and 0 < step.velocity_scale < math.inf
        read_records(heading(clocks.dtype) + clocks.tobytes(), Clock, 1)
