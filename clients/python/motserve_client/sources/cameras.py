"""Live cameras, on the network or attached to this machine. They are opened again whenever they stall or drop."""

import errno
import itertools
import logging
import ssl
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from threading import Event, Thread

import av
import cv2

from motserve_client.errors import PasswordError, SourceError
from motserve_client.frames import PAUSE, Frame
from motserve_client.sources.buffer import FrameBuffer
from motserve_client.sources.joining import Joining
from motserve_client.sources.source import Source
from motserve_client.sources.urls import HOW_TO_ESCAPE, escaped, has_host, may_be_misread, without_secrets
from motserve_client.sources.videos import LENIENT_METADATA, describe, pixel_aspect
from motserve_client.timeline import CameraTimeline

log = logging.getLogger(__name__)

STALL_SECONDS = 5.0
FIRST_FRAME_SECONDS = 10.0
FIRST_PACKET_SECONDS = 60.0  # A connection that is not silent gets this long to start its video.
PROBE_SECONDS = 1.0
RETRY_SECONDS = 1.0
# Cameras lock an account after a few wrong passwords. One that has taken the password gets more tries than one that
# never has, since some refuse everyone while they start.
MAX_PASSWORD_TRIES = 3
PASSWORD_RETRY_SECONDS = 20.0
UNVERIFIED = "#unverified"  # At the end of a URL, it accepts any certificate.
# TCP comes first because over UDP a lost packet smears the picture until the next key frame.
SCHEMES = {
    "rtsp": ("rtsp", {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}),
    "rtsps": ("rtsp", {"rtsp_transport": "tcp", "allowed_media_types": "video"}),
    "http": ("mpjpeg", {}),
    "https": ("mpjpeg", {}),
}

# What makes a frame once its times are known, and its stamp by the camera's own clock if it has one.
# Both are None for a packet that comes before decoding can start.
Capture = tuple[Callable[..., Frame] | None, float | None]
# Gives one connection's frames.
Connect = Callable[[], Iterator[Capture]]


def check_url(url: str) -> None:
    """Raise SourceError for a mistyped URL."""
    if not url.startswith(tuple(f"{scheme}://" for scheme in SCHEMES)):
        raise SourceError(
            f"{without_secrets(url)} is no file, and a camera's URL starts with rtsp://, rtsps://,"
            " or for MJPEG http:// or https://"
        )
    if not has_host(url):
        raise SourceError(f"{without_secrets(url)} names no host: write rtsp://USER:PASSWORD@HOST:PORT/PATH")


def open_network_camera(url: str) -> Source:
    """An RTSP camera, or one that serves MJPEG over HTTP."""
    return _live_source(without_secrets(url), partial(_network_frames, url))


