from pathlib import Path

import numpy as np
import pytest

from motserve import CheckpointError, Tracker, TrackerSettings
from motserve.tracking.checkpoint import Envelope, Section
from motserve.tracking.checkpoint.rows import heading, read_table
from motserve.tracking.checkpoint.sections import CLASS_MODELS, CLASS_NAMES, CLOCK, EMBEDDINGS, STREAM, TRACKS
from motserve.tracking.state.records import State
from tests.support.scenes import assert_same, box, crowd, id_by_row, play

TABLES = STREAM, CLOCK, CLASS_MODELS, TRACKS, EMBEDDINGS
FIXTURES = Path(__file__).with_name("fixtures")


def tables_of(tracker):
    envelope = Envelope(tracker.checkpoint())
    return {section: read_table(envelope.one(section), 1000).copy() for section in TABLES}


def sealed(tables):
    return b"".join(section.write(heading(rows.dtype), rows.tobytes()) for section, rows in tables.items())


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


def test_a_track_with_an_embedding_takes_about_600_bytes(tracker):
    empty = len(tracker.checkpoint())
    play(tracker, [[box(100 * place) for place in range(20)]] * 3, embeddings=np.eye(20, 64))
    assert empty < 1500 and len(tracker.checkpoint()) - empty < 20 * 620


def test_ids_outlive_a_change_of_embedding(tracker):
    play(tracker, [[box(100)]] * 5, embeddings=[[1, 0, 0]])
    tracker.restore(tracker.checkpoint(), keep_appearance=False)
    tracks = tracker.update([box(100)], [0.9], embeddings=[[0, 1]])
    assert id_by_row(tracks) == {0: 1}
    assert tracks.embeddings.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "not a checkpoint"),
        (lambda data: b"\x80\x04" + data, "not a checkpoint"),
        (lambda data: data[:-1], "ends inside a section"),
        (lambda data: data + b"0" * 20, "belong to no section"),
        (lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:], "checksum"),
        (lambda data: data + Section("tracks", 99).write(b""), "version 99"),
        (lambda data: data + CLASS_NAMES.write(b"[" * 100_000), "class names"),
        (lambda data: data + CLASS_NAMES.write(b"[[0, []]]"), "class names"),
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
    tables = tables_of(busy)
    tables[TRACKS][field][:2] = value
    with pytest.raises(CheckpointError, match=f"{field} is out of range|IDs"):
        busy.restore(sealed(tables))


def test_whatever_is_accepted_goes_on_tracking_with_finite_boxes(busy):
    random, original, accepted = np.random.default_rng(0), tables_of(busy), 0
    frames = list(crowd(0, frames=23))[20:]
    for _ in range(600):
        tables = {section: rows.copy() for section, rows in original.items()}
        for section in (STREAM, CLOCK, CLASS_MODELS, TRACKS, TRACKS):
            random_bytes = tables[section][:2].view(np.uint8)
            random_bytes[random.integers(len(random_bytes))] = random.integers(256)
        try:
            busy.restore(sealed(tables))
        except CheckpointError:
            continue
        accepted += 1
        for tracks in [busy.propagate(), *(busy.update(**frame) for frame in frames)]:
            assert np.isfinite(tracks.boxes).all() and np.isfinite(tracks.scores).all()
            assert len(set(tracks.ids)) == len(tracks)
    assert 30 < accepted < 600


def test_sections_of_others_are_passed_over(busy):
    before = busy.checkpoint()
    busy.restore(Section("gallery", 7).write(b"theirs") + before)
    assert busy.checkpoint() == before


def test_a_restored_track_is_in_the_class_group_that_its_new_tracker_has(association):
    old, new = Tracker(association), Tracker(association, settings=TrackerSettings(class_groups=[[2, 7]]))
    play(old, [[box(100)]] * 10, class_ids=[7])
    new.restore(old.checkpoint())
    assert id_by_row(new.update([box(100)], [0.9], class_ids=[2])) == {0: 1}


@pytest.mark.parametrize("old_names", [["person", "dog"], {1: "dog", 0: "person"}], ids=["list", "dictionary"])
def test_classes_carry_over_by_name_and_a_class_that_is_gone_ends(association, old_names):
    old, new = (Tracker(association, class_names=names) for names in (old_names, ["car", "bus", "person"]))
    play(old, [[box(100), box(400)]] * 10, class_ids=[0, 1])
    new.restore(old.checkpoint())
    assert new.propagate().ids.tolist() == [1]
    tracks = new.update([box(100), box(400)], [0.9, 0.9], class_ids=[2, 1])
    assert (tracks.ids.tolist(), tracks.class_ids.tolist(), tracks.ended_ids.tolist()) == ([1], [2], [2])


@pytest.mark.parametrize(("release", "embeddings"), [("24f113f", None), ("ef5b1b0", np.eye(3, 8))])
def test_a_checkpoint_of_an_earlier_release_carries_on(tracker, release, embeddings):
    """Each release tracked three walkers of three classes for 30 frames, and had lost the third for the last five."""
    tracker.restore((FIXTURES / f"release-{release}.checkpoint").read_bytes())
    assert tracker.time == 1000 + 29 / 30
    np.testing.assert_equal(tracker.propagate(1001).embeddings, embeddings)
    boxes = [box(100 + 300 * row + 4 * 31) for row in range(3)]
    tracks = tracker.update(boxes, [0.9] * 3, 1000 + 31 / 30, class_ids=[0, 1, 2], embeddings=embeddings)
    assert (id_by_row(tracks), tracks.class_ids.tolist()) == ({0: 1, 1: 2, 2: 3}, [0, 1, 2])
    np.testing.assert_allclose(tracks.boxes, boxes, atol=0.2)
    assert id_by_row(play(tracker, [[box(1200)]] * 3, start=1001.1)[-1]) == {0: 4}


def test_tracks_that_were_stored_with_flags_carry_on_in_their_states(tracker):
    """After 300 frames, release c59dbe2 had a walker, one lost for 10, a parked object hidden for 60, and a new one."""
    tracker.restore((FIXTURES / "release-c59dbe2.checkpoint").read_bytes())
    states = tables_of(tracker)[TRACKS]["state"].tolist()
    assert states == [State.TRACKED, State.LOST, State.PARKED, State.TENTATIVE]
    boxes = [box(1300), box(700, 600), box(1500, 800), box(1700, 100)]
    tracks = tracker.update(boxes, [0.9] * 4, 10.0, embeddings=np.eye(4))
    assert id_by_row(tracks) == {0: 1, 1: 2, 2: 3, 3: 4} and not len(tracks.returned_ids)
    np.testing.assert_allclose(tracks.boxes, boxes, atol=0.5)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-1], "bytes long"),
        (lambda data: data[:8] + b"\xff" * 4 + data[12:], "bytes long"),
        (lambda data: data[:4] + b"\x02" + data[5:], "version 2"),
        (lambda data: data[:300] + bytes([data[300] ^ 1]) + data[301:], "checksum"),
    ],
)
def test_a_damaged_checkpoint_of_an_earlier_release_is_refused(spoil, cause):
    with pytest.raises(CheckpointError, match=cause):
        Tracker().restore(spoil((FIXTURES / "release-ef5b1b0.checkpoint").read_bytes()))
