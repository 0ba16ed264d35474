"""Taking a checkpoint apart, by the format that the envelope's module states."""

import struct

from motserve.tracking.checkpoint import Section

HEADER = struct.Struct("<4sBHI")


def split_sections(checkpoint):
    """Each section with its payload, in order."""
    sections = []
    while checkpoint:
        _, name_size, version, size = HEADER.unpack_from(checkpoint)
        start = HEADER.size + name_size
        sections.append((Section(checkpoint[HEADER.size : start].decode(), version), checkpoint[start : start + size]))
        checkpoint = checkpoint[start + size + 4 :]
    return sections


def join_sections(sections):
    return b"".join(section.write(payload) for section, payload in sections)
