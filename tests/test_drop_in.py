"""The drop-in tracker, inside the real supervision, trackers and ultralytics packages."""

import copy
import importlib
import inspect
import pickle

import numpy as np
import pytest

from motserve import DropInTracker, TrackerSettings, drop_in
from motserve_client import Detections, Frame
from motserve_engines.synthetic import DemoScene
from tests.support import ultralytics_results
from tests.support.footage import blob_boxes, blob_image, walkers, write_video
from tests.support.hiding import hide_and_return
from tests.support.pages import examples
from tests.support.peers import peers_folder, run_with_peers
from tests.support.servers import ServerProcess


@pytest.fixture
def sv(monkeypatch):
    monkeypatch.syspath_prepend(peers_folder())
    return importlib.import_module("supervision")


@pytest.fixture
def trackers(sv):
    return importlib.import_module("trackers")


def follow(sv, tracker, frames):
    """Each frame's IDs."""
    for frame in frames:
        found = sv.Detections(frame.detections.boxes, confidence=frame.detections.scores)
        yield tracker.update(found, frame.image, frame.time).tracker_id.tolist()


def test_the_manuals_example(sv, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "clip.mp4", [blob_image(index) for index in range(5)])
    boxes = map(blob_boxes, range(5))
    code = examples("migrating.md")[0]
    exec(code, {"detect": lambda _: sv.Detections(next(boxes), confidence=np.array([0.9, 0.8]))})
    assert code.endswith(f"# {capsys.readouterr().out}")


def test_every_field_stays_with_its_row_and_only_the_old_call_changes_its_input(sv):
    new, old = DropInTracker(), DropInTracker()
    for index in range(3):
        given = sv.Detections(
            np.array([[0, 0, 9, 9], *blob_boxes(index)[::-1], [5, 5, 5, 5]]),
            mask=np.eye(4, dtype=bool)[:, None],
            confidence=np.array([0.15, 0.8, 0.9, 0.9]),
            class_id=np.array([0, 7, 3, 0]),
            data={"class_name": np.array(["weak", "wide", "tall", "impossible"])},
            metadata={"camera": "door"},
        )
        everything = new.update(given)
        assert given.tracker_id is None
        tracked = old.update_with_detections(given)
    assert everything.tracker_id.tolist() == given.tracker_id.tolist() == [-1, 2, 1, -1]
    assert tracked == everything[1:3] == given[1:3]
    assert (tracked["class_name"].tolist(), tracked.metadata) == (["wide", "tall"], {"camera": "door"})
    assert new.tracked_objects.class_id.tolist() == [3, 7]
    assert old.update_with_detections(sv.Detections.empty()).tracker_id.tolist() == []


def test_supervisions_zones_smoother_and_annotators_take_its_results(sv):
    tracker, smoother = DropInTracker(), sv.DetectionsSmoother()
    line = sv.LineZone(sv.Point(150, 0), sv.Point(150, 240))
    annotators = sv.TraceAnnotator(), sv.BoxAnnotator(color_lookup=sv.ColorLookup.TRACK), sv.LabelAnnotator()
    for left in range(0, 280, 8):
        box = np.array([[left, 60, left + 40, 160]])
        found = sv.Detections.empty() if 140 < left < 160 else sv.Detections(box, class_id=np.array([0]))
        tracked = smoother.update_with_detections(tracker.update_with_detections(found))
        line.trigger(tracked)
        pictures = [annotator.annotate(np.zeros((240, 320, 3), np.uint8), tracked) for annotator in annotators]
    assert (tracked.tracker_id.tolist(), line.in_count + line.out_count) == ([1], 1)
    assert all(picture.any() for picture in pictures)


def test_roboflows_own_loop_writes_the_same_tracks_with_it_as_with_bytetrack(trackers, tmp_path):
    from trackers.tune.tuner import _run_tracker_on_detections as run

    assert list(inspect.signature(DropInTracker.update).parameters) == list(
        inspect.signature(trackers.ByteTrackTracker.update).parameters
    )
    rows = (f"{n},-1,{x + 3 * n},50,40,100,0.9,-1,-1,-1\n" for n in range(1, 30) for x in (10, 300) if n != 20)
    (tmp_path / "det.txt").write_text("".join(rows))
    arguments = {"frame_rate": 25, "lost_track_buffer": 30, "track_activation_threshold": 0.7}
    ours, tables = DropInTracker(**arguments), []
    for tracker in (trackers.ByteTrackTracker(**arguments), ours, ours):
        tracker.reset()
        run(tracker, tmp_path / "det.txt", tmp_path / "tracks.txt")
        table = np.loadtxt(tmp_path / "tracks.txt", delimiter=",")
        tables.append(table[table[:, 1] >= 0])
    tables[0][:, 1] += 1  # Theirs count from 0.
    assert len(tables[0]) == 54
    assert tables[0].tolist() == tables[1].tolist() == tables[2].tolist()


