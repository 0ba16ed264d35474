"""The history, as the report and the page tell it."""

import csv
import datetime
import io
import itertools
import json
import shutil
import time
from collections import Counter, defaultdict
from contextlib import closing
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motserve_client.analytics import Event
from motserve_client.analytics.outlines import Counted
from motserve_client.watcher.cameras.tally import Tally
from motserve_client.watcher.config.site_file import read_site
from motserve_client.watcher.page.day import describe_day
from motserve_client.watcher.reports.intervals import Every, edges_around, local
from motserve_client.watcher.state import database
from motserve_client.watcher.state.history import Additions, Period
from motserve_client.watcher.state.store import Progress, Record, Store
from tests.client.analytics.test_counter import result
from tests.support.commands import motserve
from tests.support.sites import RELEASE_STATE, SHAPES, camera_table, write_site

BERLIN = ZoneInfo("Europe/Berlin")
MONDAY = datetime.datetime(2026, 10, 19, tzinfo=BERLIN).timestamp()
WEEK_SECONDS = (7 * 24 + 1) * 3600
STUDY = f"""{SHAPES}alert_after_seconds = 50

[[cameras.movements]]
name = "eastward"
from = "middle"
to = "east"

[cameras.ground]
points = [[0, 0], [1, 0], [1, 1], [0, 1]]
metres = [[0, 0], [100, 0], [100, 100], [0, 100]]
"""


def site_of(folder, shapes=SHAPES, name="door"):
    return write_site(folder, None, camera_table(name, "rtsp://door", shapes), top='timezone = "Europe/Berlin"')


def report(site, *flags):
    done = motserve("report", site, *flags)
    assert done.exit_code == 0, done.stderr
    return list(csv.DictReader(io.StringIO(done.stdout.removeprefix("\ufeff"))))


def show(tally, time, place, is_overloaded=False, **options):
    frame = result(0, place, **options)
    frame.time, frame.postponed, frame.skipped = time, is_overloaded, 0
    tally.add(frame, b"")


