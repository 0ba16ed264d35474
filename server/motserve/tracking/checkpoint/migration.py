"""Turns a `Tracker` checkpoint of 0.1.0 into an envelope.

That format was a header, one raw stream record, the raw track records, their embeddings and a CRC-32. Its two layouts
are frozen here, under the names that the columns have today.
"""

import struct
import zlib

import numpy as np

from motserve.tracking.checkpoint.envelope import CheckpointError
from motserve.tracking.checkpoint.rows import read_table
from motserve.tracking.checkpoint.sections import (
    CLASS_MODELS,
    CLOCK,
    STREAM,
    TRACKS,
    read_flagged,
    write_embeddings,
    write_table,
)
from motserve.tracking.motion.clock import Clock
from motserve.tracking.state.classes import MAX_CLASS_MODELS
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import ClassModel, Track

MAGIC = b"MOTC"
_HEADER = struct.Struct("<4sIII")  # magic, version, tracks, embedding size
_CHECKSUM = struct.Struct("<I")
_STREAM_BYTES, _TRACK_BYTES, _VALUE_BYTES = 176, 256, 4
_STREAM_HEADING = (
    b"time:f8 interval:f8 frames:i8 last_id:i8 frame_size:f8*2 typical_logit:f8 score_weight:f8 process_noise:f8*4"
    b" measurement_noise:f8*4 mean_square_speed:f8*2 false_starts:f8 birth_trust:f8 same_distance:f8"
    b" other_distance:f8\n"
)
_TRACK_HEADING = (
    b"id:i8 partial_seconds:f8 position:f8*4 velocity:f8*4 position_variance:f8*4 covariance:f8*4"
    b" velocity_variance:f8*4 normalised_innovation:f4*4 overlaps:f4*5 unseen_seconds:f4 score:f4 calibrated_score:f4"
    b" evidence:f4 class_votes:f4 class_id:i4 group:i4 detection:i4 hits:u2 misses:u2 run:u2 lost:u1 supported:u1"
    b" leaving:u1 has_embedding:u1 on_trial:u1 shown:u1\n"
)


def migrate(data: bytes) -> bytes:
    """Return a tracker's checkpoint as an envelope. Anything but the old format is returned as it is."""
    if len(data) < _HEADER.size or data[: len(MAGIC)] != MAGIC:
        return data
    _, version, count, embedding_size = _HEADER.unpack_from(data)
    if version != 1:
        raise CheckpointError(f"the checkpoint has version {version}, which no release wrote")
    tracks_start = _HEADER.size + _STREAM_BYTES
    embeddings_start = tracks_start + count * _TRACK_BYTES
    end = embeddings_start + count * embedding_size * _VALUE_BYTES
    if len(data) != end + _CHECKSUM.size:
        raise CheckpointError(f"the checkpoint should be {end + _CHECKSUM.size} bytes long, not {len(data)}")
    if _CHECKSUM.unpack_from(data, end)[0] != zlib.crc32(data[:end]):
        raise CheckpointError("the checkpoint is damaged: its checksum does not match")
    stream, tracks = (
        _STREAM_HEADING + data[_HEADER.size : tracks_start],
        _TRACK_HEADING + data[tracks_start:embeddings_start],
    )
    embeddings = write_embeddings(embedding_size, data[embeddings_start:end]) if embedding_size else b""
    return _split_state(stream, read_flagged(tracks)) + embeddings


def _split_state(payload: bytes, tracks: Rows[Track]) -> bytes:
    """The old stream record held the clock too, and one model for all classes, with which each class now starts."""
    old, clock = read_table(payload, 1)[0], Clock.rows(1)
    clock["time"] = clock["reported"] = clock["reference"] = old["time"]
    clock["references"] = 2 * (old["frames"] > 0)
    clock["interval"] = interval = min(old["interval"], 1.0)  # It was the last step, which may have been a gap.
    clock["spans"][:, 0], clock["span_frames"][:, 0] = interval, old["frames"] > 1
    class_ids, rows = np.unique(tracks["class_id"] if len(tracks) else [0], return_inverse=True)
    models = ClassModel.rows(min(len(class_ids), MAX_CLASS_MODELS))
    models["class_id"] = class_ids[: len(models)]
    for name in ClassModel.columns().keys() & set(old.dtype.names):
        models[name] = old[name]
    tracks["model"] = np.minimum(rows[: len(tracks)], len(models) - 1)
    tracks["last_edges"] = tracks["first_box"]
    tables = {CLOCK: clock, CLASS_MODELS: models, TRACKS: tracks}
    return STREAM.write(payload) + b"".join(write_table(name, np.asarray(rows)) for name, rows in tables.items())
