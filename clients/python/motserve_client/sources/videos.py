"""Video files."""

import contextlib
import datetime
import itertools
import logging
import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import av
import numpy as np
from av.codec.context import Flags2
from av.format import Flags
from av.stream import Disposition

from motserve_client.errors import SourceError
from motserve_client.frames import Frame
from motserve_client.sources.damage import Reading
from motserve_client.sources.source import Source
from motserve_client.timeline import DEFAULT_FPS, RecordingTimeline
from motserve_client.v1.contract import VIDEO_CODECS
from motserve_client.video.codecs import MAX_PIXEL_ASPECT, MAX_REORDER_FRAMES, to_bgr, upright
from motserve_client.video.pictures import Video
from motserve_client.video.units import latest_configuration, read_format

log = logging.getLogger(__name__)

TEXT_FORMAT = "tty"  # FFmpeg would play a text file as a film of its letters.
# Cameras write titles in any encoding. From version 19 PyAV passes such text by itself, and has no such option.
LENIENT_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
STILL_CODECS = {"mjpeg", "png", "bmp", "gif", "webp"}
PROGRESSIVE_FIELD_ORDERS = (0, 1)  # Unknown, and progressive.
PROBED_PACKETS = 64
CREATION_KEYS = ("com.apple.quicktime.creationdate", "creation_time")
UNSET_CLOCK_YEAR = 2000  # A camera whose clock was never set starts in 1904, in 1970 or then.
DECODER_THREADS = 4  # A file, unlike a camera, can be read ahead.
# The clock of MPEG-TS wraps after 2**33 ticks of 90 kHz, and FFmpeg takes a long step back for such a wrap.
LONGEST_GAPS = dict.fromkeys(("mpegts", "mpeg"), 2**32 / 90_000)


class _Opening(NamedTuple):
    """What the start of a file tells."""

    has_key_frame: bool
    rotation: int
    is_mirrored: bool
    is_interlaced: bool
    has_display_times: bool
    """AVI and bare streams stamp packets in decoding order, which is wrong for B-frames."""


def open_video(path: Path, fps: float | None = None) -> Source:
    """A video's frames as a player shows them, at their own timestamps or evenly at `fps`."""
    with _open(path) as container:
        stream = _film(container)
        frame_count, opening = stream.frames or None, _read_opening(container, needs_key_frame=True)
        started_at, seconds = _creation_time(container), (container.duration or 0) / av.time_base
        estimate = round(seconds * _usual_rate(stream)) or None
        is_bare = container.format.flags & cast(int, Flags.no_timestamps.value)
        if is_bare and not (fps or stream.codec_context.framerate):
            log.warning("%s states no frame rate, so %g is assumed: give its fps", path, _usual_rate(stream))
    if not opening.has_key_frame:
        with _open(path) as container:
            opening = _read_opening(container, needs_key_frame=False)
    source = Source(path.stem, lambda _stopped: _read(path, opening, fps), frame_count, inputs=(path,))
    return replace(source, started_at=started_at, estimated_frames=estimate)


def describe(stream: av.VideoStream, rotation: int = 0, threads: int = 1) -> Video:
    """An empty video in the stream's format."""
    decoder = stream.codec_context
    video = Video(decoder.name, decoder.extradata or b"", decoder.reorder_depth, rotation, threads)
    video.is_interlaced = decoder.field_order not in PROGRESSIVE_FIELD_ORDERS
    return video


def pixel_aspect(stored: float | Fraction | None, rotation: int = 0) -> float:
    """The shape of a pixel of the upright picture."""
    aspect = float(stored or 1) ** (-1 if round(rotation / 90) % 2 else 1)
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


def _creation_time(container: av.container.InputContainer) -> float | None:
    for key in CREATION_KEYS:
        with contextlib.suppress(KeyError, ValueError):
            moment = datetime.datetime.fromisoformat(container.metadata[key])
            if moment.tzinfo and moment.year > UNSET_CLOCK_YEAR:
                return moment.timestamp()
    return None


def _usual_rate(stream: av.VideoStream) -> float:
    return float(stream.guessed_rate or DEFAULT_FPS)


def _read_opening(container: av.container.InputContainer, needs_key_frame: bool) -> _Opening:
    """Of the packets from the first key frame on, or else from the very first."""
    stream, first, stamps, has_key_frame = _film(container), None, [], False
    packets = Reading(container, stream).packets()
    if needs_key_frame:
        packets = itertools.dropwhile(lambda packet: not packet.is_keyframe, packets)
    else:
        stream.codec_context.flags2 |= Flags2.show_all
    for packet in itertools.islice(packets, PROBED_PACKETS):
        has_key_frame |= packet.is_keyframe
        stamps.append(packet.pts)
        with contextlib.suppress(av.FFmpegError):  # Reading will tell.
            first = first or next(iter(stream.decode(packet)), None)
    with contextlib.suppress(av.FFmpegError):
        first = first or next(iter(stream.decode(None)), None)
    known = [stamp for stamp in stamps if stamp is not None]
    is_reordered = len(known) == len(stamps) and known != sorted(known) and container.format.name != "avi"
    has_display_times = is_reordered or not stream.codec_context.reorder_depth
    shown = (first.rotation, _is_mirrored(first), first.interlaced_frame) if first else (0, False, False)
    return _Opening(has_key_frame, *shown, has_display_times)


