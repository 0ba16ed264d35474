"""A stream's video decoder: access units in, in decoding order, and one frame out for each, in display order.

The bytes are untrusted. Only the two codecs below are ever opened, and FFmpeg checks a picture's size before it
allocates the picture.
"""

import contextlib
import itertools
from typing import NamedTuple

import av

from motserve.pipeline.frames import IncomingFrame, VideoPacket, VideoPicture
from motserve.session.errors import FrameError, TooLargeError
from motserve_client.video.codecs import MAX_REORDER_FRAMES, as_packet, open_decoder

# A decoder keeps motion vectors and tables beside each picture.
BOOKKEEPING_FACTOR = 1.4


class _Held(NamedTuple):
    frame: IncomingFrame
    display_order: int | None
    rotation: int


class VideoDecoder:
    """Call it from one thread at a time."""

    def __init__(self, max_pixels: int) -> None:
        self._max_pixels = max_pixels
        self._decoder: av.VideoCodecContext | None = None
        self._format = ("", b"")
        self._numbers = itertools.count()
        self._held: dict[int, _Held] = {}
        """By their number in decoding order, the frames that wait for their pictures or their turn."""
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
        number = next(self._numbers)
        frame.image, self._held[number] = None, _Held(frame, packet.display_order, packet.rotation)
        try:
            if self._decoder is None:
                self._decoder = open_decoder(*self._format, packet.reorder_frames, self._max_pixels)
            if packet.data:  # An empty packet would end the video.
                done += self._take(self._decoder.decode(as_packet(packet.data, number)))
        except av.FFmpegError:
            frame.error = frame.error or self._refusal()
            if self._is_too_large():  # FFmpeg has refused the picture, but made tables of a fifth of its size.
                done += self._drain()
        stated = min(packet.reorder_frames, MAX_REORDER_FRAMES)
        return done + self._release(max(stated, self._decoder.reorder_depth if self._decoder else 0))

    def finish(self) -> list[IncomingFrame]:
        """The frames that are still held. The next packet starts another video."""
        self._format = "", b""
        return self._drain() + self._release(0)

    def _drain(self) -> list[IncomingFrame]:
        decoder, self._decoder, done = self._decoder, None, []
        with contextlib.suppress(av.FFmpegError):
            done = self._take(decoder.decode(None) if decoder else [])
        self._buffers.clear()
        return done

    def _take(self, pictures: list[av.VideoFrame]) -> list[IncomingFrame]:
        """Give each picture to its frame. Returns the frames that have no display order to wait for."""
        done = []
        for picture in pictures:
            self._count_buffer(picture)
            if picture.pts is None or picture.pts not in self._held:  # It was given up, or its packet held two.
                continue
            frame, order, rotation = self._held[picture.pts]
            frame.image = VideoPicture(picture, rotation)
            if order is None:
                done.append(self._held.pop(picture.pts).frame)
        return done

    def _release(self, reorder_frames: int) -> list[IncomingFrame]:
        """The frames that no later packet can be shown before. Damage may upset the decoder's order, but not this."""
        done = []
        while len(self._held) > reorder_frames:
            number = min(self._held, key=lambda number: self._held[number].display_order or 0)
            frame = self._held[number].frame
            if not (frame.image or frame.error):
                # A packet that gave no picture is found out when a later picture comes, or when too many are held.
                is_overtaken = any(held.frame.image for held in self._held.values())
                if reorder_frames and not is_overtaken and len(self._held) <= MAX_REORDER_FRAMES + 1:
                    break
                frame.error = FrameError("the video packet gave no picture: one that it needs is missing")
            done.append(self._held.pop(number).frame)
        return done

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
