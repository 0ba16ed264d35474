"""The tracker's sections of a checkpoint. `state/records.py` declares the columns of the first two."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from motserve.tracking.checkpoint.envelope import CheckpointError, Envelope, Section
from motserve.tracking.checkpoint.rows import heading, read_records, read_table
from motserve.tracking.detections import MAX_EMBEDDING_SIZE
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import TRACK, Embeddings, Stream, Track
from motserve.tracking.state.table import MAX_TRACKS, TrackTable

STREAM = Section("tracker", 1)
TRACKS = Section("tracks", 1)
EMBEDDINGS = Section("track_embeddings", 1)  # a row for each track; absent if the stream has no embeddings
CLASS_NAMES = Section("class_names", 1)  # a JSON list of [class ID, name], for the classes in use


class State(NamedTuple):
    """All that a checkpoint holds of a tracker."""

    stream: Stream
    table: TrackTable
    class_names: dict[int, str]


def write_state(stream: Stream, table: TrackTable, class_names: Sequence[str]) -> bytes:
    """Return the tracker's sections."""
    record, tracks = np.asarray(stream), np.asarray(table.live)
    sections = [STREAM.write(heading(record.dtype), record.tobytes()), TRACKS.write(heading(TRACK), tracks.tobytes())]
    if size := table.embeddings.shape[1]:
        sections.append(write_embeddings(size, table.embeddings[: table.count].astype("<f4", copy=False).tobytes()))
    if class_names:
        used = sorted(set(tracks["class_id"].tolist()))
        sections.append(_write_names(tuple((each, class_names[each]) for each in used if each < len(class_names))))
    return b"".join(sections)


def write_embeddings(size: int, rows: bytes) -> bytes:
    """Return the section for rows of `size` values each."""
    return EMBEDDINGS.write(b"values:f4*%d\n" % size, rows)


@lru_cache(maxsize=256)
def _write_names(names: tuple[tuple[int, str], ...]) -> bytes:
    return CLASS_NAMES.write(json.dumps(names).encode())


def read_state(envelope: Envelope) -> State:
    """Return what `write_state` was given, or raise CheckpointError."""
    streams = read_records(envelope.one(STREAM), Stream, 1)
    if len(streams) == 0:
        raise CheckpointError("the checkpoint's tracker section is empty")
    tracks = read_records(envelope.one(TRACKS), Track, MAX_TRACKS)
    _check_ids(tracks, streams[0])
    embeddings = _read_embeddings(envelope.one(EMBEDDINGS), len(tracks)) if envelope.all(EMBEDDINGS) else None
    names = _read_names(envelope.one(CLASS_NAMES)) if envelope.all(CLASS_NAMES) else {}
    return State(streams[0], TrackTable(tracks, embeddings), names)


def _check_ids(tracks: Rows[Track], stream: Stream) -> None:
    ids = tracks["id"][tracks["id"] > 0]
    if len(np.unique(ids)) < len(ids) or (ids > stream["last_id"]).any():
        raise CheckpointError("the checkpoint's track IDs repeat, or were never given out")
    if tracks["shown"][tracks["id"] == 0].any():
        raise CheckpointError("the checkpoint shows a track that has no ID")


def _read_embeddings(payload: bytes, count: int) -> Embeddings:
    rows = read_table(payload, count)
    if len(rows) < count or rows.dtype.names != ("values",) or rows["values"].ndim != 2:
        raise CheckpointError("the checkpoint's embeddings do not match its tracks")
    values = rows["values"]
    if values.shape[1] > MAX_EMBEDDING_SIZE or not (np.abs(values) <= 2).all():
        raise CheckpointError("the checkpoint's embeddings are out of range")
    return np.array(values, np.float32, order="C")


def _read_names(payload: bytes) -> dict[int, str]:
    try:
        names = dict(json.loads(payload))
    except (ValueError, TypeError, RecursionError):
        raise CheckpointError("the checkpoint's class names are not a list of pairs") from None
    if not all(isinstance(class_id, int) and isinstance(name, str) for class_id, name in names.items()):
        raise CheckpointError("the checkpoint's class names must each be an ID and a text")
    return names
