"""Counts go by an object's whole path: its first sightings, the steps between frames, its movements and its speed."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motserve_client import Detections, Frame
from motserve_client.analytics import Analytics, Ground, Line, Mask, Movement, Zone
from tests.client.analytics.test_counter import DOOR, ROOM, doings, events_of, result, walk

WEST, EAST = Line("west", [(0.3, 1), (0.3, 0)]), Line("east", [(0.7, 1), (0.7, 0)])
ONWARD, BACK = Movement("onward", "west", "east"), Movement("back", "east", "west")
SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
#: Ten pixels a frame are 36 km/h.
FLAT = Ground(SQUARE, [(100 * x, 100 * y) for x, y in SQUARE])
ROAD = [(0.1, 0.9), (0.9, 0.9), (0.56, 0.2), (0.44, 0.2)]
ROAD_METRES = [(0, 0), (10, 0), (10, 100), (0, 100)]


def box_zone(left, top, right, bottom, **options):
    corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
    return Zone("zone", [(x / 1280, y / 720) for x, y in corners], **options)


def tracked(server, scene, fps, seed):
    """The real tracker's results for each frame's boxes, with noise of 1.5%."""
    random = np.random.default_rng(seed)

    def frame(index, boxes):
        boxes = np.array(boxes, float).reshape(-1, 4)
        boxes += random.normal(0, 0.015, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        return Frame(None, index / fps, Detections(boxes, [0.9] * len(boxes)), (1280, 720))

    with server.client() as client:
        return list(client.stream().track_all(frame(index, boxes) for index, boxes in enumerate(scene)))


def counted(shapes, results):
    analytics = Analytics(shapes)
    return [event for one in results for event in analytics.update(one)] + analytics.finish()


def test_t37_a_crossing_counts_from_the_sightings_before_an_object_had_its_id():
    earlier = [(-0.2, (450, 330, 510, 500))]
    results = [result(0, 520, earlier=earlier), *(result(index, 520 + 20 * index) for index in range(1, 9))]
    assert [(event.direction, event.time) for event in counted([DOOR], results)] == [("right", 0)]


@pytest.mark.parametrize("depth", [60, 20])
def test_t38_a_fast_object_is_not_stepped_over(blob_server, depth):
    scene = [[[x, 300, x + 160, 380]] for car in range(10) for x in range(20 + 4 * car, 1100, 40)]
    events = counted([box_zone(600, 200, 600 + depth, 500)], tracked(blob_server, scene, 10, 0))
    assert [event.kind for event in events] == 10 * ["enter", "leave"]
    assert [event.dwell_seconds for event in events[1::2]] == 10 * [pytest.approx(depth / 400, abs=0.05)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("fps", "shadow"), [(10, 70), (30, 70), (30, 45)])
def test_t39_a_box_that_takes_in_a_shadow_visits_no_zone(blob_server, fps, shadow, seed):
    times = np.arange(3 * fps) / fps
    scene = [[[100 + 250 * time, 300, 260 + 250 * time, 390 + shadow * (1.5 <= time < 1.7)]] for time in times]
    assert counted([box_zone(300, 400, 900, 600)], tracked(blob_server, scene, fps, seed)) == []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("fps", [10, 30])
def test_t40_a_parked_cars_box_that_shrinks_neither_leaves_nor_crosses(blob_server, fps, seed):
    scene = [[[500, 300, 700, 360 if time % 4 >= 3 else 420]] for time in np.arange(18 * fps) / fps]
    sill = Line("sill", [(0, 385 / 720), (1, 385 / 720)])
    events = counted([box_zone(450, 400, 750, 500), sill], tracked(blob_server, scene, fps, seed))
    assert [event.kind for event in events] == ["enter", "leave"]


def test_a_box_that_shrinks_with_distance_crosses_when_its_edge_does():
    sizes = 500 * 0.93 ** np.arange(30)
    results = [result(at, 0, box=(500 - size / 2, 200, 500 + size / 2, 200 + size)) for at, size in enumerate(sizes)]
    (event,) = counted([Line("far", [(0, 0.3), (1, 0.3)])], results)
    assert event.time == np.argmax(sizes < 100) / 10


def test_a_box_that_keeps_its_new_shape_has_moved_in_the_end():
    results = [result(index, 700, box=(670, 330, 730, 500 if index < 10 else 415)) for index in range(80)]
    assert [event.direction for event in counted([Line("sill", [(0, 0.45), (1, 0.45)])], results)] == ["out"]


@pytest.mark.parametrize(("place", "class_name", "inside"), [(720, "person", 1), (950, "person", 2), (720, "car", 2)])
def test_t48_an_occupant_with_a_new_id_is_inside_once(place, class_name, inside):
    analytics = Analytics([ROOM])
    for one in result(0, 700), result(1, None), result(5, place, class_name, id=2):
        analytics.update(one)
    assert analytics.occupancy.total() == inside
    assert analytics.update(result(6, 700)) == [] and analytics.occupancy.total() == 2


@pytest.mark.parametrize(("place", "times"), [(700, [3]), (950, [5])])
def test_a_loiterer_whose_id_keeps_changing_gives_one_alert_on_time(place, times):
    """Someone who appears elsewhere in the zone starts a stay of their own."""
    results = [result(at, 700 if at < 20 else place, id=(at >= 20) + (at >= 60)) for at in range(100)]
    events = counted([replace(ROOM, alert_after_seconds=3)], results)
    assert [event.time for event in events if event.kind == "stay"] == times


def test_t48_a_mask_that_is_drawn_over_an_occupant_ends_the_visit():
    analytics = Analytics([ROOM])
    analytics.update(result(0, 700))
    analytics.set_shapes([ROOM, Mask("poster", [(0.6, 0), (0.8, 0), (0.8, 1), (0.6, 1)])])
    assert not analytics.occupancy
    assert [event.kind for index in range(1, 9) for event in analytics.update(result(index, 700))] == ["leave"]


@pytest.mark.parametrize(("way_back", "then"), [(walk(900, 400), "left"), (walk(100, 600), "right")])
def test_someone_who_returns_with_their_id_is_counted_only_where_they_were_seen(way_back, then):
    analytics, places = Analytics([DOOR, ROOM]), walk(400, 900) + 110 * [None]
    events = [event for index, place in enumerate(places) for event in analytics.update(result(index, place))]
    assert [event.direction or event.kind for event in events] == ["enter", "right", "leave"]
    assert events[-1].time == 4.9 and not analytics.occupancy
    results = [result(600 + index, place, returned=not index) for index, place in enumerate(way_back)]
    events = [event for one in results for event in analytics.update(one)] + analytics.finish()
    assert [event.direction for event in events if event.direction] == [then] and analytics.visits.total() == 2


def test_a_stay_is_told_once_in_each_visit_while_the_object_is_inside():
    room = replace(ROOM, alert_after_seconds=2)
    places = 50 * [700] + walk(700, 300) + walk(300, 580) + walk(580, 300) + walk(300, 700) + 20 * [700]
    events = events_of([room], places)
    assert [event.kind for event in events] == ["enter", "stay", "leave", "enter", "leave", "enter", "stay", "leave"]
    assert (events[1].time, events[1].dwell_seconds) == (2, 2)
    assert doings([room], [700] + 50 * [None]) == ["enter", "leave"]


@pytest.mark.parametrize(
    ("places", "moves"),
    [
        (walk(200, 800), ["onward"]),
        (walk(400, 800), []),
        (walk(200, 800) + walk(800, 600) + walk(600, 800), ["onward"]),
        (walk(200, 800) + walk(800, 200) + walk(200, 800), ["onward", "back", "onward"]),
        ([200, 800], ["onward"]),
    ],
)
def test_a_movement_is_one_shape_and_then_another(places, moves):
    assert [event.name for event in events_of([WEST, EAST, ONWARD, BACK], places) if event.kind == "move"] == moves


def test_a_movement_may_end_in_a_zone_that_is_counted_before_its_line_or_be_a_u_turn():
    near = Line("near", [(0.48, 1), (0.48, 0)])
    events = events_of([near, ROOM, Movement("in", "near", "room"), Movement("out", "room", "near")], walk(405, 700))
    assert [(event.name, event.time) for event in events[:3]] == [("room", 1.0), ("near", 0.8), ("in", 1.0)]
    assert doings([DOOR, Movement("u", "door", "door")], walk(300, 700) + walk(700, 300)) == ["right", "left", "move"]
    with pytest.raises(ValueError, match="goes by 'east', which is no line or zone"):
        Analytics([WEST, ONWARD])


def test_a_speed_is_measured_on_the_ground_in_spite_of_stray_boxes():
    to_picture = np.linalg.inv(Ground(ROAD, ROAD_METRES)._homography)
    projected = np.array([[3, 2 * index, 1] for index in range(45)]) @ to_picture.T
    places = [(1000 * x / w, 1000 * y / w + 15 * (index % 9 == 4)) for index, (x, y, w) in enumerate(projected)]
    for origin in (0, 0), (500_000, 5_400_000):
        (event,) = events_of([Ground(ROAD, np.add(ROAD_METRES, origin)), Line("x", [(0, 0.4), (1, 0.4)])], places)
        assert event.speed_kmh == pytest.approx(72, abs=0.2)


@pytest.mark.parametrize(
    ("places", "speed"),
    [(walk(480, 600), 36), ([(x, 1000) for x in walk(400, 600)], None), ([485, 495, 505], None)],
)
def test_a_box_that_the_border_cuts_or_a_short_path_gives_no_speed(places, speed):
    assert [event.speed_kmh for event in events_of([DOOR, FLAT], places)] == [speed]


@pytest.mark.parametrize(
    ("points", "metres", "message"),
    [
        (ROAD[:3], ROAD_METRES[:3], "at least 4"),
        (ROAD, ROAD_METRES[:3], "for each"),
        (ROAD, [(0, 0), (5, 0), (10, 0), (0, 100)], "no 3 lie on one line"),
        (ROAD, [(0, 0), (10, 0), (0, 100), (10, 100)], "in the same order"),
        ([*ROAD, (0.5, 0.8)], [*ROAD_METRES, (5, 60)], "no flat ground"),
    ],
)
def test_a_ground_that_cannot_be_is_refused(points, metres, message):
    with pytest.raises(ValueError, match=message):
        Ground(points, metres)


def test_a_key_stays_with_a_way_across_a_line_whatever_it_is_called():
    analytics = Analytics([DOOR, ROOM])
    keys = {counted.direction: key for key, counted in analytics.counted.items()}
    analytics.set_shapes([replace(DOOR, name="gate", points=DOOR.points[::-1], directions=("west", "east"))])
    analytics.set_shapes([*analytics._layout.lines, Zone("room", [(0, 0), (0.2, 0), (0.2, 1)])])
    renamed = {counted.direction: key for key, counted in Analytics([], state=analytics.state).counted.items()}
    now = {counted.direction: key for key, counted in analytics.counted.items()}
    assert not renamed and (now["east"], now["west"]) == (keys["right"], keys["left"])
    assert now[None] not in keys.values()


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.none() | st.integers(200, 800), st.integers(1, 9)), min_size=1, max_size=12))
def test_moves_stays_and_speeds_are_the_same_when_restored_at_every_frame(stops):
    shapes = [WEST, EAST, replace(ROOM, alert_after_seconds=1), ONWARD, BACK, FLAT]
    places, state, events = [place for place, frames in stops for _ in range(frames)], None, []
    for index, place in enumerate(places):
        analytics = Analytics(shapes, state=state)
        events += analytics.update(result(index, place))
        state = analytics.state
    events += analytics.finish()
    assert events == events_of(shapes, places) and all(event.key in analytics.counted for event in events)
    assert analytics.movements.total() == sum(event.kind == "move" for event in events)
