"""A recording is a job: its counts and events are those of a fresh run, whatever came before."""

import csv
import random
import re
import shutil
import signal
import sys
import time
from contextlib import closing

import cv2
import pytest

from motserve_client.watcher import run
from motserve_client.watcher.state.store import Store
from tests.support.cameras import mjpeg_camera
from tests.support.commands import motserve
from tests.support.footage import encoded, read_packets, write_video
from tests.support.servers import ServerProcess, free_port, wait_until
from tests.support.sites import (
    LAP,
    LAP_FRAMES,
    RELEASE_STATE,
    SHAPES,
    Watcher,
    camera_table,
    doings,
    pacing,
    read_events,
    walks_table,
    watching,
    webhook,
    write_laps,
    write_site,
    write_walks,
)

MOVED = SHAPES.replace("[[0.5, 1], [0.5, 0]]", "[[0.1, 1], [0.1, 0]]")
EDITS = {
    "moved": MOVED,
    "reversed": SHAPES.replace("[[0.5, 1], [0.5, 0]]", "[[0.5, 0], [0.5, 1]]"),
    "added": SHAPES + '[[cameras.lines]]\nname = "new"\npoints = [[0.4, 0], [0.4, 1]]\n',
    "renamed": SHAPES.replace("middle", "gate").replace('"right", "left"', '"in", "out"'),
    "masked": SHAPES + "[[cameras.masks]]\npoints = [[0.6, 0], [1, 0], [1, 1], [0.6, 1]]\n",
    "slower": f"fps = 10\n{SHAPES}",
    "deleted": "",
}


def events_in(folder):
    """Less what is random, and each camera's by themselves."""
    events = sorted(read_events(folder / "events.jsonl"), key=lambda event: event["camera"])
    return [event | {"id": event["id"].removeprefix(event["epoch"]), "epoch": None} for event in events]


@pytest.fixture
def count(caplog):
    """Runs a site to its end, and gives the totals that it told and its file of events."""

    def count(site, status=0):
        caplog.clear()
        assert motserve("watch", site, "--port", 0).exit_code == status, caplog.text
        return sorted(re.findall(r"camera '\w+': (?:line|zone) .*", caplog.text)), events_in(site.parent)

    return count


@pytest.fixture
def count_afresh(count, tmp_path_factory):
    return lambda site: count(shutil.copyfile(site, tmp_path_factory.mktemp("fresh") / site.name))


@pytest.mark.parametrize("edit", EDITS)
def test_s43_s46_a_file_has_the_counts_of_todays_settings(blob_server, tmp_path, count, count_afresh, edit):
    walks = write_walks(tmp_path / "walks", 2)
    _, before = count(write_site(tmp_path, blob_server, walks_table("hall", walks)))
    site = write_site(tmp_path, blob_server, walks_table("hall", walks, EDITS[edit]))
    totals, events = count(site)
    assert (totals, events) == count_afresh(site) and events != before
    assert len(read_events(tmp_path / "events.jsonl.replaced")) == len(before) == 8


def test_s43_an_output_that_is_added_or_lost_gets_the_same_events_and_the_others_no_more(blob_server, tmp_path, count):
    hall, file = walks_table("hall", write_walks(tmp_path / "walks", 2)), tmp_path / "events.jsonl"
    with webhook() as (first, taken), webhook() as (second, taken_later):
        hook = f'webhook = "http://{first}/"'
        count(write_site(tmp_path, blob_server, hall, output=hook))
        site = write_site(tmp_path, blob_server, hall, output=f'{hook}\nevents = "events.jsonl"')
        for spoil in lambda: None, file.unlink, lambda: file.write_text("".join(file.read_text().splitlines(True)[2:])):
            spoil()
            count(site)
            assert read_events(file) == taken and doings(taken) == 2 * LAP
        site = write_site(tmp_path, blob_server, hall, output=f'webhook = "http://{second}/"\nevents = "-"')
        assert [motserve("watch", site, "--port", 0).stdout for _ in range(2)] == 2 * [file.read_text()]
        assert taken_later == taken


