"""The watcher as a process, with real servers, cameras and brokers."""

import json
import os
import resource
import signal
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import ANY

import pytest

from benchmarks.sites.kills import SLOW_FPS, events_with_kills
from motserve_client.watcher.state.store import Store
from tests.support.cameras import PASSWORD, Camera, mjpeg_camera
from tests.support.commands import motserve
from tests.support.footage import encoded
from tests.support.programs import needs
from tests.support.servers import PATIENCE_SECONDS, ServerProcess, free_port, wait_until
from tests.support.sites import (
    LAP,
    LAP_FRAMES,
    SHAPES,
    Broker,
    Watcher,
    camera_table,
    doings,
    pacing,
    read_events,
    watching,
    webhook,
    write_laps,
    write_site,
)


def test_a_file_is_counted_once_and_a_webhook_that_fails_at_first_gets_every_event(blob_server, tmp_path, caplog):
    write_laps(tmp_path / "laps.mp4", 2)
    with webhook([500, 307]) as (address, taken):
        output = f'events = "events.jsonl"\nwebhook = "http://me:{PASSWORD}@{address}/{PASSWORD}"'
        site = write_site(tmp_path, blob_server, camera_table("hall", "laps.mp4"), output=output)
        first = motserve("watch", site, "--port", 0)
        assert first.exit_code == 0
        events = read_events(tmp_path / "events.jsonl")
        assert doings(events) == 2 * LAP
        assert "status 500" in caplog.text and PASSWORD not in caplog.text
        # As those who install the client alone run it.
        with Watcher(site, command=[sys.executable, "-m", "motserve_client.watcher", site]) as second:
            assert second.process.wait(PATIENCE_SECONDS) == 0
        assert "in an earlier run" in second.log
        assert taken == events == read_events(tmp_path / "events.jsonl")
    epoch = events[0]["epoch"]
    common = {"camera": "hall", "epoch": epoch, "track": 1, "class_name": "tall", "file": "laps.mp4"}
    crossing = {"id": ANY, "kind": "cross", "name": "middle", "direction": "right"}
    assert common | crossing | dict.fromkeys(("time", "file_seconds"), pytest.approx(0.52, abs=0.05)) in events[:2]
    assert [event["id"] for event in events] == [f"{epoch}-{number}" for number in range(1, 9)]
    assert events[2]["dwell_seconds"] == pytest.approx(0.64, abs=0.09)


@pytest.fixture(scope="module")
def live_url():
    with mjpeg_camera([encoded(pacing(index)) for index in range(LAP_FRAMES)]) as (url, _requests):
        yield url


def test_a_preview_repeats_a_file_and_leaves_nothing_behind(blob_server, tmp_path):
    site = write_site(tmp_path, blob_server, camera_table("hall", write_laps(tmp_path / "laps.mp4", 1)))
    with Watcher(site, "--preview") as watcher:
        wait_until(lambda: watcher.metric("motserve_camera_frames_total", outcome="tracked") > 2 * LAP_FRAMES)
        assert watcher.metric("motserve_line_crossings_total") == 2
        assert watcher.stop() == 0
    assert {path.name for path in tmp_path.iterdir()} == {"site.toml", "laps.mp4", "log"}


def test_a_file_with_nothing_to_count_at_is_counted_once_it_has_and_its_totals_are_told(blob_server, tmp_path, caplog):
    laps = write_laps(tmp_path / "laps.mp4", 2)
    for shapes in "", SHAPES:
        site = write_site(tmp_path, blob_server, camera_table("hall", laps, shapes))
        assert motserve("watch", site, "--port", 0).exit_code == 0
    assert doings(read_events(tmp_path / "events.jsonl")) == 2 * LAP
    assert "line 'middle': 2 right, 2 left" in caplog.text and "zone 'east': 2 visits" in caplog.text
    assert caplog.text.count("draw them with --preview") == 1


