"""A setting works or is refused, with every kind of source. A new option fails here until it has a row in `VALUES`."""

import os

import grpc
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motserve.app.errors import ServerError
from motserve.app.settings import read_settings
from motserve.session.options import SCORES_IN_ORDER, merge_thresholds
from motserve_client import Client, ClientError, Detections, Frame, RefusedError, StreamOptions
from motserve_client.options import open_message
from motserve_client.sources import open_source
from motserve_client.v1 import tracker_pb2 as pb
from motserve_engines.manifest import Thresholds
from tests.support.footage import blob_boxes, blob_image, patterned_image, walkers, write_video
from tests.support.servers import ServerProcess
from tests.support.wire import RawCall, frame_request
from tests.support.yolo_files import write_spotter

VALUES = {
    "association": "motdt",
    "live": True,
    "classes": ["wide"],
    "low_score": 0.999,
    "high_score": 0.999,
    "birth_score": 0.999,
    "max_lost_seconds": 20,
    "max_recall_seconds": 20,
    "appearance_weight": 0.0,
    "frame_rate": 5,
    "paper": True,
    "detect_every": 3,
    "fixed_camera": True,
    "fine_match": False,
    "include_visibility": True,
    "include_embeddings": True,
    "checkpoint": b"state",
    "resumable": False,
    "window": 1,
}
# Those that decide this scene's tracks. The tests of overload, resuming, camera motion and Fine-Match have the rest.
OF_THE_TRACKS = [*SCORES_IN_ORDER, "max_lost_seconds", "max_recall_seconds", "classes", "detect_every", "paper"]
REFUSED = {
    "pixels": set(),
    "video": set(),
    "detections with embeddings": {"classes", "detect_every"},
    "detections": {"classes", "detect_every", "max_recall_seconds"},
    "another detector": {"classes", "max_recall_seconds"},  # It has no class of that name.
}
# Two objects, then nothing for 10 s, and then the same two.
TIMES = [index / 10 for index in range(10)] + [1 + index / 2 for index in range(20)] + [11 + i / 10 for i in range(6)]
IS_EMPTY = [1 <= time < 11 for time in TIMES]


@pytest.fixture(scope="module")
def other_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spotter")
    with ServerProcess(write_spotter(folder / "spots.onnx"), matcher="none", runtime="cpu", cache_dir=folder) as server:
        yield server


def scene(kind, folder):
    if kind.startswith("detections"):
        counts = [0 if is_empty else 2 for is_empty in IS_EMPTY]
        embeddings = [np.eye(count, 8) if "embeddings" in kind else None for count in counts]
        found = [
            Detections(blob_boxes(0)[:n], [0.9] * n, embeddings=e) for n, e in zip(counts, embeddings, strict=True)
        ]
        return [Frame(None, *pair) for pair in zip(TIMES, found, strict=True)]
    if kind == "another detector":
        image = np.zeros((256, 256, 3), np.uint8)
        image[64:128, 64:128] = 255
    else:
        image = patterned_image(blob_boxes(0))
    images = [0 * image if is_empty else image for is_empty in IS_EMPTY]
    if kind == "video":
        return open_source(write_video(folder / "scene.mkv", images, [round(1000 * time) for time in TIMES]))
    return [Frame(*pair) for pair in zip(images, TIMES, strict=True)]


def test_every_option_reaches_the_server_and_every_field_of_open_has_an_option():
    def fields(**options):
        message = open_message("", options)
        parts = message, message.thresholds, message.tracker_settings
        return {(field.name, str(value)) for part in parts for field, value in part.ListFields()}

    assert VALUES.keys() == StreamOptions.__annotations__.keys()
    changed = {name: {field for field, _ in fields(**{name: value}) - fields()} for name, value in VALUES.items()}
    assert [name for name in VALUES if not changed[name]] == ["window"]
    messages = pb.Open, pb.Thresholds, pb.TrackerSettings
    every_field = {name for message in messages for name in message.DESCRIPTOR.fields_by_name}
    assert every_field - set().union(*changed.values()) == {"name", "previous_frame"}
    assert fields(**dict.fromkeys(VALUES)) == fields()


@pytest.mark.parametrize("kind", REFUSED)
def test_s55_each_option_changes_the_tracks_or_is_refused(request, kind, tmp_path):
    def outcome(**options):
        with client.stream(fixed_camera=True, **options) as stream:
            results = list(stream.track_all(frames))
        assert not any(result.error for result in results)
        return [(result.ids.tolist(), result.ended_ids, result.detected) for result in results]

    frames, refused, ignored = scene(kind, tmp_path), set(), set()
    with request.getfixturevalue("other_server" if kind == "another detector" else "blob_server").client() as client:
        usual = outcome()
        for name in OF_THE_TRACKS:
            try:
                ignored |= {name} if outcome(**{name: VALUES[name]}) == usual else set()
            except RefusedError:
                refused.add(name)
    assert (ignored, refused) == (set(), REFUSED[kind])


