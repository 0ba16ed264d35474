"""A running site: its cameras and outputs, kept as its file describes them."""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

from motserve_client import ClientError
from motserve_client.watcher.cameras.camera import Camera, Playback
from motserve_client.watcher.cameras.recording import Recording
from motserve_client.watcher.cameras.snapshot import CameraReport, report_camera
from motserve_client.watcher.config.editing import Edit, EditLog, apply_edit
from motserve_client.watcher.config.settings import CameraSettings, SiteSettings
from motserve_client.watcher.config.site_file import parse_site, read_text
from motserve_client.watcher.errors import Problem, SiteError
from motserve_client.watcher.outputs import Sender, open_output
from motserve_client.watcher.outputs.home_assistant import DEFAULT_PREFIX, Announcer
from motserve_client.watcher.servers import Server
from motserve_client.watcher.state.store import Store

log = logging.getLogger(__name__)

#: A change is read once the file has stood for this long, since an editor may be halfway through writing it.
SETTLE_SECONDS = 0.5
#: A file that was refused is read again this often, since what it lacked may be a file that is being copied.
RETRY_SECONDS = 5.0
RELOADED_KEYS = ("cameras", "output", "timezone", "history_years", "alert_days")
EXPIRE_SECONDS = 600.0
OUTPUT_KEYS = {"events", "mqtt", "webhook"}
JOIN_SECONDS = 3.0


