"""A decoder on its way through a video, in the client."""

import contextlib
import math
from collections.abc import Callable, Iterator

import av

from motserve_client.video.codecs import as_packet
from motserve_client.video.groups import Packet


class PictureDecoder:
    """It takes packets in decoding order from `first_index` on, and cannot go back."""

    def __init__(self, context: av.VideoCodecContext, first_index: int, reread: Iterator[Packet]) -> None:
        """`reread` gives the video's packets once more, for those that their group has let go of."""
        self._context: av.VideoCodecContext | None = context
        self._first_index = self.next_index = first_index
        self._reread = reread
        self._last_order = -math.inf
        self._decoded: dict[int, av.VideoFrame] = {}

    def has_reached(self, first_index: int) -> bool:
        """Whether it can go on to pictures whose decoding starts at this packet."""
        return self._context is not None and self._first_index <= first_index <= self.next_index

    def leads_to(self, first_index: int, order: int) -> bool:
        """Whether it holds that picture, or is on its way there."""
        return order in self._decoded or (self.has_reached(first_index) and self._last_order < order)

    def read_again(self, index: int) -> Packet | None:
        return next((packet for packet in self._reread if packet.index == index), None)

    def decode(self, order: int, packet_at: Callable[[int], Packet | None], may_end: bool) -> av.VideoFrame | None:
        """The picture, if it comes out. Where the packets run out, a decoder that `may_end` gives up what it holds."""
        while self._context and self._last_order < order and ((packet := packet_at(self.next_index)) or may_end):
            self.feed(packet, order)
        found = self._decoded.get(order)
        self._decoded = {later: held for later, held in self._decoded.items() if later > order}
        return found

    def feed(self, packet: Packet | None, kept_from: float = math.inf) -> None:
        """Decode the next packet, and keep the pictures from that order on. After None, the decoder is spent."""
        context, self.next_index = self._context, self.next_index + 1
        if packet is None:
            self._context = None
        with contextlib.suppress(av.FFmpegError):
            for decoded in context.decode(as_packet(packet.data, packet.order) if packet else None) if context else ():
                self._last_order = max(self._last_order, order := decoded.pts or 0)
                if order >= kept_from:
                    self._decoded[order] = decoded
