"""Alerts, their pictures, and what Home Assistant is told through a real broker."""

import json
import re
import urllib.error
from contextlib import contextmanager

import cv2
import jinja2
import numpy as np
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from motserve_client.watcher.state import latest
from tests.support.cameras import mjpeg_camera
from tests.support.footage import encoded
from tests.support.programs import needs
from tests.support.servers import wait_until
from tests.support.sites import SHAPES, Broker, Watcher, camera_table, pacing, read_events, watching, write_site

NAME = 'Tür "1" {{ x }}/#'
ALERTING = f"{SHAPES}alert_after_seconds = 3\nalert_picture = true\n"


@pytest.fixture(scope="module")
def loiterer():
    with mjpeg_camera([encoded(pacing(25))]) as (url, _requests):
        yield url


@contextmanager
def listening(broker):
    """Gives the last message on each topic, as Home Assistant would have them."""
    messages, client = {}, Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _client, _data, message: messages.update({message.topic: message.payload})
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#", qos=1)
    client.loop_start()
    try:
        yield messages
    finally:
        client.loop_stop()


def entities(messages):
    found = (
        (re.fullmatch(r"homeassistant/(\w+)/[\w-]+/[\w-]+/config", topic, re.ASCII), text)
        for topic, text in messages.copy().items()
    )
    return {
        json.loads(text)["name"]: json.loads(text) | {"platform": match[1]} for match, text in found if match and text
    }


def test_a_stay_is_sent_while_the_object_is_there_with_a_picture_that_expires(blob_server, tmp_path, loiterer):
    cameras = (
        camera_table("door", loiterer, ALERTING),
        camera_table("plain", loiterer, ALERTING.replace("true", "false")),
    )
    with watching(write_site(tmp_path, blob_server, *cameras)) as (site, get):
        wait_until(lambda: len(read_events(tmp_path / "events.jsonl")) == 4)
        stays = {event["camera"]: event for event in read_events(tmp_path / "events.jsonl") if event["kind"] == "stay"}
        assert stays["door"]["dwell_seconds"] >= 3 and "picture" not in stays["plain"]
        with site.store.database.transaction() as sql:
            picture = cv2.imdecode(np.frombuffer(latest.read_picture(sql, stays["door"]["picture"]), np.uint8), 1)
        assert picture.shape == (240, 320, 3) and picture[120, 250].min() > 240
        site.store.expire(3, 7)
        assert len(json.loads(get("api/day"))["alerts"]) == 2
        site.store.expire(3, 0)
        with pytest.raises(urllib.error.HTTPError, match="404"):
            get(stays["door"]["picture"])


@needs("mosquitto")
def test_home_assistant_is_told_of_counts_alerts_and_availability(blob_server, tmp_path, loiterer):
    with Broker(tmp_path) as broker:
        output, door = f'mqtt = "{broker.url}"', camera_table(NAME, loiterer, ALERTING)
        site = write_site(tmp_path, blob_server, door, output=output)
        with listening(broker) as messages, Watcher(site):
            wait_until(lambda: len(broker.events) == 2 and len(entities(messages)) == 7)
            found = entities(messages)
            wait_until(lambda: messages.get(found["Alert picture"]["image_topic"], b"").startswith(b"\xff\xd8"))
            sensors = {name: one for name, one in found.items() if one["platform"] == "sensor"}
            counts = {"middle right": b"0", "middle left": b"0", "east visits": b"1", "east occupancy": b"1"}
            wait_until(lambda: {name: messages.get(one["state_topic"]) for name, one in sensors.items()} == counts)
            availability = [one["topic"] for one in found["east visits"]["availability"]]
            wait_until(lambda: [messages.get(topic) for topic in availability] == [b"online", b"online"])
        assert {topic for topic in messages if not topic.startswith("homeassistant/")} <= {"site/events"}
        assert len({one["unique_id"] for one in found.values()}) == 7 and found["Tracking"]["device"]["name"] == NAME
        template = jinja2.Template(found["east alert"]["value_template"])
        entry, stay = (json.loads(template.render(value_json=event)) for event in broker.events)
        assert (entry, stay) == ({}, broker.events[1] | {"event_type": "stay"})

        with listening(broker) as messages:  # The watcher has been killed, and Home Assistant starts only now.
            wait_until(lambda: entities(messages) == found and messages.get(availability[0]) == b"offline")
            assert found["Alert picture"]["image_topic"] not in messages
            lines_only = camera_table(
                NAME, loiterer, SHAPES.partition("[[cameras.zones]]")[0].replace("middle", "gate")
            )
            with watching(write_site(tmp_path, blob_server, lines_only, output=output)):
                wait_until(lambda: entities(messages).keys() == {"Tracking", "gate right", "gate left"})
                assert entities(messages)["gate left"]["unique_id"] == found["middle left"]["unique_id"]
                write_site(tmp_path, blob_server, lines_only, output=f"{output}\nhome_assistant = false")
                wait_until(lambda: not entities(messages))


@needs("mosquitto")
@pytest.mark.parametrize("is_asked_for", [False, True])
def test_a_broker_that_denies_discovery_still_gets_the_events(blob_server, tmp_path, loiterer, caplog, is_asked_for):
    caplog.set_level("INFO", "motserve_client.watcher")
    (tmp_path / "acl").write_text("topic readwrite site/#\n")
    with Broker(tmp_path, f"acl_file {tmp_path}/acl") as broker:
        output = f'mqtt = "{broker.url}"\n' + is_asked_for * "home_assistant = true"
        with watching(write_site(tmp_path, blob_server, camera_table("door", loiterer), output=output)) as (site, _):
            wait_until(lambda: broker.events and "refuses homeassistant/" in caplog.text)
            wait_until(
                lambda: [problem.subject for problem in site.problems] == is_asked_for * ["output.home_assistant"]
            )
