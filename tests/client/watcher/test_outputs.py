"""The store, and files of events."""

import csv
import json
import sqlite3
from contextlib import closing

import pytest

from motserve_client.watcher import SiteError
from motserve_client.watcher.outputs import open_output
from motserve_client.watcher.state import database
from motserve_client.watcher.state.store import Progress, Record, Store


def records(numbers, date="2027-01-01", camera="door"):
    return [Record(date, json.dumps({"id": f"e-{number}", "camera": camera}, ensure_ascii=False)) for number in numbers]


@pytest.mark.parametrize("name", ["events.jsonl", "events.csv"])
@pytest.mark.parametrize("earlier", [0, 1, 9])
def test_a_write_that_was_cut_at_any_byte_is_completed_and_not_repeated(tmp_path, name, earlier):
    path = tmp_path / name
    output = open_output("events", str(path))
    output.send(records(range(earlier)))
    start = path.stat().st_size if earlier else 0
    output.send(records([10, 11], camera="tür"))
    cut_short = path.read_bytes()
    output.send(records([12]))
    whole = path.read_bytes()
    assert whole.count(b"e-") == earlier + 3
    for cut in range(start, len(cut_short) + 1):
        path.write_bytes(whole[:cut])
        output.send([])  # The check at the start.
        output.send(records([10, 11], camera="tür") + records([12]))
        assert path.read_bytes() == whole


@pytest.mark.parametrize("name", ["events.jsonl", "events.csv"])
def test_a_recordings_rows_are_restored_from_a_file_that_was_cut_at_any_byte(tmp_path, name):
    path = tmp_path / name
    output = open_output("events", str(path))
    wanted = [Record("2027-01-01", json.dumps({"id": f"e-{n}", "time": n, "camera": "door"})) for n in range(3)]
    output.send(records([9], camera="other") + wanted)
    whole = path.read_bytes()
    for cut in range(whole.rindex(b"\n", 0, whole.index(b"e-0")) + 1, len(whole) + 1):
        path.write_bytes(whole[:cut])
        output.rewrite({"door": wanted})
        assert path.read_bytes() == whole


def test_files_rotate_by_date_and_keep_what_they_held(tmp_path):
    (tmp_path / "2027-01-01.jsonl").write_text("a note")
    open_output("events", str(tmp_path / "{date}.jsonl")).send(records([1]) + records([2], "2027-01-02"))
    assert (tmp_path / "2027-01-01.jsonl").read_text() == f"a note\n{records([1])[0].json}\n"
    assert (tmp_path / "2027-01-02.jsonl").read_text() == f"{records([2])[0].json}\n"


def test_s59_events_and_the_state_are_private_to_their_user(tmp_path):
    for name, mode in ("open.csv", 0o644), ("group.csv", 0o640):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    for name in "new/days/{date}.jsonl", "open.csv", "group.csv":
        open_output("events", str(tmp_path / name)).send(records([1]))
    with closing(Store(tmp_path / "state", 2**20)):
        assert [path.name for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077] == ["group.csv"]


def test_a_device_takes_events_as_a_file_does_and_a_full_one_says_so():
    open_output("events", "/dev/null").send(records([1]))
    full = open_output("events", "/dev/full")
    full.send([])
    with pytest.raises(SiteError, match="No space left on device"):
        full.send(records([1]))


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    open_output("events", str(tmp_path / "events.csv")).send(records([1], camera='=SUM(1,"2")'))
    with (tmp_path / "events.csv").open() as file:
        assert [row["camera"] for row in csv.DictReader(file)] == ['\'=SUM(1,"2")']


def test_the_state_stays_within_its_bound_by_giving_up_the_oldest_events(tmp_path, caplog):
    with closing(Store(tmp_path, 2**20)) as state:
        state.outputs = ["mqtt"]
        for first in range(0, 40_000, 1000):
            state.save("door", Progress(events=first + 1000), records(range(first, first + 1000)))
        backlog = state.backlog("mqtt")
        assert backlog.waiting + backlog.discarded == 40_000
        assert state.oldest("mqtt", 1).records == records([backlog.discarded])
        assert caplog.text.count("max_state_megabytes") == 1
    assert (tmp_path / database.FILE_NAME).stat().st_size < 1.2 * 2**20
    with closing(Store(tmp_path, 2**20)) as again:
        assert (again.backlog("mqtt"), again.load("door").events) == (backlog, 40_000)


def test_a_state_that_is_in_use_newer_or_damaged_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_SECONDS", 0)
    Store(tmp_path, 2**20).close()
    with closing(Store(tmp_path, 2**20)), pytest.raises(SiteError, match="another watcher is using"):
        Store(tmp_path, 2**20)
    with closing(sqlite3.connect(tmp_path / database.FILE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 3")
    with pytest.raises(SiteError, match="has format 3"):
        Store(tmp_path, 2**20)
    (tmp_path / database.FILE_NAME).write_text("something else" * 100)
    with pytest.raises(SiteError, match="not a database"):
        Store(tmp_path, 2**20)
