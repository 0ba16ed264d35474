"""Turning frames in display order into the requests that carry their packets, in decoding order."""

from collections import deque

from motserve_client.frames import frame_fields
from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.v1.contract import VIDEO_CODECS
from motserve_client.video.groups import Packet
from motserve_client.video.pictures import Picture, Video

END_VIDEO = pb.TrackRequest(end_video={}).SerializeToString()
PRIME_DECODER = frame_fields(video={"use": pb.PACKET_USE_PRIME_DECODER})
PRIME_CAMERA = frame_fields(video={"use": pb.PACKET_USE_PRIME_CAMERA})


class Forwarder:
    """Mirrors the decoder of one call. Packets that no frame asks for, but that one needs, only prime that decoder.

    So a stream may start or resume at any picture whose key frame is still held, and may pass over any.
    """

    def __init__(self) -> None:
        self._video: Video | None = None
        self._configuration = b""
        self._first_index = self._next_index = 0
        self._queue: deque[Packet] = deque()
        self._fields: dict[int, bytes] = {}

    def reaches(self, picture: Picture) -> bool:
        """Whether the packets that the server lacks for this picture are still held."""
        return not picture.start.is_cut or (self._goes_on_to(picture) and not picture.has_let_go_of(self._next_index))

    def add(self, picture: Picture, fields: bytes) -> list[bytes] | None:
        """The requests that can go now, or None if it is out of reach. `fields` are the frame's others, serialised."""
        packet, requests, goes_on = picture.packet, [], self._goes_on_to(picture)
        indices = range(self._next_index if goes_on else picture.start.first_index, packet.index + 1)
        unsent = list(filter(None, map(picture.start.packet_at, indices)))
        if len(unsent) < len(indices):
            return None
        if not goes_on:
            requests = self.end()
            self._video, self._configuration = picture.video, picture.start.configuration
            self._first_index = self._next_index = indices.start
        self._queue.extend(unsent)
        self._next_index = max(self._next_index, packet.index + 1)
        self._fields[packet.index] = fields
        # A packet that is shown later waits here for its own frame, and holds up those behind it.
        while self._queue and self._queue[0].order <= packet.order:
            requests.append(self._next_request())
        return requests

    def end(self) -> list[bytes]:
        """The requests that get every frame so far its answer."""
        requests = [*(self._next_request() for _ in range(len(self._queue))), END_VIDEO] if self._video else []
        self._video = None
        return requests

    def _goes_on_to(self, picture: Picture) -> bool:
        is_unsent = picture.packet.index >= self._next_index - len(self._queue)
        has_started = self._first_index <= picture.start.first_index <= self._next_index
        return picture.video is self._video and is_unsent and has_started

    def _next_request(self) -> bytes:
        packet, video = self._queue.popleft(), self._video
        assert video
        request = pb.TrackRequest()
        message = request.frame.video  # Filled in place, which spares two copies of the packet.
        message.codec, message.data, message.rotation_degrees = VIDEO_CODECS[video.codec], packet.data, video.rotation
        if video.reorder_frames:
            message.display_order, message.reorder_frames = packet.order, video.reorder_frames
        if packet.index == self._first_index:
            message.configuration = self._configuration
        return self._fields.pop(packet.index, PRIME_DECODER) + request.SerializeToString()
