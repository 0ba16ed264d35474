"""A video's packets in groups of pictures: a key frame, and all that follows it up to the next.

Packets have an `index` in decoding order, and an `order` that rises in display order. With B-frames the two differ.
"""

import weakref
from collections import deque
from typing import NamedTuple

import av

from motserve_client.video.codecs import MAX_REORDER_FRAMES

# Key frames may be minutes apart or never come, so a group holds only its latest packets, up to this size.
MAX_GROUP_BYTES = 32 * 2**20
# Each packet counts as this much more, which also bounds how many pictures are decoded to reach one.
PACKET_OVERHEAD_BYTES = 2**13
# Whatever their size, it holds the packets that are read ahead or still unanswered.
MIN_HELD_PACKETS = 128
# `order` is the timestamp times this, which leaves room to tell equal timestamps apart.
TIES = 32


class Packet(NamedTuple):
    """One picture's bytes."""

    index: int  # type: ignore[assignment]
    order: int
    data: bytes


class Numbering:
    """Numbers a video's packets as they come."""

    def __init__(self) -> None:
        self._index, self._offset = -1, 0
        self._highest: deque[int] = deque(maxlen=2 * MAX_REORDER_FRAMES + 1)
        """The highest place so far, as of each of the latest packets."""

    def number(self, packet: av.Packet, stamp: int | None) -> Packet:
        """The next packet. Give its timestamp only if the video has B-frames."""
        self._index = index = self._index + 1
        place, highest = (index if stamp is None else stamp) + self._offset, self._highest
        if highest and place < highest[-1]:
            is_too_early_for_a_b_frame = len(highest) == highest.maxlen and place < highest[0]
            if packet.is_keyframe or is_too_early_for_a_b_frame:  # The clock was set back.
                shift = highest[-1] - place + 2**20  # Pictures that are shown before this one need room.
                self._offset, place = self._offset + shift, place + shift
        highest.append(max(place, highest[-1]) if highest else place)
        return Packet(index, place * TIES + index % TIES, bytes(packet))


class Group:
    """It keeps no other group alive. One thread adds packets, and any may read them."""

    def __init__(self, first: Packet, configuration: bytes, is_partial: bool) -> None:
        self.first_index, self.first_order = first.index, first.order
        self.configuration = configuration
        """The parameter sets with which to start decoding here."""
        self.is_partial = is_partial
        """Whether its first picture needs earlier ones: the camera refreshes gradually, or was joined midway."""
        self.held_from = self.last_index = first.index
        self.following: weakref.ref[Group] | None = None
        self._packets: dict[int, Packet] = {}
        self._size = 0

    @property
    def is_cut(self) -> bool:
        """Whether it has let go of its key frame."""
        return self.held_from > self.first_index

    @property
    def is_too_large(self) -> bool:
        return self._size > MAX_GROUP_BYTES and len(self._packets) > MIN_HELD_PACKETS

    def add(self, packet: Packet) -> None:
        self._packets[packet.index], self.last_index = packet, packet.index
        self._size += len(packet.data) + PACKET_OVERHEAD_BYTES

    def take_oldest(self) -> Packet:
        self.held_from += 1
        packet = self._packets.pop(self.held_from - 1)
        self._size -= len(packet.data) + PACKET_OVERHEAD_BYTES
        return packet

    def packet_at(self, index: int) -> Packet | None:
        """A packet of this group or a later one, if it has been read and is still held."""
        group: Group | None = self
        while group and index > group.last_index:
            group = group.following() if group.following else None
        return group._packets.get(index) if group else None
