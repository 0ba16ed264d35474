"""A stream's video decoder: access units in, in decoding order, and one frame out for each, in display order.

The bytes are untrusted. Only the two codecs below are ever opened, and the memory that a video's parameter
sets call for is claimed before FFmpeg sees them.
"""

import contextlib
import itertools
from collections.abc import Callable
from typing import NamedTuple

import av

from motserve.pipeline.frames import IncomingFrame, VideoPacket, VideoPicture
from motserve.pipeline.sequence_sets import SequenceSet, sets_in_configuration, sets_in_packet
from motserve.session.errors import FrameError, TooLargeError
from motserve_client.video.codecs import MAX_REORDER_FRAMES, as_packet, open_decoder, stands_alone

# A decoder keeps motion vectors and tables beside each picture.
BOOKKEEPING_FACTOR = 1.4


class _Held(NamedTuple):
    frame: IncomingFrame
    display_order: int | None
    rotation: int


class VideoDecoder:
    """Call it from one thread at a time."""

    def __init__(self, max_pixels: int, claim: Callable[[int], None] = lambda _size: None) -> None:
        """`claim` is told the memory that the decoder is about to hold in all, and raises if there is no room."""
        self._max_pixels, self._claim = max_pixels, claim
        self._sets: dict[int, SequenceSet] = {}
        self._oversized: SequenceSet | None = None
        self._claimed = 0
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

    def decode(self, frame: IncomingFrame, packet: VideoPacket) -> list[IncomingFrame]:
        """The frames that this packet completes. Each now has a picture as its image, or else an error."""
        done = []
        if packet.codec != self._format[0] or packet.configuration not in (b"", self._format[1]):
            done = self.finish()
            self._format = packet.codec, packet.configuration
            self._note_sets(sets_in_configuration(*self._format))
        number = next(self._numbers)
        frame.image, self._held[number] = None, _Held(frame, packet.display_order, packet.rotation)
        stated = min(packet.reorder_frames, MAX_REORDER_FRAMES)
        self._note_sets(sets_in_packet(*self._format, packet.data))
        if oversized := self._oversized:
            frame.error = frame.error or self._too_large(oversized.width, oversized.height)
            done += self._drain()
        else:
            self._claim_for(self._reorder_frames(stated))
            done += self._decode(frame, packet, number)
        return done + self._release(self._reorder_frames(stated))

    def finish(self) -> list[IncomingFrame]:
        """The frames that are still held. The next packet starts another video."""
        done = self._drain() + self._release(0)
        self._format, self._sets, self._oversized = ("", b""), {}, None
        self._claim_for(0)
        return done

    def _note_sets(self, sets: list[SequenceSet]) -> None:
        """A video that is over the limit stays refused until it brings other sets."""
        if sets:
            self._oversized = next((each for each in sets if each.width * each.height > self._max_pixels), None)
        if not self._oversized:
            self._sets.update((each.id, each) for each in sets)

    def _reorder_frames(self, stated: int) -> int:
        return max(stated, self._decoder.reorder_depth if self._decoder else 0)

    def _claim_for(self, reorder_frames: int) -> None:
        """The pictures that are referred to, held back and being decoded, or as many as have been seen if that is more.

        FFmpeg reuses its pictures' buffers, so the addresses that we have seen tell how many it has.
        """
        foreseen = [each.picture_bytes * (each.references + reorder_frames + 1) for each in self._sets.values()]
        size = int(BOOKKEEPING_FACTOR * max([*foreseen, len(self._buffers) * self._buffer_bytes]))
        if size != self._claimed:
            self._claim(size)
            self._claimed = size

    def _decode(self, frame: IncomingFrame, packet: VideoPacket, number: int) -> list[IncomingFrame]:
        try:
            if self._decoder is None:
                is_partial = not stands_alone(*self._format, packet.data)
                self._decoder = open_decoder(
                    *self._format, packet.reorder_frames, self._max_pixels, is_partial=is_partial
                )
            # An empty packet would end the video.
            return self._take(self._decoder.decode(as_packet(packet.data, number))) if packet.data else []
        except av.FFmpegError:
            width, height = (self._decoder.width, self._decoder.height) if self._decoder else (0, 0)
        if width * height <= self._max_pixels:
            frame.error = frame.error or FrameError("the video packet is damaged, or needs one that is")
            return []
        # In a set that we could not read. FFmpeg has refused the picture, but made tables of a fifth of its size.
        frame.error = frame.error or self._too_large(width, height)
        return self._drain()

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

    def _too_large(self, width: int, height: int) -> FrameError:
        return TooLargeError(f"{width}x{height} pixels", "max_frame_pixels", self._max_pixels)

    def _count_buffer(self, picture: av.VideoFrame) -> None:
        planes = picture.planes
        if (size := sum(plane.buffer_size for plane in planes)) != self._buffer_bytes:
            self._buffers, self._buffer_bytes = set(), size
        self._buffers.add(planes[0].buffer_ptr)
