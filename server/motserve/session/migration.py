"""Turns a stream's checkpoint of 0.1.0 into an envelope.

That format was any number of appearances, then a header, each with a CRC-32, and then the tracker's own checkpoint.
"""

import json
import struct
import zlib

from motserve.session.checkpoint import APPEARANCE, MAX_APPEARANCES, SESSION
from motserve.tracking import checkpoint as tracker_checkpoint
from motserve.tracking.checkpoint import CheckpointError

_APPEARANCE_MAGIC, _HEADER_MAGIC = b"MSA1", b"MSRV\x01"
_APPEARANCE = struct.Struct("<4x8sqdI")  # weights, track ID, time, the length of the map that follows
_HEADER = struct.Struct("<5x16s8sB?I")  # epoch, weights, association, brings detections, frames to skip
_ASSOCIATIONS = {1: "adaptive", 2: "motdt"}


def migrate(data: bytes) -> bytes:
    """A stream's checkpoint as an envelope, or CheckpointError. Anything but the old format is returned as it is."""
    sections: list[bytes] = []
    start = 0
    while data.startswith(_APPEARANCE_MAGIC, start) and len(sections) <= MAX_APPEARANCES:
        weights, track_id, time, length = _APPEARANCE.unpack(_take(data, start, _APPEARANCE.size))
        label = json.dumps({"track_id": track_id, "weights": weights.hex(), "time": time})
        part, start = _take_checked(data, start, _APPEARANCE.size + length)
        sections.append(APPEARANCE.write(label.encode(), b"\n", part[_APPEARANCE.size :]))
    if not data.startswith(_HEADER_MAGIC, start):
        return data
    header, start = _take_checked(data, start, _HEADER.size)
    epoch, weights, association, brings_detections, frames_to_skip = _HEADER.unpack(header)
    state = {"epoch": epoch.hex(), "weights": weights.hex(), "association": _ASSOCIATIONS.get(association)}
    state |= {"brings_detections": brings_detections, "frames_to_skip": frames_to_skip}
    return b"".join([*sections, SESSION.write(json.dumps(state).encode()), tracker_checkpoint.migrate(data[start:])])


def _take(data: bytes, start: int, size: int) -> bytes:
    if len(data) < start + size:
        raise CheckpointError("it is damaged: it is cut off")
    return data[start : start + size]


def _take_checked(data: bytes, start: int, size: int) -> tuple[bytes, int]:
    """A part that is followed by its checksum, and where the next part starts."""
    part = _take(data, start, size)
    if _take(data, start + size, 4) != zlib.crc32(part).to_bytes(4, "little"):
        raise CheckpointError("it is damaged: a checksum does not match")
    return part, start + size + 4
