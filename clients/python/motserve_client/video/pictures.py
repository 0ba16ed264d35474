"""A video's pictures, any of which can be sent or decoded from its key frame on."""

import contextlib
import heapq
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import av
import numpy as np
from av.video.reformatter import ColorRange

from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.video.codecs import (
    I420_FORMATS,
    MOTION_SIZE,
    Size,
    open_decoder,
    planes_of,
    shrunk_picture,
    stands_alone,
    to_bgr,
    turned,
    upright,
)
from motserve_client.video.decoding import PictureDecoder
from motserve_client.video.groups import Group, Numbering, Packet
from motserve_client.video.units import latest_configuration, read_format, starts_refresh


@dataclass(slots=True, eq=False)
class Picture:
    """One picture of a video, not yet decoded."""

    video: "Video"
    group: Group
    start: Group
    """Where decoding must start: its own group, or the one before if it needs pictures of that."""
    packet: Packet
    seconds: float | None
    """Its timestamp, if it has one."""
    _decoded: av.VideoFrame | None = None

    @property
    def is_key(self) -> bool:
        return self.packet.index == self.group.first_index

    def has_let_go_of(self, index: int) -> bool:
        """Whether this packet, which it needs, is no longer held."""
        return any(group.first_index <= index < group.held_from for group in (self.start, self.group))

    def decoded(self) -> av.VideoFrame | None:
        """The picture as it is stored, or None if it cannot be decoded. Pictures cost least in display order."""
        self._decoded = self._decoded or self.video.decode(self)
        return self._decoded

    def pixels(self) -> np.ndarray | None:
        """The same as an upright BGR image."""
        decoded = self.decoded()
        return upright(to_bgr(decoded), self.video.rotation) if decoded else None

    def write_planes(self, message: pb.Frame, needed: Size | None) -> bool:
        """Put the decoded planes in a message, shrunk towards `needed`. Returns whether the picture is fit for that."""
        decoded, rotation = self.decoded(), self.video.rotation
        if decoded is None or decoded.format.name not in I420_FORMATS:
            return False
        source_size = message.source_size
        source_size.width_pixels, source_size.height_pixels = turned((decoded.width, decoded.height), rotation)
        if needed:
            needed = max(needed[0], MOTION_SIZE[0]), max(needed[1], MOTION_SIZE[1])
            decoded = shrunk_picture(decoded, turned(needed, rotation))
        _write_i420(message.raw_image, decoded, rotation)
        return True


