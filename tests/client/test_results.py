"""What a result makes of an answer's columns."""

from motserve_client import Frame, Result
from motserve_client.stream_state import StreamState
from motserve_client.v1 import tracker_pb2 as pb


def result_of(time, ids, **news):
    count = len(ids)
    rows = {name: [0] * count for name in ("scores", "class_ids", "predicted", "detection_indices", "visible_shares")}
    tracks = pb.Tracks(ids=ids, boxes_pixels=[0, 0, 9, 9] * count, **rows, **news)
    return Result(pb.Answer(tracks=tracks), Frame(None, time), pb.Opened(), 0.0)


def arrivals_at(time):
    earlier = {"earlier_boxes_pixels": range(12), "earlier_ages_seconds": [0.5, 0.25, 0.25]}
    return result_of(time, [1, 2, 3], earlier_ids=[2, 2, 3], **earlier, returned_ids=[3])


def test_earlier_boxes_go_to_their_tracks_with_times_on_the_results_clock():
    old, new, returned = arrivals_at(10.0).tracks
    assert (old.earlier, old.returned) == ((), False)
    assert (new.earlier, new.returned) == (((9.5, (0, 1, 2, 3)), (9.75, (4, 5, 6, 7))), False)
    assert (returned.earlier, returned.returned) == (((9.75, (8, 9, 10, 11)),), True)


def test_what_a_skipped_result_said_of_a_track_goes_with_the_next_that_shows_it(monkeypatch):
    stream = StreamState(None, "", {})  # The state does no input or output.
    monkeypatch.setattr(stream._pacer, "caller_is_behind", lambda frame: True)
    assert stream._is_skipped(arrivals_at(10.0))
    first, second, third = (stream._finish(result_of(11.0, ids)).tracks for ids in ([1, 2], [2, 3], [2, 3]))
    assert [len(track.earlier) for track in first + second + third] == [0, 2, 0, 1, 0, 0]
    assert first[1].earlier[0].time == 9.5 and second[1].returned
