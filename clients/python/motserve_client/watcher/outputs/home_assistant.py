"""Announces the cameras to Home Assistant by MQTT discovery, and keeps their states up to date.

All is retained, so Home Assistant finds it whenever it starts. This has a connection of its own, whose will marks the
site as offline, so nothing that a broker refuses here can hold up an event.
"""

import hashlib
import json
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from motserve_client.watcher.cameras.snapshot import CameraReport
from motserve_client.watcher.config.values import topic_of
from motserve_client.watcher.errors import Backoff, Problem, SiteError
from motserve_client.watcher.outputs.mqtt import Broker, Link
from motserve_client.watcher.state import latest
from motserve_client.watcher.state.store import Store

log = logging.getLogger(__name__)

DEFAULT_PREFIX = "homeassistant"
POLL_SECONDS = 0.5
REFUSED_PAUSE_SECONDS = 60.0
ONLINE, OFFLINE = "online", "offline"
ALERTS_AT_ONCE = 20


class Announcer(threading.Thread):
    """`prefix` is Home Assistant's discovery prefix. With None, the user has not asked, so a refusal is no problem."""

    def __init__(
        self, url: str, prefix: str | None, store: Store, cameras: Callable[[], Sequence[CameraReport]]
    ) -> None:
        super().__init__(name="home assistant", daemon=True)
        self.problem = Problem("output.home_assistant")
        self._prefix, self._store, self._cameras = prefix, store, cameras
        self._events = topic_of(url)
        # Not under the events' topic, whose subscribers may take all below it for events.
        self._base = f"{prefix or DEFAULT_PREFIX}/motserve/{store.site_id}"
        self._status = f"{self._base}/status"
        self._broker = Broker(url, will=(self._status, OFFLINE))
        self._stopped = threading.Event()
        self._link: Link | None = None
        self._retained: dict[str, str | None] = {}
        """What the broker holds, or None where it may hold anything."""
        self._has_told = False

    def stop(self) -> None:
        self._stopped.set()

    def run(self) -> None:
        backoff, pictures = Backoff(self._stopped), None
        while not self._stopped.wait(POLL_SECONDS):
            try:
                self._announce()
                pictures = self._send_pictures(pictures)
            except PermissionError as error:
                self._note_refusal(str(error))
                backoff.pause(REFUSED_PAUSE_SECONDS)
            except (OSError, SiteError):  # The events' sender reports a broker that is away, and the state its own.
                self._broker.close()
                backoff.pause()
            else:
                self.problem.clear()
                backoff.reset()
        if self._retained.get(self._status) == ONLINE:
            with suppress(OSError):  # A broker sends no will after a goodbye.
                self._publish(self._status, OFFLINE.encode())
        self._broker.close()

    def _announce(self) -> None:
        wanted = {topic: payload for camera in self._cameras() for topic, payload in self._messages(camera)}
        if not (wanted or self._link or self._store.announced()):
            return
        if (link := self._broker.connected()) is not self._link:
            self._link, self._retained = link, dict.fromkeys(self._store.announced())
        wanted |= {self._status: ONLINE} if wanted else {}
        if has_other_topics := wanted.keys() != self._retained.keys():
            self._store.note_announced({*wanted, *self._retained})
        # An empty message removes an entity, and what is retained for it.
        for topic, payload in (dict.fromkeys(self._retained, "") | wanted).items():
            if self._retained.get(topic) != payload:
                self._publish(topic, payload.encode())
                self._retained[topic] = payload
        if has_other_topics:
            self._retained = dict(wanted)
            self._store.note_announced(wanted)

    def _send_pictures(self, sent: set[str] | None) -> set[str]:
        """Of the alerts since the last look. They are not retained, since a broker would keep them for ever."""
        with self._store.database.transaction() as sql:
            alerts = [json.loads(text) for text in reversed(latest.read(sql, True, ALERTS_AT_ONCE))]
            alerts = [alert for alert in alerts if "picture" in alert and "file" not in alert]
            new = [alert for alert in alerts if sent is not None and alert["id"] not in sent]
            jpegs = {alert["camera"]: latest.read_picture(sql, alert["picture"]) for alert in new}
        for camera, jpeg in jpegs.items():
            with suppress(PermissionError):  # It may be too large for the broker. The page has it.
                self._publish(f"{self._base}/{_slug(camera)}/picture", jpeg or b"", retain=False)
        return {alert["id"] for alert in alerts}

    def _publish(self, topic: str, payload: bytes, retain: bool = True) -> None:
        for refusal in self._link.publish(topic, [payload], retain) if self._link else ():
            if refusal:
                raise PermissionError(f"the broker refuses {topic}: {refusal}")

    def _note_refusal(self, cause: str) -> None:
        if self._prefix:
            self.problem.report(cause)
        elif not self._has_told:
            log.info("nothing is announced to Home Assistant, since %s", cause)
        self._has_told = True

    def _messages(self, camera: CameraReport) -> Iterator[tuple[str, str]]:
        """One device. Its entities go by the shapes' keys, so they outlast a change of name."""
        node, base = f"motserve_{self._store.site_id}_{_slug(camera.name)}", f"{self._base}/{_slug(camera.name)}"
        device = {"identifiers": [node], "name": camera.name, "manufacturer": "motserve", "model": "Camera"}
        seeing = f"{base}/availability"

        def entity(platform: str, key: str, name: str, **options: Any) -> tuple[str, str]:
            config = {"name": name, "unique_id": f"{node}_{key}", "device": device, **options}
            return f"{self._prefix or DEFAULT_PREFIX}/{platform}/{node}/{key}/config", json.dumps(config)

        def sensor(key: str, name: str, state_class: str, value: float) -> Iterator[tuple[str, str]]:
            available = {"availability": [{"topic": self._status}, {"topic": seeing}], "availability_mode": "all"}
            yield entity("sensor", key, name, state_topic=f"{base}/{key}", state_class=state_class, **available)
            yield f"{base}/{key}", str(round(value))

        states = {"payload_on": ONLINE, "payload_off": OFFLINE, "availability_topic": self._status}
        yield entity("binary_sensor", "up", "Tracking", device_class="connectivity", state_topic=seeing, **states)
        yield seeing, ONLINE if camera.state == "up" else OFFLINE
        for shape in camera.shapes:
            ways = shape.directions or [what for what in ("visits", "movements") if what in shape.counts]
            for key, way in zip(shape.keys, ways, strict=True):
                name = shape.name if shape.kind == "movements" else f"{shape.name} {way}"
                yield from sensor(f"count_{key}", name, "total_increasing", sum(shape.counts[way].values()))
            if shape.kind == "zones":
                inside = sum(shape.counts["occupancy"].values())
                yield from sensor(f"occupancy_{shape.keys[0]}", f"{shape.name} occupancy", "measurement", inside)
            if shape.alert_after_seconds is not None:
                stays = {"event_types": ["stay"], "value_template": _stay_template(camera.name, shape.name), "qos": 1}
                yield entity(
                    "event", f"alert_{shape.keys[0]}", f"{shape.name} alert", state_topic=self._events, **stays
                )
        if any(shape.alert_picture for shape in camera.shapes):
            yield entity("image", "picture", "Alert picture", image_topic=f"{base}/picture", content_type="image/jpeg")


def _slug(name: str) -> str:
    """A discovery topic takes only ASCII letters and digits, and a name may have none."""
    return hashlib.sha256(name.encode()).hexdigest()[:12]


def _stay_template(camera: str, zone: str) -> str:
    """Picks one zone's alerts out of the events' own topic. Home Assistant ignores an empty object."""
    wanted = json.dumps(["stay", camera, zone], ensure_ascii=False)
    condition = f"[value_json.kind, value_json.camera, value_json.name] == {wanted}"
    return "{{ (dict(value_json, event_type='stay') if " + condition + " else {}) | tojson }}"
