"""Decoding with FFmpeg. The client and the server share it, so that both see the same pixels."""

import threading
from typing import cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

MAX_REORDER_FRAMES = 16  # H.264 and H.265 hold back no more pictures than this.

_thread = threading.local()


def open_decoder(
    codec: str, configuration: bytes, reorder_frames: int, max_pixels: int | None = None, threads: int = 1
) -> av.VideoCodecContext:
    """A decoder, or av.FFmpegError. Each further thread holds back one more picture."""
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
    decoder.extradata = configuration or None
    # A stream need not state it, and FFmpeg would lose a picture in finding out.
    decoder.reorder_depth = min(reorder_frames, MAX_REORDER_FRAMES)
    decoder.thread_count, decoder.thread_type = threads, "AUTO"
    if max_pixels:
        decoder.options = {"max_pixels": str(max_pixels)}
    decoder.open()
    return decoder


def as_packet(data: bytes, number: int) -> av.Packet:
    """A packet whose picture will have this number as its `pts`."""
    packet = av.Packet(len(data))  # Given the bytes, it would lack the padding that decoders read into.
    packet.update(data)
    packet.pts = number
    return packet


def to_bgr(picture: av.VideoFrame) -> np.ndarray:
    """The pixels, by the picture's own colour range and matrix."""
    if not hasattr(_thread, "reformatter"):
        _thread.reformatter = VideoReformatter()  # It keeps its tables from one picture to the next.
    return _thread.reformatter.reformat(picture, format="bgr24", threads=1).to_ndarray()


def upright(image: np.ndarray, rotation: int) -> np.ndarray:
    """The image turned anticlockwise by so many degrees, to the nearest quarter turn."""
    return np.ascontiguousarray(np.rot90(image, round(rotation / 90)))
