"""The watcher from its start to its exit."""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from motserve_client.watcher.cameras.camera import OpenSource, Playback, open_camera
from motserve_client.watcher.config.site_file import read_site
from motserve_client.watcher.page import serve_page
from motserve_client.watcher.servers import StartServer, open_server
from motserve_client.watcher.site import Site
from motserve_client.watcher.state.store import Store

log = logging.getLogger(__name__)

DEFAULT_PORT = 9465
POLL_SECONDS = 0.2
#: How long an output that takes nothing is waited for: after the last file has ended, and after a signal.
END_SECONDS = 30.0
STOP_SECONDS = 1.0
#: How long an open page is given to fetch the final counts.
PAGE_SECONDS = 3.0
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
        server = stack.enter_context(closing(open_server(settings, start_server)))
        site = Site(path, settings, store, server, Playback(opener, realtime or preview, preview))
        url = stack.enter_context(serve_page(site, settings.page, port))
        signals = Signals(stack)
        stack.callback(site.close)
        site.start()
        log.info("the page is at %s", url)
        if preview:
            log.info("this is a preview until Ctrl-C: shapes are saved, but counts are not, and no event is sent")
        signals.run_until_one_comes(server.start)
        if on_ready and not signals.has_come:
            on_ready(url)
        while not signals.has_come and not _is_over(site):
            time.sleep(POLL_SECONDS)
            site.tend()
        site.stop_cameras()
        _deliver_the_rest(site, signals)
        _tell_what_is_left(site)
        site.ending = "stopped" if signals.has_come else "failed" if _exit_status(site, preview) else "finished"
        if site.is_watched.is_set():
            site.has_shown_ending.wait(PAGE_SECONDS)
    return _exit_status(site, preview)


class Signals:
    """Notes SIGINT and SIGTERM until the stack closes."""

    def __init__(self, stack: ExitStack) -> None:
        self.has_come = self._interrupts = False
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, self._note))

    def run_until_one_comes(self, work: Callable[[], None]) -> None:
        with suppress(KeyboardInterrupt):
            try:
                self._interrupts = True
                if not self.has_come:
                    work()
            finally:
                self._interrupts = False

    def _note(self, *_details: object) -> None:
        self.has_come = True
        if self._interrupts:
            self._interrupts = False
            raise KeyboardInterrupt


def _is_over(site: Site) -> bool:
    return all(one.has_failed or (one.has_ended and not site.is_preview) for one in site.cameras.values())


def _deliver_the_rest(site: Site, signals: Signals) -> None:
    due, progressed_at, calm_at = None, time.monotonic(), time.monotonic()
    while left := {key: backlog for key in site.senders if (backlog := site.store.backlog(key)).is_due}:
        now = time.monotonic()
        if left != due:
            due, progressed_at = left, now
        if not signals.has_come:
            calm_at = now
        # A broker or a webhook may be back soon. A full disk will not.
        is_file_stuck = left.keys() == {"events"} and site.senders["events"].problem.message
        is_stuck = site.store.database.problem.message or is_file_stuck
        if is_stuck or now - progressed_at > END_SECONDS or now - calm_at > STOP_SECONDS:
            return
        time.sleep(POLL_SECONDS / 4)


def _tell_what_is_left(site: Site) -> None:
    for key in site.senders:
        backlog = site.store.backlog(key)
        if waiting := backlog.waiting:
            log.warning("output.%s: %d events are kept in the state, and will be sent at the next start", key, waiting)
        if backlog.set_aside:
            log.warning("output.%s: %d refused events are set aside in the state", key, backlog.set_aside)


def _exit_status(site: Site, preview: bool) -> int:
    cameras = site.cameras.values()
    is_unwritten = "events" in site.senders and site.senders["events"].problem.message
    if is_unwritten or site.store.database.loss.message or any(camera.tally.save_error for camera in cameras):
        return 1
    if any(camera.settings.is_live for camera in cameras):
        return 0  # A signal is how a site with cameras ends, but it cuts files short.
    if site.store.discarded_now or any(camera.has_failed or camera.class_problem.message for camera in cameras):
        return 1
    return 0 if preview or all(camera.has_ended for camera in cameras) else INTERRUPTED_EXIT
