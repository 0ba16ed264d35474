"""Short scenes of a 60×170 person in a frame of 1000×1000, at 10 frames a second."""

import io
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from motserve_client import Detections, Frame
from motserve_client.analytics import Analytics, Line, Mask, Zone
from motserve_client.analytics.sightings import frame_size

DOOR = Line("door", [(0.5, 1), (0.5, 0)], directions=("right", "left"))
ROOM = Zone("room", [(0.5, 0), (1, 0), (1, 1), (0.5, 1)])
NOISE = np.random.default_rng(0)


def result(index, place, class_name="person", missed=False, epoch="a", ended=(), **track):
    """`place` is the x of the feet, or their x and y, or None if the person is hidden."""
    tracks = []
    if place is not None:
        x, y = place if isinstance(place, tuple) else (place, 500)
        box = (x - 30, y - 170, x + 30, y)
        track = {"id": 1, "box": box, "predicted": missed, "earlier": (), "returned": False} | track
        tracks = [SimpleNamespace(class_name=class_name, class_id=0, missed=missed, **track)]
    frame = Frame(None, index / 10, source_size=(1000, 1000))
    return SimpleNamespace(
        tracks=tracks, frame=frame, time=frame.time, epoch=epoch, ended_ids=ended, dropped=False, error=None
    )


def events_of(shapes, places, anchor="bottom", **options):
    analytics = Analytics(shapes, anchor)
    results = (result(index, place, **options) for index, place in enumerate(places))
    return [event for one in results for event in analytics.update(one)] + analytics.finish()


def doings(*arguments, **options):
    return [event.direction or event.kind for event in events_of(*arguments, **options)]


def walk(start, end):
    return list(range(start, end, 10 if end > start else -10))


def test_a_crossing_has_its_direction_and_the_time_of_passing():
    there, back = events_of([DOOR], walk(405, 605) + walk(605, 405))
    assert (there.kind, there.name, there.direction, there.time, there.track) == ("cross", "door", "right", 1.0, 1)
    assert (back.direction, back.time, back.class_name, back.epoch) == ("left", 3.1, "person", "a")
    assert doings([Line("floor", [(0, 0.7), (1, 0.7)])], [(300, y) for y in walk(600, 800)]) == ["in"]


@pytest.mark.parametrize("onward", [walk(500, 700), []])
def test_someone_who_loiters_on_a_line_counts_once(onward):
    swaying = list(500 + 15 * np.sin(np.arange(600) / 7) + NOISE.normal(0, 2, 600))
    assert doings([DOOR], walk(300, 500) + swaying + onward) == ["right"]


def test_someone_who_has_gone_on_past_a_line_crosses_back_by_a_step():
    assert doings([DOOR], walk(300, 540) + 10 * [535] + walk(535, 480) + 10 * [485]) == ["right", "left"]


def test_something_that_only_jitters_on_a_line_or_an_edge_does_nothing():
    assert doings([DOOR], [497, 503] * 50) == []
    assert doings([ROOM], list(500 + NOISE.normal(0, 5, 3000))) == []


def test_jitter_on_the_edge_does_not_split_a_visit():
    assert doings([ROOM], walk(700, 500) + list(500 + NOISE.normal(0, 5, 600)) + walk(500, 300)) == ["enter", "leave"]


def test_someone_who_stands_just_inside_has_entered_and_so_has_a_visitor_of_a_narrow_zone():
    assert events_of([ROOM], [490] + [505] * 40)[0].time == 0.1
    assert doings([ROOM], [490] + [505] * 20) == []
    strip = Zone("strip", [(0.5, 0), (0.53, 0), (0.53, 1), (0.5, 1)])
    assert doings([strip], walk(405, 605)) == ["enter", "leave"]


def test_a_crossing_while_hidden_counts_and_a_predicted_box_does_not():
    assert doings([DOOR], [440, 450, *[None] * 10, 560, 570]) == ["right"]
    analytics = Analytics([DOOR])
    results = [result(0, 450), result(1, 550, missed=True), result(2, None, ended=[1])]
    assert [event for one in results for event in analytics.update(one)] == []


def test_a_box_that_an_occluder_cuts_for_a_moment_neither_crosses_nor_leaves():
    floor = Line("floor", [(0, 0.45), (1, 0.45)])
    front = Zone("front", [(0, 0.45), (1, 0.45), (1, 1), (0, 1)])
    cut = [(x, 400 if x in (350, 360) else 500) for x in walk(300, 400)]
    assert [(event.kind, event.time) for event in events_of([floor, front], cut)] == [("enter", 0), ("leave", 0.9)]


def test_a_fast_object_that_is_seen_once_beyond_a_line_or_in_a_zone_counts():
    assert doings([DOOR], [300, 700]) == ["right"]
    assert doings([DOOR], [300] + [700] * 10 + [300]) == ["right", "left"]
    strip = Zone("strip", [(0.4, 0), (0.6, 0), (0.6, 1), (0.4, 1)])
    assert doings([strip], [200, 500, 800]) == ["enter", "leave"]


def test_a_track_that_ends_just_beyond_a_line_has_crossed_it():
    assert doings([DOOR], [480, 490, 502]) == ["right"]


