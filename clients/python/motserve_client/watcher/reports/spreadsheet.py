"""The report as CSV: a row for each camera, interval, shape, direction and class, in that order."""

import datetime
import functools
import itertools
import logging
import os
import sqlite3
import sys
import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from motserve_client.analytics.outlines import Counted
from motserve_client.spreadsheets import csv_rows
from motserve_client.watcher.config.settings import SiteSettings
from motserve_client.watcher.config.site_file import read_site_offline
from motserve_client.watcher.errors import SiteError, cause_of
from motserve_client.watcher.reports.figures import Figures, Table, shares_watched, sum_up
from motserve_client.watcher.reports.intervals import Every, TimeZone, edges_around, local, parse_time
from motserve_client.watcher.state import history
from motserve_client.watcher.state.database import reading
from motserve_client.watcher.state.history import Label, Owner

log = logging.getLogger(__name__)

#: A spreadsheet reads `date` and `time` as such, which it does not do with an offset.
COLUMNS = (
    *("date", "time", "start", "end", "camera", "kind", "name", "direction", "class_name", "count"),
    *("watched_share", "overloaded_share", "alerts", "mean_dwell_seconds", "mean_speed_kmh", "p85_speed_kmh"),
)
INTERVALS_AT_ONCE = 4096
BYTE_ORDER_MARK = "\ufeff"


class Column(NamedTuple):
    """What has a row in each interval."""

    cells: str
    keys: frozenset[int]
    series: list[int]
    is_present: bool


def write_report(site: Path, every: str, start: str | None, end: str | None, output: Path | None) -> None:
    """To a file that only this user can read, or else to standard output. Raises SiteError."""
    settings = read_site_offline(site)
    if output and (output.suffix.lower() != ".csv" or output.resolve() in settings.files_in_use()):
        raise SiteError(f"the report needs a .csv file of its own, which {output} is not")
    with closing(report_csv(settings, every, start, end)) as parts, ExitStack() as stack:
        header = next(parts)  # Whatever is wrong is raised by now, before any file is touched.
        try:
            file = sys.stdout.buffer
            if output:
                file = stack.enter_context(open(output, "wb", opener=functools.partial(os.open, mode=0o600)))
            file.write(header)
            file.writelines(parts)
            file.flush()
        except OSError as error:
            stack.pop_all()
            raise SiteError(f"cannot write {output or 'the report'}: {cause_of(error)}") from None


def report_csv(settings: SiteSettings, every: str, start: str | None, end: str | None) -> Generator[bytes, None, None]:
    """The header, and then the rows in parts. With no `start` or `end`, each camera's whole history."""
    length = Every.parse(every)
    first = parse_time(start, settings.zone) if start else None
    last = parse_time(end, settings.zone, is_end=True) if end else None
    if first is not None and last is not None and last <= first:
        raise SiteError("the report's end must come after its start")
    live, now = {Owner(camera.name, False) for camera in settings.cameras if camera.is_live}, time.time()
    with reading(settings.state) as sql:
        sections = []
        for owner, zone in _owners(sql, settings):
            since, until = history.read_extent(sql, owner) or (now, now)
            until = max(until, now) if owner in live else until  # A camera that has died is blind.
            begins, ends = since if first is None else first, until if last is None else last
            if begins < ends and (owner in live or owner.is_recording or (since < ends and begins < until)):
                edges = _edges(begins, ends, length, zone, first is not None, last is not None)
                sections.append((owner, zone, edges, _columns(owner, history.read_labels(sql, owner))))
        # Without the mark, Excel takes UTF-8 for its own code page.
        is_ascii = all(column.cells.isascii() for *_, columns in sections for column in columns)
        yield (("" if is_ascii else BYTE_ORDER_MARK) + csv_rows([COLUMNS])).encode()
        for owner, zone, edges, columns in sections:
            for at in range(0, len(edges) - 1, INTERVALS_AT_ONCE):
                yield "".join(_rows(sql, owner, zone, edges[at : at + INTERVALS_AT_ONCE + 1], columns)).encode()


def zone_of(sql: sqlite3.Connection, owner: Owner, zone: TimeZone) -> TimeZone:
    """A recording whose time is unknown is put at midnight of 1970-01-01 in UTC, where the clock shows its own time."""
    query = "SELECT 1 FROM cameras WHERE name = ? AND is_recording AND started_at IS NULL"
    return datetime.UTC if owner.is_recording and sql.execute(query, [owner.camera]).fetchone() else zone


