"""A server that freezes or starts slowly, a camera that falls silent, and a state or a site's file that is spoilt."""

import importlib
import json
import os
import re
import shutil
import signal
import sqlite3
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from motserve_client.watcher.cameras import health
from motserve_client.watcher.config import editing
from motserve_client.watcher.config.editing import Edit
from motserve_client.watcher.state.database import FILE_NAME
from motserve_client.watcher.state.store import Progress, Record, Store
from tests.support.cameras import PASSWORD, Camera, mjpeg_camera
from tests.support.commands import motserve
from tests.support.footage import encoded
from tests.support.programs import needs
from tests.support.servers import PATIENCE_SECONDS, ServerProcess, free_port, wait_until
from tests.support.sites import (
    LAP,
    SHAPES,
    Watcher,
    camera_table,
    doings,
    pacing,
    read_events,
    walks_table,
    watching,
    write_site,
    write_walks,
)

#: `motserve watch` with less patience for its embedded server.
IMPATIENT = """
from motserve.cli import embedded, main
from motserve_client.watcher import servers
servers.HANG_SECONDS = 3, 1000
embedded.FROZEN_SECONDS = 2
main()
"""
GATE = {"camera": "hall", "kind": "lines", "name": "gate"}
HERE, THERE, YONDER = (((x, 0), (x, 1)) for x in (0.2, 0.3, 0.4))


def embedded_servers(watcher):
    tasks = Path(f"/proc/{watcher.process.pid}/task").glob("*/children")
    return [int(child) for children in tasks for child in children.read_text().split()]


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@pytest.fixture(scope="module")
def still_url():
    with mjpeg_camera([encoded(pacing(0))]) as (url, _requests):
        yield url


def test_s53_a_frozen_embedded_server_is_replaced_and_a_signal_still_ends_the_watcher(tmp_path, monkeypatch):
    monkeypatch.setenv("MOTSERVE_MATCHER", "none")
    site = write_site(tmp_path, None, walks_table("hall", write_walks(tmp_path / "walks", 60)))
    command = [sys.executable, "-c", IMPATIENT, "watch", site]
    with Watcher(site, "--realtime", "--model", "none", command=command) as watcher:
        starting = watcher.site()
        assert "the server is starting" in starting["starting"] and starting["cameras"][0]["state"] == "starting"
        wait_until(lambda: watcher.metric("motserve_camera_up"))
        (first,) = embedded_servers(watcher)
        with frozen(first):
            assert "gave no answer" in wait_until(lambda: watcher.site()["problems"])[0]
            crossings = watcher.metric("motserve_line_crossings_total") or 0
            wait_until(lambda: (watcher.metric("motserve_line_crossings_total") or 0) > crossings + 1)
            (second,) = embedded_servers(watcher)
        assert second != first and watcher.site()["problems"] == []
        with frozen(second):
            assert watcher.stop() == 130
            assert not Path(f"/proc/{second}").exists()
    events = read_events(tmp_path / "events.jsonl")
    assert doings(events)[:4] == LAP and len({(event["epoch"], event["track"]) for event in events}) == 1


def test_a_signal_ends_a_watcher_whose_server_is_frozen_while_it_starts(tmp_path, still_url):
    with Watcher(write_site(tmp_path, None, camera_table("hall", still_url)), "--model", "none") as watcher:
        (server,) = wait_until(lambda: embedded_servers(watcher))
        time.sleep(0.1)  # Until it is no longer a copy of its parent, which waits for that.
        with frozen(server):
            assert watcher.stop() == 0 and "Traceback" not in watcher.log
            assert not Path(f"/proc/{server}").exists()


