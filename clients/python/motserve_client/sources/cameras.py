"""Live cameras, over RTSP or attached to this machine. They are opened again whenever they stall or drop."""

import errno
import logging
import re
import ssl
import time
from collections.abc import Callable, Iterator
from functools import partial
from threading import Event

import av
import cv2
import numpy as np

from motserve_client.errors import SourceError
from motserve_client.frames import Frame
from motserve_client.sources.source import Source
from motserve_client.sources.videos import LENIENT_METADATA, upright_pixels

log = logging.getLogger(__name__)

STALL_SECONDS = 5.0
FIRST_FRAME_SECONDS = 10.0
RETRY_SECONDS = 1.0
UNVERIFIED = "#unverified"  # At the end of an rtsps:// URL, it accepts any certificate.

# One connection's images, each with its time on the camera's own clock if it has one.
Pictures = Iterator[tuple[np.ndarray, float | None]]


def without_secrets(url: str) -> str:
    """The URL with no user, password or query, however they are spelled."""
    scheme, _, rest = url.partition("://")
    # Passwords come unescaped, with @, / or ? in them, and some recorders take them in the path.
    rest = re.sub(r"(?i)((?:pass|pwd|token|key|secret|auth)\w*=).*", r"\1***", rest.rpartition("@")[2])
    if re.search(r"(?i)(?:pass|pwd|token|key|secret|auth)\w*=.*@", url):  # The @ was inside such a value.
        rest = "***"
    return f"{scheme}://{rest.partition('?')[0]}"


def open_network_camera(url: str) -> Source:
    """An RTSP camera."""
    name = without_secrets(url)
    if not url.startswith(("rtsp://", "rtsps://")):
        raise SourceError(f"{name}: only rtsp:// and rtsps:// URLs are supported")
    return Source(name, partial(_keep_reading, name, partial(_network_pictures, url)), is_live=True)


def open_attached_camera(index: int) -> Source:
    """A camera of this machine, such as a webcam."""
    name = f"camera-{index}"
    return Source(name, partial(_keep_reading, name, partial(_attached_pictures, index)), is_live=True)


def _keep_reading(name: str, connect: Callable[[], Pictures], stopped: Event) -> Iterator[Frame]:
    """A camera that never gives a frame is an error. One that has given any is waited for without end."""
    started, last_time, has_worked = time.monotonic(), 0.0, False
    # Unix time, so that a stream resumed by another process sees how long it was away. It is read once, because
    # the wall clock can be set back.
    origin = time.time() - started
    while not stopped.is_set():
        cause, offset, gave_frames = "the stream ended", None, False
        try:
            for image, camera_time in connect():
                now = max(origin + time.monotonic(), last_time)
                if camera_time is not None and offset is None:
                    offset = now - camera_time  # The camera's clock starts again with each connection.
                last_time = now if camera_time is None or offset is None else camera_time + offset
                has_worked = gave_frames = True
                yield Frame(image, last_time)
        except ConnectionError as error:
            cause = str(error)
        if not has_worked and time.monotonic() - started > FIRST_FRAME_SECONDS:
            raise SourceError(f"cannot read {name}: {cause}")
        if gave_frames:
            log.warning("lost %s (%s); reconnecting", name, cause)
        stopped.wait(RETRY_SECONDS)


def _network_pictures(url: str) -> Pictures:
    address = url.removesuffix(UNVERIFIED)
    verifies = url.startswith("rtsps://") and address == url
    # Over UDP, a lost packet smears the picture until the next key frame.
    options = {"rtsp_transport": "tcp", "allowed_media_types": "video", "tls_verify": str(int(verifies))}
    if verifies and (trusted := ssl.get_default_verify_paths().cafile):
        options["ca_file"] = trusted
    try:
        with av.open(address, options=options, timeout=STALL_SECONDS, **LENIENT_METADATA) as container:
            for video in container.streams.video[:1]:
                for picture in container.decode(video):
                    yield upright_pixels(picture), None if picture.pts is None else picture.time
    except av.ExitError:
        raise ConnectionError(f"it sent nothing for {STALL_SECONDS:g} s") from None
    except av.FFmpegError as error:
        cause = str(error.strerror)  # The whole error would quote the URL.
        if verifies and error.errno == errno.EIO:  # All that FFmpeg says of a failed handshake.
            cause += f". If its certificate is self-signed, name that in SSL_CERT_FILE or end the URL with {UNVERIFIED}"
        raise ConnectionError(cause) from None


def _attached_pictures(index: int) -> Pictures:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # Each backend would complain at every try.
    capture = cv2.VideoCapture(index)
    try:
        while (image := capture.read()[1]) is not None:
            yield image, None
        raise ConnectionError("it is missing, in use, or not ours to open")
    finally:
        capture.release()
