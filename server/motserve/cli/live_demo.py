"""`motserve demo --live`: the watcher on the synthetic scene."""

import os
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Iterator
from pathlib import Path

from motserve.cli.server_flags import ServerFlags
from motserve_client import Frame
from motserve_client.sources import Source
from motserve_client.watcher import watch_site
from motserve_engines.synthetic import DemoScene

SITE = """\
[output]
events = "-"

[[cameras]]
name = "square"
source = "rtsp://square"  # Never dialled: the scene takes its place.

[[cameras.lines]]
name = "middle"
points = [[0.42, 0.99], [0.46, 0.44]]
directions = ["right", "left"]

[[cameras.zones]]
name = "forecourt"
points = [[0.70, 0.48], [0.92, 0.48], [0.99, 0.80], [0.73, 0.80]]
"""


def run_live_demo(server: ServerFlags, port: int) -> int:
    """Watch until Ctrl-C, and return the exit status. The site's file and its counts are temporary."""
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder, "demo.toml")
        site.write_text(SITE, encoding="utf-8")
        return watch_site(site, port, start_server=server.connect, opener=_open_scene, on_ready=_open_page)


def _open_scene(_settings: object) -> Source:
    return Source("scene", _film, is_live=True)


def _film(stopped: threading.Event) -> Iterator[Frame]:
    """The scene as a camera would give it, played to and fro so that nobody jumps."""
    scene, unix_time, started = DemoScene(), time.time(), time.monotonic()
    last = scene.frame_count - 1
    while not stopped.wait(-(time.monotonic() - started) % (1 / scene.fps)):
        index = round((time.monotonic() - started) * scene.fps)
        image = scene.frame(last - abs(index % (2 * last) - last))[0]
        yield Frame(image, unix_time + index / scene.fps, captured_at=time.monotonic())


def _open_page(url: str) -> None:
    # With no desktop, a text browser would take over the terminal.
    if sys.stderr.isatty() and (sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()):
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