def test_a_model_is_refused_where_the_site_names_a_server(blob_server, tmp_path):
    done = motserve("watch", write_site(tmp_path, blob_server, camera_table("hall", "a.mp4")), "--model", "psmot-fast")
    assert done.exit_code == 1 and "has its own" in done.stderr


def test_kills_of_the_watcher_and_the_server_change_no_event(tmp_path):
    sources = [write_laps(tmp_path / "laps.mp4", 4, SLOW_FPS)]
    with ServerProcess("blobs") as server:
        calm = events_with_kills(tmp_path / "calm", server, sources, 0)
        assert len(calm) > 50
        assert events_with_kills(tmp_path / "killed", server, sources, 3) == calm


def test_a_file_that_cannot_be_counted_fails_the_run_and_spares_the_others(blob_server, tmp_path, caplog):
    write_laps(tmp_path / "laps.mp4", 1)
    cameras = (
        camera_table("a", "gone.mp4"),
        camera_table("b", "laps.mp4", 'classes = ["cat"]'),
        camera_table("c", "laps.mp4"),
    )
    done = motserve("watch", write_site(tmp_path, blob_server, *cameras, output='events = "-"'), "--port", 0)
    assert done.exit_code == 1
    assert "gone.mp4: no such file" in caplog.text and "cat" in caplog.text and "Traceback" not in caplog.text
    assert doings(map(json.loads, done.stdout.splitlines())) == LAP


def test_a_refused_checkpoint_starts_a_new_epoch_and_keeps_the_counts(blob_server, tmp_path, live_url, caplog):
    site, file = write_site(tmp_path, blob_server, camera_table("hall", live_url)), tmp_path / "events.jsonl"
    with watching(site):
        wait_until(lambda: read_events(file))
    with closing(Store(tmp_path / "state", 2**20)) as state:
        state.save("hall", state.load("hall")._replace(checkpoint=b"damaged"), [])
    with watching(site):
        wait_until(lambda: len({event["epoch"] for event in read_events(file)}) > 1)
    assert "starts a new epoch" in caplog.text
    events = read_events(file)
    assert len({event["epoch"] for event in events}) == 2
    assert [int(event["id"].rpartition("-")[2]) for event in events] == list(range(1, len(events) + 1))


def test_a_reload_disturbs_only_what_changed_and_a_bad_file_changes_nothing(blob_server, tmp_path, live_url):
    site = write_site(tmp_path, blob_server, camera_table("kept", live_url), camera_table("gone", live_url))
    with Watcher(site, "--realtime") as watcher:
        wait_until(lambda: watcher.metric("motserve_line_crossings_total", camera="kept"))
        site.write_text(site.read_text() + "misspelt = 1\n")
        assert "zones['east'].misspelt" in wait_until(lambda: watcher.site()["problems"])[0]
        assert len(watcher.site()["cameras"]) == 2

        resumes = blob_server.metric("motserve_resumes_total")
        more = SHAPES + '[[cameras.lines]]\nname = "new"\npoints = [[0.4, 0], [0.4, 1]]\nclasses = ["tall", "tal"]\n'
        cameras = camera_table("kept", live_url, more), camera_table("added", live_url)
        write_site(tmp_path, blob_server, *cameras, output='events = "other.jsonl"')
        wait_until(lambda: {"new", "middle"} <= {event["name"] for event in read_events(tmp_path / "other.jsonl")})
        wait_until(lambda: watcher.metric("motserve_camera_up", camera="added"))
        assert watcher.metric("motserve_camera_up", camera="gone") is None
        assert watcher.site()["problems"] == ["camera 'kept': classes of 'new': 'tal' is not among tall, wide"]
        assert blob_server.metric("motserve_resumes_total") == resumes
    events = read_events(tmp_path / "events.jsonl") + read_events(tmp_path / "other.jsonl")
    for name, lap in ("middle", [LAP[0], LAP[3]]), ("east", LAP[1:3]):
        kept = doings(event for event in events if (event["camera"], event["name"]) == ("kept", name))
        assert kept == (30 * lap)[: len(kept)]


