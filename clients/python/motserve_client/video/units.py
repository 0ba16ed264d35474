"""What a packet's NAL units say about starting to decode there."""

import contextlib
from typing import NamedTuple

import av

from motserve_client.video.codecs import (
    START_CODE,
    as_packet,
    is_annex_b,
    nal_units,
    open_decoder,
)

PARAMETER_SETS = {"h264": (7, 8), "hevc": (32, 33, 34)}
H264_SEI, RECOVERY_POINT = 6, b"\x06"


class Format(NamedTuple):
    """What a decoder reads from the parameter sets."""

    reorder_frames: int
    pixel_aspect: float | None


def latest_configuration(codec: str, configuration: bytes, data: bytes) -> bytes:
    """The parameter sets that this packet brings, or else the configuration before it. An MP4's record stays."""
    if codec not in PARAMETER_SETS or not is_annex_b(configuration):
        return configuration
    sets = [(kind, unit) for kind, unit in nal_units(codec, configuration, data) if kind in PARAMETER_SETS[codec]]
    is_complete = {kind for kind, _ in sets} == set(PARAMETER_SETS[codec])
    return (
        b"".join(b"\0" + START_CODE + bytes(unit).rstrip(b"\0") for _, unit in sets) if is_complete else configuration
    )


def starts_refresh(codec: str, configuration: bytes, data: bytes) -> bool:
    """Whether H.264 marks the packet as a recovery point: pictures are whole again by the next one."""
    units = nal_units(codec, configuration, data) if codec == "h264" else ()
    return any(kind == H264_SEI and unit[1:2] == RECOVERY_POINT for kind, unit in units)


def read_format(codec: str, configuration: bytes, data: bytes) -> Format:
    """It costs as much as decoding the packet."""
    with contextlib.suppress(av.FFmpegError):
        decoder = open_decoder(codec, configuration, 0)
        decoder.decode(as_packet(data, 0))
        return Format(decoder.reorder_depth, float(decoder.sample_aspect_ratio or 0) or None)
    return Format(0, None)