@pytest.mark.parametrize(
    "options",
    [
        {"paper": True, "max_recall_seconds": 20},
        {"appearance_weight": 0, "max_recall_seconds": 20},
        {"paper": True, "association": "motdt", "appearance_weight": 2},
    ],
)
def test_options_that_undo_each_other_are_refused_at_once(blob_server, options):
    with blob_server.client() as client, pytest.raises(RefusedError, match="has no effect with"):
        client.stream(**options)


def test_classes_are_refused_when_a_stream_of_its_own_detections_resumes(blob_server):
    with blob_server.client() as client:
        (stream := client.stream()).track(detections=walkers(0))
        with pytest.raises(RefusedError, match="brings its own detections"):
            client.stream(checkpoint=stream.checkpoint, classes=["wide"])
        with pytest.raises(RefusedError, match="there is no checkpoint"):
            client.stream().prime(blob_image(0))


@pytest.mark.parametrize("paper", [False, True])
def test_thresholds_beyond_the_defaults_hold_for_a_clients_own_detections(blob_server, paper):
    def track_count(score, **options):
        frames = [Frame(None, index / 25, Detections(blob_boxes(index), [score] * 2)) for index in range(25)]
        return len(list(client.stream(paper=paper, **options).track_all(frames))[-1].tracks)

    with blob_server.client() as client:
        assert (track_count(0.08), track_count(0.08, high_score=0.05, birth_score=0.05)) == (0, 2)
        assert (track_count(0.7), track_count(0.7, high_score=0.8)) == (2, 0)


SCORES = st.sampled_from([0.2, 0.45, 0.5, 0.55, 0.58, 0.6, 0.8])


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(SCORES_IN_ORDER), SCORES, SCORES)
def test_raising_a_threshold_lowers_none_and_they_stay_in_order(name, first, second):
    model = Thresholds(low_score=0.45, high_score=0.55, birth_score=0.58, still_birth_score=0.67)
    lower, higher = (merge_thresholds(model, {name: score}) for score in sorted([first, second]))
    assert all(lower[each] <= higher[each] for each in lower)
    assert lower["low_score"] <= lower["high_score"] <= lower["birth_score"]
    assert merge_thresholds(model, {name: getattr(model, name)}) == merge_thresholds(model, {})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"mode": 7}, "mode 7 is unknown"),
        ({"checkpoint_interval_seconds": float("nan")}, "must be 0 or more"),
        ({"raw_image": {"rotation_degrees": 90}}, "for I420 only"),
        ({"video": {"codec": pb.VIDEO_CODEC_H264, "use": 7}}, "packet use 7 is unknown"),
    ],
)
def test_a_field_of_a_frame_that_would_be_ignored_is_its_error(blob_server, fields, message):
    with RawCall(blob_server.address) as call:
        call.open()
        call.send(frame_request(Frame(blob_image(0))) + pb.TrackRequest(frame=fields).SerializeToString())
        call.send(None)
        (response,), status, _ = call.ending()
    assert (message in response.answer.error.message, status) == (True, grpc.StatusCode.OK)


@pytest.mark.parametrize(
    "wrong",
    [
        {"jpeg_quality": 0},
        {"jpeg_quality": "best"},
        {"answer_timeout": 0},
        {"reconnect_timeout": float("nan")},
        {"ca_certificate": os.devnull},
    ],
)
def test_a_clients_impossible_setting_is_named(wrong):
    with pytest.raises(ClientError, match=next(iter(wrong))):
        Client(**wrong)


def test_a_switch_given_as_text_is_refused():
    with pytest.raises(TypeError, match="fine_match must be True or False"):
        open_message("", {"fine_match": "false"})


def test_a_misspelled_variable_is_refused_and_a_service_link_is_not(monkeypatch):
    for link in ("SERVICE_HOST", "SERVICE_PORT", "PORT_50051_TCP", "SERVICE_PORT_METRICS", "WATCHER_PORT", "TEST_HUB"):
        monkeypatch.setenv(f"MOTSERVE_{link}", "1")
    assert read_settings().port == 50051
    with pytest.raises(ServerError, match="--private-health needs --token"):
        read_settings(private_health=True)
    monkeypatch.setenv("MOTSERVE_TOKENS", "secret")
    with pytest.raises(ServerError, match=r"^MOTSERVE_TOKENS is not a setting: did you mean MOTSERVE_TOKEN\?$"):
        read_settings()
