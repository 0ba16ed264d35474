"""A running site: its cameras and outputs, kept as its file describes them."""

import logging
import threading
import time
from pathlib import Path

from motserve_client.watcher.camera import Camera, Playback
from motserve_client.watcher.editing import Edit, apply_edit
from motserve_client.watcher.errors import Problem, SiteError
from motserve_client.watcher.outputs import Sender, open_output
from motserve_client.watcher.servers import Server
from motserve_client.watcher.settings import CameraSettings, SiteSettings
from motserve_client.watcher.site_file import parse_site, read_text
from motserve_client.watcher.store import Store

log = logging.getLogger(__name__)

#: A change is read once the file has stood for this long, since an editor may be halfway through writing it.
SETTLE_SECONDS = 0.5
RELOADED_KEYS = ("cameras", "output")
JOIN_SECONDS = 3.0


class Site:
    """`cameras` and `senders` are replaced and never changed, so any thread may go through them."""

    def __init__(
        self, path: Path, settings: SiteSettings, store: Store, playback: Playback, sends_events: bool = True
    ) -> None:
        self.path, self.store = path, store
        self.cameras: dict[str, Camera] = {}
        self.senders: dict[str, Sender] = {}
        self.file_problem = Problem("the site's file")
        self._first = self._settings = settings
        self._playback, self._sends_events = playback, sends_events
        self._lock = threading.RLock()
        self._text: str | None = None
        self._changed_at: float | None = None

    @property
    def problems(self) -> list[Problem]:
        """All that is wrong now, but for cameras that are down."""
        problems = [self.file_problem, self.store.problem, *(sender.problem for sender in self.senders.values())]
        problems += (camera.class_problem for camera in self.cameras.values())
        return [problem for problem in problems if problem.message]

    def start(self, server: Server) -> None:
        self._server = server
        self._apply(self._settings)

    def tend(self) -> None:
        """Notice silent cameras and a changed file. Call it several times a second."""
        with self._lock:
            for camera in self.cameras.values():
                camera.check_silence()
            try:
                text = read_text(self.path)
            except SiteError as error:
                self._text = None
                return self.file_problem.report(f"{error}; the last good settings stay in use")
            if text != self._text:
                self._text, self._changed_at = text, time.monotonic()
            elif self._changed_at and time.monotonic() - self._changed_at >= SETTLE_SECONDS:
                self._reload(text)
        return None

    def edit(self, edit: Edit) -> None:
        """Change a shape in the file, and use it at once. Raises SiteError."""
        with self._lock:
            apply_edit(self.path, edit)
            self._reload(read_text(self.path))

    def stop_cameras(self) -> None:
        for camera in self.cameras.values():
            camera.stop()

    def close(self) -> None:
        """Stop everything, and give the threads a moment to end."""
        self.stop_cameras()
        for sender in self.senders.values():
            sender.stop()
        deadline = time.monotonic() + JOIN_SECONDS
        for thread in (*self.senders.values(), *self.cameras.values()):
            thread.join(max(deadline - time.monotonic(), 0))

    def _reload(self, text: str) -> None:
        self._text, self._changed_at = text, None
        try:
            settings = parse_site(text, self.path)
            if settings != self._settings:
                self._apply(settings)
                log.info("reloaded %s", self.path)
        except SiteError as error:
            return self.file_problem.report(f"{error}; the last good settings stay in use")
        fixed = [key for key, value in settings if key not in RELOADED_KEYS and value != getattr(self._first, key)]
        if fixed:
            return self.file_problem.report(f"restart the watcher to apply the change of {', '.join(fixed)}")
        return self.file_problem.clear()

    def _apply(self, settings: SiteSettings) -> None:
        outputs = {key: location for key, location in settings.output if location and self._sends_events}
        self.store.outputs = list(outputs)
        kept = {
            key: old for key, old in self.senders.items() if outputs.get(key) == getattr(self._settings.output, key)
        }
        for key in self.senders.keys() - kept.keys():
            self.senders[key].stop()
            self.senders[key].join(JOIN_SECONDS)  # Its successor would deliver the same events.
        self.senders = {key: kept.get(key) or self._start_sender(key, location) for key, location in outputs.items()}
        self._settings = settings

        for name in self.cameras.keys() - {camera.name for camera in settings.cameras}:
            self.cameras[name].stop(ends_tracks=True)
        self.cameras = {camera.name: self._update_camera(camera) for camera in settings.cameras}

    def _start_sender(self, key: str, location: str) -> Sender:
        sender = Sender(key, open_output(key, location), self.store)
        sender.start()
        return sender

    def _update_camera(self, settings: CameraSettings) -> Camera:
        if camera := self.cameras.get(settings.name):
            if camera.settings.without_shapes() == settings.without_shapes():
                camera.set_shapes(settings)
                return camera
            camera.stop()
        camera = Camera(settings, self.store, self._server, self._playback)
        camera.start()
        return camera
