"""Decoding with FFmpeg. The client and the server share it."""

import threading
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from motserve_client.frames import Size, shrink_factor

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


def to_bgr(picture: av.VideoFrame, needed: Size | None = None) -> np.ndarray:
    """The pixels, by the picture's own colour range and matrix. H.264 and H.265 may be shrunk towards `needed`."""
    # Halving the planes first takes a fifth of the time of converting them at full size.
    while needed and shrink_factor((picture.width, picture.height), needed) > 1:
        picture = _halved(picture)
    if not hasattr(_thread, "reformatter"):
        _thread.reformatter = VideoReformatter()  # It keeps its tables from one picture to the next.
    return _thread.reformatter.reformat(picture, format="bgr24", threads=1).to_ndarray()


def to_grey(picture: av.VideoFrame) -> np.ndarray:
    """The brightness of an H.264 or H.265 picture, in its own range. At 8 bits it is a view, which costs nothing."""
    plane, spare_bits = _planes(picture)[0], picture.format.components[0].bits - 8
    return np.asarray(cv2.convertScaleAbs(plane, alpha=0.5**spare_bits)) if spare_bits > 0 else plane


def upright(image: np.ndarray, rotation: int) -> np.ndarray:
    """The image turned anticlockwise by so many degrees, to the nearest quarter turn."""
    return np.ascontiguousarray(np.rot90(image, round(rotation / 90)) if rotation else image)


def _halved(picture: av.VideoFrame) -> av.VideoFrame:
    half = av.VideoFrame(picture.width // 2, picture.height // 2, picture.format.name)
    half.colorspace, half.color_range = picture.colorspace, picture.color_range
    for plane, smaller in zip(_planes(picture), _planes(half), strict=True):
        cv2.resize(plane, smaller.shape[::-1], smaller, interpolation=cv2.INTER_LINEAR)
    return half


def _planes(picture: av.VideoFrame) -> list[np.ndarray]:
    """Views of a picture that has a plane for each component, as all of H.264's and H.265's formats do."""
    kind = np.dtype(np.uint8 if picture.format.components[0].bits <= 8 else np.uint16)
    return [
        np.ndarray((plane.height, plane.width), kind, cast(bytes, plane), strides=(plane.line_size, kind.itemsize))
        for plane in picture.planes
    ]
