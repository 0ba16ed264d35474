"""A session alone, with no socket."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from motserve import Tracker
from motserve.session.errors import FrameError, OpenError
from motserve.session.records import DecodedFrame, SessionOptions
from motserve.session.session import Session
from motserve_engines import FrameResult
from motserve_engines.manifest import DetectorManifest
from tests.support.footage import FPS, walkers


def open_session(checkpoint=b"", classes=(), limit=2**25, **settings):
    manifest = DetectorManifest(name="test", input_size=(64, 64), classes=classes) if classes else None
    detector = manifest and SimpleNamespace(manifest=manifest, fingerprint=",".join(classes))
    return Session(SessionOptions(tracker_settings=settings), detector, None, limit, checkpoint)


def frame(index, count=3, class_id=0, embedding_size=0, brought=True):
    found = walkers(index, count)
    embeddings = np.eye(count, embedding_size) + 0.1 if embedding_size else None
    detections = FrameResult(found.boxes, found.scores, np.full(count, class_id), embeddings)
    return DecodedFrame(index / FPS, detections=detections, brought_detections=brought)


def test_a_session_made_from_a_checkpoint_carries_on_as_the_first_does():
    first = open_session()
    second = open_session([first.step(frame(index)) for index in range(5)][-1].checkpoint)
    for index in range(5, 10):
        result = second.step(frame(index))
        assert result.checkpoint == first.step(frame(index)).checkpoint
    assert result.tracks.ids.tolist() == [1, 2, 3]


def test_tracks_keep_their_ids_and_labels_on_a_model_that_numbers_its_classes_otherwise():
    first = open_session(classes=("person", "car"))
    checkpoint = [first.step(frame(index, brought=False)) for index in range(10)][-1].checkpoint
    second = open_session(checkpoint, classes=("bus", "car", "person"))
    tracks = second.step(frame(10, class_id=2, brought=False)).tracks
    assert (tracks.ids.tolist(), tracks.class_ids.tolist(), tracks.predicted.any()) == ([1, 2, 3], [2, 2, 2], False)


def test_a_frame_whose_checkpoint_would_be_refused_is_refused_itself_and_changes_nothing():
    session = open_session()
    twin = open_session([session.step(frame(index, embedding_size=2048)) for index in range(3)][-1].checkpoint)
    with pytest.raises(FrameError, match="max_checkpoint_bytes of 33,554,432"):
        session.step(frame(3, 4000, embedding_size=2048))
    after = frame(4, embedding_size=2048)
    assert session.step(after).checkpoint == twin.step(after).checkpoint


def test_a_bug_in_the_tracker_is_not_blamed_on_the_frame_and_changes_nothing(monkeypatch):
    def update(tracker, *arguments, **options):
        real_update(tracker, *arguments, **options)
        raise ValueError("operands could not be broadcast")

    session, real_update = open_session(), Tracker.update
    twin = open_session(session.step(frame(0)).checkpoint)
    with monkeypatch.context() as patch, pytest.raises(ValueError, match="operands"):
        patch.setattr(Tracker, "update", update)
        session.step(frame(1))
    assert session.step(frame(2)).checkpoint == twin.step(frame(2)).checkpoint


def test_checkpoints_may_be_spaced_but_one_follows_every_id_that_begins_or_ends():
    session, results = open_session(max_lost_seconds=0.3), []
    for index in range(50):
        results.append(session.step(replace(frame(index, 4 if 12 <= index < 25 else 3), checkpoint_interval=0.25)))
    born = next(result for result in results if 4 in result.tracks.ids)
    (ended,) = (result for result in results if len(result.tracks.ended_ids))
    assert born.checkpoint
    assert ended.checkpoint
    assert 7 <= sum(bool(result.checkpoint) for result in results) <= 11


def test_a_bad_setting_is_refused_by_name():
    with pytest.raises(OpenError, match="max_lost_seconds must be positive"):
        open_session(max_lost_seconds=-1)
