"""Faulty scores, clocks and labels, through the whole service."""

import itertools
import time
from types import SimpleNamespace

import numpy as np

from motserve_client import Detections, Frame, stream_state
from tests.support.footage import FPS, walkers


def all_ids(results):
    return {track.id for result in results for track in result.tracks}


def test_scores_from_0_to_100_are_the_frames_error(blob_server):
    with blob_server.client() as client:
        assert "scores must be from 0 to 1" in client.stream().track(detections=Detections([[0, 0, 9, 9]], [90])).error


def test_times_in_milliseconds_are_tracked(blob_server):
    frames = [Frame(None, 1.7e12 + 1000 * index / FPS, walkers(index, 3)) for index in range(30)]
    with blob_server.client() as client:
        results = list(client.stream().track_all(frames))
    assert all_ids(results) == set(results[-1].ids) == {1, 2, 3}


def test_five_cars_keep_their_ids_on_a_live_stream_with_no_times_that_comes_in_bursts(blob_server, monkeypatch):
    def cars(index):
        corners = np.array([[100 + 16 * index - 60 * lane, 120 * lane] for lane in range(5)])
        return Frame(detections=Detections(np.hstack([corners, corners + np.array([160, 80])]), [0.9] * 5))

    arrivals = (index // 8 * 8 / FPS + index % 8 * 1e-4 for index in itertools.count())
    monkeypatch.setattr(stream_state, "time", SimpleNamespace(time=arrivals.__next__, monotonic=time.monotonic))
    with blob_server.client() as client, client.stream(live=True) as stream:
        results = [one for first in range(0, 64, 8) for one in stream.track_all(map(cars, range(first, first + 8)))]
    assert all_ids(results) == set(results[-1].ids) == {1, 2, 3, 4, 5}


def test_a_wanted_class_is_tracked_while_the_detector_calls_it_another(blob_server):
    def image(index):
        """A nearly square blob, which is wide but on every fifth frame tall."""
        picture = np.zeros((320, 320, 3), np.uint8)
        picture[100 : 184 if index % 5 == 4 else 178, 100:181] = 255
        return picture

    with blob_server.client() as client:
        results = list(client.stream(classes=["wide"]).track_all(map(image, range(20))))
    assert {(track.id, track.class_name, track.predicted) for one in results[4:] for track in one.tracks} == {
        (1, "wide", False)
    }
    assert all(len(result.tracks) == 1 for result in results[4:])