@pytest.mark.parametrize("change", ["source", "replaced", "state deleted", "camera renamed"])
def test_s44_another_file_has_only_its_own_counts(blob_server, tmp_path, count, count_afresh, change):
    name, video = "hall", write_laps(tmp_path / "a.mp4", 1)
    other = walks_table("other", write_walks(tmp_path / "walks", 1))
    count(write_site(tmp_path, blob_server, camera_table(name, video), other))
    others = [event for event in read_events(tmp_path / "events.jsonl") if event["camera"] == "other"]
    if change == "state deleted":
        shutil.rmtree(tmp_path / "state")
    elif change == "camera renamed":
        name = "lobby"
    else:
        video = write_laps(tmp_path / ("b.mp4" if change == "source" else "a.mp4"), 2)
    site = write_site(tmp_path, blob_server, camera_table(name, video), other)
    assert count(site) == count_afresh(site)
    assert change == "state deleted" or all(event in read_events(tmp_path / "events.jsonl") for event in others)


def test_a_csv_of_each_day_loses_only_the_recordings_rows(blob_server, tmp_path, count):
    walks, output = write_walks(tmp_path / "walks", 1), 'events = "days/{date}.csv"'
    count(write_site(tmp_path, blob_server, walks_table('=a, "b"', walks), output=output))
    (today,) = (tmp_path / "days").iterdir()
    live_row = 'e-1,1800000000.5,"\'=a, ""b""",cross,middle,e,1,person,right,,,,,\n'
    yesterday = today.rename(today.with_name("2026-01-01.csv"))
    header = yesterday.read_text().splitlines(True)[0]
    yesterday.write_text(f"{yesterday.read_text()}{live_row}a note\n")
    count(write_site(tmp_path, blob_server, walks_table('=a, "b"', walks, MOVED), output=output))
    assert yesterday.read_text() == f"{header}{live_row}a note\n"
    assert [row["kind"] for row in csv.DictReader(today.read_text().splitlines())] == ["enter", "leave"]


def test_a_file_that_changes_during_its_count_or_after_it_is_counted_again(blob_server, tmp_path, caplog):
    walks = write_walks(tmp_path / "walks", 1)
    with watching(write_site(tmp_path, blob_server, walks_table("hall", walks)), realtime=True) as (site, _get):
        hall = site.cameras["hall"]
        wait_until(lambda: hall.state == "up")
        with hall.tally.lock:
            write_walks(walks, 3, fps=250)
        for laps in 3, 2:
            wait_until(lambda laps=laps: hall.has_ended and hall.tally.progress.frames == laps * LAP_FRAMES)
            wait_until(lambda: not site.store.backlog("events").is_due)
            assert len(read_events(tmp_path / "events.jsonl")) == hall.tally.progress.events > 0
            write_walks(walks, 2, fps=250)
    assert "it changed while it was being read" in caplog.text


def test_s45_refused_frames_are_not_called_counted_and_other_weights_count_again(
    blob_server, tmp_path, count, caplog, monkeypatch
):
    folder = tmp_path / "images"
    folder.mkdir()
    for index in range(LAP_FRAMES):
        image = pacing(index)
        cv2.imwrite(str(folder / f"{index}.png"), cv2.resize(image, (640, 480)) if index >= 40 else image)
    (folder / "3.png").write_bytes((folder / "3.png").read_bytes()[:100])
    enlarged = [cv2.resize(pacing(index), (640, 480)) for index in range(LAP_FRAMES)]
    large = write_video(tmp_path / "large.mp4", enlarged, range(0, 40 * LAP_FRAMES, 40))
    monkeypatch.setenv("MOTSERVE_BLOB_WEIGHTS", "second")
    with ServerProcess("blobs", max_frame_pixels=320 * 240) as strict:
        cameras = camera_table("some", folder), camera_table("all", large)
        count(write_site(tmp_path, strict, *cameras), status=1)
        assert "only 39 of its 50 frames were counted, since the server refused 10" in caplog.text
        assert "only 0 of its 50 frames were counted, since the server refused 50" in caplog.text
        count(write_site(tmp_path, strict, *cameras), status=1)
        assert "in an earlier run" not in caplog.text
        plain = camera_table("plain", write_laps(tmp_path / "laps.mp4", 1))
        count(write_site(tmp_path, strict, plain))
    totals, _ = count(write_site(tmp_path, blob_server, *cameras, plain))
    assert sum("1 right, 1 left" in total for total in totals) == 3
    assert "49 of its 50 frames were counted; the others are damaged" in caplog.text
    assert "in an earlier run" not in caplog.text


