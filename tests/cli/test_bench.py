"""`motserve bench`, and that its loop is open."""

import asyncio
import json
import signal

import pytest

from motserve.load.footage import video_clip
from motserve.load.search import search
from motserve.load.trial import Load, Trial, run_trial
from motserve_client import AsyncClient, AsyncStream, Frame
from tests.support.commands import motserve
from tests.support.footage import SLOW, SLOW_SECONDS, blob_image, encoded, walkers
from tests.support.servers import ServerProcess, run_motserve

GENEROUS = ("--p99-ms", 30_000, "--fps", 10, "--seconds", 0.3)


@pytest.mark.parametrize("max_streams", [1, 5, 64, 100])
def test_the_search_finds_every_capacity_in_few_trials(max_streams):
    for capacity in range(max_streams + 3):
        trials = list(search(lambda streams, limit=capacity: Trial(streams, streams <= limit, 1), max_streams))
        assert max((trial.streams for trial in trials if trial.held), default=0) == min(capacity, max_streams)
        assert len(trials) <= 2 * max_streams.bit_length()


def test_a_stall_is_charged_to_every_frame_that_fell_due_in_it():
    async def stalled_trial(server):
        trial = asyncio.create_task(run_trial(server.client(AsyncClient), load, 1))
        while not server.metric("motserve_frames_total"):  # The warm-up frame, whose answer starts the clock.
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        server.process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(1.5)
        server.process.send_signal(signal.SIGCONT)
        return await trial

    load = Load([Frame(detections=walkers(0))], fps=20, seconds=2, p99_bound_seconds=0.1, options={})
    with ServerProcess() as server:
        trial = asyncio.run(stalled_trial(server))
    # The client sends only 4 of the 40 frames during the stall. Timed from their sending, the median would be small.
    assert trial.p50_ms is None or trial.p50_ms > 300
    assert trial.frames_tracked
    assert not trial.held


@pytest.mark.parametrize("live", [False, True])
def test_an_overloaded_trial_ends_and_its_untracked_frames_count_as_late(blob_server, live):
    slow = [Frame(encoded(blob_image(0, corner=SLOW), ".png"))]
    load = Load(
        slow, fps=20 / SLOW_SECONDS, seconds=0.5, p99_bound_seconds=0.2, options={"live": live, "detect_every": 1}
    )
    trial = asyncio.run(run_trial(blob_server.client(AsyncClient), load, 1))
    assert (trial.held, trial.p99_ms, trial.frames_due) == (False, None, 200)
    assert 0 < trial.frames_tracked < 100


def test_a_video_is_decoded_up_to_its_start_before_the_clock_runs(blob_server):
    class NotingStream(AsyncStream):
        def _requests_for(self, pending):
            sent.extend(requests := super()._requests_for(pending))
            return requests

    sent, before = [], []
    client = blob_server.client(AsyncClient)
    client.stream = lambda name, **options: NotingStream(client, name, options)
    load = Load(video_clip(None, (64, 48), 30), fps=30, seconds=0.1, p99_bound_seconds=30, options={})
    trial = asyncio.run(run_trial(client, load, 1, on_warm=lambda: before.append(len(sent))))
    assert before[0] > 1, "the camera should start between two key frames"
    assert (trial.frames_tracked, len(sent) - before[0]) == (3, 3)


def test_it_finds_the_limit_of_a_full_server_and_says_why():
    with ServerProcess(max_streams=3) as server:
        done = run_motserve("bench", "--server", server.address, "--json", *GENEROUS)
    assert (done.returncode, done.stderr) == (0, "")
    report = json.loads(done.stdout)
    assert (report["streams_held"], report["model"]) == (3, None)
    assert [(trial["streams"], trial["frames_tracked"]) for trial in report["trials"]] == [
        (1, 3),
        (2, 6),
        (3, 9),
        (4, 0),
    ]
    assert "max_streams of 3" in report["trials"][-1]["note"]


def test_it_sends_a_source_at_the_size_asked_for_and_prints_a_table(tmp_path):
    (tmp_path / "1.png").write_bytes(encoded(blob_image(0), ".png"))
    with ServerProcess("blobs", max_frame_pixels=64 * 48) as server:
        arguments = ("bench", "--server", server.address, "--source", tmp_path, "--streams", 2, *GENEROUS)
        assert "at least 2 (10 fps, 64x48 H.264" in motserve(*arguments, "--size", "64x48").stdout
        assert "at least 2 (10 fps, 64x48 JPEG" in motserve(*arguments, "--size", "64x48", "--no-forward-video").stdout
        refused = motserve(*arguments, "--size", "65x48")
        (tmp_path / "2.png").write_bytes(b"")
        damaged = motserve(*arguments)
    assert (refused.exit_code, damaged.exit_code) == (1, 1)
    assert "max_frame_pixels" in refused.stderr
    assert "frame 2 of" in damaged.stderr


@pytest.mark.parametrize(
    "wrong", [("--size", "1080p"), ("--size", "0x10"), ("--fps", "nan"), ("--seconds", 3600, "--fps", 999)]
)
def test_a_wrong_option_is_named_before_any_server_starts(wrong):
    done = motserve("bench", *wrong)
    assert done.exit_code == 2
    assert wrong[0] in done.stderr
