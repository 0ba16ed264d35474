"""Joining a camera's video midway, which may be minutes before its next key frame."""

import logging
import time

import av

from motserve_client.video.units import PARAMETER_SETS, latest_configuration

log = logging.getLogger(__name__)

# Most cameras send a key frame within this long. Without one, decoding starts anyway, as it does in a player.
KEY_FRAME_SECONDS = 4.0
MAX_HELD_PACKETS = 500


class Joining:
    """Takes a connection's packets until decoding can start."""

    def __init__(self, name: str, codec: str, configuration: bytes, opened_at: float) -> None:
        self._name, self._codec, self._opened_at = name, codec, opened_at
        self._has_warned = False
        self.configuration = configuration
        self.packets: list[av.Packet] = []
        """What to decode first. All but the last are already old, and serve only to build up the picture."""

    def can_start_with(self, packet: av.Packet) -> bool:
        """Take the next packet."""
        self.configuration = latest_configuration(self._codec, self.configuration, bytes(packet))
        is_overdue = time.monotonic() - self._opened_at > KEY_FRAME_SECONDS
        if not self.configuration and self._codec in PARAMETER_SETS:
            if is_overdue and not self._has_warned:
                log.warning("%s describes its video only with a key frame; waiting for the next", self._name)
                self._has_warned = True
            return False
        if packet.is_keyframe:
            self.packets = [packet]
            return True
        self.packets.append(packet)
        if is_overdue := is_overdue or len(self.packets) == MAX_HELD_PACKETS:
            log.warning("%s has sent no key frame, so its picture is incomplete until it is refreshed", self._name)
        return is_overdue
