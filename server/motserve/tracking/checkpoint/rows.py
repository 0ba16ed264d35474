"""A table as a section's payload: a line that names its columns, and then its rows, little-endian and unpadded.

The line reads like `id:i8 position:f8*4`. Columns are found by name, so the order, the widths and the set of a
record's fields may change from one release to the next. Writing is only a copy, since it happens on every frame.
"""

import re
from collections.abc import Container
from functools import cache

import numpy as np

from motserve.tracking.checkpoint.envelope import CheckpointError
from motserve.tracking.state.columns import Row, Rows

MAX_HEADING_BYTES = 4_096
_COLUMN = re.compile(rb"([a-z_]+):([iu][1248]|f[48])(?:\*([1-9][0-9]{0,3}))?")


@cache
def heading(dtype: np.dtype) -> bytes:
    """Return the line that describes the rows of an unpadded structured type."""
    columns = (f"{name}:{code[1:]}" + (f"*{shape[0][0]}" if shape else "") for name, code, *shape in dtype.descr)
    return f"{' '.join(columns)}\n".encode()


def read_table(payload: bytes, max_rows: int) -> np.ndarray:
    """Return a read-only structured array of the columns as they were stored, or raise CheckpointError."""
    line, newline, _ = payload[:MAX_HEADING_BYTES].partition(b"\n")
    matches = [_COLUMN.fullmatch(text) for text in line.split(b" ")]
    columns = {match[1].decode(): match for match in matches if match}
    if not newline or len(columns) < len(matches):
        raise CheckpointError("a table in the checkpoint has an invalid heading")
    dtype = np.dtype([(name, "<" + at[2].decode(), (int(at[3]),) if at[3] else ()) for name, at in columns.items()])
    count, spare = divmod(len(payload) - len(line) - 1, dtype.itemsize)
    if spare or count > max_rows:
        raise CheckpointError(f"a table in the checkpoint must have at most {max_rows} whole rows")
    return np.frombuffer(payload, dtype, count, len(line) + 1)


def read_records(payload: bytes, record: type[Row], max_rows: int, without: Container[str] = ()) -> Rows[Row]:
    """Return a table as today's records, with every value in its column's range, or raise CheckpointError."""
    stored = read_table(payload, max_rows)
    records = record.rows(len(stored))
    for name, column in record.columns().items():
        target = records[name]
        values = stored[name] if name in (stored.dtype.names or ()) and name not in without else target
        if values.shape != target.shape or (values.dtype.kind == "f") != (target.dtype.kind == "f"):
            raise CheckpointError(f"the checkpoint's {name} has the wrong type")
        with np.errstate(invalid="ignore"):  # Widening a signalling NaN would warn.
            wide = values.astype(np.float64)
        fits = (wide >= column.least) & (wide <= column.most)
        if target.dtype.kind != "f":
            fits &= values.astype(target.dtype) == values
        if not fits.all():
            raise CheckpointError(f"the checkpoint's {name} is out of range")
        records[name] = values
    return records