def _is_mirrored(picture: av.VideoFrame) -> bool:
    """If so, the picture is to be flipped top to bottom, and then turned by its `rotation`."""
    if (stored := picture.side_data.get("DISPLAYMATRIX")) is None:
        return False
    matrix = np.frombuffer(bytes(stored), np.int32).reshape(3, 3)
    return bool(np.linalg.det(matrix[:2, :2]) < 0)


def _read(path: Path, opening: _Opening, fps: float | None) -> Iterator[Frame]:
    count, time = 0, 0.0
    with _open(path) as container:
        stream = _film(container)
        interval, aspect = 1 / _usual_rate(stream), pixel_aspect(stream.sample_aspect_ratio, opening.rotation)
        timeline = RecordingTimeline(interval, LONGEST_GAPS.get(container.format.name, math.inf))
        reading = Reading(container, stream)
        frames = itertools.chain(_frames(path, stream, opening, reading), [Frame()])
        for frame, following in itertools.pairwise(frames):
            if not (count or opening.has_key_frame):
                log.warning("%s has no key frame, so its picture is incomplete until it is refreshed", path)
            before, time = time, timeline.advance(frame.time, following.time)
            if lost := reading.lost_frames(round((time - before) / interval) - 1):
                log.warning(
                    "%s: frames %d to %d are lost; later ones keep their numbers", path, count + 1, count + lost
                )
            for step in range(1, lost + 1):
                yield Frame(b"", count / fps if fps else before + step * interval)
                count += 1
            yield frame.changed(time=count / fps if fps else time, pixel_aspect=aspect)
            count += 1
    if not count:
        raise SourceError(f"{path} has no frame that can be decoded")
    reading.warn_if_cut(path, count)


def _read_again(path: Path) -> Iterator[av.Packet]:
    with _open(path) as container:
        yield from Reading(container, _film(container)).packets()


def _frames(path: Path, stream: av.VideoStream, opening: _Opening, reading: Reading) -> Iterator[Frame]:
    """The frames at their timestamps: not yet decoded where the server can do that, and otherwise decoded here."""
    video, packets = describe(stream, opening.rotation, DECODER_THREADS), reading.packets()
    needs_work_here = (
        video.is_interlaced or opening.is_interlaced or opening.is_mirrored or not opening.has_display_times
    )
    if video.codec in VIDEO_CODECS and not needs_work_here:
        unread: deque[av.Packet] = deque()
        forwarded = packets if video.reorder_frames else _before_b_frames(video, packets, unread)
        video.reread = partial(_read_again, path)
        pictures = video.pictures(forwarded, MAX_REORDER_FRAMES + DECODER_THREADS, None if opening.has_key_frame else 0)
        yield from (Frame.of_picture(picture, time=picture.seconds) for picture in pictures)
        if not unread:
            return
        packets = itertools.chain(unread, packets)
    stream.codec_context.thread_type = "AUTO"
    if not opening.has_key_frame:
        stream.codec_context.flags2 |= Flags2.show_all
    stamps: deque[int] = deque()  # Where they are in decoding order, each picture takes the earliest that is left.
    for packet in itertools.chain(packets, [None]):
        if packet and not (opening.has_display_times or packet.is_discard or packet.dts is None):
            stamps.append(packet.dts)
        try:
            for decoded in stream.decode(packet):
                stamp = decoded.pts if opening.has_display_times else _take_stamp(stamps, decoded, video.reorder_frames)
                time = float(stamp * stream.time_base) if stamp is not None and stream.time_base else None
                image = to_bgr(decoded)[::-1] if opening.is_mirrored else to_bgr(decoded)
                yield Frame(upright(image, opening.rotation), time)
        except av.FFmpegError:
            reading.note_damage()


def _before_b_frames(video: Video, packets: Iterator[av.Packet], unread: deque[av.Packet]) -> Iterator[av.Packet]:
    """The packets up to a key frame that B-frames follow, as in joined recordings. Those read past it are `unread`."""
    probed = video.configuration
    while True:
        unread.extend(itertools.islice(packets, MAX_REORDER_FRAMES - len(unread)))
        if not unread:
            return
        if unread[0].is_keyframe:
            group = itertools.takewhile(lambda packet: packet is unread[0] or not packet.is_keyframe, unread)
            stamps, data = [packet.pts for packet in group if packet.pts is not None], bytes(unread[0])
            before, probed = probed, latest_configuration(video.codec, probed, data)
            if stamps != sorted(stamps) or (probed != before and read_format(video.codec, probed, data).reorder_frames):
                return
        yield unread.popleft()


def _take_stamp(stamps: deque[int], decoded: av.VideoFrame, reorder_frames: int) -> int | None:
    """A picture comes out `reorder_frames` packets late, with the later packet's `dts`. Older stamps gave none."""
    while len(stamps) > reorder_frames + 1 and decoded.dts is not None and stamps[reorder_frames + 1] <= decoded.dts:
        stamps.popleft()
    return stamps.popleft() if stamps else None
