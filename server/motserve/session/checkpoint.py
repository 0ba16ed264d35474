"""A stream's checkpoint: a header with what the service knows, then the tracker's own checkpoint.

Each of the two parts has its own version and checksum.
"""

import hashlib
import struct
import zlib
from typing import NamedTuple

from motserve.tracking import CheckpointError

MAGIC = b"MSRV"
VERSION = 1
ASSOCIATIONS = ("adaptive", "motdt")
EPOCH_BYTES = 16
WEIGHTS_BYTES = 8
_FIELDS = struct.Struct(f"<4sB{EPOCH_BYTES}s{WEIGHTS_BYTES}sB?I")  # The magic, the version, then `Header`.
_CHECKSUM = struct.Struct("<I")
HEADER_BYTES = _FIELDS.size + _CHECKSUM.size


class Header(NamedTuple):
    """What a stream needs beside its tracker to carry on exactly."""

    epoch: bytes
    weights: bytes
    """Names the weights whose embeddings the tracks hold."""
    association: str
    brings_detections: bool
    frames_to_skip: int


def weights_digest(fingerprint: str) -> bytes:
    """A model's fingerprint, at the header's fixed size."""
    return hashlib.blake2s(fingerprint.encode(), digest_size=WEIGHTS_BYTES).digest()


def write_header(header: Header) -> bytes:
    """The bytes that go before the tracker's."""
    fields = _FIELDS.pack(MAGIC, VERSION, *header[:2], ASSOCIATIONS.index(header.association) + 1, *header[3:])
    return fields + _CHECKSUM.pack(zlib.crc32(fields))


def check_size(data: bytes, max_bytes: int) -> bytes:
    """The checkpoint, or CheckpointError."""
    if len(data) > max_bytes:
        raise CheckpointError(f"it has {len(data):,} bytes, over the server's max_checkpoint_bytes of {max_bytes:,}")
    return data


def split_checkpoint(data: bytes) -> tuple[Header, bytes]:
    """The header and the tracker's bytes, or CheckpointError."""
    if len(data) < HEADER_BYTES or not data.startswith(MAGIC):
        raise CheckpointError("it is not a checkpoint of motserve")
    _, version, *fields = _FIELDS.unpack_from(data)
    if version != VERSION:
        raise CheckpointError(f"it has format {version}, and this server reads format {VERSION}")
    if not 1 <= fields[2] <= len(ASSOCIATIONS):
        raise CheckpointError("it is damaged: its association is unknown")
    header = Header(*fields)._replace(association=ASSOCIATIONS[fields[2] - 1])
    if not data.startswith(write_header(header)):
        raise CheckpointError("it is damaged: its checksum does not match")
    return header, data[HEADER_BYTES:]