def open_attached_camera(index: int) -> Source:
    """A camera of this machine, such as a webcam."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # Each backend would complain at every try.
    if sys.platform == "darwin":  # macOS asks for the user's permission only from the main thread.
        cv2.VideoCapture(index).release()
    return _live_source(f"camera-{index}", partial(_attached_frames, index))


def _live_source(name: str, connect: Connect) -> Source:
    return Source(
        name, lambda stopped: FrameBuffer().frames(partial(_keep_reading, name, connect), stopped), is_live=True
    )


def _keep_reading(name: str, connect: Connect, give: Callable[[Frame], None], stopped: Event) -> None:
    """A camera that never gives a frame is an error. One that has given any is waited for without end."""
    started, timeline, has_worked, refusals = time.monotonic(), CameraTimeline(), False, 0
    while not stopped.is_set():
        reader, pause = _Reader(connect, give, stopped, timeline), RETRY_SECONDS
        ending = reader.read()
        if not isinstance(ending, ConnectionError | PermissionError):
            raise ending
        if reader.frame_count:
            has_worked, refusals = True, 0
        if isinstance(ending, PermissionError):
            refusals, pause = refusals + 1, PASSWORD_RETRY_SECONDS
            if not has_worked or refusals == MAX_PASSWORD_TRIES:
                raise PasswordError(f"cannot read {name}: {ending}")
        if not has_worked and time.monotonic() - started > FIRST_FRAME_SECONDS:
            raise SourceError(f"cannot read {name}: {ending}")
        if reader.frame_count and not stopped.is_set():
            log.warning("lost %s (%s); reconnecting", name, ending)
            give(PAUSE)
        stopped.wait(pause)


@dataclass
class _Reader:
    """Reads one connection on a thread of its own, which can be left behind while it still waits for a picture."""

    connect: Connect
    give: Callable[[Frame], None]
    stopped: Event
    timeline: CameraTimeline
    frame_count: int = 0
    packet_count: int = 0
    ending: Exception | None = None

    def read(self) -> Exception:
        """Give the frames until the connection ends or stalls, and return the reason."""
        thread = Thread(target=self._give_frames, name="motserve-connection", daemon=True)
        thread.start()
        count, heard_at = 0, time.monotonic()
        while not self.ending:
            thread.join(STALL_SECONDS)
            if self.packet_count > count:
                count, heard_at = self.packet_count, time.monotonic()
            elif time.monotonic() - heard_at >= (limit := STALL_SECONDS if count else FIRST_PACKET_SECONDS):
                self.ending = self.ending or ConnectionError(f"it sent no picture for {limit:g} s")
        return self.ending

    def _give_frames(self) -> None:
        self.timeline.restart()
        try:
            for make_frame, stamp in self.connect():
                if self.ending or self.stopped.is_set():
                    break
                self.packet_count += 1
                if make_frame is None:
                    continue
                captured_at = time.monotonic()
                seconds = self.timeline.advance(stamp, time.time(), captured_at)
                self.frame_count += 1
                self.give(make_frame(time=seconds, captured_at=captured_at))
            self.ending = ConnectionError("the stream ended")
        except Exception as error:
            self.ending = error


def _network_frames(url: str) -> Iterator[Capture]:
    address, scheme = escaped(url.removesuffix(UNVERIFIED)), url.partition("://")[0]
    kind, options = SCHEMES[scheme]
    verifies = scheme in ("rtsps", "https") and not url.endswith(UNVERIFIED)
    # Counting frames to guess their rate would only make the first ones old.
    options = options | {"tls_verify": str(int(verifies)), "fpsprobesize": "0"}
    options["analyzeduration"] = str(round(PROBE_SECONDS * 1e6))  # It would wait for a key frame.
    # FFmpeg times the reads. PyAV's own timer takes Python's lock for each of them, some seventy times a frame.
    options["timeout"] = str(round(STALL_SECONDS * 1e6))
    if verifies and (trusted := ssl.get_default_verify_paths().cafile):
        options["ca_file"] = trusted
    hint = f" ({HOW_TO_ESCAPE})" if may_be_misread(url) else ""
    opened_at = time.monotonic()
    try:
        with av.open(address, "r", kind, options, timeout=(STALL_SECONDS, None), **LENIENT_METADATA) as container:
            if not (stream := next((one for one in container.streams.video if one.codec_context), None)):
                raise ConnectionError("it has no video that can be decoded")
            yield from _captures(without_secrets(url), container, stream, opened_at)
    except (av.ExitError, av.TimeoutError):
        raise ConnectionError(f"it sent nothing for {STALL_SECONDS:g} s") from None
    except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
        raise PermissionError(f"it refused the user or the password{hint}") from None
    except av.FFmpegError as error:
        cause = f"{error.strerror}{hint}"  # The whole error would quote the URL.
        if verifies and error.errno == errno.EIO:  # All that FFmpeg says of a failed handshake.
            cause += f". If its certificate is self-signed, name that in SSL_CERT_FILE or end the URL with {UNVERIFIED}"
        raise ConnectionError(cause) from None


def _captures(
    name: str, container: av.container.InputContainer, stream: av.VideoStream, opened_at: float
) -> Iterator[Capture]:
    video, stated_aspect = describe(stream), stream.sample_aspect_ratio
    packets = (packet for packet in container.demux(stream) if packet.size)
    joining = Joining(name, video.codec, video.configuration, opened_at)
    for packet in packets:
        if joining.can_start_with(packet):
            break
        yield None, None
    else:
        return
    video.configuration, has_stamps = joining.configuration, container.format.name == "rtsp"  # MJPEG's are made up.
    for picture in video.pictures(itertools.chain(joining.packets, packets), first=len(joining.packets) - 1):
        aspect = pixel_aspect(video.pixel_aspect or stated_aspect)
        yield partial(Frame.of_picture, picture, pixel_aspect=aspect), picture.seconds if has_stamps else None


def _attached_frames(index: int) -> Iterator[Capture]:
    capture = cv2.VideoCapture(index)
    try:
        while (image := capture.read()[1]) is not None:
            yield partial(Frame, image), None
        raise ConnectionError("it is missing, in use, or not ours to open")
    finally:
        capture.release()
