"""What each camera counted and when, and when it was looking.

Each event is kept as 13 bytes that name no object, in a row for its camera and its quarter of an hour. So any interval
can be summed exactly, and a month is read in few rows. Times are Unix times, or seconds from the start of a recording
whose time is unknown.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motserve_client.analytics import Event
from motserve_client.analytics.outlines import Counted
from motserve_client.watcher.state.database import used_bytes

CHUNK_SECONDS = 900
#: `value` is the length of a visit that has ended, and otherwise the speed or NaN.
ENTRY = np.dtype([("millisecond", "<u4"), ("series", "<u4"), ("kind", "u1"), ("value", "<f4")])
COUNT, LEAVE, ALERT = range(3)
KINDS = {"cross": COUNT, "enter": COUNT, "move": COUNT, "leave": LEAVE, "stay": ALERT}
TABLES = ("chunks", "coverage", "series", "labels")
OF_CAMERA = "camera = ? AND is_recording = ?"


class Owner(NamedTuple):
    """A camera's history and a recording's are apart, even under one name."""

    camera: str
    is_recording: bool


class Period(NamedTuple):
    """A time throughout which a camera's frames were tracked."""

    start: float
    end: float
    is_overloaded: bool
    keys: tuple[int, ...]
    """What was being counted."""


@dataclass
class Additions:
    """What a camera has yet to save."""

    events: list[Event] = field(default_factory=list)
    periods: dict[float, Period] = field(default_factory=dict)
    """By their starts. One that goes on replaces what was saved of it."""
    labels: dict[int, Counted] | None = None
    """All that is counted now, if that may have changed."""


class Label(NamedTuple):
    """The last name of something that is or was counted."""

    counted: Counted
    is_present: bool
    series: dict[str, int]
    """The numbers that its entries have, by class."""


class Entries(NamedTuple):
    """Events, with a row in each array."""

    times: NDArray[np.float64]
    series: NDArray[np.uint32]
    kinds: NDArray[np.uint8]
    values: NDArray[np.float32]


