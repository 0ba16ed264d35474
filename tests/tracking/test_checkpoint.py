import struct
import zlib

import numpy as np
import pytest

from motserve import CheckpointError, Tracker
from motserve.tracking.table import STREAM, TRACK
from tests.support.scenes import assert_same, box, crowd, id_by_row, play

HEADER_SIZE = 16


def sealed(body):
    return bytes(body) + struct.pack("<I", zlib.crc32(body))


@pytest.fixture
def busy(association):
    tracker = Tracker(association, (640, 360))
    for frame in crowd(0, frames=20):
        tracker.update(**frame)
    return tracker


def test_a_tracker_restored_on_every_frame_is_bit_exact(association):
    unbroken, checkpoint = Tracker(association, (640, 360)), Tracker(association, (640, 360)).checkpoint()
    for frame in crowd(3, frames=120):
        restored = Tracker(association)
        restored.restore(checkpoint)
        assert_same(restored.update(**frame), unbroken.update(**frame))
        checkpoint = restored.checkpoint()
        assert checkpoint == unbroken.checkpoint()
    assert restored.time == frame["time"]


def test_a_track_with_an_embedding_takes_half_a_kilobyte(tracker):
    empty = len(tracker.checkpoint())
    play(tracker, [[box(100 * place) for place in range(20)]] * 3, embeddings=np.eye(20, 64))
    assert (len(tracker.checkpoint()) - empty, empty < 256) == (20 * 512, True)


def test_ids_outlive_a_change_of_embedding(tracker):
    play(tracker, [[box(100)]] * 5, embeddings=[[1, 0, 0]])
    tracker.restore(tracker.checkpoint(), keep_appearance=False)
    tracks = tracker.update([box(100)], [0.9], embeddings=[[0, 1]])
    assert id_by_row(tracks) == {0: 1}
    assert tracks.embeddings.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "not a tracker checkpoint"),
        (lambda data: b"\x80\x04" + data, "not a tracker checkpoint"),
        (lambda data: data[:-1], "bytes long"),
        (lambda data: data + b"0", "bytes long"),
        (lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:], "checksum"),
        (lambda data: data[:4] + struct.pack("<I", 99) + data[8:], "version 99"),
        (lambda data: data[:8] + struct.pack("<I", 2**32 - 1) + data[12:], "limits"),
    ],
)
def test_a_damaged_checkpoint_is_refused_and_changes_nothing(busy, spoil, cause):
    before = busy.checkpoint()
    with pytest.raises(CheckpointError, match=cause):
        busy.restore(spoil(before))
    assert busy.checkpoint() == before


@pytest.mark.parametrize(
    ("field", "value"), [("position", np.nan), ("position", -1), ("position_variance", -1), ("id", 1), ("id", 10**6)]
)
def test_impossible_values_are_refused_under_a_good_checksum(busy, field, value):
    body = bytearray(busy.checkpoint()[:-4])
    np.frombuffer(body, TRACK, 2, HEADER_SIZE + STREAM.itemsize)[field] = value
    with pytest.raises(CheckpointError, match=f"{field} is out of range|IDs"):
        busy.restore(sealed(body))


def test_whatever_is_accepted_goes_on_tracking_with_finite_boxes(busy):
    random, original, accepted = np.random.default_rng(0), busy.checkpoint()[:-4], 0
    frames = list(crowd(0, frames=23))[20:]
    for _ in range(1500):
        body = bytearray(original)
        for place in random.integers(HEADER_SIZE, HEADER_SIZE + STREAM.itemsize + 2 * TRACK.itemsize, 4):
            body[place] = random.integers(256)
        try:
            busy.restore(sealed(body))
        except CheckpointError:
            continue
        accepted += 1
        for tracks in [busy.propagate(), *(busy.update(**frame) for frame in frames)]:
            assert np.isfinite(tracks.boxes).all() and np.isfinite(tracks.scores).all()
            assert len(set(tracks.ids)) == len(tracks)
    assert 100 < accepted < 1500
