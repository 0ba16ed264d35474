"""A stream's video decoder: access units in, in decoding order, and one frame out for each, in display order.

The bytes are untrusted. Only the two codecs below are ever opened, and FFmpeg checks a picture's size before it
allocates the picture.
"""

import contextlib
import itertools

import av

from motserve.pipeline.frames import IncomingFrame, VideoPacket, VideoPicture
from motserve.session.errors import FrameError, TooLargeError
from motserve_client.video.codecs import MAX_REORDER_FRAMES, as_packet, open_decoder

# A decoder keeps motion vectors and tables beside each picture.
BOOKKEEPING_FACTOR = 1.4


class VideoDecoder:
    """Call it from one thread at a time."""

    def __init__(self, max_pixels: int) -> None:
        self._max_pixels = max_pixels
        self._decoder: av.VideoCodecContext | None = None
        self._format = ("", b"")
        self._numbers = itertools.count()
        self._pending: dict[int, tuple[IncomingFrame, VideoPacket]] = {}
        """By their number in decoding order, the frames whose pictures have not come out yet."""
        self._buffers: set[int] = set()
        self._buffer_bytes = 0

    @property
    def is_open(self) -> bool:
        return bool(self._format[0])

    @property
    def held_bytes(self) -> int:
        """FFmpeg reuses its pictures' buffers, so the addresses that we have seen tell how many it has."""
        return int(BOOKKEEPING_FACTOR * len(self._buffers) * self._buffer_bytes)

    def decode(self, frame: IncomingFrame, packet: VideoPacket) -> list[IncomingFrame]:
        """The frames that this packet completes. Each now has a picture as its image, or else an error."""
        done = []
        if packet.codec != self._format[0] or packet.configuration not in (b"", self._format[1]):
            done = self.finish()
            self._format = packet.codec, packet.configuration
        number, pictures = next(self._numbers), []
        frame.image, self._pending[number] = None, (frame, packet._replace(data=b"", configuration=b""))
        try:
            if self._decoder is None:
                self._decoder = open_decoder(*self._format, packet.reorder_frames, self._max_pixels)
            if packet.data:  # An empty packet would end the video.
                pictures = self._decoder.decode(as_packet(packet.data, number))
        except av.FFmpegError:
            frame.error = frame.error or self._refusal()
            if self._is_too_large():  # FFmpeg has refused the picture, but made tables of a fifth of its size.
                done, self._decoder = done + self._drain(), None
        done += self._take(pictures)
        # A packet that gave no picture is found out when a later picture does come, or when too many are pending.
        may_be_held = MAX_REORDER_FRAMES + 1 if self._decoder is not None and self._decoder.reorder_depth else 0
        return done + self._give_up(self._in_display_order()[: max(0, len(self._pending) - may_be_held)])

    def finish(self) -> list[IncomingFrame]:
        """The frames that are still held. The next packet starts another video."""
        done = self._drain()
        self._decoder, self._format = None, ("", b"")
        self._buffers.clear()
        return done

    def _drain(self) -> list[IncomingFrame]:
        pictures = []
        if self._decoder is not None:
            with contextlib.suppress(av.FFmpegError):
                pictures = self._decoder.decode(None)
        return self._take(pictures) + self._give_up(self._in_display_order())

    def _take(self, pictures: list[av.VideoFrame]) -> list[IncomingFrame]:
        done = []
        for picture in pictures:
            self._count_buffer(picture)
            if picture.pts is None or picture.pts not in self._pending:  # It was given up, or its packet held two.
                continue
            frame, packet = self._pending.pop(picture.pts)
            if packet.display_order is not None:
                orders = ((number, self._pending[number][1].display_order) for number in self._in_display_order())
                done += self._give_up([n for n, order in orders if order is not None and order < packet.display_order])
            frame.image = VideoPicture(picture, packet.rotation)
            done.append(frame)
        return done

    def _in_display_order(self) -> list[int]:
        return sorted(self._pending, key=lambda number: self._pending[number][1].display_order or 0)

    def _give_up(self, numbers: list[int]) -> list[IncomingFrame]:
        lost = [self._pending.pop(number)[0] for number in numbers]
        for frame in lost:
            frame.error = frame.error or FrameError("the video packet gave no picture: one that it needs is missing")
        return lost

    def _is_too_large(self) -> bool:
        return self._decoder is not None and self._decoder.width * self._decoder.height > self._max_pixels

    def _refusal(self) -> FrameError:
        if self._decoder is not None and self._is_too_large():
            size = f"{self._decoder.width}x{self._decoder.height} pixels"
            return TooLargeError(size, "max_frame_pixels", self._max_pixels)
        return FrameError("the video packet is damaged, or needs one that is")

    def _count_buffer(self, picture: av.VideoFrame) -> None:
        planes = picture.planes
        if (size := sum(plane.buffer_size for plane in planes)) != self._buffer_bytes:
            self._buffers, self._buffer_bytes = set(), size
        self._buffers.add(planes[0].buffer_ptr)