def walk_past(tally, start, track, pixels_a_second=50):
    for step, place in enumerate(range(310, 900, pixels_a_second // 2)):
        show(tally, start + step / 2, place, id=track)
    show(tally, start + step / 2 + 0.5, None, ended=[track])


def test_a_week_with_kills_outages_and_a_change_of_summer_time_is_told_alike_everywhere(tmp_path):
    site, random = site_of(tmp_path, STUDY), np.random.default_rng(0)
    known = read_site(site)
    outages = [(MONDAY + start, MONDAY + start + length) for start, length in [(40_000, 700), (525_000, 5000)]]
    # The camera gives a frame every 20 s, and is seen only as often as it is saved.
    times = np.arange(MONDAY, MONDAY + WEEK_SECONDS + 1, 20).tolist()
    store, kills, seen, events = Store(known.state, 2**26), set(random.integers(len(times), size=12)), [], []
    store.outputs = ["events"]
    tally = Tally(known.cameras[0], store)
    for index, now in enumerate(times):
        if index in kills:
            store.close()
            store = Store(known.state, 2**26)
            store.outputs = ["events"]
            tally = Tally(known.cameras[0], store)
            del seen[tally.progress.frames :]
        if not any(start < now < end for start, end in outages):
            track, step = divmod(index, 173)
            places = [300, 400, 600, 700, 800, 900, 900, 900][: 5 + track % 4]
            place, class_name = places[step] if step < len(places) else None, ("person", "car")[track % 3 == 0]
            show(tally, now, place, 50_000 < now - MONDAY <= 50_900, class_name=class_name, id=track, ended=[track - 1])
            seen.append(now)
    tally.save()
    events = [json.loads(record.json) for record in store.oldest("events", 10**6).records]
    rows = report(site, "--every", "15m", "--from", "2026-10-19", "--to", "2026-10-25")  # While it is running.
    days = [describe_day(known, f"2026-10-{day}")["cameras"][0] for day in range(19, 26)]
    store.close()

    def cell(event):
        return event["time"] // 900 * 900, event["name"], event.get("direction", ""), event["class_name"]

    table = {
        (
            datetime.datetime.fromisoformat(row["start"]).timestamp(),
            row["name"],
            row["direction"],
            row["class_name"],
        ): row
        for row in rows
    }
    assert len(table) == len(rows) == WEEK_SECONDS // 900 * 4 * 2
    counts = Counter(cell(event) for event in events if event["kind"] in ("cross", "enter", "move"))
    assert counts == {key: int(row["count"]) for key, row in table.items() if row["count"] != "0"} and len(counts) > 500
    alerts = Counter(cell(event) for event in events if event["kind"] == "stay")
    assert alerts == {key: int(row["alerts"]) for key, row in table.items() if row["alerts"] != "0"} != {}
    dwells = defaultdict(list)
    for event in (event for event in events if event["kind"] == "leave"):
        dwells[cell(event)].append(event["dwell_seconds"])
    means = {key: float(row["mean_dwell_seconds"]) for key, row in table.items() if row["mean_dwell_seconds"]}
    assert means == {key: pytest.approx(np.mean(values), abs=0.051) for key, values in dwells.items()}

    assert [len(day["times"]) for day in days] == 6 * [24] + [25] and days[-1]["times"][2:4] == ["02:00", "02:00"]
    for at, counted in enumerate(days[0]["counted"]):
        hours = Counter()
        for (start, *shape, _), count in counts.items():
            hours[(start - MONDAY) // 3600] += count * (shape == [counted["name"], counted["direction"] or ""])
        assert [bar for day in days for bar in day["counted"][at]["bars"]] == [hours[n] for n in range(169)]

    # The first two steps of so slow a camera are taken for gaps, until its rate is known.
    gaps = [(first, last) for first, last in itertools.pairwise(seen) if last - first > 100 or last <= seen[2]]
    assert all(any(first <= start and end <= last for first, last in gaps) for start, end in outages)
    for (start, *_), row in table.items():
        blind = sum(max(min(last, start + 900) - max(first, start), 0) for first, last in gaps)
        assert float(row["watched_share"]) == pytest.approx(1 - blind / 900, abs=1e-4)
    for week in zip(*(day["counted"] for day in days), strict=True):
        blind, overloaded = (sum(sum(day[f"{cause}_seconds"]) for day in week) for cause in ("blind", "overloaded"))
        assert blind == pytest.approx(sum(last - first for first, last in gaps))
        assert overloaded == pytest.approx(900, abs=20)


def test_speeds_have_a_mean_and_a_percentile_and_names_stay_text(tmp_path):
    site, speeds = site_of(tmp_path, STUDY, '=Tür, "1"'), [50, 100, 100, 120, 200]
    with closing(Store(tmp_path / "state", 2**20)) as store:
        tally = Tally(read_site(site).cameras[0], store)
        for track, speed in enumerate(speeds):
            walk_past(tally, MONDAY + 60 * track, track, speed)
        tally.save()
    assert (
        motserve("report", site, "--every", "1d", "--to", "2026-10-19", "--output", tmp_path / "a.csv").exit_code == 0
    )
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf") and not (
        tmp_path / "a.csv"
    ).stat().st_mode & 0o77
    right, left, *_ = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert (right["camera"], right["start"], right["count"]) == ('\'=Tür, "1"', "2026-10-19T00:00:00+02:00", "5")
    figures = [float(right[f"{name}_speed_kmh"]) / 0.36 for name in ("mean", "p85")]
    assert figures == pytest.approx([np.mean(speeds), np.percentile(speeds, 85)], abs=0.2)
    assert (left["count"], left["mean_speed_kmh"]) == ("0", "")


def test_the_history_follows_a_renamed_line_and_a_new_shape_was_not_watched_before(tmp_path):
    renamed = SHAPES.replace("middle", "gate").replace("[[0.5, 1], [0.5, 0]]", "[[0.5, 0], [0.5, 1]]")
    later = renamed.replace("east", "west").replace("0.65", "0.75")
    with closing(Store(tmp_path / "state", 2**20)) as store:
        tally = Tally(read_site(site_of(tmp_path)).cameras[0], store)
        walk_past(tally, MONDAY, 1)
        tally.set_shapes(read_site(site_of(tmp_path, later)).cameras[0])
        walk_past(tally, MONDAY + 60, 2)
        tally.save()
    rows = report(tmp_path / "site.toml", "--every", "1m", "--to", "2026-10-19T00:02")
    assert [(row["name"], row["direction"], row["count"], row["watched_share"]) for row in rows] == [
        *[
            ("gate", "right", "0", "0.2"),
            ("gate", "left", "1", "0.2"),
            ("west", "", "0", "0"),
            ("east", "", "1", "0.2"),
        ],
        *[("gate", "right", "0", "0.2"), ("gate", "left", "1", "0.2"), ("west", "", "1", "0.2")],
    ]
    (door,) = describe_day(read_site(tmp_path / "site.toml"), "2026-10-19")["cameras"]
    assert {one["name"]: 3600 - one["blind_seconds"][0] for one in door["counted"]} == {"gate": 24, "west": 12}


def test_the_history_is_bounded_in_years_and_takes_no_room_from_the_outbox(tmp_path, monkeypatch):
    site, now, year = site_of(tmp_path), time.time(), 365.25 * 86_400
    events = [Event(now - age * year, "move", "m", "e", 1, "car", key=1) for age in (3.5, 2.5) for _ in range(50_000)]
    periods = {0: Period(now - 4 * year, now, False, (1,))}
    with closing(Store(tmp_path / "state", 2**20)) as store:
        store.outputs, additions = ["mqtt"], Additions(events, periods, {1: Counted("movement", "m", None)})
        store.save("door", Progress(), 300 * [Record("2027-01-01", "{}")], False, additions)
        assert store.backlog("mqtt").waiting == 300
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now + 20 * year)  # A clock that is wrong for a while.
            store.expire(3, 7)
    rows = report(site, "--every", "1mo", "--from", f"{local(now, BERLIN).year - 5}-01-01")
    assert sum(int(row["count"]) for row in rows) == 50_000
    assert sum(float(row["watched_share"]) for row in rows) == pytest.approx(36, abs=0.4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--every", "0m"], "an interval is such as"),
        (["--every", "36h"], "must be whole days"),
        (["--from", "25.10.2026"], "a date is such as"),
        (["--from", "2026-10-25", "--to", "2026-10-24"], "must come after"),
        (["--every", "1s", "--from", "2020-01-01"], "over 1,000,000 intervals"),
        (["--output", "site.toml"], "a .csv file of its own"),
    ],
)
def test_a_report_that_cannot_be_made_says_why(tmp_path, flags, message):
    Store(tmp_path / "state", 2**20).close()
    done = motserve("report", site_of(tmp_path), *flags)
    assert done.exit_code == 1 and message in done.stderr and not done.stdout


