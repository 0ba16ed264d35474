"""Decoding and shrinking pictures. The client and the server share it, so it imports nothing else of the client."""

import itertools
import threading
from collections.abc import Iterator
from typing import cast

import av
import cv2
import numpy as np
from av.codec.context import Flags2
from av.video.reformatter import ColorRange, VideoReformatter

Size = tuple[int, int]

MAX_PIXEL_ASPECT = 16
MAX_REORDER_FRAMES = 16  # H.264 and H.265 hold back no more pictures than this.
I420_FORMATS = ("yuv420p", "yuvj420p")
# By their numbers in H.273, the matrices that FFmpeg converts. Any other is taken as unstated, which means BT.601.
COLOUR_MATRICES, UNSTATED_MATRIX = (0, 1, 4, 5, 6, 7, 9), 2
# A picture that covers this is enough for optical flow, camera motion and Fine-Match's crops.
MOTION_SIZE = (640, 360)

START_CODE = b"\0\0\1"
SEQUENCE_SETS = {"h264": 7, "hevc": 33}  # The type of the NAL unit that gives the pictures' size.
MAX_UNITS = 2048  # H.265 allows a picture 600 slices.

_thread = threading.local()


def open_decoder(
    codec: str,
    configuration: bytes,
    reorder_frames: int,
    max_pixels: int | None = None,
    threads: int = 1,
    is_partial: bool = False,
) -> av.VideoCodecContext:
    """A decoder, or av.FFmpegError. Each further thread holds back one more picture.

    One that `is_partial` starts with no whole picture. It gives incomplete ones, where FFmpeg would give none.
    """
    decoder = cast(av.VideoCodecContext, av.CodecContext.create(codec, "r"))
    decoder.extradata = configuration or None
    # A stream need not state it, and FFmpeg would lose a picture in finding out.
    decoder.reorder_depth = min(reorder_frames, MAX_REORDER_FRAMES)
    decoder.thread_count, decoder.thread_type = threads, "AUTO"
    if is_partial:
        decoder.flags2 |= Flags2.show_all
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


def is_annex_b(configuration: bytes) -> bool:
    """Whether start codes part the video's NAL units. In an MP4 file, each has its length in front."""
    return not configuration.startswith(b"\1")


def nal_units(codec: str, configuration: bytes, data: bytes) -> Iterator[tuple[int, memoryview]]:
    """The type and the bytes of each NAL unit of an H.264 or H.265 packet."""
    spans = [] if is_annex_b(configuration) else _after_lengths(codec, configuration, data)
    view = memoryview(data)
    for start, end in spans or itertools.islice(_after_start_codes(data), MAX_UNITS):
        if start < end:
            yield data[start] & 31 if codec == "h264" else data[start] >> 1 & 63, view[start:end]


def stands_alone(codec: str, configuration: bytes, data: bytes) -> bool:
    """Whether a packet holds a whole picture that needs no other. Of other codecs nothing is known, so it may."""
    if codec not in SEQUENCE_SETS:
        return True
    for kind, unit in nal_units(codec, configuration, data):
        if codec == "hevc" and kind < 32:
            return kind >= 16  # The types of random access points.
        if codec == "h264" and kind in (1, 5):
            # Beside IDR pictures, those whose header says: the first macroblock, and a slice of type 2 or 7, or I.
            return kind == 5 or (len(unit) > 1 and (unit[1] >> 4 == 0b1_011 or unit[1] == 0b1_0001000))
    return False


def _after_lengths(codec: str, configuration: bytes, data: bytes) -> list[tuple[int, int]]:
    at = 4 if codec == "h264" else 21  # Where the record says how many bytes a length has.
    width, spans, end = int.from_bytes(configuration[at : at + 1]) % 4 + 1, list[tuple[int, int]](), 0
    while end < len(data) and len(spans) < MAX_UNITS:
        start = end + width
        if (end := start + int.from_bytes(data[end:start])) > len(data):
            return [] if data.startswith(b"\0" + START_CODE) else spans  # FFmpeg too falls back on start codes.
        spans.append((start, end))
    return spans