def add(sql: sqlite3.Connection, owner: Owner, additions: Additions) -> None:
    with _measuring(sql):
        if additions.labels is not None:
            sql.execute(f"UPDATE labels SET position = NULL WHERE {OF_CAMERA}", owner)
            rows = [(*owner, key, *label, at) for at, (key, label) in enumerate(additions.labels.items())]
            sql.executemany("REPLACE INTO labels VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        periods = [(*owner, *period[:3], json.dumps(period.keys)) for period in additions.periods.values()]
        sql.executemany("REPLACE INTO coverage VALUES (?, ?, ?, ?, ?, ?)", periods)
        series = {one: _series(sql, owner, *one) for one in {(one.key, one.class_name) for one in additions.events}}
        chunks = defaultdict(list)
        for event in additions.events:
            chunk, millisecond = divmod(round(1000 * event.time), 1000 * CHUNK_SECONDS)
            value = event.dwell_seconds if event.kind == "leave" else event.speed_kmh
            entry = millisecond, series[event.key, event.class_name], KINDS[event.kind]
            chunks[chunk * CHUNK_SECONDS].append((*entry, np.nan if value is None else value))
        for start, entries in chunks.items():
            saved = sql.execute(f"SELECT entries FROM chunks WHERE {OF_CAMERA} AND start = ?", [*owner, start])
            data = b"".join(row[0] for row in saved) + np.array(entries, ENTRY).tobytes()
            sql.execute("REPLACE INTO chunks VALUES (?, ?, ?, ?)", [*owner, start, data])


def withdraw(sql: sqlite3.Connection, recording: str) -> None:
    with _measuring(sql):
        for table in TABLES:
            sql.execute(f"DELETE FROM {table} WHERE {OF_CAMERA}", Owner(recording, True))


def forget_before(sql: sqlite3.Connection, time: float) -> None:
    """Of cameras. A recording may be of any age."""
    with _measuring(sql):
        for owner in live_owners(sql):
            sql.execute(f"DELETE FROM chunks WHERE {OF_CAMERA} AND start <= ?", [*owner, time - CHUNK_SECONDS])
            sql.execute(f"DELETE FROM coverage WHERE {OF_CAMERA} AND end <= ?", [*owner, time])
            sql.execute(
                f"UPDATE OR REPLACE coverage SET start = ? WHERE {OF_CAMERA} AND start < ?", [time, *owner, time]
            )


def live_owners(sql: sqlite3.Connection) -> list[Owner]:
    rows = sql.execute("SELECT DISTINCT camera FROM labels WHERE NOT is_recording ORDER BY camera")
    return [Owner(camera, False) for (camera,) in rows]


def read_labels(sql: sqlite3.Connection, owner: Owner) -> dict[int, Label]:
    """By their keys, in the order of the site's file, and then those that were deleted."""
    query = f"SELECT key, kind, name, direction, position FROM labels WHERE {OF_CAMERA} ORDER BY position IS NULL, 5, 1"
    labels = {row[0]: Label(Counted(*row[1:4]), row[4] is not None, {}) for row in sql.execute(query, owner)}
    for number, key, class_name in sql.execute(f"SELECT number, key, class_name FROM series WHERE {OF_CAMERA}", owner):
        if key in labels:
            labels[key].series[class_name] = number
    return labels


def read_extent(sql: sqlite3.Connection, owner: Owner) -> tuple[float, float] | None:
    """The first and the last time at which it was looking."""
    queries = (f"SELECT {column} FROM coverage WHERE {OF_CAMERA}" for column in ("min(start)", "max(end)"))
    first, last = (sql.execute(query, owner).fetchone()[0] for query in queries)
    return None if first is None else (first, last)


def read_entries(sql: sqlite3.Connection, owner: Owner, start: float, end: float) -> Entries:
    query = f"SELECT start, entries FROM chunks WHERE {OF_CAMERA} AND start > ? AND start < ?"
    rows = sql.execute(query, [*owner, start - CHUNK_SECONDS, end]).fetchall()
    entries = np.frombuffer(b"".join(row[1] for row in rows), ENTRY)
    starts = np.repeat([row[0] for row in rows], np.array([len(row[1]) // ENTRY.itemsize for row in rows], int))
    times = starts + entries["millisecond"] / 1000
    kept = (start <= times) & (times < end)
    return Entries(times[kept], entries["series"][kept], entries["kind"][kept], entries["value"][kept])


def read_periods(sql: sqlite3.Connection, owner: Owner, start: float, end: float) -> list[Period]:
    query = f"""SELECT start, end, is_overloaded, keys FROM coverage INDEXED BY coverage_by_end
        WHERE {OF_CAMERA} AND end > ? AND start < ?"""
    rows = sql.execute(query, [*owner, start, end]).fetchall()
    keys = {text: tuple(json.loads(text)) for text in {row[3] for row in rows}}
    return sorted(Period(first, last, is_overloaded, keys[text]) for first, last, is_overloaded, text in rows)


def _series(sql: sqlite3.Connection, owner: Owner, key: int, class_name: str) -> int:
    values = [*owner, key, class_name]
    sql.execute("INSERT OR IGNORE INTO series VALUES (NULL, ?, ?, ?, ?)", values)
    return sql.execute(
        f"SELECT number FROM series WHERE {OF_CAMERA} AND key = ? AND class_name = ?", values
    ).fetchone()[0]


@contextmanager
def _measuring(sql: sqlite3.Connection) -> Iterator[None]:
    """The history is bounded in years, so the room that it takes must not push events out of the outbox."""
    before = used_bytes(sql)
    yield
    if growth := used_bytes(sql) - before:
        sql.execute("UPDATE site SET history_bytes = history_bytes + ?", [growth])
