"""Where events go: a file, an MQTT broker or a webhook."""

import datetime

from motserve_client.watcher.config.values import STANDARD_OUTPUT
from motserve_client.watcher.outputs.files import EventFile, StandardOutput
from motserve_client.watcher.outputs.mqtt import Broker
from motserve_client.watcher.outputs.output import Output
from motserve_client.watcher.outputs.sender import Sender
from motserve_client.watcher.outputs.webhook import Webhook

__all__ = ["Sender", "open_output"]


def open_output(
    key: str, location: str, zone: datetime.tzinfo | None = None, redirects_when_done: bool = False
) -> Output:
    """The output for a key of [output] and its value. Nothing is connected yet."""
    if key == "events":
        return StandardOutput() if location == STANDARD_OUTPUT else EventFile(location, zone)
    return Broker(location) if key == "mqtt" else Webhook(location, redirects_when_done)