def test_an_embedded_server_that_freezes_while_it_starts_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("MOTSERVE_MATCHER", "none")
    site = write_site(tmp_path, None, walks_table("hall", write_walks(tmp_path / "walks", 1)))
    with Watcher(site, "--model", "none", command=[sys.executable, "-c", IMPATIENT, "watch", site]) as watcher:
        (server,) = wait_until(lambda: embedded_servers(watcher))
        time.sleep(0.1)
        with frozen(server):
            assert watcher.process.wait(PATIENCE_SECONDS) == 0
    assert "froze while it was starting" in watcher.log and doings(read_events(tmp_path / "events.jsonl")) == LAP


@needs("mediamtx")
def test_s60_the_part_that_fell_silent_is_named_with_the_time(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "SILENCE_SECONDS", 3)
    monkeypatch.setenv("MOTSERVE_BLOB_GATE", str(tmp_path / "gate"))
    with (
        ServerProcess("blobs", wait=False, port=free_port()) as server,
        closing(Camera(tmp_path)) as camera,
        watching(write_site(tmp_path, server, camera_table("door", camera.url))) as (site, get),
    ):
        assert "the server is starting" in wait_until(lambda: json.loads(get("api/site"))["starting"])
        (tmp_path / "gate").touch()
        door = site.cameras["door"]
        for part, cause in (camera, "the camera sends nothing"), (server, "the server does not answer"):
            wait_until(lambda: door.state == "up")
            with frozen(part.process.pid):
                silenced_at = time.time()
                wait_until(lambda: door.state == "down")
                (report,) = json.loads(get("api/site"))["cameras"]
                assert (report["problem"], report["since"]) == (cause, pytest.approx(silenced_at, abs=2))


@pytest.mark.parametrize("deleted", ["", FILE_NAME, f"{FILE_NAME}-wal"])
def test_s54_a_state_that_is_deleted_in_use_is_written_again(tmp_path, deleted, caplog):
    with closing(Store(tmp_path / "state", 2**20)) as store:
        store.outputs = ["mqtt"]
        store.save("door", Progress(events=1), [Record("2027-01-01", "{}")])
        store.database.keep_in_place()
        assert not caplog.text
        (tmp_path / "state" / deleted).unlink() if deleted else shutil.rmtree(tmp_path / "state")
        store.database.keep_in_place()
        store.save("door", Progress(events=2), [])
        assert "written again" in caplog.text and store.is_saving
        shutil.copytree(tmp_path / "state", tmp_path / "after a kill")
    with closing(Store(tmp_path / "after a kill", 2**20)) as again:
        assert (again.load("door").events, again.backlog("mqtt").waiting) == (2, 1)
        assert again.page_token == store.page_token


def test_s54_a_state_that_cannot_be_written_again_is_reported(blob_server, tmp_path, still_url):
    with watching(write_site(tmp_path, blob_server, camera_table("hall", still_url))) as (site, get):
        with site.store.database.lock:
            shutil.rmtree(tmp_path / "state")
            (tmp_path / "state").touch()
        assert "cannot be written again" in wait_until(lambda: json.loads(get("api/site"))["problems"])[0]
        assert "motserve_state_saving 0.0" in get("metrics")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (None, "watcher.sqlite is empty"),
        ("analytics = '{'", "cannot read the counts of 'hall'.* damaged"),
        ("""analytics = '{"version": 2}'""", "cannot read the counts of 'hall'.* damaged at totals"),
        ("frames = 'many'", "cannot read the counts of 'hall'.* damaged"),
    ],
)
def test_s54_an_empty_or_damaged_state_is_a_clear_error(blob_server, tmp_path, damage, message):
    site = write_site(tmp_path, blob_server, walks_table("hall", write_walks(tmp_path / "walks", 1)))
    assert motserve("watch", site, "--port", 0).exit_code == 0
    events, file = read_events(tmp_path / "events.jsonl"), tmp_path / "state" / FILE_NAME
    if damage:
        with closing(sqlite3.connect(file)) as database, database:
            database.execute(f"UPDATE cameras SET {damage}")
    else:
        file.write_bytes(b"")
    done = motserve("watch", site, "--port", 0)
    assert done.exit_code == 1 and re.search(message, done.stderr)
    assert read_events(tmp_path / "events.jsonl") == events


