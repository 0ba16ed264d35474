"""The tracker's sections of a checkpoint. `state/records.py` and `motion/clock.py` declare the tables' columns."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from motserve.tracking.checkpoint.envelope import CheckpointError, Envelope, Section
from motserve.tracking.checkpoint.rows import heading, read_records, read_table
from motserve.tracking.detections import MAX_EMBEDDING_SIZE
from motserve.tracking.motion.clock import Clock
from motserve.tracking.state.classes import MAX_CLASS_MODELS, models_in_use
from motserve.tracking.state.columns import MAX_VALUE, Record, Row, Rows, Vector, column
from motserve.tracking.state.records import MAX_COUNT, MAX_STATE, ClassModel, Embeddings, State, StreamRecord, Track
from motserve.tracking.state.table import MAX_TRACKS, TrackTable

STREAM = Section("tracker", 1)
CLOCK = Section("clock", 1)
CLASS_MODELS = Section("class_models", 1)
TRACKS = Section("tracks", 2)
FLAGGED_TRACKS = Section("tracks", 1)  # with `Flags` in place of the state
EMBEDDINGS = Section("track_embeddings", 1)  # a row for each track; absent if the stream has no embeddings
CLASS_NAMES = Section("class_names", 1)  # a JSON list of [class ID, name], for the classes in use


class Flags(Record):
    """The columns of version 1 that the state has replaced, or that are now narrower."""

    lost: bool = column("u1")
    parked: bool = column("u1")
    leaving: bool = column("u1")
    held: Vector = column("u1", 2)  # across and down: whether its `cut` is what is now called so
    hits: int = column("u2")
    misses: int = column("u2")
    run: int = column("u2")


class Contents(NamedTuple):
    """All that a checkpoint holds of a tracker."""

    stream: StreamRecord
    clock: Clock
    models: Rows[ClassModel]
    table: TrackTable
    class_names: dict[int, str]


def write_state(
    stream: StreamRecord, clock: Clock, models: Rows[ClassModel], table: TrackTable, class_names: Sequence[str]
) -> bytes:
    """Return the tracker's sections."""
    models, tracks = models_in_use(models), table.live
    tables = {STREAM: stream, CLOCK: clock, CLASS_MODELS: models, TRACKS: tracks}
    sections = [write_table(section, np.asarray(rows)) for section, rows in tables.items()]
    if size := table.embeddings.shape[1]:
        sections.append(write_embeddings(size, table.embeddings[: table.count].astype("<f4", copy=False).tobytes()))
    if class_names:
        used = sorted({*models["class_id"].tolist(), *tracks["class_id"].tolist()})
        sections.append(_write_names(tuple((each, class_names[each]) for each in used if each < len(class_names))))
    return b"".join(sections)


def write_table(section: Section, rows: np.ndarray) -> bytes:
    """Return the section for an unpadded structured array."""
    return section.write(heading(rows.dtype), rows.tobytes())


def write_embeddings(size: int, rows: bytes) -> bytes:
    """Return the section for rows of `size` values each."""
    return EMBEDDINGS.write(b"values:f4*%d\n" % size, rows)


@lru_cache(maxsize=256)
def _write_names(names: tuple[tuple[int, str], ...]) -> bytes:
    return CLASS_NAMES.write(json.dumps(names).encode())


def read_state(envelope: Envelope) -> Contents:
    """Return what `write_state` was given, or raise CheckpointError."""
    stream, clock = _read_one(envelope, STREAM, StreamRecord), _read_one(envelope, CLOCK, Clock)
    stored, models = (
        read_records(envelope.one(CLASS_MODELS), ClassModel, MAX_CLASS_MODELS),
        ClassModel.rows(MAX_CLASS_MODELS),
    )
    models[: len(stored)] = stored
    is_old = envelope.has(FLAGGED_TRACKS)
    tracks = (
        read_flagged(envelope.one(FLAGGED_TRACKS)) if is_old else read_records(envelope.one(TRACKS), Track, MAX_TRACKS)
    )
    _check_ids(tracks, stream)
    if (tracks["model"] >= len(stored)).any():
        raise CheckpointError("the checkpoint has a track whose class has no model")
    embeddings = _read_embeddings(envelope.one(EMBEDDINGS), len(tracks)) if envelope.all(EMBEDDINGS) else None
    names = _read_names(envelope.one(CLASS_NAMES)) if envelope.all(CLASS_NAMES) else {}
    return Contents(stream, clock, models, TrackTable(tracks, embeddings), names)


def read_flagged(payload: bytes) -> Rows[Track]:
    """Return the tracks of version 1 as today's, or raise CheckpointError."""
    tracks, flags = read_records(payload, Track, MAX_TRACKS, Flags.columns()), read_records(payload, Flags, MAX_TRACKS)
    for name in ("hits", "misses", "run"):
        tracks[name] = flags[name].clip(0, MAX_COUNT)
    is_cut_off = tracks["unseen_seconds"] > MAX_STATE  # by a scene cut
    conditions = [is_cut_off, tracks["id"] == 0, flags["leaving"] > 0, flags["parked"] > 0, flags["lost"] > 0]
    states = [State.REMOVED, State.TENTATIVE, State.LEFT, State.PARKED, State.LOST]
    tracks["state"] = np.select(conditions, states, State.TRACKED)
    tracks["cut"] *= flags["held"] > 0
    centres, sizes = tracks["position"][:, :2], tracks["position"][:, 2:]
    tracks["class_votes"] = (tracks["class_votes"] * sizes.prod(axis=1) ** 2).clip(0, MAX_VALUE / 2)
    tracks["first_box"] = np.hstack([centres - sizes / 2, centres + sizes / 2])
    return tracks


def _read_one(envelope: Envelope, section: Section, record: type[Row]) -> Row:
    rows = read_records(envelope.one(section), record, 1)
    if len(rows) == 0:
        raise CheckpointError(f"the checkpoint's {section.name} section is empty")
    return rows[0]


def _check_ids(tracks: Rows[Track], stream: StreamRecord) -> None:
    ids = tracks["id"][tracks["id"] > 0]
    if len(np.unique(ids)) < len(ids) or (ids > stream["last_id"]).any():
        raise CheckpointError("the checkpoint's track IDs repeat, or were never given out")
    if tracks["shown"][tracks["id"] == 0].any() or tracks["id"][tracks["state"] < State.TRACKED].any():
        raise CheckpointError("the checkpoint shows a track that has no ID, or gives one to a track that is new")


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