class Site:
    """`cameras` and `senders` are replaced and never changed, so any thread may go through them."""

    def __init__(self, path: Path, settings: SiteSettings, store: Store, server: Server, playback: Playback) -> None:
        """Nothing runs until `start`. Raises SiteError."""
        self.path, self.store, self.server = path, store, server
        self.cameras: dict[str, Camera] = {}
        self.senders: dict[str, Sender] = {}
        self._file_problem, self._undone_edits = Problem("the site's file"), Problem("the site's file")
        self._first = self._settings = settings
        self._playback = playback
        self._lock = threading.RLock()
        self._text: str | None = None
        self._reload_at: float | None = None
        self._edits = EditLog()
        self._is_stopped = False
        self._announcer: Announcer | None = None
        self._expire_at = 0.0
        self.ending: str | None = None
        """Once the run is over: "finished", "failed" or "stopped"."""
        self.is_watched, self.has_shown_ending = threading.Event(), threading.Event()
        """Whether a page has been open, and whether one has been given the final counts."""
        self._apply(settings)

    @property
    def settings(self) -> SiteSettings:
        """Those in use, with the folder that the state really has."""
        return self._settings.model_copy(update={"state": self.store.database.path.parent})

    @property
    def is_preview(self) -> bool:
        return self._playback.is_preview

    @property
    def _threads(self) -> list[threading.Thread]:
        return [*self.senders.values(), *self.cameras.values(), *filter(None, [self._announcer])]

    @property
    def problems(self) -> list[Problem]:
        """All that is wrong now, but for cameras that are down."""
        database = self.store.database
        problems = [self._file_problem, self._undone_edits, self.server.problem, database.problem, database.loss]
        problems += (sender.problem for sender in self.senders.values())
        problems += (camera.class_problem for camera in self.cameras.values())
        problems += [self._announcer.problem] if self._announcer else []
        return [problem for problem in problems if problem.message]

    def start(self) -> None:
        """Start the threads that are not running yet."""
        with self._lock:
            for thread in self._threads:
                if thread.ident is None:
                    thread.start()

    def tend(self) -> None:
        """Notice silent cameras, a silent server, a lost state and a changed file. Call it several times a second."""
        self.store.database.keep_in_place()
        if time.monotonic() >= self._expire_at:
            self._expire_at = time.monotonic() + EXPIRE_SECONDS
            with suppress(SiteError):  # The state has reported it.
                self.store.expire(self._settings.history_years, self._settings.alert_days)
        with self._lock:
            healths = [camera.health for camera in self.cameras.values()]
            unheard = time.monotonic() - max(health.answered_at for health in healths)
            self.server.note_silence(min(unheard, max(health.unanswered_seconds for health in healths)))
            for camera in self.cameras.values():
                camera.check_silence()
            try:
                text = read_text(self.path)
                if text != self._text:
                    self._text, self._reload_at = text, time.monotonic() + SETTLE_SECONDS
                elif self._reload_at and time.monotonic() >= self._reload_at:
                    self._reload(text)
            except SiteError as error:
                self._reload_at = time.monotonic() + RETRY_SECONDS
                self._file_problem.report(f"{error}; the last good settings stay in use")

    def edit(self, edit: Edit) -> None:
        """Change a shape in the file, and use it at once. Raises SiteError."""
        with self._lock:
            if self._is_stopped:
                raise SiteError("the watcher is stopping")
            text = apply_edit(self.path, edit)
            self._edits.add(edit)
            self._reload(text)

    def stop_cameras(self) -> None:
        with self._lock:
            self._is_stopped = True
            for camera in self.cameras.values():
                camera.stop()

    def close(self) -> None:
        """Stop everything, and give the threads a moment to end."""
        self.stop_cameras()
        for sender in self.senders.values():
            sender.stop()
        if self._announcer:
            self._announcer.stop()
        deadline = time.monotonic() + JOIN_SECONDS
        for thread in self._threads:
            if thread.ident:
                thread.join(max(deadline - time.monotonic(), 0))

    def _reload(self, text: str) -> None:
        settings = parse_site(text, self.path)
        if settings != self._settings:
            self._try_cameras(settings)
            self._apply(settings)
            self.start()
            self._report_undone_edits(settings)
            log.info("reloaded %s", self.path)
        self._text, self._reload_at = text, None
        fixed = [key for key, value in settings if key not in RELOADED_KEYS and value != getattr(self._first, key)]
        if fixed:
            return self._file_problem.report(f"restart the watcher to apply the change of {', '.join(fixed)}")
        return self._file_problem.clear()

    def _try_cameras(self, settings: SiteSettings) -> None:
        """A camera that works must not give way to one that cannot start."""
        known = {(camera.name, camera.source, camera.detections) for camera in self._settings.cameras}
        for camera in settings.cameras:
            if (camera.name, camera.source, camera.detections) not in known:
                self.store.load(camera.name, not camera.is_live)
                try:
                    self._playback.opener(camera)
                except (ClientError, OSError) as error:
                    raise SiteError(f"{self.path}: cameras[{camera.name!r}]: {error}") from None

    def _report_undone_edits(self, settings: SiteSettings) -> None:
        if undone := self._edits.take_undone(settings):
            self._undone_edits.report(f"it was saved without this, from the page: {'; '.join(map(str, undone))}")
        else:
            self._undone_edits.message = None

    def _apply(self, settings: SiteSettings) -> None:
        wanted = {camera.name: camera for camera in settings.cameras}
        has_same_outputs = settings.output == self._settings.output
        kept = {}
        for name, camera in self.cameras.items():
            # A recording gives its earlier events to a new output when it begins.
            if (new := wanted.get(name)) and camera.takes(new) and (has_same_outputs or new.is_live):
                camera.set_shapes(new)
                kept[name] = camera
            else:
                camera.stop(ends_tracks=not (new and new.is_live))
        self._apply_outputs(settings)
        self.cameras = {name: kept.get(name) or self._make_camera(camera) for name, camera in wanted.items()}
        self._apply_announcer(settings)
        self._settings = settings

    def _apply_announcer(self, settings: SiteSettings) -> None:
        url, wish = settings.output.mqtt, settings.output.home_assistant
        if self._announcer and (url, wish) != (self._settings.output.mqtt, self._settings.output.home_assistant):
            self._announcer.stop()
            self._announcer.join(JOIN_SECONDS)
            self._announcer = None
        if url and not (self._announcer or self.is_preview):
            prefix = DEFAULT_PREFIX if wish is True else wish or None
            # With no cameras, it only takes back what it announced before.
            self._announcer = Announcer(url, prefix, self.store, list if wish is False else self._report_live_cameras)

    def _report_live_cameras(self) -> list[CameraReport]:
        return [report_camera(camera) for camera in self.cameras.values() if camera.settings.is_live]

    def _apply_outputs(self, settings: SiteSettings) -> None:
        locations = {} if self.is_preview else settings.output.model_dump(include=OUTPUT_KEYS, exclude_none=True)
        kept, options = {}, (settings.zone, settings.output.webhook_redirects_when_done)
        has_same_options = options == (self._settings.zone, self._settings.output.webhook_redirects_when_done)
        for key, sender in self.senders.items():
            if has_same_options and locations.get(key) == getattr(self._settings.output, key):
                kept[key] = sender
            else:
                sender.stop()
                sender.join(JOIN_SECONDS)  # Its successor would deliver the same events.
        self.senders = {
            key: kept.get(key) or Sender(key, open_output(key, location, *options), self.store)
            for key, location in locations.items()
        }
        self.store.outputs = {key: sender.output for key, sender in self.senders.items()}

    def _make_camera(self, settings: CameraSettings) -> Camera:
        parts = settings, self.store, self.server, self._playback
        return Camera(*parts) if settings.is_live else Recording(*parts, lambda: list(self.cameras))
