"""From protobuf to plain records."""

from collections.abc import Container
from typing import Literal

import numpy as np
from google.protobuf.message import DecodeError

from motserve.pipeline.frames import IncomingFrame, RawImage, VideoPacket
from motserve.pipeline.resources import Limits
from motserve.session.errors import FrameError, OpenError, TooLargeError
from motserve.session.records import SessionOptions, Size
from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.v1.contract import ASSOCIATIONS, MAX_NAME_CHARACTERS, VIDEO_CODECS
from motserve_engines import FrameResult

ASSOCIATION_NAMES = {pb.ASSOCIATION_UNSPECIFIED: None} | {number: name for name, number in ASSOCIATIONS.items()}
CODEC_NAMES = {number: name for name, number in VIDEO_CODECS.items()}
PACKET_USES: dict[int, Literal["prime decoder", "prime camera"]] = {
    pb.PACKET_USE_PRIME_DECODER: "prime decoder",
    pb.PACKET_USE_PRIME_CAMERA: "prime camera",
}
MODE_NUMBERS, PACKET_USE_NUMBERS = set(pb.Mode.values()), set(pb.PacketUse.values())
PIXEL_LAYOUTS = {
    pb.PIXEL_FORMAT_UNSPECIFIED: "bgr",
    pb.PIXEL_FORMAT_BGR: "bgr",
    pb.PIXEL_FORMAT_RGB: "rgb",
    pb.PIXEL_FORMAT_GRAY: "gray",
    pb.PIXEL_FORMAT_I420: "i420",
}


def parse_open(data: bytes) -> pb.Open:
    """A call's first message, or OpenError."""
    try:
        request = pb.TrackRequest.FromString(data)
    except DecodeError:
        raise OpenError("the first message is not a TrackRequest") from None
    if not request.HasField("open"):
        raise OpenError("the first message must be `open`")
    if len(request.open.name) > MAX_NAME_CHARACTERS:
        raise OpenError(f"a stream's name may have at most {MAX_NAME_CHARACTERS} characters")
    if request.open.mode not in MODE_NUMBERS:
        raise OpenError(f"mode {request.open.mode} is unknown")
    if request.open.association not in ASSOCIATION_NAMES:
        raise OpenError(f"association {request.open.association} is unknown")
    if request.open.HasField("previous_frame") and not request.open.checkpoint:
        raise OpenError("previous_frame is the last frame before a checkpoint, and there is no checkpoint")
    if request.open.previous_frame.HasField("video"):
        raise OpenError("previous_frame must be an image: send a video's packets as frames, with their `use` set")
    return request.open


def read_options(request: pb.Open) -> SessionOptions:
    """What `open` says about how to track."""
    settings = [*request.thresholds.ListFields(), *request.tracker_settings.ListFields()]
    return SessionOptions(
        association=ASSOCIATION_NAMES[request.association],
        tracker_settings={field.name: value for field, value in settings},
        class_names=list(request.class_names),
        detection_interval=request.detection_interval_frames or (1 if request.tracker_settings.paper else None),
        fixed_camera=request.fixed_camera,
        fine_match=not request.disable_fine_match,
        with_checkpoints=not request.omit_checkpoints,
    )


def parse_request(data: bytes) -> pb.Frame | None:
    """A later message: a frame, or None for the end of a video. Raises FrameError."""
    try:
        request = pb.TrackRequest.FromString(data)
    except DecodeError:
        raise FrameError("the message is not a TrackRequest") from None
    if request.WhichOneof("kind") not in ("frame", "end_video"):
        raise FrameError("every message after the first must be a frame or the end of a video")
    return request.frame if request.HasField("frame") else None