def _after_start_codes(data: bytes) -> Iterator[tuple[int, int]]:
    end = data.find(START_CODE)
    while end >= 0:
        start = end + len(START_CODE)
        end = data.find(START_CODE, start)
        yield start, len(data) if end < 0 else end


def shrink_factor(size: Size, needed: Size) -> int:
    """The largest power of two that `size` can be divided by and still cover `needed`."""
    spare = min(size[0] // needed[0], size[1] // needed[1])
    return 1 << max(0, spare.bit_length() - 1)


def shrunk(image: np.ndarray, needed: Size) -> np.ndarray:
    """The image, halved while it still covers `needed`."""
    # Halving averages every pixel on OpenCV's fast path; one area resize at a fractional ratio is far slower.
    while shrink_factor((image.shape[1], image.shape[0]), needed) > 1:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return image


def shrunk_picture(picture: av.VideoFrame, needed: Size) -> av.VideoFrame:
    """An H.264 or H.265 picture, halved while it still covers `needed`.

    The server takes up where a client has left off, so it sees the same pixels whichever of them decoded the video.
    """
    while shrink_factor((picture.width, picture.height), needed) > 1:
        half = av.VideoFrame(picture.width // 2, picture.height // 2, picture.format.name)
        half.colorspace, half.color_range = picture.colorspace, picture.color_range
        for plane, smaller in zip(planes_of(picture), planes_of(half), strict=True):
            cv2.resize(plane, smaller.shape[::-1], smaller, interpolation=cv2.INTER_LINEAR)
        picture = half
    return picture


def to_bgr(picture: av.VideoFrame) -> np.ndarray:
    """The pixels, by the picture's own colour range and matrix."""
    if not hasattr(_thread, "reformatter"):
        _thread.reformatter = VideoReformatter()  # It keeps its tables from one picture to the next.
    picture.colorspace = _convertible(picture.colorspace)
    return _thread.reformatter.reformat(picture, format="bgr24", threads=1).to_ndarray()


def to_grey(picture: av.VideoFrame, needed: Size) -> np.ndarray:
    """The brightness of `shrunk_picture`, in its own range, with no work on the colours."""
    plane, spare_bits = shrunk(planes_of(picture)[0], needed), picture.format.components[0].bits - 8
    return np.asarray(cv2.convertScaleAbs(plane, alpha=0.5**spare_bits)) if spare_bits > 0 else plane


def read_i420(pixels: bytes, size: Size, colour_matrix: int, is_full_range: bool) -> av.VideoFrame:
    """A picture from its three planes. There must be just enough pixels."""
    picture, values = av.VideoFrame(*size, "yuv420p"), np.frombuffer(pixels, np.uint8)
    picture.colorspace = _convertible(colour_matrix)
    picture.color_range = ColorRange.JPEG if is_full_range else ColorRange.MPEG
    for plane in planes_of(picture):
        plane[:], values = values[: plane.size].reshape(plane.shape), values[plane.size :]
    return picture


def turned(size: Size, rotation: int) -> Size:
    """The size of an image after `upright`, or before it."""
    return (size[1], size[0]) if round(rotation / 90) % 2 else size


def upright(image: np.ndarray, rotation: int) -> np.ndarray:
    """The image turned anticlockwise by so many degrees, to the nearest quarter turn."""
    return np.ascontiguousarray(np.rot90(image, round(rotation / 90)) if rotation else image)


def _convertible(colour_matrix: int) -> int:
    return colour_matrix if colour_matrix in COLOUR_MATRICES else UNSTATED_MATRIX


def planes_of(picture: av.VideoFrame) -> list[np.ndarray]:
    """Views of a picture that has a plane for each component, as all of H.264's and H.265's formats do."""
    kind = np.dtype(np.uint8 if picture.format.components[0].bits <= 8 else np.uint16)
    return [
        np.ndarray((plane.height, plane.width), kind, cast(bytes, plane), strides=(plane.line_size, kind.itemsize))
        for plane in picture.planes
    ]
