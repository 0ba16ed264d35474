"""Events as MQTT messages of QoS 1.

Only under MQTT 5 does a broker say that it refuses a message. Under 3.1.1 it acknowledges even one that its ACL denies.
"""

import itertools
import logging
import secrets
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from motserve_client.sources.urls import origin
from motserve_client.watcher.config.values import topic_of
from motserve_client.watcher.errors import cause_of
from motserve_client.watcher.outputs.output import TIMEOUT_SECONDS, Fault, Output, UndeliveredError
from motserve_client.watcher.state.store import Record

log = logging.getLogger(__name__)

PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_SECONDS = 15
MAX_IN_FLIGHT = 20
#: The most that a message takes beside its topic and its payload.
HEADER_BYTES = 10
#: By paho's names. Any other reason is about the broker, such as its ACL or its quota.
FAULTS: dict[str, Fault] = {
    "Payload format invalid": "event",
    "Packet too large": "event",
    "Unspecified error": "either",
    "Implementation specific error": "either",
}


class HangUpError(ConnectionError):
    """The broker closed the connection, fell silent, or sent what cannot be read."""


class Broker(Output):
    """The outbox is the only queue: after a failure the connection is dropped, with all that it still held."""

    is_connection = True

    def __init__(self, url: str, will: tuple[str, str] | None = None) -> None:
        """A `will` is a topic, and what the broker is to retain there if the connection breaks."""
        super().__init__(url)
        self._will = will
        self._url, self._name, self._topic = urlsplit(url), origin(url), topic_of(url)
        self._link: Link | None = None
        self._has_warned = False

    def send(self, records: list[Record]) -> None:
        link, accepted = self.connected(), 0
        try:
            while accepted < len(records):
                payloads = [record.json.encode() for record in records[accepted : accepted + link.window]]
                for reason in link.publish(self._topic, payloads):
                    if reason:
                        hint = "; its ACL must let this user write to the topic" if reason == "Not authorized" else ""
                        refusal = f"{self._name} refuses an event: {reason}{hint}"
                        raise UndeliveredError(refusal, FAULTS.get(reason, "output"), accepted)
                    accepted += 1
        except OSError as error:
            self.close()
            raise UndeliveredError(f"cannot publish to {self._name}: {cause_of(error)}", "either", accepted) from None

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()

    def connected(self) -> "Link":
        if not (self._link and self._link.is_alive()):
            self.close()
            try:
                self._link = self._connect()
            except OSError as error:
                raise UndeliveredError(f"cannot connect to {self._name}: {cause_of(error)}") from None
        return self._link

    def _connect(self) -> "Link":
        with suppress(HangUpError):
            return Link(self._url, MQTTv5, self._will)
        # A broker that is restarting hangs up too, so MQTT 5 gets another try once the broker is known to be there.
        Link(self._url, MQTTv311).close()
        with suppress(HangUpError):
            return Link(self._url, MQTTv5, self._will)
        if not (self._has_warned or self._will):
            log.warning("output.mqtt: %s lacks MQTT 5, so it cannot say if its ACL denies an event", self._name)
            self._has_warned = True
        return Link(self._url, MQTTv311, self._will)


class Link:
    """One connection. It has no thread: the network is served while an answer is awaited. Failures are OSErrors."""

    def __init__(self, url: SplitResult, protocol: MQTTProtocolVersion, will: tuple[str, str] | None = None) -> None:
        self._reply: tuple[ReasonCode, Any] | None = None
        self._acknowledgements: dict[int, ReasonCode] = {}
        # Every broker must take an ID of up to 23 letters and digits, and some refuse an empty one.
        name = f"motserve{secrets.token_hex(7)}"
        client = self._client = Client(CallbackAPIVersion.VERSION2, name, protocol=protocol, reconnect_on_failure=False)
        client.on_connect = lambda _client, _data, _flags, *reply: setattr(self, "_reply", reply)
        client.on_publish = lambda _client, _data, number, reason, _more: self._acknowledgements.update(
            {number: reason}
        )
        if will:
            client.will_set(*will, qos=1, retain=True)
        if url.username:
            client.username_pw_set(unquote(url.username), url.password and unquote(url.password))
        if url.scheme == "mqtts":
            client.tls_set_context(ssl.create_default_context())
        client.connect(str(url.hostname), url.port or PORTS[url.scheme], KEEPALIVE_SECONDS)
        try:
            limits = self._await_welcome()
        except OSError:
            self.close()
            raise
        self.window: int = min(getattr(limits, "ReceiveMaximum", MAX_IN_FLIGHT), MAX_IN_FLIGHT)
        """How many messages may be unacknowledged."""
        self._max_bytes = getattr(limits, "MaximumPacketSize", float("inf"))

    def is_alive(self) -> bool:
        try:
            self._serve(0)
        except OSError:
            return False
        return True

    def publish(self, topic: str, payloads: list[bytes], retain: bool = False) -> Iterator[str | None]:
        """For each message in turn, why it was refused, or None if it was accepted."""
        room = self._max_bytes - HEADER_BYTES - len(topic.encode())
        fitting = list(itertools.takewhile(lambda payload: len(payload) <= room, payloads))
        self._acknowledgements.clear()
        for number in [self._client.publish(topic, payload, qos=1, retain=retain).mid for payload in fitting]:
            self._await(partial(self._acknowledgements.__contains__, number), "it did not acknowledge an event")
            reason = self._acknowledgements[number]
            yield str(reason) if reason.is_failure else None
        if len(fitting) < len(payloads):
            yield "Packet too large"

    def close(self) -> None:
        self._client.disconnect()
        if connection := self._client.socket():
            connection.close()

    def _await_welcome(self) -> Any:
        self._await(lambda: self._reply is not None, "it does not answer as an MQTT broker")
        assert self._reply
        reason, limits = self._reply
        if reason.is_failure:
            raise (HangUpError if reason == "Unsupported protocol version" else ConnectionError)(str(reason))
        if getattr(limits, "MaximumQoS", 1) < 1:
            raise ConnectionError("it takes no messages of QoS 1")
        return limits

    def _await(self, has_come: Callable[[], bool], otherwise: str) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        with suppress(HangUpError):  # The answer may have come just before.
            while not has_come() and (left := deadline - time.monotonic()) > 0:
                self._serve(left)
        if not has_come():
            raise HangUpError(otherwise)

    def _serve(self, seconds: float) -> None:
        try:
            has_failed = self._client.loop(seconds) or not self._client.socket()
        except Exception:  # Paho raises errors of many kinds for a packet that breaks the standard.
            has_failed = True
        if has_failed:
            raise HangUpError
