"""The bulky parts of a checkpoint: one for each track's Fine-Match appearance, sent only when it changes.

To resume, a client joins the latest parts, in any order, in front of the rest of the checkpoint.
"""

import struct
import zlib
from typing import NamedTuple

import numpy as np

from motserve.session.checkpoint import WEIGHTS_BYTES
from motserve.tracking import CheckpointError

MAX_APPEARANCES = 512
MAGIC = b"MSA1"  # The digit is the format.
_FIELDS = struct.Struct(f"<4s{WEIGHTS_BYTES}sqdI")  # The magic, the weights, the ID, the time and the map's length.
_CHECKSUM = struct.Struct("<I")


class Appearance(NamedTuple):
    """What a track looks like to some weights, and when it last took in a view."""

    weights: bytes
    track_id: int
    time: float
    map: np.ndarray
    """Flat, and int8."""

    def write(self) -> bytes:
        """Its part of a checkpoint."""
        body = _FIELDS.pack(MAGIC, self.weights, self.track_id, self.time, len(self.map)) + self.map.tobytes()
        return body + _CHECKSUM.pack(zlib.crc32(body))


def split_appearances(data: bytes) -> tuple[list[Appearance], bytes]:
    """The appearances at the front of a checkpoint and what follows them, or CheckpointError."""
    found: list[Appearance] = []
    start = 0
    while data.startswith(MAGIC, start) and len(data) >= start + _FIELDS.size:
        if len(found) == MAX_APPEARANCES:
            raise CheckpointError(f"it has over {MAX_APPEARANCES} appearances: drop those of tracks that have ended")
        _, weights, track_id, time, length = _FIELDS.unpack_from(data, start)
        body = start + _FIELDS.size
        found.append(Appearance(weights, track_id, time, np.frombuffer(data[body : body + length], np.int8)))
        if not data.startswith(found[-1].write(), start):
            raise CheckpointError("it is damaged: an appearance's checksum does not match")
        start = body + length + _CHECKSUM.size
    return found, data[start:]
