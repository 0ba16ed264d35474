"""Reading a file's packets, and telling frames that were lost from a pause in a good file."""

import logging
from collections.abc import Iterator
from pathlib import Path

import av

log = logging.getLogger(__name__)

# A gap in the times is lost frames only within this many packets of a sign of damage. Any other is a variable rate.
DAMAGE_REACH_PACKETS = 64
MAX_LOST_FRAMES = 100_000
ZEROED = bytes(32)
# Other codecs end good packets in zeros: as stuffing, or as black pixels.
NEVER_END_IN_ZEROS = {"h264", "hevc", "mpeg4"}
MAX_MATROSKA_HEADER_BYTES = 64
AVI_HEADER_BYTES = 8
# MPEG-TS reports a seam as damage. It is taken for one if a key frame follows, earlier or over this much later.
SEAM_SECONDS = 1.0


class Reading:
    """One pass over a file's video."""

    def __init__(self, container: av.container.InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        self._is_avi = container.format.name == "avi"
        # An MP4 also counts the frames that its edit list cuts off at the end, and only its index does not.
        is_indexed = stream.frames and not self._is_avi
        self._stated = (is_indexed and len(stream.index_entries)) or stream.frames
        self._count = self._reached = 0
        self._damaged_at = -DAMAGE_REACH_PACKETS
        self._error: str | None = None

    def packets(self) -> Iterator[av.Packet]:
        """The video's packets in decoding order, up to the end or to where the file cannot be read."""
        stream, last_dts = self._stream, None
        may_have_seams = self._container.format.name == "mpegts"
        shows_zeroing = stream.codec_context.name in NEVER_END_IN_ZEROS
        # AVI's reader numbers the packets that it finds, and only the file's index knows of those that it doesn't.
        numbers = {entry.pos: entry.timestamp for entry in stream.index_entries} if self._is_avi else {}
        for packet in self._demux():
            dts = packet.dts
            if may_have_seams and packet.is_keyframe and dts is not None and last_dts is not None:
                is_seam = not 0 <= (dts - last_dts) * packet.time_base <= SEAM_SECONDS
                self._damaged_at = -DAMAGE_REACH_PACKETS if is_seam else self._damaged_at
            if packet.is_corrupt or (shows_zeroing and bytes(memoryview(packet)[-len(ZEROED) :]) == ZEROED):
                self.note_damage()
            number = numbers.get((packet.pos or 0) - AVI_HEADER_BYTES)
            if number is not None and dts is not None and (lost := number - dts) > 0:
                packet.dts, packet.pts = number, None if packet.pts is None else packet.pts + lost
                self.note_damage()
            self._count, last_dts = self._count + 1, dts
            # AVI holds a pause as empty frames, which it counts.
            self._reached = (packet.dts or 0) + 1 if self._is_avi else self._count
            yield packet

    def note_damage(self) -> None:
        self._damaged_at = self._count

    def lost_frames(self, gap_frames: int) -> int:
        """How many of the frames that would fit in a gap, about here, were lost."""
        is_near_damage = self._count - self._damaged_at < DAMAGE_REACH_PACKETS
        return gap_frames if is_near_damage and 0 < gap_frames < MAX_LOST_FRAMES else 0

    def warn_if_cut(self, path: Path, given: int) -> None:
        """At the end, after so many frames."""
        if self._error:
            log.warning("%s is cut off or damaged, and was read up to there: %s", path, self._error)
        elif max(self._reached, given) < self._stated:
            log.warning("%s ended after %d of its %d frames", path, given, self._stated)

    def _demux(self) -> Iterator[av.Packet]:
        is_matroska, end = "matroska" in self._container.format.name, 0
        try:
            for packet in self._container.demux():
                if is_matroska and packet.pos:  # Its reader passes over what it cannot parse in silence.
                    if end and packet.pos - end > MAX_MATROSKA_HEADER_BYTES:
                        self.note_damage()
                    # Transparency and HDR data lie beside the packet.
                    end = max(end, packet.pos) + packet.size + sum(data.data_size for data in packet.iter_sidedata())
                if packet.size and packet.stream.index == self._stream.index:
                    yield packet
        except av.FFmpegError as error:
            self._error = error.strerror
