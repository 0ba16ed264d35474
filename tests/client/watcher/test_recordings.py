"""Recordings as people have them: with start times, and in folders."""

import datetime
import os
from zoneinfo import ZoneInfo

import av
import pytest

from motserve_client.sources import open_source
from motserve_client.watcher.cameras import recording
from motserve_client.watcher.outputs import open_output
from motserve_client.watcher.state.store import FIELDS, Record
from tests.client.watcher.test_history import report
from tests.support.commands import motserve
from tests.support.footage import write_video
from tests.support.servers import wait_until
from tests.support.sites import (
    LAP,
    SHAPES,
    camera_table,
    doings,
    pacing,
    read_events,
    walks_table,
    watching,
    write_site,
    write_walks,
)

BERLIN = 'timezone = "Europe/Berlin"'


def unix(text):
    return datetime.datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("name", "written", "start"),
    [
        ("door_20260701_081500.mp4", None, "2026-07-01T08:15+02:00"),
        ("ch01_20260701081500123.mp4", None, "2026-07-01T08:15+02:00"),
        ("2026-01-01 at 08.15.00.mp4", None, "2026-01-01T08:15+01:00"),
        ("2026-07-01T08-15-00Z.mp4", None, "2026-07-01T08:15+00:00"),
        ("20261025_023000.mp4", "2026-10-25T02:40+02:00", "2026-10-25T02:30+02:00"),
        ("20261025_023000.mp4", "2026-10-25T02:40+01:00", "2026-10-25T02:30+01:00"),
        ("20261399_023000.mp4", None, None),
    ],
)
def test_a_name_says_when_a_video_began(tmp_path, name, written, start):
    path = write_video(tmp_path / name, [pacing(0)])
    os.utime(path, written and (unix(written),) * 2)
    assert open_source(path, timezone=ZoneInfo("Europe/Berlin")).started_at == (start and unix(start))


@pytest.mark.parametrize(("stated", "is_believed"), [("2026-07-01T08:15:00Z", True), ("2000-01-01T00:00:09Z", False)])
def test_metadata_says_so_unless_the_cameras_clock_was_never_set(tmp_path, stated, is_believed):
    with av.open(write_video(tmp_path / "a.mp4", [pacing(0)])) as source, av.open(tmp_path / "b.mp4", "w") as copy:
        copy.metadata["creation_time"], stream = stated, copy.add_stream_from_template(source.streams[0])
        packet = next(source.demux())
        packet.stream = stream
        copy.mux(packet)
    assert open_source(tmp_path / "b.mp4").started_at == (unix(stated) if is_believed else None)


def test_a_folder_is_one_camera_whose_ids_go_on_and_whose_gaps_are_blind(blob_server, tmp_path, caplog):
    (folder := tmp_path / "card").mkdir()
    for name, frames in ("b_081458", range(12)), ("a_081459", range(12, 50)), ("a_083000", range(50)):
        write_video(folder / f"{name.replace('_', '_20260701_')}.mp4", list(map(pacing, frames)))
    (folder / "thumbnail.jpg").write_bytes(b"")
    (folder / "cut.mp4").write_bytes(b"")
    site = write_site(tmp_path, blob_server, camera_table("hall", folder), top=BERLIN)
    assert motserve("watch", site, "--port", 0).exit_code == 0
    assert "cut.mp4" in caplog.text and "100 of its 101 frames were counted" in caplog.text
    events = sorted(read_events(tmp_path / "events.jsonl"), key=lambda event: event["time"])
    assert doings(events) == 2 * LAP and [event["track"] for event in events] == 4 * [1] + 4 * [2]
    assert [
        (event["file"], event["file_seconds"], event["time"] - unix("2026-07-01T08:15+02:00")) for event in events[::4]
    ] == [
        ("a_20260701_081459.mp4", pytest.approx(0.06, abs=0.061), pytest.approx(-1.46, abs=0.061)),
        ("a_20260701_083000.mp4", pytest.approx(0.54, abs=0.061), pytest.approx(900.54, abs=0.061)),
    ]
    rows = [row for row in report(site, "--every", "15m") if row["direction"] == "right"]
    assert [(row["time"], row["count"], row["watched_share"]) for row in rows] == [
        *[("08:00:00", "1", "0.0022"), ("08:15:00", "0", "0"), ("08:30:00", "1", "0.0022")]
    ]


def test_a_start_time_dates_the_events_and_another_one_replaces_them(blob_server, tmp_path):
    walks = write_walks(tmp_path / "walks", 2)
    for start, days in ("2026-10-24T23:59:58", ["24", "25"]), ("2026-10-25T02:59:58+02:00", ["25"]):
        hall = walks_table("hall", walks, f"started_at = {start}\n{SHAPES}")
        site = write_site(tmp_path, blob_server, hall, output='events = "{date}.jsonl"', top=BERLIN)
        assert motserve("report", site).exit_code == 1
        assert motserve("watch", site, "--port", 0).exit_code == 0
        files = {path.stem[-2:]: events for path in sorted(tmp_path.glob("*.jsonl")) if (events := read_events(path))}
        assert list(files) == days and doings(event for events in files.values() for event in events) == 2 * LAP
    rows = [row for row in report(site, "--every", "2s") if row["direction"] == "left"]
    assert [(row["start"], row["count"], row["watched_share"]) for row in rows] == [
        *[("2026-10-25T02:59:58+02:00", "1", "1"), ("2026-10-25T02:00:00+01:00", "1", "1")]
    ]


def test_a_long_count_tells_its_progress_and_its_report_is_that_of_an_undisturbed_one(
    blob_server, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(recording, "PROGRESS_SECONDS", 0.3)
    caplog.set_level("INFO", "motserve_client.watcher")
    hall = walks_table("hall", write_walks(tmp_path / "walks", 9))
    sites = [write_site(tmp_path / name, blob_server, hall) for name in ("stopped", "calm")]
    with watching(sites[0], realtime=True):
        wait_until(lambda: "min to go" in caplog.text)
    assert [motserve("watch", site, "--port", 0).exit_code for site in sites] == [0, 0]
    stopped, calm = (report(site, "--every", "3s") for site in sites)
    assert stopped == calm and (calm[0]["start"], calm[-1]["watched_share"]) == ("1970-01-01T00:00:00+00:00", "1")


def test_a_csv_of_the_release_gets_the_new_columns_and_no_row_twice(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text(f"{','.join(FIELDS[:10])}\ne-1,,door,,,,,,,\n")
    records = [Record("", '{"id": "e-1", "camera": "door"}'), Record("", '{"id": "e-2", "speed_kmh": 5}')]
    open_output("events", str(path)).send(records)
    assert path.read_text().splitlines() == [",".join(FIELDS), "e-1,,door,,,,,,,,,,,", "e-2,,,,,,,,,,5,,,"]
