"""Putting a frame's picture into its request, in the form that suits the server and the link."""

from motserve_client.connection import NETWORK_JPEG_QUALITY, Connection
from motserve_client.frames import Frame, frame_fields, to_request
from motserve_client.pacing import Pending
from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.v1.contract import VIDEO_CODECS


class Encoder:
    """For one server. What every frame needs of `opened` is read once, since a message's fields are slow to read."""

    def __init__(self, connection: Connection, opened: pb.Opened) -> None:
        size = opened.model.input_size
        self._connection, self._max_frame_bytes = connection, opened.limits.max_frame_bytes
        self._input_size = (size.width_pixels, size.height_pixels) if size.width_pixels else None

    def takes_packet(self, frame: Frame) -> bool:
        """Whether the frame is of a video that travels as it is."""
        video = frame.picture.video if frame.picture and self._connection.forward_video else None
        return video is not None and video.codec in VIDEO_CODECS and not video.is_interlaced

    def pack(self, pending: Pending) -> None:
        """Give the pending frame its request. A packet is added to that later."""
        frame, quality = pending.frame, self._jpeg_quality(pending.frame)
        # The input size says what the detector needs, and no detector runs on a frame that brings detections.
        needed = self._input_size if self._connection.shrink and frame.detections is None else None
        request = to_request(
            frame, needed, quality, "packet" if pending.is_forwarded else "array" if quality else "planes"
        )
        request.frame.MergeFrom(pending.fields)
        pending.request = request.SerializeToString()
        packet_bytes = len(frame.picture.packet.data) if pending.is_forwarded and frame.picture else 0
        pending.size = len(pending.request) + packet_bytes
        if pending.size > (limit := self._max_frame_bytes):
            # gRPC would end the whole call. An empty frame goes instead, whose error keeps the answers in order.
            pending.refusal = f"the frame has {pending.size:,} bytes, over the server's max_frame_bytes of {limit:,}"
            pending.request, pending.is_forwarded = frame_fields(sequence=pending.sequence), False

    def decode(self, pending: Pending) -> None:
        """Let a frame that was to be forwarded go as pixels."""
        pending.is_forwarded = False
        self.pack(pending)

    def _jpeg_quality(self, frame: Frame) -> int | None:
        """Pixels that stand in for a packet must be small for a camera, and for a file must give the same tracks."""
        if self._connection.jpeg_quality == "auto" and self.takes_packet(frame):
            return None if frame.captured_at is None else NETWORK_JPEG_QUALITY
        return self._connection.array_quality
