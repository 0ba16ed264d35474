"""Intervals on a site's wall clock, on which a day has 23, 24 or 25 hours. A `zone` of None is the machine's."""

import datetime
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple, Self

from motserve_client.watcher.errors import SiteError

TimeZone = datetime.tzinfo | None

HOUR_SECONDS, DAY_SECONDS = 3600, 86_400
UNIT_SECONDS = {"s": 1, "m": 60, "min": 60, "h": HOUR_SECONDS}
MAX_INTERVALS = 1_000_000
YEARS = range(1970, 3000)
DAY = datetime.timedelta(1)


class Every(NamedTuple):
    """An interval's length. Those of less than a day begin anew at each midnight."""

    number: int
    unit: str
    """One of "s", "d", "w" and "mo"."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := re.fullmatch(r"([1-9][0-9]{0,4}) ?(s|m|min|h|d|w|mo)", text)):
            raise SiteError(f"an interval is such as 30s, 15m, 1h, 1d, 1w or 1mo, and not {text!r:.40}")
        number, unit = int(found[1]), found[2]
        if unit not in UNIT_SECONDS:
            return cls(min(number, 9999), unit)
        days, seconds = divmod(number * UNIT_SECONDS[unit], DAY_SECONDS)
        if days and seconds:
            raise SiteError(f"an interval of more than a day must be whole days, which {text} is not")
        return cls(days, "d") if days else cls(seconds, "s")


def local(time: float, zone: TimeZone) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(time, datetime.UTC).astimezone(zone)


def midnight(day: datetime.date, zone: TimeZone) -> float:
    return datetime.datetime.combine(day, datetime.time(), zone).timestamp()


def parse_time(text: str, zone: TimeZone, is_end: bool = False) -> float:
    """A date, or a time with or without an offset. As an end, a date includes its whole day."""
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if not moment or moment.year not in YEARS:
        raise SiteError(f"a date is such as 2026-10-25, and a time such as 2026-10-25T08:15, and not {text!r:.40}")
    if is_end and len(text) <= len("2026-10-25"):
        return midnight(moment.date() + DAY, zone)
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()


def edges_around(start: float, end: float, every: Every, zone: TimeZone) -> list[float]:
    """Of the whole intervals that cover this time."""
    if every.unit == "s" and (end - start) / every.number > MAX_INTERVALS:
        raise SiteError(f"that is over {MAX_INTERVALS:,} intervals: choose longer ones, or fewer days")
    edges: list[float] = []
    for edge in _edges_from(local(start, zone).date(), every, zone):
        if edge <= start:
            edges.clear()
        edges.append(edge)
        if edge >= end and len(edges) > 1:
            break
    return edges


def _edges_from(first: datetime.date, every: Every, zone: TimeZone) -> Iterator[float]:
    number, unit = every
    for step in itertools.count():
        if unit == "s":
            yield from _edges_of_day(first + step * DAY, number, zone)
        elif unit == "mo":
            year, month = divmod(12 * first.year + first.month - 1 + step * number, 12)
            yield midnight(datetime.date(year, month + 1, 1), zone)
        else:
            yield midnight(first + (step * number if unit == "d" else 7 * step * number - first.weekday()) * DAY, zone)


def _edges_of_day(day: datetime.date, seconds: int, zone: TimeZone) -> list[float]:
    start, end = midnight(day, zone), midnight(day + DAY, zone)
    if end - start == DAY_SECONDS:
        return [start + offset for offset in range(0, DAY_SECONDS, seconds)]
    edges = {start}
    for offset in range(0, DAY_SECONDS, seconds):
        wall = datetime.datetime.combine(day, datetime.time()) + datetime.timedelta(seconds=offset)
        times = [wall.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1)]
        if seconds > HOUR_SECONDS:  # The interval that holds the change is an hour longer or shorter.
            edges.add(times[0])
        else:  # A time that the clock shows twice begins two intervals, and one that it skips begins none.
            edges.update(time for time in times if local(time, zone).replace(tzinfo=None) == wall)
    return sorted(edge for edge in edges if start <= edge < end)
