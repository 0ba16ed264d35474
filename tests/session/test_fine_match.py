"""Fine-Match in the service: what it recalls, what it costs, and how its memory travels."""

from pathlib import Path

import numpy as np
import pytest

from motserve import Tracker
from motserve.session import gallery
from motserve.session.checkpoint import APPEARANCE, MAX_APPEARANCES, read_sections
from motserve.session.gallery import as_evidence
from motserve.tracking.matching.appearance import CLEAR_SIMILARITY
from motserve_client import Frame, RefusedError
from motserve_engines import load_matcher
from tests.support.checkpoints import join_sections, split_sections
from tests.support.footage import walkers
from tests.support.hiding import FPS, SEEN_FRAMES, hide_and_return
from tests.support.servers import ServerProcess
from tests.support.wire import RawCall, frame_request


@pytest.fixture(scope="module")
def server():
    with ServerProcess(matcher="fine-match", runtime="cpu") as server:
        yield server


def split_appearances(checkpoint):
    rest = join_sections(part for part in split_sections(checkpoint) if part[0] != APPEARANCE)
    return read_sections(checkpoint)[1], rest


def relabelled(appearance, **fields):
    return appearance._replace(label=appearance.label.model_copy(update=fields)).write()


def last_ids(server, frames, **options):
    """The ID of each detection in the last frame."""
    with server.client() as client:
        tracks = list(client.stream(**options).track_all(frames))[-1].tracks
    return [track.id for track in sorted(tracks, key=lambda track: track.detection_index)]


def test_after_5_s_out_of_sight_each_regains_its_id_and_a_stranger_takes_none(server):
    first, second = last_ids(server, list(hide_and_return())[:SEEN_FRAMES])
    assert last_ids(server, hide_and_return()) == [first, second]
    assert last_ids(server, hide_and_return((1, 0))) == [second, first]
    assert last_ids(server, hide_and_return((2, 1))) == [3, second]


@pytest.mark.parametrize("options", [{"fine_match": False}, {"association": "motdt"}])
def test_without_it_they_get_new_ids_and_no_crop_is_embedded(server, options):
    crops = server.metric("motserve_fine_match_crops_total")
    assert sorted(last_ids(server, hide_and_return(), **options)) == [3, 4]
    assert server.metric("motserve_fine_match_crops_total") == crops


def test_resuming_at_every_frame_changes_not_one_byte(server):
    frames = list(hide_and_return((1, 0)))
    with server.client() as client:
        calm, broken = client.stream(), client.stream()
        for frame in frames:
            assert broken.track(frame).tracks == calm.track(frame).tracks
            broken._hang_up()
        kept = [sorted(part.write() for part in split_appearances(one.checkpoint)[0]) for one in (calm, broken)]
    assert broken.reconnections == len(frames) - 1
    assert len(kept[0]) == 2
    assert kept[0] == kept[1]


def test_appearances_travel_only_when_they_change_and_end_with_their_tracks(server):
    frames = list(hide_and_return())[: SEEN_FRAMES + 1]
    with RawCall(server.address) as call:
        call.open()
        answers = [call.ask(frame_request(frame)) for frame in frames]
    sent = [appearance for answer in answers for appearance in answer.appearances]
    assert 2 <= len(sent) <= 2 * (1 + SEEN_FRAMES / FPS / gallery.REFRESH_SECONDS)
    assert max(len(appearance.data) for appearance in sent) < 2400
    assert max(len(answer.checkpoint) for answer in answers) < 2500
    with server.client() as client:
        stream = client.stream()
        list(stream.track_all(frames))
        later = [Frame(frames[-1].image, time, frames[-1].detections) for time in (600, 600.2)]  # Two confirm a gap.
        assert sorted(ended for result in stream.track_all(later) for ended in result.ended_ids) == [1, 2]
        assert not split_appearances(stream.checkpoint)[0]


@pytest.fixture(scope="module")
def checkpoint(server):
    """The state in the middle of the 5 s."""
    with server.client() as client:
        stream = client.stream()
        list(stream.track_all(list(hide_and_return())[: 2 * SEEN_FRAMES]))
    return stream.checkpoint


def test_a_saved_checkpoint_recalls_and_one_from_other_weights_does_not(server, checkpoint):
    rest = list(hide_and_return())[2 * SEEN_FRAMES :]
    assert sorted(last_ids(server, rest, checkpoint=checkpoint)) == [1, 2]
    appearances, state = split_appearances(checkpoint)
    foreign = b"".join(relabelled(appearance, weights="other") for appearance in appearances) + state
    assert sorted(last_ids(server, rest, checkpoint=foreign)) == [3, 4]
    with RawCall(server.address) as call:
        assert call.open(checkpoint=foreign).appearance_dropped


@pytest.mark.parametrize("release", ["24f113f", "ef5b1b0"])
def test_a_checkpoint_of_an_earlier_release_opens_with_its_appearances(server, release):
    """Each release's own server wrote its file, in the middle of the 5 s. Never write them again."""
    stored = (Path(__file__).parent / "fixtures" / f"release-{release}.checkpoint").read_bytes()
    with RawCall(server.address) as call:
        opened = call.open(checkpoint=stored)
    assert (bytes.fromhex(opened.epoch) in stored, opened.appearance_dropped) == (True, False)
    rest = list(hide_and_return((1, 0)))[2 * SEEN_FRAMES :]
    assert last_ids(server, rest, checkpoint=stored) == last_ids(server, hide_and_return((1, 0))) == [2, 1]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda part: part.write()[:-9], "checksum"),
        (lambda part: part._replace(map=part.map[1:]).write(), "impossible size"),
        (lambda part: relabelled(part, time=np.nan), "time is invalid"),
        (lambda part: part.write() * (MAX_APPEARANCES + 1), "over 512 appearances"),
    ],
)
def test_a_bad_appearance_is_refused_with_its_cause(server, checkpoint, damage, cause):
    (part, _), state = split_appearances(checkpoint)
    with server.client() as client, pytest.raises(RefusedError, match=cause):
        client.stream(checkpoint=damage(part) + state)


def test_a_crowd_costs_a_bounded_time_and_memory(monkeypatch):
    monkeypatch.setattr(gallery, "MAX_APPEARANCES", 5)
    image = np.random.default_rng(0).integers(0, 256, (540, 960, 3), np.uint8)
    tracker, crowd = Tracker(), walkers(0, 140)
    with load_matcher(runtime="cpu", workers=1) as matcher:
        memory = gallery.Gallery(matcher)
        for index in range(8):
            views = gallery.Views(matcher, image, np.array(crowd.boxes), (1920, 1080))
            memory.refresh(views, tracker.update(crowd.boxes, crowd.scores, index), index)
            assert len(views.maps) <= 1
        known = list(memory.take_changes())
        views = gallery.Views(matcher, image, np.array(crowd.boxes), (1920, 1080))
        judged = ~np.isnan(memory.compare(views, np.tile([*known, 999], 140), np.repeat(range(140), 6)))
    assert len(known) == 5
    assert 0 < judged.sum() <= gallery.MAX_COMPARED_PAIRS
    assert judged.reshape(140, 6).tolist() == [[row in views.maps] * 5 + [False] for row in range(140)]


def test_a_look_alike_counts_for_far_less_than_a_sure_match():
    evidence = 2 * as_evidence(np.array([0, 0.2, 0.5, 0.8, 0.999, 1], np.float32)) - 1
    assert evidence == pytest.approx([-1, -0.277, 0, 0.277, 1, 1], abs=0.001)
    assert evidence[3] < CLEAR_SIMILARITY
