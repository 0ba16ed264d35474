"""Video files."""

import itertools
import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.stream import Disposition

from motserve_client.errors import SourceError
from motserve_client.frames import Frame
from motserve_client.sources.source import Source
from motserve_client.timeline import DEFAULT_FPS, RecordingTimeline
from motserve_client.v1.contract import VIDEO_CODECS
from motserve_client.video.codecs import MAX_PIXEL_ASPECT, MAX_REORDER_FRAMES, to_bgr, upright
from motserve_client.video.pictures import Video

log = logging.getLogger(__name__)

TEXT_FORMAT = "tty"  # FFmpeg would play a text file as a film of its letters.
# Cameras write titles in any encoding. From version 19 PyAV passes such text by itself, and has no such option.
LENIENT_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
STILL_CODECS = {"mjpeg", "png", "bmp", "gif", "webp"}
PROGRESSIVE_FIELD_ORDERS = (0, 1)  # Unknown, and progressive.
PROBED_PACKETS = 64
DECODER_THREADS = 4  # A file, unlike a camera, can be read ahead.

# A gap in the times is lost frames only within this many packets of a sign of damage. Any other is a variable rate.
DAMAGE_REACH_PACKETS = 64
MAX_LOST_FRAMES = 100_000
ZEROED = bytes(32)
MAX_MATROSKA_HEADER_BYTES = 64
AVI_HEADER_BYTES = 8


class _Survey(NamedTuple):
    """What the start of a file tells."""

    rotation: int
    is_interlaced: bool
    has_display_times: bool
    """AVI and bare streams stamp packets in decoding order, which is wrong for B-frames."""


@dataclass
class _Reading:
    """How far a file has been read."""

    packets: int = 0
    hidden: int = 0
    damaged_at: int = -DAMAGE_REACH_PACKETS


def open_video(path: Path, fps: float | None = None) -> Source:
    """A video's frames as a player shows them, at their own timestamps or evenly at `fps`."""
    with _open(path) as container:
        frame_count, survey = _film(container).frames or None, _survey(container)
    return Source(path.stem, lambda _stopped: _read(path, survey, fps), frame_count, inputs=(path,))


def describe(stream: av.VideoStream, rotation: int = 0, threads: int = 1) -> Video:
    """An empty video in the stream's format."""
    decoder = stream.codec_context
    video = Video(decoder.name, decoder.extradata or b"", decoder.reorder_depth, rotation, threads)
    video.is_interlaced = decoder.field_order not in PROGRESSIVE_FIELD_ORDERS
    return video


def pixel_aspect(stream: av.VideoStream, rotation: int = 0) -> float:
    """The shape of a pixel of the upright picture."""
    aspect = float(stream.sample_aspect_ratio or 1) ** (-1 if round(rotation / 90) % 2 else 1)
    return aspect if 1 / MAX_PIXEL_ASPECT <= aspect <= MAX_PIXEL_ASPECT else 1.0


def _open(path: Path) -> av.container.InputContainer:
    try:
        # An absolute path, or FFmpeg takes the "12" of "12:30.mp4" for a protocol.
        container = av.open(str(path.absolute()), **LENIENT_METADATA)
    except av.InvalidDataError:
        raise SourceError(f"{path} is not a video, or was cut off before its index was written") from None
    except av.FFmpegError as error:
        raise SourceError(f"cannot read {path}: {error.strerror}") from None
    if not any(stream.codec_context for stream in container.streams.video) or container.format.name == TEXT_FORMAT:
        container.close()
        raise SourceError(f"{path} holds no video that can be decoded")
    return container


def _film(container: av.container.InputContainer) -> av.VideoStream:
    """The first video stream that is not a cover or a thumbnail."""

    def likeness_to_a_still(stream: av.VideoStream) -> tuple[bool, ...]:
        is_cover = bool(stream.disposition & (Disposition.attached_pic | Disposition.timed_thumbnails))
        return is_cover, stream.frames == 1, stream.codec_context.name in STILL_CODECS

    return min((stream for stream in container.streams.video if stream.codec_context), key=likeness_to_a_still)


def _survey(container: av.container.InputContainer) -> _Survey:
    stream, first, stamps = _film(container), None, []
    try:
        for packet in itertools.islice(container.demux(stream), PROBED_PACKETS):
            stamps += [packet.pts] if packet.size else []
            first = first or next(iter(stream.decode(packet)), None)
    except av.FFmpegError:
        pass  # Reading will tell.
    known = [stamp for stamp in stamps if stamp is not None]
    is_reordered = len(known) == len(stamps) and known != sorted(known) and container.format.name != "avi"
    has_display_times = is_reordered or not stream.codec_context.reorder_depth
    return _Survey(first.rotation if first else 0, bool(first and first.interlaced_frame), has_display_times)


