"""The watcher from its start to its exit."""

import logging
import signal
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from motserve_client.watcher.camera import OpenSource, Playback, open_camera
from motserve_client.watcher.page import serve_page
from motserve_client.watcher.servers import Server, StartServer
from motserve_client.watcher.site import Site
from motserve_client.watcher.site_file import read_site
from motserve_client.watcher.store import Store

log = logging.getLogger(__name__)

DEFAULT_PORT = 9465
POLL_SECONDS = 0.2
#: How long an output that takes nothing is waited for: after the last file has ended, and after a signal.
END_SECONDS = 30.0
STOP_SECONDS = 1.0
INTERRUPTED_EXIT = 130


def watch_site(
    path: Path,
    port: int = DEFAULT_PORT,
    *,
    realtime: bool = False,
    preview: bool = False,
    start_server: StartServer | None = None,
    opener: OpenSource = open_camera,
    on_ready: Callable[[str], object] | None = None,
) -> int:
    """Run a site on the main thread until its files end or a signal comes, and return the exit status.

    A `preview` plays files over and over, sends no events and leaves the state alone. `start_server` is for a site
    that names no server, `opener` replaces how sources are opened, and `on_ready` is given the page's URL. Raises
    ClientError if the site cannot start.
    """
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    settings = read_site(path)
    with ExitStack() as stack:
        state = Path(stack.enter_context(TemporaryDirectory())) if preview else settings.state
        store = stack.enter_context(closing(Store(state, settings.max_state_megabytes * 2**20)))
        playback = Playback(opener, realtime=realtime or preview, repeats=preview)
        site = Site(path, settings, store, playback, sends_events=not preview)
        url = stack.enter_context(serve_page(site, settings.page, port))
        server = stack.enter_context(closing(Server(settings, start_server)))
        interrupted = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: interrupted.set()))
        stack.callback(site.close)
        site.start(server)
        log.info("the page is at %s", url)
        if preview:
            log.info("this is a preview until Ctrl-C: shapes are saved, but counts are not, and no event is sent")
        if on_ready:
            on_ready(url)
        while not interrupted.is_set() and not all(one.has_ended or one.has_failed for one in site.cameras.values()):
            time.sleep(POLL_SECONDS)
            site.tend()
        site.stop_cameras()
        _deliver_the_rest(site, interrupted)
    return _exit_status(site, preview)


def _deliver_the_rest(site: Site, interrupted: threading.Event) -> None:
    waiting, progressed_at, calm_at = None, time.monotonic(), time.monotonic()
    while left := {key: count for key in site.senders if (count := site.store.waiting[key])}:
        now = time.monotonic()
        if left != waiting:
            waiting, progressed_at = left, now
        if not interrupted.is_set():
            calm_at = now
        # A broker or a webhook may be back soon. A full disk will not.
        is_stuck = site.store.problem.message or (left.keys() == {"events"} and site.senders["events"].problem.message)
        if is_stuck or now - progressed_at > END_SECONDS or now - calm_at > STOP_SECONDS:
            for key, count in left.items():
                log.warning(
                    "output.%s: %d events are kept in the state, and will be sent at the next start", key, count
                )
            return
        time.sleep(POLL_SECONDS / 4)


def _exit_status(site: Site, preview: bool) -> int:
    cameras = site.cameras.values()
    is_unwritten = "events" in site.senders and site.senders["events"].problem.message
    if is_unwritten or any(camera.tally.save_error for camera in cameras):
        return 1
    if any(camera.is_live for camera in cameras) or all(camera.has_ended for camera in cameras):
        return 0  # A signal is how a site with cameras ends, but it cuts files short.
    if any(camera.has_failed for camera in cameras):
        return 1
    return 0 if preview else INTERRUPTED_EXIT