@needs("mediamtx", "mosquitto")
def test_a_late_camera_joins_and_nothing_is_lost_to_an_absent_broker_or_a_full_disk(blob_server, tmp_path):
    port, file = free_port(), tmp_path / "events.jsonl"
    door = camera_table("door", f"rtsp://viewer:${{DOOR}}@127.0.0.1:{port}/door")
    with Broker(tmp_path) as broker:
        site = write_site(tmp_path, blob_server, door, output=f'events = "events.jsonl"\nmqtt = "{broker.url}"')
        with Watcher(site, env=os.environ | {"DOOR": PASSWORD}) as watcher:
            assert watcher.metric("motserve_camera_up", camera="door") == 0
            broker.stop()
            with closing(Camera(tmp_path, port, pacing)):
                wait_until(lambda: watcher.metric("motserve_events_waiting", output="mqtt") >= 2)
                assert watcher.metric("motserve_camera_up", camera="door") == 1
                broker.start()

                # No file may grow past the length of the log, and a little more.
                limit = len(watcher.log) + 4096
                resource.prlimit(watcher.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
                wait_until(lambda: watcher.metric("motserve_state_saving") == 0)
                assert "is the disk full?" in watcher.log and "is the disk full?" in str(watcher.site()["problems"])
                crossings = watcher.metric("motserve_line_crossings_total")
                wait_until(lambda: watcher.metric("motserve_line_crossings_total") > crossings)
                resource.prlimit(watcher.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
                wait_until(lambda: watcher.metric("motserve_state_saving") == 1)
            wait_until(lambda: watcher.metric("motserve_events_waiting") == 0)
            events = read_events(file)
            wait_until(lambda: list({event["id"]: event for event in broker.events}.values())[: len(events)] == events)
            assert PASSWORD not in watcher.log + watcher.http("api/site")[1] + watcher.http("metrics")[1]
            assert watcher.stop() == 0
    assert [int(event["id"].rpartition("-")[2]) for event in events] == list(range(1, len(events) + 1))
    assert sum(event["kind"] == "cross" for event in events) > crossings
    assert PASSWORD.encode() not in b"".join(path.read_bytes() for path in (tmp_path / "state").iterdir())


def test_a_full_disk_under_the_events_fails_a_run_on_files_and_the_next_run_makes_up_for_it(
    blob_server, tmp_path, caplog
):
    site = write_site(tmp_path, blob_server, camera_table("hall", write_laps(tmp_path / "laps.mp4", 1)))
    (tmp_path / "events.jsonl").symlink_to("/dev/full")
    done = motserve("watch", site, "--port", 0)
    assert done.exit_code == 1 and "events.jsonl: No space left on device" in caplog.text
    (tmp_path / "events.jsonl").unlink()
    assert motserve("watch", site, "--port", 0).exit_code == 0
    assert doings(read_events(tmp_path / "events.jsonl")) == LAP


def test_an_embedded_server_that_dies_is_started_again(tmp_path):
    sequence = tmp_path / "walk"
    sequence.mkdir()
    (sequence / "seqinfo.ini").write_text("[Sequence]\nframeRate=25\nseqLength=75\nimWidth=1000\nimHeight=500\n")
    (sequence / "det.txt").write_text("".join(f"{n},-1,{380 + 5 * n},100,60,170,0.9\n" for n in range(1, 76)))
    site = write_site(tmp_path, None, camera_table("walk", sequence, f'detections = "walk/det.txt"\n{SHAPES}'))
    with Watcher(site, "--realtime", "--model", "none", env=os.environ | {"MOTSERVE_MATCHER": "none"}) as watcher:
        wait_until(lambda: watcher.metric("motserve_camera_up"))
        pid = watcher.process.pid
        os.kill(int(Path(f"/proc/{pid}/task/{pid}/children").read_text()), signal.SIGKILL)
        assert watcher.process.wait(PATIENCE_SECONDS) == 0
    assert "starting it again" in watcher.log
    events = read_events(tmp_path / "events.jsonl")
    assert (doings(events), {event["track"] for event in events}) == (LAP[:3], {1})