def _read(path: Path, survey: _Survey, fps: float | None) -> Iterator[Frame]:
    count, time, reading = 0, 0.0, _Reading()
    with _open(path) as container:
        stream = _film(container)
        interval, aspect = 1 / float(stream.guessed_rate or DEFAULT_FPS), pixel_aspect(stream, survey.rotation)
        stated_count = stream.frames
        timeline, frames = (
            RecordingTimeline(interval),
            _frames(stream, _demux(container, stream, path, reading), survey, reading),
        )
        for frame, following in itertools.pairwise(itertools.chain(frames, [Frame()])):
            before, time = time, timeline.advance(frame.time, following.time)
            lost = round((time - before) / interval) - 1
            if 0 < lost < MAX_LOST_FRAMES and reading.packets - reading.damaged_at < DAMAGE_REACH_PACKETS:
                log.warning(
                    "%s: frames %d to %d are lost; later ones keep their numbers", path, count + 1, count + lost
                )
                yield from (
                    Frame(b"", (count + step) / fps if fps else before + (step + 1) * interval) for step in range(lost)
                )
                count += lost
            yield frame.changed(time=count / fps if fps else time, pixel_aspect=aspect)
            count += 1
    if not count:
        raise SourceError(f"{path} has no frame that can be decoded")
    if count + reading.hidden < stated_count:
        log.warning("%s ended after %d of its %d frames", path, count, stated_count)


def _demux(
    container: av.container.InputContainer, stream: av.VideoStream, path: Path, reading: _Reading
) -> Iterator[av.Packet]:
    is_matroska, end = "matroska" in container.format.name, None
    # AVI's reader numbers the packets that it finds, and only the file's index knows of those that it doesn't.
    numbers = {entry.pos: entry.timestamp for entry in stream.index_entries} if container.format.name == "avi" else {}
    try:
        for packet in container.demux():
            # Matroska's reader passes over what it cannot parse in silence.
            has_hole = is_matroska and end and packet.pos and packet.pos - end > MAX_MATROSKA_HEADER_BYTES
            end = max(end or 0, packet.pos or 0) + packet.size
            if has_hole or packet.is_corrupt or bytes(memoryview(packet)[-len(ZEROED) :]) == ZEROED:
                reading.damaged_at = reading.packets
            if packet.size and packet.stream.index == stream.index:
                number = numbers.get((packet.pos or 0) - AVI_HEADER_BYTES)
                if number is not None and packet.dts is not None and (lost := number - packet.dts) > 0:
                    packet.dts, packet.pts = number, None if packet.pts is None else packet.pts + lost
                    reading.damaged_at = reading.packets
                reading.packets += 1
                reading.hidden += packet.is_discard
                yield packet
    except av.FFmpegError as error:
        log.warning("%s is cut off or damaged, and was read up to there: %s", path, error.strerror)


def _frames(
    stream: av.VideoStream, packets: Iterator[av.Packet], survey: _Survey, reading: _Reading
) -> Iterator[Frame]:
    """The frames at their timestamps: not yet decoded where the server can do that, and otherwise decoded here."""
    video = describe(stream, survey.rotation, DECODER_THREADS)
    if video.codec in VIDEO_CODECS and survey.has_display_times and not (video.is_interlaced or survey.is_interlaced):
        unread: deque[av.Packet] = deque()
        forwarded = packets if video.reorder_frames else _before_b_frames(packets, unread)
        pictures = video.pictures(forwarded, MAX_REORDER_FRAMES + DECODER_THREADS)
        yield from (Frame.of_picture(picture, time=picture.seconds) for picture in pictures)
        if not unread:
            return
        packets = itertools.chain(unread, packets)
    stream.codec_context.thread_type = "AUTO"
    stamps: deque[int] = deque()  # Where they are in decoding order, each picture takes the earliest that is left.
    for packet in itertools.chain(packets, [None]):
        if packet and not (survey.has_display_times or packet.is_discard or packet.dts is None):
            stamps.append(packet.dts)
        try:
            for decoded in stream.decode(packet):
                stamp = decoded.pts if survey.has_display_times else _take_stamp(stamps, decoded, video.reorder_frames)
                time = float(stamp * stream.time_base) if stamp is not None and stream.time_base else None
                yield Frame(upright(to_bgr(decoded), decoded.rotation), time)
        except av.FFmpegError:
            reading.damaged_at = reading.packets


def _before_b_frames(packets: Iterator[av.Packet], unread: deque[av.Packet]) -> Iterator[av.Packet]:
    """The packets up to a key frame that B-frames follow, as in joined recordings. Those read past it are `unread`."""
    while True:
        unread.extend(itertools.islice(packets, MAX_REORDER_FRAMES - len(unread)))
        if not unread:
            return
        if unread[0].is_keyframe:
            group = itertools.takewhile(lambda packet: packet is unread[0] or not packet.is_keyframe, unread)
            stamps = [packet.pts for packet in group if packet.pts is not None]
            if stamps != sorted(stamps):
                return
        yield unread.popleft()


def _take_stamp(stamps: deque[int], decoded: av.VideoFrame, reorder_frames: int) -> int | None:
    """A picture comes out `reorder_frames` packets late, with the later packet's `dts`. Older stamps gave none."""
    while len(stamps) > reorder_frames + 1 and decoded.dts is not None and stamps[reorder_frames + 1] <= decoded.dts:
        stamps.popleft()
    return stamps.popleft() if stamps else None