class Video:
    """The packets of one file, or of one connection to a camera, and a decoder that runs on request.

    Once a group has let go of its key frame, a file's packets are read again when they are needed. A camera's cannot
    be, so a trailing decoder takes each packet that is let go of.
    """

    def __init__(
        self, codec: str, configuration: bytes = b"", reorder_frames: int = 0, rotation: int = 0, threads: int = 1
    ) -> None:
        self.codec, self.configuration = codec, configuration
        self.reorder_frames, self.rotation = reorder_frames, rotation
        self.is_interlaced = False
        """Its packets may then hold half a picture each, so it is not forwarded."""
        self.pixel_aspect: float | None = None
        """A camera's, as its latest parameter sets state it."""
        self.reread: Callable[[], Iterable[av.Packet]] | None = None
        """Gives a file's packets once more."""
        self._threads = threads
        self._probed: bytes | None = None
        self._lock = threading.Lock()
        self._decoder: PictureDecoder | None = None
        self._trailing: PictureDecoder | None = None

    def pictures(
        self, packets: Iterable[av.Packet], read_ahead: int = 0, first: int | None = None
    ) -> Iterator[Picture]:
        """The pictures in display order, from the first key frame on.

        With `first`, decoding starts at once, key frame or not, and the pictures start with the packet of that index.
        """
        waiting: list[tuple[int, int, Picture]] = []
        last_order = None
        for picture in self._in_decoding_order(packets, first):
            # One that comes after its turn, as when the clock stumbles, would upset the order of the answers.
            if last_order is None or picture.packet.order > last_order:
                heapq.heappush(waiting, (picture.packet.order, picture.packet.index, picture))
            if len(waiting) > max(read_ahead, self.reorder_frames):
                last_order, _, due = heapq.heappop(waiting)
                yield due
        yield from (picture for *_, picture in sorted(waiting))

    def decode(self, picture: Picture) -> av.VideoFrame | None:
        """See `Picture.decoded`. It may be called from any thread."""
        start, order = picture.start, picture.packet.order
        with self._lock, contextlib.suppress(av.FFmpegError):
            under_way = filter(None, (self._trailing, self._decoder))
            leading = next((each for each in under_way if each.leads_to(start.first_index, order)), None)
            if leading is None and start.is_cut and not self.reread:
                return None
            decoder = leading or self._open_decoder(start)
            if decoder is not self._trailing:
                self._decoder = decoder

            def packet_at(index: int) -> Packet | None:
                held = start.packet_at(index)
                return held or (decoder.read_again(index) if picture.has_let_go_of(index) else None)

            is_irreplaceable = decoder is self._trailing and not picture.group.following
            return decoder.decode(order, packet_at, may_end=not is_irreplaceable)
        return None

    def _numbered(self, packets: Iterable[av.Packet]) -> Iterator[tuple[av.Packet, int | None, Packet]]:
        numbering = Numbering()
        for packet in packets:
            if not self.reread and (packet.is_keyframe or self._probed is None):
                self._follow_format(bytes(packet))
            stamp = packet.dts if packet.pts is None else packet.pts
            yield packet, stamp, numbering.number(packet, stamp if self.reorder_frames else None)

    def _follow_format(self, data: bytes) -> None:
        """A camera may tell of its B-frames only in a key frame, and may be given some while it runs."""
        configuration = latest_configuration(self.codec, self.configuration, data)
        if configuration != self._probed:
            self._probed = configuration
            reorder_frames, self.pixel_aspect = read_format(self.codec, configuration, data)
            self.reorder_frames = max(self.reorder_frames, reorder_frames)

    def _in_decoding_order(self, packets: Iterable[av.Packet], first: int | None) -> Iterator[Picture]:
        group: Group | None = None
        before: Group | None = None
        tick = 0, 1
        for packet, stamp, added in self._numbered(packets):
            if packet.is_keyframe or (group is None and first is not None):
                described = self.codec, self.configuration, added.data
                is_whole = stands_alone(*described)
                # A gradual refresh may leave traces, so a file, which must resume exactly, takes only whole pictures.
                if group is None or is_whole or (not self.reread and starts_refresh(*described)):
                    self.configuration = latest_configuration(*described)
                    before, group = group, Group(added, self.configuration, is_partial=not is_whole)
                    if before:
                        before.following = weakref.ref(group)
            if group is None:
                continue
            if not tick[0] and (base := packet.time_base):  # Fractions are too slow to use on every packet.
                tick = base.numerator, base.denominator
            group.add(added)
            if group.is_too_large:
                self._shorten(group)
            is_leading = added.order < group.first_order
            # A player shows neither what an edit list cuts off, nor what needs packets from before the video's start.
            if not (packet.is_discard or added.index < (first or 0) or (is_leading and not before)):
                start = before if before and (is_leading or (group.is_partial and not before.is_cut)) else group
                yield Picture(self, group, start, added, None if stamp is None else stamp * tick[0] / tick[1])

    def _shorten(self, group: Group) -> None:
        if self.reread:
            while group.is_too_large:
                group.take_oldest()
        elif self._lock.acquire(blocking=False):  # A camera must not wait for whoever is decoding.
            try:
                self._trail(group)
            finally:
                self._lock.release()

    def _trail(self, group: Group) -> None:
        if not group.is_cut:
            under_way = filter(None, (self._trailing, self._decoder))
            self._trailing = next((each for each in under_way if each.has_reached(group.first_index)), None)
            self._decoder = None
            with contextlib.suppress(av.FFmpegError):
                self._trailing = self._trailing or self._open_decoder(group)
        while group.is_too_large:
            packet = group.take_oldest()
            if self._trailing and self._trailing.next_index == packet.index:
                self._trailing.feed(packet)

    def _open_decoder(self, start: Group) -> PictureDecoder:
        described = self.codec, start.configuration, self.reorder_frames
        context = open_decoder(*described, threads=self._threads, is_partial=start.is_partial)
        again = (added for *_, added in self._numbered(self.reread() if self.reread else ()))
        return PictureDecoder(context, start.first_index, again)


def _write_i420(message: pb.RawImage, picture: av.VideoFrame, rotation: int) -> None:
    """Fill in a message with a picture in one of I420_FORMATS."""
    message.size.width_pixels, message.size.height_pixels = picture.width, picture.height
    message.format, message.colour_matrix, message.rotation_degrees = pb.PIXEL_FORMAT_I420, picture.colorspace, rotation
    message.full_range = picture.color_range == ColorRange.JPEG
    message.pixels = b"".join(np.ascontiguousarray(plane).data for plane in planes_of(picture))
