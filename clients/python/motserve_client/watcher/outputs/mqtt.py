"""Events as MQTT messages of QoS 1."""

import ssl
import time
from queue import Empty, SimpleQueue
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from motserve_client.watcher.errors import SiteError, cause_of
from motserve_client.watcher.outputs.sender import TIMEOUT_SECONDS, Output
from motserve_client.watcher.store import Record

PORTS = {"mqtt": 1883, "mqtts": 8883}
DEFAULT_TOPIC = "motserve"


class Broker(Output):
    """The outbox is the only queue: after a failure the connection is dropped, with all that it still held."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._topic = unquote(self._url.path).strip("/") or DEFAULT_TOPIC
        self._client: Client | None = None

    def send(self, records: list[Record]) -> None:
        try:
            client = self._client if self._client and self._client.is_connected() else self._connect()
            messages = [client.publish(self._topic, record.json, qos=1) for record in records]
            deadline = time.monotonic() + TIMEOUT_SECONDS
            for message in messages:
                message.wait_for_publish(max(deadline - time.monotonic(), 0))
                if not message.is_published():
                    raise TimeoutError("it did not acknowledge an event")
        except (OSError, RuntimeError) as error:
            self.close()
            raise SiteError(f"cannot publish to {self._url.hostname}: {cause_of(error)}") from None

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.disconnect()
            client.loop_stop()

    def _connect(self) -> Client:
        self.close()
        url, replies = self._url, SimpleQueue[ReasonCode]()
        client = self._client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.on_connect = lambda _client, _data, _flags, reason, _properties: replies.put(reason)
        if url.username:
            client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if url.scheme == "mqtts":
            client.tls_set_context(ssl.create_default_context())
        client.connect(str(url.hostname), url.port or PORTS[url.scheme])
        client.loop_start()
        try:
            reason = replies.get(timeout=TIMEOUT_SECONDS)
        except Empty:
            raise TimeoutError("it does not answer as an MQTT broker") from None
        if reason.is_failure:
            raise ConnectionError(str(reason))
        return client
