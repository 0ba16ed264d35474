"""Shapes that change, streams with gaps, and states that are old or damaged."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from motserve_client import Detections, Frame
from motserve_client.analytics import Analytics, Line, Zone
from tests.client.analytics.test_counter import DOOR, ROOM, result, walk
from tests.support.sites import RELEASE_STATE, pacing

ELSEWHERE = [(0.2, 1), (0.2, 0)]


def after_a_walk(*shapes):
    analytics = Analytics(shapes)
    for index, place in enumerate(walk(400, 700)):
        analytics.update(result(index, place))
    return analytics


def changed(analytics, shapes, is_restarted):
    if is_restarted:
        return Analytics(shapes, state=analytics.state)
    analytics.set_shapes(shapes)
    return analytics


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize(
    ("changes", "counted"),
    [
        ([[replace(DOOR, name="gate")]], ("gate", "right")),
        ([[replace(DOOR, directions=("east", "west"))]], ("door", "east")),
        ([[replace(DOOR, name="gate", directions=("left", "right"))]], ("gate", "left")),
        ([[replace(DOOR, points=DOOR.points[::-1])]], ("door", "left")),
        ([[replace(DOOR, points=ELSEWHERE)]], ("door", "right")),
        ([[replace(DOOR, name="old door"), replace(DOOR, points=ELSEWHERE)]], ("old door", "right")),
        ([[], [DOOR]], ("door", "right")),
        ([[], [replace(DOOR, points=ELSEWHERE)]], None),
    ],
)
def test_s46_counts_follow_a_line_and_a_new_one_starts_at_zero(changes, counted, is_restarted):
    analytics = after_a_walk(DOOR)
    for shapes in changes:
        analytics = changed(analytics, shapes, is_restarted)
    assert analytics.crossings == ({(*counted, "person"): 1} if counted else {})


@pytest.mark.parametrize("is_restarted", [False, True])
def test_s46_a_visit_goes_on_in_a_renamed_zone_and_ends_with_a_deleted_one(is_restarted):
    analytics = changed(after_a_walk(ROOM), [replace(ROOM, name="hall")], is_restarted)
    assert analytics.update(result(30, 700)) == []
    assert analytics.visits == analytics.occupancy == {("hall", "person"): 1}
    for shapes in [], [Zone("hall", [(0, 0), (0.2, 0), (0.2, 1)])]:
        analytics = changed(analytics, shapes, is_restarted)
    assert [(event.kind, event.name) for event in analytics.update(result(31, 700))] == [("leave", "hall")]
    assert not (analytics.visits or analytics.occupancy or analytics.dwell_seconds)


def test_another_anchor_crosses_no_line():
    floor = Line("floor", [(0, 0.45), (1, 0.45)])
    analytics = Analytics([floor], "center", after_a_walk(floor).state)
    assert [event for index in range(30, 40) for event in analytics.update(result(index, 700))] == []


@pytest.mark.parametrize("detect_every", [1, 5])
@pytest.mark.parametrize("frames_before", [26, 28])
@pytest.mark.parametrize("another_is_there", [False, True])
def test_s37_a_stay_ends_where_the_camera_went_away(blob_server, detect_every, frames_before, another_is_there):
    there = pacing(25)
    frames = [Frame(there, index / 25) for index in range(frames_before)]
    frames += [Frame(there if another_is_there else np.zeros_like(there), 8 * 3600 + index / 25) for index in range(12)]
    analytics, events = Analytics([ROOM]), []
    with blob_server.client() as client:
        for one in client.stream(detect_every=detect_every).track_all(frames):
            events += analytics.update(one)
            analytics = Analytics([ROOM], state=analytics.state)
    stays = [event.dwell_seconds for event in events + analytics.finish() if event.kind == "leave"]
    assert len(stays) == 1 + another_is_there
    assert stays[0] == pytest.approx(1, abs=0.25) and max(stays) < 1.25


def test_a_clock_that_is_set_back_is_no_part_of_a_stay():
    analytics = Analytics([ROOM])
    for index in [*range(36_000, 36_011), *range(11)]:
        analytics.update(result(index, 700))
    (event,) = analytics.finish()
    assert (event.time, event.dwell_seconds) == (1.0, pytest.approx(2.0))


def test_s55_own_detections_are_told_apart_by_number_and_a_name_is_refused(blob_server):
    boxes = ([[x - 30, 300, x + 30, 470]] for x in walk(400, 600))
    frames = [Frame(None, index / 10, Detections(box, [0.9], [2]), (1000, 1000)) for index, box in enumerate(boxes)]
    with blob_server.client() as client:
        results = list(client.stream().track_all(frames))
    analytics = Analytics([replace(DOOR, classes=[2]), replace(DOOR, name="other", classes=["0"])])
    assert [event.name for one in results for event in analytics.update(one)] == ["door"]
    with pytest.raises(ValueError, match="'door' is for the class 'person', but your own detections"):
        Analytics([replace(DOOR, classes=["person"])]).update(results[0])


def test_a_shape_that_nothing_could_reach_is_refused():
    with pytest.raises(ValueError, match="along the frame's border"):
        Line("sill", [(0, 1), (1, 1)])
    with pytest.raises(ValueError, match="along the frame's border"):
        Zone("sill", [(0, 1), (1, 1), (1, 0.999)])


def test_a_state_of_format_1_opens_whole():
    with closing(sqlite3.connect(f"file:{RELEASE_STATE}/watcher.sqlite?immutable=1", uri=True)) as database:
        (state,) = database.execute("SELECT analytics FROM cameras WHERE name = 'door'").fetchone()
    analytics = Analytics([replace(DOOR, name="middle"), replace(ROOM, name="east")], state=state)
    old, new = json.loads(state), json.loads(analytics.state)
    assert (old["version"], new["totals"]) == (1, old["totals"])
    assert old["histories"][0].items() <= new["histories"][0].items()
    assert analytics.occupancy == {("east", "tall"): 1}


@pytest.mark.parametrize(
    "state", ["", "[]", "{}", '{"version": 1}', '{"version": 2, "totals": {"crossings": 5}}', '{"version": 3}']
)
def test_a_damaged_or_later_state_is_a_value_error(state):
    with pytest.raises(ValueError, match=r"the state (is damaged|has format 3)"):
        Analytics([], state=state)
