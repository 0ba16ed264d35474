"""Turning a frame's bytes into BGR pixels, no larger than needed and never past the limit."""

import struct

import cv2
import numpy as np

from motserve.pipeline.frames import RawImage, VideoPicture
from motserve.session.errors import FrameError, TooLargeError
from motserve_client.video.codecs import Size, read_i420, shrink_factor

JPEG_SIGNATURE = b"\xff\xd8\xff"
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"
START_OF_FRAME_MARKERS = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
SEQUENTIAL_MARKERS = {0xC0, 0xC1}
MARKERS_WITH_NO_LENGTH = {0x00, 0x01, *range(0xD0, 0xDA)}
# With the first byte of its length, which passes over most chance matches in, say, a motion photo's video.
START_OF_SCAN = b"\xff\xda\x00"
MAX_HEADER_STEPS = 4096
# A progressive JPEG has about ten scans, and each costs a pass over the whole picture, however few its bytes.
MAX_SCANS = 100
# A JPEG can be decoded at these fractions of its size for a fraction of the work.
REDUCED_DECODING = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}
MAX_PLANE_SIDE = 16_888  # The longest that H.265 allows.
# Bytes a pixel, and the conversion to BGR.
RAW_LAYOUTS = {"bgr": (3, None), "rgb": (3, cv2.COLOR_RGB2BGR), "gray": (1, cv2.COLOR_GRAY2BGR)}


def decoded_bytes(data: bytes, needed: Size, max_pixels: int) -> int:
    """The size of the array that `decode_image` will make, from the file's header alone."""
    try:
        _, (width, height), reduction = _read_header(data, needed, counts_scans=False)
    except FrameError:
        return 0
    return 3 * width * height // reduction**2 if width * height <= max_pixels else 0


def decode_image(data: bytes, needed: Size, max_pixels: int) -> tuple[np.ndarray, Size]:
    """A JPEG or PNG as a viewer shows it, perhaps shrunk towards `needed`, and its full size."""
    kind, (width, height), reduction = _read_header(data, needed, counts_scans=True)
    _check_size(width, height, max_pixels)
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), REDUCED_DECODING[reduction])
    except cv2.error:
        image = None
    if image is None:
        raise FrameError(f"the {kind} image is damaged or cut off")
    was_turned = (image.shape[1] - image.shape[0]) * (width - height) < 0  # OpenCV applies the EXIF orientation.
    return image, (height, width) if was_turned else (width, height)


def read_raw_image(raw: RawImage, max_pixels: int) -> tuple[np.ndarray, Size]:
    """Uncompressed pixels as BGR, and their size."""
    width, height = raw.size
    depth, conversion = RAW_LAYOUTS[raw.layout]
    _check_raw_image(raw, width * height * depth, max_pixels)
    image = np.frombuffer(raw.pixels, np.uint8).reshape(height, width, depth)
    return image if conversion is None else cv2.cvtColor(image, conversion), (width, height)


def read_planes(raw: RawImage, max_pixels: int) -> VideoPicture:
    """I420 planes as the picture that a client's decoder made."""
    width, height = raw.size
    _check_raw_image(raw, width * height + 2 * ((width + 1) // 2) * ((height + 1) // 2), max_pixels)
    if max(raw.size) > MAX_PLANE_SIDE:
        raise FrameError(f"an I420 image is {width}x{height}; each side must be at most {MAX_PLANE_SIDE:,}")
    return VideoPicture(read_i420(raw.pixels, raw.size, raw.colour_matrix, raw.is_full_range), raw.rotation)


def _check_raw_image(raw: RawImage, byte_count: int, max_pixels: int) -> None:
    width, height = raw.size
    _check_size(width, height, max_pixels)
    if len(raw.pixels) != byte_count:
        raise FrameError(f"a raw image of {width}x{height} needs {byte_count:,} bytes, not {len(raw.pixels):,}")


def _read_header(data: bytes, needed: Size, counts_scans: bool) -> tuple[str, Size, int]:
    """The file's kind and size, and what each side can be divided by as it is decoded."""
    if data.startswith(JPEG_SIGNATURE):
        size = _jpeg_size(data, counts_scans)
        return "JPEG", size, min(shrink_factor(size, needed), max(REDUCED_DECODING))
    if data.startswith(PNG_SIGNATURE) and len(data) >= len(PNG_SIGNATURE) + 8:
        return "PNG", struct.unpack_from(">II", data, len(PNG_SIGNATURE)), 1
    raise FrameError("the image is not a JPEG or PNG file" if data else "the picture is missing or damaged")


def _check_size(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise TooLargeError(f"{width}x{height} pixels", "max_frame_pixels", max_pixels)
    if not width or not height:
        raise FrameError(f"the image is empty: {width}x{height}")


def _count_scans(data: np.ndarray) -> int:
    """`bytes.count` takes several times as long, and holds the GIL."""
    first, second, third = START_OF_SCAN
    return int(np.count_nonzero((data[:-2] == first) & (data[1:-1] == second) & (data[2:] == third)))


def _jpeg_size(data: bytes, counts_scans: bool) -> Size:
    """The size in the header, which OpenCV tells only after it has allocated the picture.

    This steps from marker to marker as libjpeg does, so that both find the same size.
    """
    position, size, whole_scan = 2, None, None
    for _ in range(MAX_HEADER_STEPS):
        position = data.find(b"\xff", position)
        if not 0 <= position < len(data) - 9:
            break
        marker, length, count, height, width, components = struct.unpack_from(">BHBHHB", data, position + 1)
        if marker in START_OF_FRAME_MARKERS and not size:
            size, whole_scan = (width, height), components if marker in SEQUENTIAL_MARKERS else None
        elif marker == START_OF_SCAN[1] and size:
            # libjpeg reads no further than a sequential scan of every component, which is what cameras write.
            may_have_more = counts_scans and count != whole_scan
            if may_have_more and _count_scans(np.frombuffer(data, np.uint8, offset=position)) > MAX_SCANS:
                raise FrameError(f"the JPEG image has over {MAX_SCANS} scans")
            return size
        if marker == 0xFF:  # Padding.
            position += 1
        else:
            position += 2 if marker in MARKERS_WITH_NO_LENGTH else 2 + max(length, 2)
    raise FrameError("the JPEG image is damaged or cut off: its header gives no size or no scan")