@pytest.mark.parametrize("encoding", ["h264 one key", "h265 refresh"])
def test_s39_a_count_resumes_far_from_a_key_frame(blob_server, tmp_path, count, count_afresh, caplog, encoding):
    video = write_video(tmp_path / "laps.mp4", [pacing(index) for index in range(4 * LAP_FRAMES)], encoding=encoding)
    site = write_site(tmp_path, blob_server, camera_table("hall", video))
    with watching(site, realtime=True):
        before = wait_until(lambda: read_events(tmp_path / "events.jsonl"))
    counted = count(site)
    assert "all 200 frames were counted" in caplog.text
    assert read_events(tmp_path / "events.jsonl")[: len(before)] == before and counted == count_afresh(site)


@pytest.mark.parametrize("name", ["laps.mp4", "laps.ts"])
def test_a_damaged_video_is_counted_as_far_as_it_can_be_and_only_once(blob_server, tmp_path, count, caplog, name):
    video = write_laps(tmp_path / name, 2)
    content, packets = bytearray(video.read_bytes()), read_packets(video)
    content[packets[60].pos : packets[65].pos] = bytes(packets[65].pos - packets[60].pos)
    video.write_bytes(content)
    site = write_site(tmp_path, blob_server, camera_table("hall", video))
    assert count(site) == count(site)
    assert re.search(r"of its 100 frames were counted in an earlier run.*the others are damaged", caplog.text)


def test_s39_a_count_that_cannot_be_resumed_starts_again(blob_server, tmp_path, count, count_afresh, caplog):
    site = write_site(tmp_path, blob_server, camera_table("hall", write_laps(tmp_path / "laps.mp4", 3)))
    with watching(site, realtime=True):
        wait_until(lambda: read_events(tmp_path / "events.jsonl"))
    with closing(Store(tmp_path / "state", 2**20)) as state:
        state.save("hall", state.load("hall", True)._replace(checkpoint=b"damaged"), [], True)
    counted = count(site)
    assert "it cannot be resumed" in caplog.text and counted == count_afresh(site)


def test_a_cameras_history_outlasts_a_recording_under_its_name(blob_server, tmp_path, count):
    with mjpeg_camera([encoded(pacing(index)) for index in range(LAP_FRAMES)]) as (url, _requests):
        with watching(write_site(tmp_path, blob_server, camera_table("hall", url))) as (site, _get):
            wait_until(lambda: any(event["kind"] == "cross" for event in read_events(tmp_path / "events.jsonl")))
        history, events = site.cameras["hall"].tally.analytics.crossings, read_events(tmp_path / "events.jsonl")
    totals, _ = count(write_site(tmp_path, blob_server, walks_table("hall", write_walks(tmp_path / "walks", 1))))
    assert "1 right, 1 left" in totals[0] and read_events(tmp_path / "events.jsonl")[: len(events)] == events
    with watching(write_site(tmp_path, blob_server, camera_table("hall", url))) as (site, _get):
        assert site.cameras["hall"].tally.analytics.crossings == history