@pytest.mark.parametrize(
    "typo", ["rtsp:/me:${SECRET}@door/1", "rtsp//me:${SECRET}@door/1", "me:${SECRET}@door", "gone"]
)
def test_s58_a_mistyped_source_leaves_the_last_good_file_in_use(
    blob_server, tmp_path, still_url, typo, monkeypatch, caplog
):
    monkeypatch.setenv("SECRET", PASSWORD)
    with watching(write_site(tmp_path, blob_server, camera_table("hall", still_url))) as (site, get):
        hall = site.cameras["hall"]
        write_site(tmp_path, blob_server, camera_table("hall", typo))
        assert "the last good settings stay in use" in wait_until(lambda: json.loads(get("api/site"))["problems"])[0]
        wait_until(lambda: hall.state == "up")
        assert site.cameras == {"hall": hall} and PASSWORD not in get("api/site") + caplog.text


@pytest.mark.parametrize("copied_after", [0, 1])
def test_s62_an_older_copy_that_undoes_the_pages_changes_is_reported(blob_server, tmp_path, still_url, copied_after):
    path = write_site(tmp_path, blob_server, camera_table("hall", still_url))
    with watching(path) as (site, get):
        copies = []
        for action, old, new in ("add", (), HERE), ("move", HERE, THERE), ("move", THERE, YONDER):
            copies.append(path.read_text())
            site.edit(Edit(action=action, old_points=old, points=new, **GATE))
        path.write_text(path.read_text().replace("east", "west"))
        wait_until(lambda: "west" in get("api/site"))
        assert not site.problems
        path.write_text(copies[copied_after])
        (problem,) = wait_until(lambda: json.loads(get("api/site"))["problems"])
    assert "the line 'gate' of the camera 'hall', with points = [[0.4, 0.0], [0.4, 1.0]]" in problem


@pytest.mark.parametrize("moment", ["config.editing._edited", "replacing._exchange"])
@pytest.mark.parametrize("is_in_place", [False, True])
def test_s62_a_save_by_hand_during_the_pages_keeps_both_changes(tmp_path, monkeypatch, moment, is_in_place):
    path = write_site(tmp_path, None, camera_table("hall", "clip.mp4"))
    module, name = moment.rsplit(".", 1)
    module = importlib.import_module(f"motserve_client.watcher.{module}")
    step = getattr(module, name)

    def save_by_hand_first(*arguments):
        monkeypatch.setattr(module, name, step)
        draft = path if is_in_place else tmp_path / "draft"
        draft.write_text(path.read_text().replace("east", "west"))
        draft.replace(path)
        return step(*arguments)

    monkeypatch.setattr(module, name, save_by_hand_first)
    editing.apply_edit(path, Edit(action="add", points=HERE, **GATE))
    assert "west" in path.read_text() and path.read_text().count("gate") == 1


@pytest.mark.parametrize(("column", "classes", "status"), [(True, "[2]", 0), (False, "[2]", 1), (True, '["car"]', 1)])
def test_s55_a_lines_classes_work_with_a_detection_file_or_are_refused(blob_server, tmp_path, column, classes, status):
    walks = write_walks(tmp_path / "walks", 1)
    if column:
        rows = (walks / "det.txt").read_text().replace("\n", ",2\n")
        (walks / "det.txt").write_text(f"frame,id,left,top,width,height,score,class\n{rows}")
    shapes = SHAPES.replace("directions", f"classes = {classes}\ndirections") + "classes = [0]\n"
    done = motserve("watch", write_site(tmp_path, blob_server, walks_table("hall", walks, shapes)), "--port", 0)
    assert done.exit_code == status
    assert doings(read_events(tmp_path / "events.jsonl")) == ([] if status else [LAP[0], LAP[3]])