def test_only_the_line_itself_counts_and_it_may_bend():
    assert doings([Line("short", [(0.5, 0.4), (0.5, 0.1)])], walk(400, 600)) == []
    peak = Line("peak", [(0.3, 0.9), (0.5, 0.1), (0.7, 0.9)])
    assert doings([peak], walk(200, 800)) == ["in", "out"]
    through_a_corner = Line("bent", [(0.4, 0.9), (0.5, 0.5), (0.4, 0.1)])
    assert doings([through_a_corner], walk(400, 600)) == ["in"]


def test_feet_below_the_frame_meet_shapes_that_reach_its_border():
    assert doings([DOOR, ROOM], [(x, 1080) for x in walk(400, 600)]) == ["enter", "right", "leave"]


def test_a_visit_has_occupancy_through_an_occlusion_and_dwell_from_edge_to_edge():
    analytics, places = Analytics([ROOM]), walk(405, 705) + [None] * 10 + walk(705, 305)
    events, occupancy = [], []
    for index, place in enumerate(places):
        events += analytics.update(result(index, place))
        occupancy.append(analytics.occupancy["room", "person"])
    assert [(event.kind, event.time) for event in events] == [("enter", 1.0), ("leave", 6.1)]
    assert events[1].dwell_seconds == analytics.dwell_seconds["room", "person"] == pytest.approx(5.1)
    assert (occupancy[0], occupancy[35], occupancy[-1], analytics.visits) == (0, 1, 0, {("room", "person"): 1})


@pytest.mark.parametrize("ending", [{"ended": [1]}, {"epoch": "b"}])
def test_a_visitor_whose_track_ends_left_when_last_seen(ending):
    analytics = Analytics([ROOM])
    for index in range(11):
        analytics.update(result(index, 700))
    (event,) = analytics.update(result(90, None, **ending))
    assert (event.kind, event.time, event.dwell_seconds, event.epoch) == ("leave", 1.0, 1.0, "a")
    assert not analytics.occupancy


def test_a_zone_that_is_removed_ends_its_visits():
    analytics = Analytics([ROOM])
    analytics.update(result(0, 700))
    analytics.set_shapes([])
    assert [event.kind for event in analytics.update(result(1, 700))] == ["leave"]


def test_shapes_that_are_refused_leave_the_old_ones_in_use():
    analytics = Analytics([ROOM])
    with pytest.raises(ValueError, match="the same name"):
        analytics.set_shapes([DOOR, DOOR])
    assert [event.kind for event in analytics.update(result(0, 700))] == ["enter"]


def test_a_mask_hides_a_mannequin_but_not_someone_who_walks_through_it():
    mask = Mask("window", [(0.45, 0), (0.6, 0), (0.6, 1), (0.45, 1)])
    assert doings([DOOR, ROOM, mask], [560] * 50) == []
    assert doings([DOOR, ROOM, mask], walk(400, 700)) == ["enter", "right", "leave"]


def test_shapes_apply_to_their_classes_and_the_anchor_moves_the_place():
    cars = Line("cars", DOOR.points, classes=["car"]), Zone("bay", ROOM.points, classes=["car"])
    assert doings(cars, walk(400, 600)) == []
    assert doings(cars, walk(400, 600), class_name="car") == ["enter", "in", "leave"]
    high = Line("high", [(0.5, 0.45), (0.5, 0.4)])
    assert (doings([high], walk(400, 600)), doings([high], walk(400, 600), "center")) == ([], ["in"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.none() | st.integers(440, 560), min_size=1, max_size=40))
def test_events_alternate_and_are_the_same_when_restored_at_every_frame(places):
    state, events = None, []
    for index, place in enumerate(places):
        analytics = Analytics([DOOR, ROOM], state=state)
        events += analytics.update(result(index, place))
        state = analytics.state
    events += analytics.finish()
    assert events == events_of([DOOR, ROOM], places)
    ways = [event.direction for event in events if event.direction]
    assert all(first != second for first, second in itertools.pairwise(ways))
    visits = [event.kind for event in events if not event.direction]
    assert visits == ["enter", "leave"] * analytics.visits.total()
    assert analytics.crossings.total() == len(ways)


def test_nothing_is_remembered_of_tracks_that_have_ended(blob_server):
    def frames():
        for index in range(400):
            x = 400 + 10 * (index % 50)
            boxes = [[x - 30, 300, x + 30, 470]] if index % 50 < 20 else np.empty((0, 4))
            yield Frame(None, index / 2, Detections(boxes, [0.9] * len(boxes)), (1000, 1000))

    analytics, sizes = Analytics([DOOR]), []
    with blob_server.client() as client:
        for one in client.stream().track_all(frames()):
            analytics.update(one)
            sizes.append(len(analytics.state))
    assert analytics.crossings == {("door", "right", "0"): 8}
    assert sizes[-1] == sizes[49] < sizes[19]


@pytest.mark.parametrize(("orientation", "size"), [(1, (40, 20)), (6, (20, 40))])
def test_a_jpeg_has_the_size_that_a_viewer_shows(orientation, size):
    file, exif = io.BytesIO(), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", (40, 20)).save(file, "JPEG", exif=exif)
    assert frame_size(Frame(file.getvalue())) == size