def read_frame(message: pb.Frame, byte_count: int, limits: Limits, mode: int = pb.MODE_LOSSLESS) -> IncomingFrame:
    """The frame that came in a request of so many bytes, on a stream of this mode. A bad one has its `error`."""
    frame = IncomingFrame(message.sequence, is_live=(message.mode or mode) == pb.MODE_LIVE)
    is_too_large = byte_count > limits.max_frame_bytes
    try:
        if message.HasField("video"):
            frame.use = PACKET_USES.get(message.video.use, "track")
            frame.image = _read_packet(message.video, with_data=not is_too_large)
            _check_known("packet use", message.video.use, PACKET_USE_NUMBERS)
        if is_too_large:
            raise TooLargeError(f"{byte_count:,} bytes", "max_frame_bytes", limits.max_frame_bytes)
        _read_fields(message, frame, limits.max_detections)
    except FrameError as error:
        frame.error = error.with_traceback(None)
    return frame


def _read_fields(message: pb.Frame, frame: IncomingFrame, max_detections: int) -> None:
    _check_known("mode", message.mode, MODE_NUMBERS)
    if not message.checkpoint_interval_seconds >= 0:
        raise FrameError(f"checkpoint_interval_seconds is {message.checkpoint_interval_seconds}; it must be 0 or more")
    frame.pixel_aspect = message.pixel_aspect_ratio or 1.0
    frame.checkpoint_interval = message.checkpoint_interval_seconds
    if message.HasField("capture_time_seconds"):
        frame.time = message.capture_time_seconds
    if message.HasField("source_size"):
        frame.source_size = _read_size(message.source_size)
    if message.HasField("detections"):
        frame.detections = _read_detections(message.detections, max_detections)
    if message.HasField("encoded_image"):
        frame.image = message.encoded_image
    elif message.HasField("raw_image"):
        raw = message.raw_image
        _check_known("pixel format", raw.format, PIXEL_LAYOUTS)
        of_planes = raw.colour_matrix, raw.full_range, raw.rotation_degrees
        if any(of_planes) and raw.format != pb.PIXEL_FORMAT_I420:
            raise FrameError("colour_matrix, full_range and rotation_degrees are for I420 only")
        frame.image = RawImage(raw.pixels, _read_size(raw.size), PIXEL_LAYOUTS[raw.format], *of_planes)


def _read_packet(video: pb.VideoPacket, with_data: bool) -> VideoPacket:
    if video.codec not in CODEC_NAMES:
        raise FrameError(f"video codec {video.codec} is unknown: send H.264 or H.265")
    order = video.display_order if video.HasField("display_order") else None
    data, configuration = (video.data, video.configuration) if with_data else (b"", b"")
    return VideoPacket(
        CODEC_NAMES[video.codec], data, configuration, order, video.reorder_frames, video.rotation_degrees
    )


def _check_known(what: str, number: int, known: Container[int]) -> None:
    if number not in known:
        raise FrameError(f"{what} {number} is unknown")


def _read_size(size: pb.Size) -> Size:
    return size.width_pixels, size.height_pixels


def _read_detections(message: pb.Detections, limit: int) -> FrameResult:
    boxes, scores, class_ids, embeddings = message.boxes_pixels, message.scores, message.class_ids, message.embeddings
    count = len(scores)
    if count > limit:
        raise TooLargeError(f"{count:,} detections", "max_detections", limit)
    if len(boxes) != 4 * count:
        raise FrameError(f"{count} scores need {4 * count} box values, not {len(boxes)}")
    if len(class_ids) not in (0, count):
        raise FrameError(f"{count} scores need as many class IDs or none, not {len(class_ids)}")
    if embeddings and (not count or len(embeddings) % count):
        raise FrameError(f"{len(embeddings)} embedding values do not divide among {count} detections")
    return FrameResult(
        np.array(boxes, np.float32).reshape(count, 4),
        np.array(scores, np.float32),
        np.array(class_ids, np.int32) if class_ids else np.zeros(count, np.int32),
        np.array(embeddings, np.float32).reshape(count, -1) if embeddings else None,
    )
