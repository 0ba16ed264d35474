"""IDs across crashes, drains and changes of model, and what becomes of a bad checkpoint."""

import signal
from pathlib import Path

import grpc
import pytest

from benchmarks import kills
from motserve.tracking.checkpoint import Section
from motserve_client import Frame, RefusedError, UnreachableError
from motserve_client.v1 import tracker_pb2 as pb
from tests.support.checkpoints import join_sections, split_sections
from tests.support.footage import DEVICE_LOST, SLOW, blob_frames, blob_image, panning_demo, walker_frames, walkers
from tests.support.servers import BLOBS, ServerProcess, wait_until
from tests.support.wire import RawCall, frame_request

# The state after `walker_frames(10, 3)`. Never write it again: every later version must open this very file.
FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1.checkpoint"


@pytest.mark.parametrize(("model", "as_video"), [("none", False), ("psmot-fast", True)])
def test_a_killed_server_changes_not_one_byte(model, as_video):
    with ServerProcess(model, runtime="cpu") as server:
        calm, killed = kills.lossless_outputs(server, 2, as_video)
    assert calm
    assert killed == calm


def test_live_ids_carry_on_across_kills():
    with ServerProcess() as server:
        ids, _ = kills.live_identities(server, 2)
    assert sorted(map(sorted, ids.values())) == [[number] for number in range(1, 21)]


@pytest.mark.parametrize("options", [{"association": "adaptive", "detect_every": 3}, {"association": "motdt"}])
def test_resuming_at_every_frame_of_a_moving_camera_changes_nothing(psmot_server, options):
    frames = list(panning_demo(14))
    with psmot_server.client() as client:
        expected = [result.tracks for result in client.stream(**options).track_all(frames)]
        stream, found = client.stream(**options), []
        for frame in frames:
            found.append(stream.track(frame).tracks)
            stream._hang_up()
        unprimed = client.stream(fixed_camera=True, **options)
        assert [result.tracks for result in unprimed.track_all(frames)] != expected
    assert stream.reconnections == len(frames) - 1
    assert found == expected


def test_on_sigterm_it_turns_not_ready_answers_what_it_holds_and_says_move():
    with ServerProcess(BLOBS) as server, RawCall(server.address) as busy, RawCall(server.address) as idle:
        busy.open(), idle.open()
        for sequence in range(500):
            busy.send(frame_request(Frame(blob_image(0, corner=SLOW)), sequence))
        busy.read()
        assert server.stop(signal.SIGTERM) == 0
        responses, status, _ = busy.ending()
        assert [response.move.reason for response in idle.ending()[0]] == [pb.MOVE_REASON_DRAINING]
        held = max(entry["frames"] for entry in server.events("stream ended"))
    assert [response.answer.sequence for response in responses[:-1]] == list(range(1, held))
    assert (responses[-1].move.reason, status) == (pb.MOVE_REASON_DRAINING, grpc.StatusCode.UNAVAILABLE)


def test_new_weights_keep_the_ids_and_a_lost_device_ends_the_server(blob_server):
    with blob_server.client() as client:
        stream = client.stream(association="motdt")
        before = list(stream.track_all(blob_frames(5)))[-1]
    with ServerProcess(BLOBS, blob_weights="second") as server, RawCall(server.address) as call:
        opened = call.open(checkpoint=stream.checkpoint)
        assert (opened.epoch, opened.association) == (before.epoch, pb.ASSOCIATION_MOTDT)
        assert opened.appearance_dropped
        assert list(call.ask(frame_request(Frame(blob_image(5), 0.2))).tracks.ids) == before.ids.tolist()
        call.send(frame_request(Frame(blob_image(6, corner=DEVICE_LOST))))
        assert [response.WhichOneof("kind") for response in call.ending()[0]] == ["move"]
        wait_until(lambda: server.http("/livez")[0] != 200)
        assert wait_until(server.process.poll) == 1
        assert server.log.endswith("error: the detector failed: the device fell off the bus\n")


def test_a_checkpoint_of_format_1_still_opens(blob_server):
    with blob_server.client() as client:
        result = client.stream(checkpoint=FORMAT_1.read_bytes()).track(time=0.4, detections=walkers(10, 3))
    assert [(track.id, track.predicted) for track in result.tracks] == [(1, False), (2, False), (3, False)]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda _: b"junk", "not a checkpoint of motserve"),
        (lambda data: flipped(data, 100), "checksum"),
        (lambda data: data[:-1], "ends inside a section"),
        (lambda data: data + Section("session", 2).write(b"{}"), "session section has version 2"),
        (lambda data: join_sections([(Section("session", 1), b"{}"), *split_sections(data)[1:]]), "epoch is invalid"),
        (lambda _: flipped(FORMAT_1.read_bytes(), 10), "checksum"),
        (lambda _: FORMAT_1.read_bytes()[:20], "cut off"),
        (lambda data: data + bytes(32 * 2**20), "max_checkpoint_bytes"),
    ],
)
def test_a_bad_checkpoint_is_refused_with_its_cause(blob_server, damage, cause):
    with blob_server.client() as client:
        stream = client.stream()
        list(stream.track_all(walker_frames(3)))
        with pytest.raises(RefusedError, match=cause):
            client.stream(checkpoint=damage(stream.checkpoint))


def test_new_streams_get_new_epochs_and_one_that_opts_out_gets_no_checkpoint(blob_server):
    with blob_server.client() as client:
        first, second = client.stream("same"), client.stream("same", resumable=False)
        assert first.track(blob_image(0)).epoch != second.track(blob_image(0)).epoch
        assert first.checkpoint
        assert not second.checkpoint


def test_the_client_gives_up_on_a_frozen_server_and_at_once_if_it_cannot_resume():
    with ServerProcess() as server, server.client() as client:
        patient, fragile = client.stream(), client.stream(resumable=False)
        server.process.send_signal(signal.SIGSTOP)
        client.reconnect_timeout = 0.5
        with pytest.raises(UnreachableError, match=r"no answer from 127\.0\.0\.1:\d+ in 0\.5 s"):
            patient.track(detections=walkers(0))
        server.stop()
        with pytest.raises(UnreachableError, match="not resumable"):
            fragile.track(detections=walkers(0))