@pytest.mark.parametrize("seed", range(3))
def test_any_kills_edits_and_replacements_end_in_the_counts_of_a_fresh_run(
    blob_server, tmp_path, count, count_afresh, seed
):
    chance, shapes = random.Random(seed), dict.fromkeys(("video", "walks"), SHAPES)
    video, walks = write_laps(tmp_path / "laps.mp4", 2, 50), write_walks(tmp_path / "walks", 2, 50)

    def change():
        what = chance.choice(["shapes", "shapes", "video", "walks", "nothing", "nothing"])
        if what == "shapes":
            shapes[chance.choice(list(shapes))] = chance.choice([SHAPES, *list(EDITS.values())[:-1]])
        elif what == "video":
            write_laps(tmp_path / "next.mp4", chance.randint(1, 3), 50).replace(video)
        elif what == "walks":
            write_walks(walks, chance.randint(1, 3), 50)
        cameras = camera_table("video", video, shapes["video"]), walks_table("walks", walks, shapes["walks"])
        return write_site(tmp_path, blob_server, *cameras)

    for _ in range(3):
        site = change()
        with Watcher(site, "--realtime", command=[sys.executable, "-m", "motserve_client.watcher", site]) as watcher:
            time.sleep(chance.uniform(0, 1))
            change()
            time.sleep(chance.uniform(0, 1))
            watcher.stop(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
            assert "Traceback" not in watcher.log
        if chance.random() < 0.5:
            assert count(site) == count_afresh(site)
    totals, events = count(site)
    assert (totals, events) == count_afresh(site) and events


def upgraded(folder, server, hook, *more_cameras, shapes=SHAPES):
    """The release's site, as it was stopped."""
    (folder / "state").mkdir()
    shutil.copy(RELEASE_STATE / "watcher.sqlite", folder / "state")
    shutil.copy(RELEASE_STATE / "events.jsonl", folder)
    laps = {"short": 1, "long": 12}
    cameras = (walks_table(name, write_walks(folder / name, count), shapes) for name, count in laps.items())
    output = f'events = "events.jsonl"\nwebhook = "http://{hook}/hook"'
    return write_site(folder, server, *cameras, *more_cameras, output=output)


def test_the_releases_state_carries_on_and_no_event_is_lost_or_repeated(blob_server, tmp_path):
    old = read_events(RELEASE_STATE / "events.jsonl")
    with (
        mjpeg_camera([encoded(pacing(0))]) as (url, _requests),
        webhook() as (hook, taken),
        watching(upgraded(tmp_path, blob_server, hook, camera_table("door", url))) as (site, _get),
    ):
        short, long, door = site.cameras.values()
        wait_until(lambda: short.has_ended and long.has_ended and door.tally.progress.events > 6)
        site.stop_cameras()
        wait_until(lambda: not any(backlog.is_due for backlog in site.store.backlogs.values()))
    events = read_events(tmp_path / "events.jsonl")
    assert events[: len(old)] == old and taken == events
    assert [camera.tally.analytics.crossings.total() for camera in (short, long)] == [2, 24]
    assert door.tally.analytics.crossings["middle", "right", "tall"] == 2
    assert doings(event for event in events if event["camera"] == "long") == 12 * LAP
    assert len({event["epoch"] for event in events}) == 3


@pytest.mark.parametrize("change", ["moved", "events deleted"])
def test_the_releases_counts_of_a_file_are_replaced_if_they_are_not_todays(
    blob_server, tmp_path, count, monkeypatch, change
):
    monkeypatch.setattr(run, "END_SECONDS", 1)
    site = upgraded(tmp_path, blob_server, f"127.0.0.1:{free_port()}", shapes=EDITS.get(change, SHAPES))
    if change == "events deleted":
        (tmp_path / "events.jsonl").unlink()
    _, events = count(site)
    lap = LAP[1:3] if change == "moved" else LAP
    by_camera = [doings(event for event in events if event["camera"] == name) for name in ("short", "long")]
    assert by_camera == [lap, 12 * lap]
    assert sum(event["camera"] == "door" for event in events) == (6 if change == "moved" else 0)
