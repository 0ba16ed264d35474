"""The latest events and alerts, for the page, and the alerts' pictures."""

import sqlite3
import time
from collections.abc import Iterable
from typing import NamedTuple

KEPT_EVENTS = 100
PICTURES = "pictures/"


class Notice(NamedTuple):
    """An event as the page lists it."""

    json: str
    is_alert: bool
    picture_name: str | None = None
    jpeg: bytes | None = None


def add(sql: sqlite3.Connection, recording: str | None, notices: Iterable[Notice]) -> None:
    rows = [(recording, time.time(), *notice) for notice in notices]
    sql.executemany("INSERT INTO latest VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
    if rows:
        newest = "SELECT position FROM latest WHERE is_alert = 0 ORDER BY position DESC LIMIT 1 OFFSET ?"
        sql.execute(f"DELETE FROM latest WHERE is_alert = 0 AND position <= ({newest})", [KEPT_EVENTS])


def withdraw(sql: sqlite3.Connection, recording: str) -> None:
    sql.execute("DELETE FROM latest WHERE recording = ?", [recording])


def forget_alerts_before(sql: sqlite3.Connection, saved_at: float) -> None:
    sql.execute("DELETE FROM latest WHERE is_alert = 1 AND saved_at < ?", [saved_at])


def forget_oldest_alert(sql: sqlite3.Connection) -> bool:
    """Whether there was one, other than the newest."""
    oldest, newest = (f"(SELECT {end}(position) FROM latest WHERE is_alert = 1)" for end in ("min", "max"))
    return bool(sql.execute(f"DELETE FROM latest WHERE position = {oldest} AND position < {newest}").rowcount)


def read(sql: sqlite3.Connection, is_alert: bool, limit: int) -> list[str]:
    """Newest first."""
    query = "SELECT json FROM latest WHERE is_alert = ? AND json_valid(json) ORDER BY position DESC LIMIT ?"
    return [json for (json,) in sql.execute(query, [is_alert, limit])]


def read_picture(sql: sqlite3.Connection, name: str) -> bytes | None:
    row = sql.execute("SELECT jpeg FROM latest WHERE picture_name = ?", [name]).fetchone()
    return row[0] if row else None
