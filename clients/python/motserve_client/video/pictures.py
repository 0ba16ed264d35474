"""A video's packets in groups of pictures, so that any picture can be sent or decoded from its key frame on.

Packets have an `index` in decoding order, and an `order` that rises in display order. With B-frames the two differ.
"""

import contextlib
import heapq
import math
import threading
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange

from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.video.codecs import (
    I420_FORMATS,
    MOTION_SIZE,
    Size,
    as_packet,
    open_decoder,
    planes_of,
    shrunk_picture,
    to_bgr,
    turned,
    upright,
)

# A video with no further key frame is cut into groups of this size, which bounds the memory that a picture holds.
MAX_GROUP_BYTES = 32 * 2**20
# `order` is the timestamp times this, which leaves room to tell equal timestamps apart.
TIES = 32


class Packet(NamedTuple):
    """One picture's bytes."""

    index: int  # type: ignore[assignment]
    order: int
    data: bytes


@dataclass(eq=False)
class Group:
    """A key frame and the packets after it. It keeps no later group alive, and only the packets of the one before."""

    earlier: list[Packet]
    packets: list[Packet] = field(default_factory=list)
    size: int = 0
    following: "weakref.ref[Group] | None" = None


@dataclass(slots=True, eq=False)
class Picture:
    """One picture of a video, not yet decoded."""

    video: "Video"
    group: Group
    packet: Packet
    seconds: float | None
    """Its timestamp, if it has one."""
    _decoded: av.VideoFrame | None = None

    @property
    def first_index(self) -> int:
        """Where decoding must start. A picture that is shown before its key frame needs the group before it too."""
        key, earlier = self.group.packets[0], self.group.earlier
        return earlier[0].index if earlier and self.packet.order < key.order else key.index

    @property
    def is_key(self) -> bool:
        return self.packet is self.group.packets[0]

    def packet_at(self, index: int) -> Packet | None:
        """A packet from `first_index` on, if it has been read and is still held."""
        group: Group | None = self.group
        if index < self.group.packets[0].index:
            return self.group.earlier[index - self.group.earlier[0].index]
        while group and index > group.packets[-1].index:
            group = group.following() if group.following else None
        return group.packets[index - group.packets[0].index] if group else None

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
    """The packets of one file, or of one connection to a camera, and a decoder that runs only on request."""

    def __init__(
        self, codec: str, configuration: bytes = b"", reorder_frames: int = 0, rotation: int = 0, threads: int = 1
    ) -> None:
        self.codec, self.configuration = codec, configuration
        self.reorder_frames, self.rotation = reorder_frames, rotation
        self.is_interlaced = False
        """Its packets may then hold half a picture each, so it is not forwarded."""
        self._threads = threads
        self._lock = threading.Lock()
        self._decoder: av.VideoCodecContext | None = None
        self._decoded: dict[int, av.VideoFrame] = {}
        self._first_index = self._next_index = 0
        self._last_order = -math.inf

    def pictures(self, packets: Iterable[av.Packet], read_ahead: int) -> Iterator[Picture]:
        """The pictures in display order, from the first key frame on. `read_ahead` is at least `reorder_frames`."""
        return _in_display_order(self._group(packets), read_ahead) if read_ahead else self._group(packets)

    def decode(self, picture: Picture) -> av.VideoFrame | None:
        """See `Picture.decoded`. It may be called from any thread."""
        order = picture.packet.order
        with self._lock:
            if order not in self._decoded:
                with contextlib.suppress(av.FFmpegError):
                    self._decode_up_to(picture)
            found = self._decoded.get(order)
            self._decoded = {later: held for later, held in self._decoded.items() if later > order}
        return found

    def _group(self, packets: Iterable[av.Packet]) -> Iterator[Picture]:
        group: Group | None = None
        offset, highest, tick = 0, None, (0, 1)
        for index, packet in enumerate(packets):
            stamp, is_key = packet.dts if packet.pts is None else packet.pts, packet.is_keyframe
            place = stamp if self.reorder_frames and stamp is not None else index
            if is_key:
                if base := packet.time_base:  # Fractions are too slow to use on every packet.
                    tick = base.numerator, base.denominator
                if highest is not None and place + offset < highest:
                    offset = highest - place + 2**20  # The clock was set back. Pictures shown earlier need room.
            elif group is None:
                continue
            if highest is None or place + offset > highest:
                highest = place + offset
            added = Packet(index, (place + offset) * TIES + index % TIES, bytes(packet))
            if group is None or is_key or group.size > MAX_GROUP_BYTES:
                before, group = group, Group(group.packets if group else [], [added])
                if before:
                    before.following = weakref.ref(group)
            else:
                group.packets.append(added)
            group.size += len(added.data)
            # A player shows neither what an edit list cuts off, nor what needs packets from before the video's start.
            if not packet.is_discard and (group.earlier or added.order >= group.packets[0].order):
                yield Picture(self, group, added, None if stamp is None else stamp * tick[0] / tick[1])

    def _decode_up_to(self, picture: Picture) -> None:
        order, decoder = picture.packet.order, self._decoder
        is_on_its_way = self._first_index <= picture.first_index <= self._next_index and self._last_order < order
        if decoder is None or not is_on_its_way:
            decoder = open_decoder(self.codec, self.configuration, self.reorder_frames, threads=self._threads)
            self._decoder, self._decoded, self._last_order = decoder, {}, -math.inf
            self._first_index = self._next_index = picture.first_index
        while self._decoder and self._last_order < order:
            if packet := picture.packet_at(self._next_index):
                self._next_index += 1
            else:
                self._decoder = None  # It gives up the pictures that it holds back, and is then spent.
            with contextlib.suppress(av.FFmpegError):
                for decoded in decoder.decode(as_packet(packet.data, packet.order) if packet else None):
                    self._last_order = max(self._last_order, decoded.pts or 0)
                    if (decoded.pts or 0) >= order:
                        self._decoded[decoded.pts or 0] = decoded


def _write_i420(message: pb.RawImage, picture: av.VideoFrame, rotation: int) -> None:
    """Fill in a message with a picture in one of I420_FORMATS."""
    message.size.width_pixels, message.size.height_pixels = picture.width, picture.height
    message.format, message.colour_matrix, message.rotation_degrees = pb.PIXEL_FORMAT_I420, picture.colorspace, rotation
    message.full_range = picture.color_range == ColorRange.JPEG
    message.pixels = b"".join(np.ascontiguousarray(plane).data for plane in planes_of(picture))


def _in_display_order(pictures: Iterable[Picture], read_ahead: int) -> Iterator[Picture]:
    waiting: list[tuple[int, int, Picture]] = []
    for picture in pictures:
        heapq.heappush(waiting, (picture.packet.order, picture.packet.index, picture))
        if len(waiting) > read_ahead:
            yield heapq.heappop(waiting)[-1]
    yield from (picture for *_, picture in sorted(waiting))
