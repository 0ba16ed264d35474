"""What the page shows of the history: a day of each camera, the whole of each recording, and the latest events."""

import datetime
import json
import sqlite3
import time
from typing import Any

import numpy as np

from motserve_client.watcher.config.settings import SiteSettings
from motserve_client.watcher.reports.figures import shares_watched, sum_up
from motserve_client.watcher.reports.intervals import DAY, Every, TimeZone, edges_around, local, midnight, parse_time
from motserve_client.watcher.reports.spreadsheet import zone_of
from motserve_client.watcher.state import history, latest
from motserve_client.watcher.state.database import reading
from motserve_client.watcher.state.history import Owner

SHOWN_EVENTS, SHOWN_ALERTS = 12, 6
MAX_BARS = 30
#: A recording's chart has the shortest of these intervals that give no more bars.
BAR_SECONDS = {"1s": 1, "5s": 5, "15s": 15, "1m": 60, "5m": 300, "15m": 900, "1h": 3600, "6h": 21_600, "1d": 86_400}


def describe_day(settings: SiteSettings, date: str | None) -> dict[str, Any]:
    """By default, today. Times are written here, since the browser may be in another time zone. Raises SiteError."""
    zone, now = settings.zone, time.time()
    today, day = local(now, zone).date(), local(parse_time(date, zone) if date else now, zone).date()
    hours = edges_around(midnight(day, zone), midnight(day + DAY, zone), Every.parse("1h"), zone)
    with reading(settings.state) as sql:
        owners = [Owner(camera.name, not camera.is_live) for camera in settings.cameras]
        cameras = [
            _recording(sql, one, zone) if one.is_recording else _chart(sql, one, hours, zone, now) for one in owners
        ]
        events, alerts = latest.read(sql, False, SHOWN_EVENTS), latest.read(sql, True, SHOWN_ALERTS)
    return {
        "date": day.isoformat(),
        "today": today.isoformat(),
        "cameras": cameras,
        "events": _notices(events, today, zone),
        "alerts": _notices(alerts, today, zone),
    }


def _recording(sql: sqlite3.Connection, owner: Owner, site_zone: TimeZone) -> dict[str, Any]:
    zone = zone_of(sql, owner, site_zone)
    start, end = history.read_extent(sql, owner) or (0.0, 0.0)
    every = next((name for name, seconds in BAR_SECONDS.items() if end - start <= MAX_BARS * seconds), "1w")
    edges = edges_around(start, end, Every.parse(every), zone)
    # What lies before its first frame and after its last is no blind time.
    edges = [start, *edges[1:-1], max(end, start + 0.001)]
    pattern = "%H:%M:%S" if every.endswith("s") else "%H:%M" if end - start <= BAR_SECONDS["1d"] else "%m-%d %H:%M"
    recorded = f"{local(start, zone):%Y-%m-%d %H:%M}" if start else ""
    return _chart(sql, owner, edges, zone, np.inf, pattern) | {"recorded": recorded}


def _chart(
    sql: sqlite3.Connection, owner: Owner, edges: list[float], zone: TimeZone, now: float, pattern: str = "%H:%M"
) -> dict[str, Any]:
    labels = {key: label for key, label in history.read_labels(sql, owner).items() if label.is_present}
    entries, whole = history.read_entries(sql, owner, edges[0], edges[-1]), [edges[0], edges[-1]]
    groups = [label.series.values() for label in labels.values()]
    bars, totals = sum_up(entries, edges, groups).counts, sum_up(entries, whole, groups)
    by_series = np.bincount(entries.series[entries.kinds == history.COUNT])
    periods = history.read_periods(sql, owner, *whole)
    lengths, elapsed = np.diff(edges), np.diff(np.minimum(edges, now))

    def gaps(key: int) -> dict[str, list[float]]:
        """A shape was not watched before it was drawn, though its camera may have been."""
        watched, overloaded = shares_watched(periods, edges, [key])
        return {
            "blind_seconds": np.maximum(elapsed - watched * lengths, 0).round(3).tolist(),
            "overloaded_seconds": (overloaded * lengths).round(3).tolist(),
        }

    counted = [
        label.counted._asdict()
        | {name: None if np.isnan(table[0, at]) else table[0, at].item() for name, table in totals._asdict().items()}
        | {"bars": bars[:, at].tolist()}
        | {"classes": {name: int(by_series[one : one + 1].sum()) for name, one in label.series.items()}}
        | gaps(key)
        for at, (key, label) in enumerate(labels.items())
    ]
    return {
        "name": owner.camera,
        "times": [local(edge, zone).strftime(pattern) for edge in edges[:-1]],
        "seconds": elapsed.round(3).tolist(),
        "counted": counted,
    }


def _notices(texts: list[str], today: datetime.date, zone: TimeZone) -> list[dict[str, Any]]:
    events = list(map(json.loads, texts))
    for event in events:
        if event["time"] == event.get("file_seconds"):
            event["when"] = str(datetime.timedelta(seconds=int(event["time"])))
        else:
            moment = local(event["time"], zone)
            event["when"] = moment.strftime("%H:%M:%S" if moment.date() == today else "%Y-%m-%d %H:%M")
    return sorted(events, key=lambda event: -event["time"])
