"""A tracker's state as bytes: a header, the raw records, and a CRC-32.

Writing is a copy, since it happens on every frame. Reading trusts nothing: sizes are checked before anything is
allocated, and every number is held to a range in which the compiled steps stay finite.
"""

import struct
import zlib

import numpy as np

from motserve.tracking.detections import MAX_EMBEDDING_SIZE, MIN_SIDE
from motserve.tracking.lifecycle import MAX_STATE
from motserve.tracking.noise import AGILITY_RANGE, JITTER_RANGE
from motserve.tracking.scores import MAX_LOGIT
from motserve.tracking.table import MAX_TRACKS, STREAM, TRACK, Record, Records, TrackTable

MAGIC = b"MOTC"
VERSION = 1
_HEADER = struct.Struct("<4sIII")  # magic, version, tracks, embedding size
_CHECKSUM = struct.Struct("<I")
_MAX_COUNTER = 2**62
_MAX_VALUE = 1e30

#: Bounds narrower than ±_MAX_VALUE, by field.
_RANGES = {
    "time": (-np.finfo(float).max, np.finfo(float).max),
    "interval": (0, _MAX_VALUE),
    "frames": (0, _MAX_COUNTER),
    "last_id": (0, _MAX_COUNTER),
    "frame_size": (0, MAX_STATE),
    "typical_logit": (-2 * MAX_LOGIT, 2 * MAX_LOGIT),
    "score_weight": (0, _MAX_VALUE),
    "agility": (1 / AGILITY_RANGE, AGILITY_RANGE),
    "jitter": (1 / JITTER_RANGE, JITTER_RANGE),
    "pace": (0, _MAX_VALUE),
    "id": (0, _MAX_COUNTER),
    "position": (np.array([-MAX_STATE, -MAX_STATE, MIN_SIDE / 2, MIN_SIDE / 2]), MAX_STATE),
    "position_variance": (0, _MAX_VALUE),
    "velocity_variance": (0, _MAX_VALUE),
    "unseen_seconds": (0, _MAX_VALUE),
    "score": (0, 1),
    "class_id": (0, _MAX_COUNTER),
}


class CheckpointError(ValueError):
    """The bytes are not a checkpoint that this version can restore. The tracker is left as it was."""


def write_checkpoint(stream: Record, table: TrackTable) -> bytes:
    """Return the state as bytes."""
    header = _HEADER.pack(MAGIC, VERSION, table.count, table.looks.shape[1])
    looks = table.looks[: table.count].astype("<f4", copy=False)
    body = b"".join((header, stream.tobytes(), table.tracks[: table.count].tobytes(), looks.tobytes()))
    return body + _CHECKSUM.pack(zlib.crc32(body))


def _check_envelope(data: bytes) -> tuple[int, int]:
    """Return the number of tracks and the embedding size."""
    if len(data) < _HEADER.size or data[: len(MAGIC)] != MAGIC:
        raise CheckpointError("this is not a tracker checkpoint")
    _, version, count, embedding_size = _HEADER.unpack_from(data)
    if version != VERSION:
        raise CheckpointError(f"the checkpoint has version {version}, and this tracker reads version {VERSION}")
    if count > MAX_TRACKS or embedding_size > MAX_EMBEDDING_SIZE:
        raise CheckpointError(
            f"the checkpoint holds {count} tracks with embeddings of {embedding_size};"
            f" the limits are {MAX_TRACKS} and {MAX_EMBEDDING_SIZE}"
        )
    body_size = _HEADER.size + STREAM.itemsize + count * (TRACK.itemsize + embedding_size * np.float32().itemsize)
    if len(data) != body_size + _CHECKSUM.size:
        raise CheckpointError(f"the checkpoint should be {body_size + _CHECKSUM.size} bytes long, not {len(data)}")
    if _CHECKSUM.unpack_from(data, body_size)[0] != zlib.crc32(data[:body_size]):
        raise CheckpointError("the checkpoint is damaged: its checksum does not match")
    return count, embedding_size


def _check_ranges(records: Records) -> None:
    for name in records.dtype.names or ():
        least, most = _RANGES.get(name, (-_MAX_VALUE, _MAX_VALUE))
        if not ((records[name] >= least) & (records[name] <= most)).all():
            raise CheckpointError(f"the checkpoint's {name} is out of range")


def read_checkpoint(data: bytes, keep_appearance: bool) -> tuple[Record, TrackTable]:
    """Return the state that `write_checkpoint` was given, or raise CheckpointError."""
    count, embedding_size = _check_envelope(data)
    streams = np.frombuffer(data, STREAM, 1, _HEADER.size).copy()
    tracks = np.frombuffer(data, TRACK, count, _HEADER.size + streams.nbytes).copy()
    looks = np.frombuffer(data, "<f4", count * embedding_size, _HEADER.size + streams.nbytes + tracks.nbytes)
    _check_ranges(streams)
    _check_ranges(tracks)
    if not (np.abs(looks) <= 2).all():
        raise CheckpointError("the checkpoint's embeddings are out of range")
    ids = tracks["id"][tracks["id"] > 0]
    if len(np.unique(ids)) < len(ids) or (ids > streams["last_id"]).any():
        raise CheckpointError("the checkpoint's track IDs repeat, or were never given out")
    if tracks["shown"][tracks["id"] == 0].any():
        raise CheckpointError("the checkpoint shows a track that has no ID")
    if not keep_appearance:
        tracks["described"] = False
        return streams[0], TrackTable(tracks)
    return streams[0], TrackTable(tracks, looks.astype(np.float32).reshape(count, embedding_size))
