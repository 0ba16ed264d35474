"""Frames whose right answer is known."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np

from motserve_client import Detections, Frame
from motserve_engines.synthetic import DemoScene

# Colours of a frame's corner that tell the blob detector what to do.
PLAIN, SLOW, BUG, DEVICE_LOST = (0, 0, 0), (100, 0, 0), (0, 100, 0), (0, 0, 100)
SLOW_SECONDS = 0.05
FPS = 25


def blob_boxes(index, size=(320, 240)):
    """A tall box and a wide one, swaying in lanes of their own."""
    sway = 0.2 * np.sin(index / 30)
    shares = [[0.4 + sway, 0.15, 0.48 + sway, 0.5], [0.4 - sway, 0.7, 0.65 - sway, 0.85]]
    return (np.array(shares) * (size * 2)).round()


def blob_image(index, size=(320, 240), corner=PLAIN):
    """`blob_boxes` in white on black."""
    image = np.zeros((size[1], size[0], 3), np.uint8)
    image[: size[1] // 20, : size[0] // 20] = corner
    for left, top, right, bottom in blob_boxes(index, size).astype(int):
        image[top:bottom, left:right] = 255
    return image


def blob_frames(count, **options):
    """Consecutive `blob_image`s with their times."""
    return (Frame(blob_image(index, **options), index / FPS) for index in range(count))


def patterned_image(boxes, size=(320, 240), corner=PLAIN):
    """Boxes that the blob detector finds, with a pattern that optical flow can follow. Later ones are in front."""
    image = np.zeros((size[1], size[0], 3), np.uint8)
    image[: size[1] // 20, : size[0] // 20] = corner
    for seed, (left, top, right, bottom) in enumerate(np.round(boxes).astype(int)):
        pattern = np.random.default_rng(seed).integers(180, 256, (12, 8), np.uint8)
        image[top:bottom, left:right] = cv2.resize(pattern, (right - left, bottom - top))[..., None]
    return image


def patterned_frames(count, **options):
    """The scene of `blob_frames` as `patterned_image`s."""
    return (Frame(patterned_image(blob_boxes(index / 2), **options), index / FPS) for index in range(count))


def walkers(index, count=20):
    """Detections of objects that sway on a grid. Row i is always the same object."""
    rows = np.arange(count)
    corners = np.stack([100 + 90 * (rows % 20) + 20 * np.sin(index / 20 + rows), 50 + 150 * (rows // 20)], axis=1)
    return Detections(np.hstack([corners, corners + np.array([40, 100])]), np.full(count, 0.9))


def walker_frames(frame_count, count=20):
    """Consecutive `walkers` with their times, and no images."""
    return (Frame(None, index / FPS, walkers(index, count)) for index in range(frame_count))


def panning_demo(count, with_image=True, with_detections=False):
    """The demo scene, played to and fro and seen by a camera that pans, so that camera motion counts."""
    scene = DemoScene()
    margin, (width, height) = 100, scene.size
    for index in range(count):
        lap, place = divmod(index + scene.frame_count // 3, scene.frame_count)
        image, boxes, _ = scene.frame(scene.frame_count - 1 - place if lap % 2 else place)
        left = round(margin / 2 * (1 + np.sin(index / 6)))
        detections = Detections(boxes - [left, 0, left, 0], np.full(len(boxes), 0.9)) if with_detections else None
        view = image[:, left : left + width - margin] if with_image else None
        yield Frame(view, index / scene.fps, detections, (width - margin, height))


def encoded(image, suffix=".jpg", *parameters):
    """The image as a file's bytes."""
    return cv2.imencode(suffix, image, parameters)[1].tobytes()


def jpeg_claiming(side):
    """A JPEG of under 1 kB whose header claims a huge square."""
    data = encoded(np.zeros((8, 8, 3), np.uint8))
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", side, side) + data[at + 4 :]


def h264_claiming(side):
    """Parameter sets for a huge square, and the start of a key frame: 30 bytes in all."""

    def unit(kind, *fields):
        codes = (f if isinstance(f, str) else f"{f + 1:0{2 * (f + 1).bit_length() - 1}b}" for f in fields)
        bits = "".join(codes) + "1"
        return struct.pack(">IB", 1, 0x60 | kind) + int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8))

    blocks = side // 16 - 1
    sequence = unit(7, f"{66:08b}11000000{62:08b}", 0, 0, 2, 1, "0", blocks, blocks, "1100")
    return (
        sequence + unit(8, 0, 0, "00", 0, 0, 0, "000", 0, 0, 0, "000") + unit(5, 0, 7, 0, "0000", 0, "00", 0, "1" * 16)
    )


QUIET_X265 = "log-level=none:pools=none"
# With B-frames. In an open group, the pictures shown just before a key frame need the group before it too.
ENCODINGS = {
    "h264": ("h264", {"preset": "ultrafast", "g": "10"}),
    "h264 b-frames": ("h264", {"preset": "veryfast", "x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"}),
    "h264 open": ("h264", {"preset": "veryfast", "x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:open-gop=1"}),
    "h265 open": ("hevc", {"preset": "ultrafast", "x265-params": f"keyint=12:bframes=3:{QUIET_X265}"}),
    # With one key frame only, or with a refresh that sweeps over the picture in its place.
    "h264 one key": ("h264", {"preset": "veryfast", "x264-params": "keyint=infinite:bframes=0:scenecut=0"}),
    "h264 refresh": ("h264", {"preset": "veryfast", "x264-params": "keyint=12:intra-refresh=1:bframes=0:scenecut=0"}),
    "h265 one key": ("hevc", {"preset": "ultrafast", "x265-params": f"keyint=-1:scenecut=0:bframes=3:{QUIET_X265}"}),
    "h265 refresh": (
        "hevc",
        {"preset": "ultrafast", "x265-params": f"keyint=12:intra-refresh=1:bframes=0:{QUIET_X265}"},
    ),
    "h265 no rate": ("hevc", {"preset": "ultrafast", "x265-params": f"vui-timing-info=0:{QUIET_X265}"}),
    "mpeg4": ("mpeg4", {"g": "10", "b": "1M"}),
}


def write_video(
    path, images, milliseconds=None, rotation=0, encoding="h264", traits=(), mirrored=(), **container_options
):
    """A file at 25 frames a second or at the given times. `traits` are further fields of the encoder.

    `mirrored` says whether a player flips it left to right, and top to bottom.
    """
    with av.open(str(path), "w", options=container_options) as container:
        codec, options = ENCODINGS[encoding] if isinstance(encoding, str) else encoding
        video = container.add_stream(codec, FPS, options=options)
        encoder = video.codec_context
        encoder.height, encoder.width = images[0].shape[:2]
        encoder.thread_count, encoder.time_base = 1, Fraction(1, 1000 if milliseconds else FPS)
        for name, value in dict(traits).items():
            setattr(encoder, name, value)
        if rotation or mirrored:
            video.set_display_rotation(rotation, *mirrored)
        for index, image in enumerate(images):
            picture = av.VideoFrame.from_ndarray(image, format="bgr24")
            picture = picture.reformat(format=encoder.pix_fmt, dst_color_range=encoder.color_range)
            picture.pts = milliseconds[index] if milliseconds else index
            container.mux(video.encode(picture))
        container.mux(video.encode(None))
    return path


def read_packets(path):
    """A file's packets, in decoding order."""
    with av.open(str(path)) as container:
        return [packet for packet in container.demux(video=0) if packet.size]