def _owners(sql: sqlite3.Connection, settings: SiteSettings) -> Iterator[tuple[Owner, TimeZone]]:
    """The site's cameras and recordings, and then the cameras that it once had."""
    owners = [Owner(camera.name, not camera.is_live) for camera in settings.cameras]
    for camera in (camera for camera in settings.cameras if not camera.is_live):
        query = "SELECT settings, is_finished, started_at FROM cameras WHERE name = ? AND is_recording"
        digest, is_finished, started_at = sql.execute(query, [camera.name]).fetchone() or ("", False, 0.0)
        if digest and not digest.startswith(camera.digest):
            raise SiteError(f"{camera.name!r} was counted with other settings: run `motserve watch` to count it again")
        if not (is_finished and digest):
            log.warning("%r has not been counted in full", camera.name)
        if started_at is None:
            log.warning("%r has no started_at, so its times count from 1970-01-01T00:00", camera.name)
    for owner in dict.fromkeys([*owners, *history.live_owners(sql)]):
        yield owner, zone_of(sql, owner, settings.zone)


@functools.lru_cache(2)  # Cameras mostly share their intervals.
def _edges(
    start: float, end: float, every: Every, zone: TimeZone, cuts_start: bool, cuts_end: bool
) -> tuple[float, ...]:
    edges = edges_around(start, end, every, zone)
    return start if cuts_start else edges[0], *edges[1:-1], end if cuts_end else edges[-1]


@functools.lru_cache(16)
def _time_cells(edges: tuple[float, ...], zone: TimeZone) -> list[str]:
    times = [local(edge, zone).isoformat(timespec="seconds") for edge in edges]
    return [f"{start[:10]},{start[11:19]},{start},{end}," for start, end in itertools.pairwise(times)]


def _columns(owner: Owner, labels: dict[int, Label]) -> list[Column]:
    """Both ways across a line have the same classes. A deleted shape goes with the one that has taken its name."""
    namesakes: dict[Counted, dict[int, Label]] = defaultdict(dict)
    classes: dict[tuple[str, str], set[str]] = defaultdict(set)
    for key, label in labels.items():
        namesakes[label.counted][key] = label
        classes[label.counted.kind, label.counted.name].update(label.series)
    return [
        Column(
            csv_rows([(owner.camera, *counted, class_name)]).removesuffix("\n"),
            frozenset(alike),
            [label.series[class_name] for label in alike.values() if class_name in label.series],
            any(label.is_present for label in alike.values()),
        )
        for counted, alike in namesakes.items()
        for class_name in sorted(classes[counted.kind, counted.name]) or [""]
    ]


def _rows(
    sql: sqlite3.Connection, owner: Owner, zone: TimeZone, edges: tuple[float, ...], columns: Sequence[Column]
) -> list[str]:
    entries = history.read_entries(sql, owner, edges[0], edges[-1])
    figures = sum_up(entries, edges, [column.series for column in columns])
    periods, times = history.read_periods(sql, owner, edges[0], edges[-1]), _time_cells(edges, zone)
    shares = {keys: shares_watched(periods, edges, keys) for keys in {column.keys for column in columns}}
    rows = np.empty(figures.counts.shape, object)
    for at, column in enumerate(columns):
        own, (watched, overloaded) = Figures._make(table[:, at] for table in figures), shares[column.keys]
        cells = own.counts.tolist(), _texts(watched, 4), _texts(overloaded, 4), own.alerts.tolist()
        means = _texts(own.mean_dwell_seconds, 1), _texts(own.mean_speed_kmh, 1), _texts(own.p85_speed_kmh, 1)
        rows[:, at] = [
            f"{time}{column.cells},{count},{share},{overload},{alerts},{dwell},{speed},{p85}\n"
            for time, count, share, overload, alerts, dwell, speed, p85 in zip(times, *cells, *means, strict=True)
        ]
        if not column.is_present:
            rows[(watched == 0) & (own.counts == 0), at] = ""
    return rows.ravel().tolist()


def _texts(values: Table, decimals: int) -> list[str]:
    """NaN is an empty cell. Each distinct value is written only once, since most are the same."""
    distinct, places = np.unique(values.round(decimals), return_inverse=True)
    texts = ["" if value != value else f"{value:.10g}" for value in distinct.tolist()]
    return np.array(texts, object)[places].tolist()
