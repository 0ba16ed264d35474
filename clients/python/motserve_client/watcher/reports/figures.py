"""Sums of a history. Arrays have a row for each interval, and a column for each group of series."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motserve_client.watcher.state.history import ALERT, COUNT, LEAVE, Entries, Period

Table = NDArray[np.float64]
#: Traffic studies go by the speed that this share of the vehicles keep to.
PERCENTILE = 0.85


class Figures(NamedTuple):
    """A mean or a percentile of nothing is NaN. A visit's length counts in the interval in which it ends."""

    counts: NDArray[np.intp]
    alerts: NDArray[np.intp]
    mean_dwell_seconds: Table
    mean_speed_kmh: Table
    p85_speed_kmh: Table


def sum_up(entries: Entries, edges: Sequence[float], groups: Sequence[Iterable[int]]) -> Figures:
    """All the entries lie between the first edge and the last."""
    shape = len(edges) - 1, len(groups)
    size = shape[0] * shape[1]
    columns = {series: column for column, group in enumerate(groups) for series in group}
    lookup = np.full(max(int(entries.series.max(initial=0)), *columns, 0) + 1, -1)
    lookup[list(columns)] = list(columns.values())
    is_wanted = lookup[entries.series] >= 0
    cells = (np.searchsorted(edges, entries.times, "right") - 1) * shape[1] + lookup[entries.series]
    counts, alerts, leaves = (is_wanted & (entries.kinds == kind) for kind in (COUNT, ALERT, LEAVE))
    timed = counts & ~np.isnan(entries.values)
    return Figures(
        np.bincount(cells[counts], minlength=size).reshape(shape),
        np.bincount(cells[alerts], minlength=size).reshape(shape),
        _means(cells[leaves], entries.values[leaves], size).reshape(shape),
        _means(cells[timed], entries.values[timed], size).reshape(shape),
        _percentiles(cells[timed], entries.values[timed], size).reshape(shape),
    )


def shares_watched(periods: Iterable[Period], edges: Sequence[float], keys: Collection[int]) -> tuple[Table, Table]:
    """The share of each interval in which any of these was counted, and that in which it was, but overloaded."""
    periods = [period for period in periods if any(key in keys for key in period.keys)]
    return _shares(periods, edges), _shares([period for period in periods if period.is_overloaded], edges)


def _shares(periods: Sequence[Period], edges: Sequence[float]) -> Table:
    """The periods are in order of their starts, and overlap if the clock was set back."""
    if not periods:
        return np.zeros(len(edges) - 1)
    starts, ends = np.array([period[:2] for period in periods]).T
    ends = np.maximum.accumulate(ends)
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    totals = np.cumsum(ends - starts)
    seconds = np.interp(edges, np.ravel([starts, ends], "F"), np.ravel([totals - (ends - starts), totals], "F"))
    return np.clip(np.diff(seconds) / np.diff(edges), 0, 1)


def _means(cells: NDArray[np.intp], values: NDArray[np.float32], size: int) -> Table:
    numbers = np.bincount(cells, minlength=size)
    return np.bincount(cells, values, size) / np.where(numbers, numbers, np.nan)


def _percentiles(cells: NDArray[np.intp], values: NDArray[np.float32], size: int) -> Table:
    """Between the two nearest values, as a spreadsheet's PERCENTILE is."""
    numbers = np.bincount(cells, minlength=size)
    ranks = np.cumsum(numbers) - numbers + PERCENTILE * (numbers - 1)
    if not len(values):
        return np.full(size, np.nan)
    return np.where(numbers, np.interp(ranks, np.arange(len(values)), values[np.lexsort((values, cells))]), np.nan)
