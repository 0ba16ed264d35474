"""The checkpoint's envelope: named, versioned sections, one after another in any order.

A section is, in little-endian order:

    "MOTS" | name's length (1 byte) | version (2) | payload's length (4) | name | payload | CRC-32 of all that (4)

Nothing surrounds the sections, so joining two envelopes makes an envelope. That lets a server send a bulky section
only when it changes, and the client join the latest of each. An envelope is untrusted input: reading it allocates no
more than its own size, and every section's checksum is verified first.
"""

import struct
import zlib
from typing import NamedTuple

MAGIC = b"MOTS"
MAX_SECTIONS = 4_096
_HEADER = struct.Struct("<4sBHI")
_CHECKSUM = struct.Struct("<I")


class CheckpointError(ValueError):
    """The bytes are not a checkpoint that this version can restore. The tracker is left as it was."""


class Section(NamedTuple):
    """A kind of section. Raise its version when a reader of the old one would misread the payload."""

    name: str
    version: int

    def write(self, *payload: bytes) -> bytes:
        """Return an envelope of this one section, whose payload is the given parts joined."""
        name = self.name.encode()
        body = b"".join((_HEADER.pack(MAGIC, len(name), self.version, sum(map(len, payload))), name, *payload))
        return body + _CHECKSUM.pack(zlib.crc32(body))


def is_envelope(data: bytes) -> bool:
    """Return whether data begins as an envelope does. The checkpoints of 0.1.0 do not."""
    return data[: len(MAGIC)] == MAGIC


class Envelope:
    """The sections of a checkpoint. Damaged data raises CheckpointError."""

    def __init__(self, data: bytes) -> None:
        if not is_envelope(data):
            raise CheckpointError("this is not a checkpoint of motserve")
        self._sections: dict[bytes, list[tuple[int, bytes]]] = {}
        rest = memoryview(data)
        for _ in range(MAX_SECTIONS):
            rest = rest[self._read_section(rest) :]
            if not rest:
                return
        raise CheckpointError(f"the checkpoint has more than {MAX_SECTIONS} sections")

    def all(self, section: Section) -> list[bytes]:
        """Return the payload of every section of this name, or raise CheckpointError if one has another version."""
        found = self._sections.get(section.name.encode(), [])
        for version, _ in found:
            if version != section.version:
                raise CheckpointError(
                    f"the checkpoint's {section.name} section has version {version},"
                    f" and this release reads version {section.version}"
                )
        return [payload for _, payload in found]

    def has(self, section: Section) -> bool:
        """Return whether there is a section of this name and version."""
        return any(version == section.version for version, _ in self._sections.get(section.name.encode(), []))

    def one(self, section: Section) -> bytes:
        """Return the payload of a section that must be there exactly once, or raise CheckpointError."""
        payloads = self.all(section)
        if len(payloads) != 1:
            raise CheckpointError(f"the checkpoint must have one {section.name} section, and has {len(payloads)}")
        return payloads[0]

    def _read_section(self, data: memoryview) -> int:
        """Take the section at the front of `data`, and return its size."""
        if len(data) < _HEADER.size:
            raise CheckpointError("the checkpoint is damaged: it ends inside a section")
        magic, name_size, version, payload_size = _HEADER.unpack_from(data)
        if magic != MAGIC:
            raise CheckpointError("the checkpoint is damaged: it holds bytes that belong to no section")
        start = _HEADER.size + name_size
        end = start + payload_size
        if len(data) < end + _CHECKSUM.size:
            raise CheckpointError("the checkpoint is damaged: it ends inside a section")
        if _CHECKSUM.unpack_from(data, end)[0] != zlib.crc32(data[:end]):
            raise CheckpointError("the checkpoint is damaged: a checksum does not match")
        self._sections.setdefault(bytes(data[_HEADER.size : start]), []).append((version, bytes(data[start:end])))
        return end + _CHECKSUM.size