def test_a_report_leaves_a_missing_or_older_state_alone(tmp_path):
    assert "nothing has been counted" in motserve("report", site_of(tmp_path)).stderr
    (tmp_path / "state").mkdir()
    shutil.copy(RELEASE_STATE / database.FILE_NAME, tmp_path / "state")
    assert "has format 1" in motserve("report", site_of(tmp_path)).stderr


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.sampled_from(["Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"]),
    st.sampled_from(["2026-03-28", "2026-04-04", "2026-09-05", "2026-10-03", "2026-10-24"]),
    st.sampled_from(["15m", "7m", "1h", "2h", "1d", "1w", "1mo"]),
)
def test_intervals_begin_on_the_wall_clock_and_leave_out_no_time(name, day, every):
    zone, length = ZoneInfo(name), Every.parse(every)
    start = datetime.datetime.fromisoformat(f"{day}T13:37").replace(tzinfo=zone).timestamp()
    edges = edges_around(start, start + 200_000, length, zone)
    assert edges[0] <= start < edges[1] and edges[-2] < start + 200_000 <= edges[-1] and min(np.diff(edges)) > 0
    assert every != "15m" or set(np.diff(edges)) == {900}
    for edge in edges:
        wall, is_change = local(edge, zone), local(edge - 1, zone).utcoffset() != local(edge, zone).utcoffset()
        assert (
            is_change or (3600 * wall.hour + 60 * wall.minute) % (length.number if length.unit == "s" else 86_400) == 0
        )