@pytest.mark.parametrize(
    ("arguments", "last_id"),
    [
        ({}, 1),
        ({"lost_track_buffer": 0}, 2),
        ({"lost_track_buffer": 45, "settings": TrackerSettings(max_lost_seconds=0.1)}, 1),
        ({"frame_rate": 10}, 2),
        ({"track_activation_threshold": 0.95}, -1),
        ({"high_conf_det_threshold": 0.95}, -1),
    ],
)
def test_their_arguments_have_their_meanings(sv, arguments, last_id):
    frames = [Frame(None, None, walkers(0, count)) for count in [1] * 10 + [0] * 30 + [1] * 5]
    assert list(follow(sv, DropInTracker(**arguments), frames))[-1] == [last_id]


def test_frames_add_fine_match_even_if_they_start_late(sv):
    frames = list(hide_and_return((1, 0)))
    frames[0] = Frame(None, frames[0].time, frames[0].detections)
    ids = list(follow(sv, DropInTracker(), frames))
    assert ids[-1] == ids[5][::-1]
    assert sorted(list(follow(sv, DropInTracker(fine_match=False), frames))[-1]) == [3, 4]


def jolted(image):
    box = np.array([[300.0, 100, 312, 130]])
    return [
        Frame(np.roll(image, shift, axis=1), index / 10, Detections(box + np.array([shift, 0] * 2), np.array([0.9])))
        for index, shift in enumerate([0] * 8 + [40, 0, 40, 80, 40])
    ]


@pytest.mark.parametrize("channels", [1, [1], [0, 1, 2, 0]], ids=["grey", "grey as Ultralytics has it", "BGRA"])
def test_grey_and_bgra_frames_serve_as_bgr_ones_do(sv, channels):
    frames = jolted(DemoScene().frame(0)[0][..., channels])
    assert list(follow(sv, DropInTracker(), frames))[1:] == [[1]] * 12


def test_a_jolted_camera_is_followed_as_the_server_follows_it(sv):
    ours, frames = DropInTracker(fine_match=False), jolted(DemoScene().frame(0)[0])
    assert list(follow(sv, ours, frames))[1:] == [[1]] * 12
    assert list(follow(sv, DropInTracker(fine_match=False, fixed_camera=True), frames))[1:] != [[1]] * 12
    with ServerProcess() as server, server.client() as client:
        served = list(client.stream().track_all(frames))[-1]
    np.testing.assert_allclose(ours.tracked_objects.xyxy, served.boxes, atol=0.5)


def test_bad_input_is_named_and_changes_nothing(sv):
    tracker, box = DropInTracker(), blob_boxes(0)[:1]
    assert len(tracker.tracked_objects) == 0
    tracker.update(sv.Detections(box))
    with pytest.raises(ValueError, match=r"uint8 array.*got float64 of shape \(240, 320, 3\)"):
        tracker.update(sv.Detections(box), blob_image(0) / 255)
    with pytest.raises(ValueError, match="scores must be from 0 to 1"):
        tracker.update(sv.Detections(box, confidence=np.array([90.0])))
    assert tracker.update(sv.Detections(box)).tracker_id.tolist() == [1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"frame_rate": 0}, "frame_rate must be positive"),
        ({"lost_track_buffer": -5}, "must be positive"),
        ({"association": "bytetrack"}, "^association must be one of adaptive, motdt, got 'bytetrack'$"),
    ],
)
def test_a_bad_argument_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        DropInTracker(**arguments)


def test_ultralytics_results_and_the_manuals_recipe(tmp_path):
    run_with_peers(ultralytics_results, tmp_path)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda tracker: pickle.loads(pickle.dumps(tracker))])
def test_t50_a_copy_carries_on_with_its_appearances(sv, duplicate):
    tracker, frames = DropInTracker(), list(hide_and_return((1, 0)))
    first, second = list(follow(sv, tracker, frames[:15]))[5]
    assert list(follow(sv, duplicate(tracker), frames[15:]))[-1] == [second, first]
    assert len(tracker.tracks) == 0


def test_t50_a_class_id_may_be_none(sv):
    tracker = DropInTracker()
    for index in range(3):
        found = tracker.update(sv.Detections(blob_boxes(index), class_id=np.array([None, 3])))
    assert sorted(found.tracker_id) == [1, 2] and sorted(tracker.tracks.class_ids) == [0, 3]


@pytest.mark.parametrize(("options", "warnings"), [({}, 1), ({"matcher": "fine-match-permissive"}, 0)])
def test_non_commercial_weights_are_loaded_with_one_warning(sv, caplog, options, warnings):
    drop_in._shared_matcher.cache_clear()
    for _ in range(2):
        list(follow(sv, DropInTracker(**options), [next(hide_and_return())]))
    assert caplog.text.count("non-commercial") == warnings
