"""Delivered means accepted: real brokers and webhooks that refuse."""

import json
import socket
import socketserver
import threading
import time
from contextlib import closing, contextmanager, suppress
from email.utils import formatdate

import pytest

from motserve_client.watcher.errors import Backoff
from motserve_client.watcher.outputs import Sender, open_output
from motserve_client.watcher.state.store import Progress, Record, Store
from tests.support.programs import needs
from tests.support.servers import wait_until
from tests.support.sites import Broker, webhook

EVENTS = [{"id": f"e-{number}"} for number in range(30)]


@contextmanager
def sending(folder, key, location, events=EVENTS, **options):
    """Gives a running sender, and the store in which these events wait for it."""
    with closing(Store(folder / "state", 2**24)) as store:
        sender = Sender(key, open_output(key, location, **options), store)
        store.outputs = {key: sender.output}
        store.save("door", Progress(), [Record("2027-01-01", json.dumps(event)) for event in events])
        sender.start()
        try:
            yield sender, store
        finally:
            sender.stop()
            sender.join()


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(Backoff.__init__, "__defaults__", (0.02, 0.05))


@needs("mosquitto")
def test_s47_events_wait_while_an_acl_denies_their_topic(tmp_path):
    acl = tmp_path / "acl"
    acl.write_text("topic read site/#\n")
    with Broker(tmp_path, f"acl_file {acl}") as broker, sending(tmp_path, "mqtt", broker.url) as (sender, store):
        assert "Not authorized; its ACL" in wait_until(lambda: sender.problem.message)
        time.sleep(0.5)
        assert (store.backlog("mqtt").waiting, broker.events) == (len(EVENTS), [])
        acl.write_text("topic readwrite site/#\n")
        broker.reload()
        wait_until(lambda: len(broker.events) >= len(EVENTS) and not store.backlog("mqtt").waiting)
        assert broker.events == EVENTS and not sender.problem.message


@needs("mosquitto")
@pytest.mark.parametrize("topic", ["/site/door", "site/door/"])
def test_s48_a_broker_that_requires_a_client_id_gets_the_topic_as_written(tmp_path, topic):
    strict = "allow_zero_length_clientid false", "max_inflight_messages 2"
    with Broker(tmp_path, *strict, topic=topic) as broker, sending(tmp_path, "mqtt", broker.url):
        wait_until(lambda: broker.events == EVENTS)


@needs("mosquitto")
@pytest.mark.parametrize("limit", ["max_packet_size 200", "message_size_limit 200"])
def test_an_event_that_is_too_large_for_the_broker_holds_up_no_other(tmp_path, limit):
    events = [*EVENTS[:3], {"id": 300 * "x"}, *EVENTS[3:]]
    with Broker(tmp_path, limit) as broker, sending(tmp_path, "mqtt", broker.url, events) as (_sender, store):
        wait_until(lambda: not store.backlog("mqtt").waiting and all(event in broker.events for event in EVENTS))
        assert [json.loads(refusal.json) for refusal in store.refusals("mqtt")] == [events[3]]


@contextmanager
def older_broker(broker, reply, refusals):
    """The broker behind a relay that answers so many connections of MQTT 5 with `reply`, and hangs up."""
    versions = []

    def relay(source, sink):
        with suppress(OSError):
            while data := source.recv(4096):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            greeting = self.request.recv(4096)
            versions.append(greeting.partition(b"MQTT")[2][0])
            if versions[-1] == 5 and versions.count(5) <= refusals:
                return self.request.sendall(reply)
            with socket.create_connection(("127.0.0.1", broker.port)) as upstream:
                upstream.sendall(greeting)
                threading.Thread(target=relay, args=(upstream, self.request), daemon=True).start()
                return relay(self.request, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"mqtt://127.0.0.1:{server.server_address[1]}/site/events", versions
        finally:
            server.shutdown()


@needs("mosquitto")
@pytest.mark.parametrize(("reply", "refusals", "used"), [(b"\x20\x02\x00\x01", 99, 4), (b"", 99, 4), (b"", 1, 5)])
def test_only_a_broker_that_lacks_mqtt_5_gets_the_older_protocol(tmp_path, caplog, reply, refusals, used):
    with (
        Broker(tmp_path) as broker,
        older_broker(broker, reply, refusals) as (url, versions),
        sending(tmp_path, "mqtt", url),
    ):
        wait_until(lambda: broker.events == EVENTS)
    assert versions[-1] == used and ("lacks MQTT 5" in caplog.text) == (used == 4)


@needs("mosquitto")
def test_s61_a_broker_that_goes_away_is_missed_with_nothing_to_send(tmp_path):
    with Broker(tmp_path) as broker, sending(tmp_path, "mqtt", broker.url) as (sender, store):
        wait_until(lambda: not store.backlog("mqtt").waiting)
        broker.stop()
        assert "cannot connect to mqtt://127.0.0.1" in wait_until(lambda: sender.problem.message)
        broker.start()
        wait_until(lambda: not sender.problem.message)


@pytest.mark.parametrize("status", [400, 413, 422, 500])
def test_s49_an_event_that_is_refused_for_good_is_kept_and_the_rest_go_on(tmp_path, status):
    bad = EVENTS[2:4]
    with webhook(answer=lambda event: (status if event in bad else 204, {})) as (address, taken):
        with sending(tmp_path, "webhook", f"http://{address}/") as (sender, store):
            wait_until(lambda: not (store.backlog("webhook").waiting or sender.problem.message))
        assert sorted(taken, key=EVENTS.index) == EVENTS[:2] + EVENTS[4:]
        with sending(tmp_path, "webhook", f"http://{address}/", []) as (_sender, store):
            refusals = store.refusals("webhook")
            assert [json.loads(refusal.json) for refusal in refusals] == bad[::-1]
            assert store.backlog("webhook").set_aside == 2 and f"status {status}" in refusals[0].reason
            bad.clear()
            store.send_again("webhook")
            wait_until(lambda: not any(store.backlog("webhook")))
        assert taken[-2:] == EVENTS[2:4]


@pytest.mark.parametrize(("status", "location"), [(302, "https://other.example/echo?key=1"), (303, "/hook")])
@pytest.mark.parametrize("means_done", [False, True])
def test_s49_an_event_is_posted_once_before_a_redirection_and_kept_unless_that_means_done(
    tmp_path, status, location, means_done
):
    posted = []
    with (
        webhook(answer=lambda event: posted.append(event) or (status, {"Location": location})) as (address, _taken),
        sending(tmp_path, "webhook", f"http://{address}/hook", redirects_when_done=means_done) as (_sender, store),
    ):
        wait_until(lambda: not store.backlog("webhook").waiting)
        assert store.backlog("webhook").set_aside == (0 if means_done else len(EVENTS))
    assert posted == EVENTS


@pytest.mark.parametrize(
    ("status", "location"),
    [(302, "https://127.0.0.1/hook"), (302, "/hook/"), (302, "/login?next=hook"), (308, "/new")]
    + [(status, "") for status in (401, 403, 404, 429, 500, 503)],
)
def test_events_wait_for_a_webhook_that_takes_none(tmp_path, status, location):
    posted = []
    with (
        webhook(answer=lambda event: posted.append(event) or (status, {"Location": location})) as (address, _taken),
        sending(tmp_path, "webhook", f"http://me:hunter2@{address}/hook?key=hunter2") as (sender, store),
    ):
        wait_until(lambda: len(posted) > 10)
        assert store.backlog("webhook") == (len(EVENTS), 0, 0, 0, None)
        assert f"status {status}" in sender.problem.message and "hunter2" not in sender.problem.message


@pytest.mark.parametrize("header", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_s49_retry_after_is_honoured(tmp_path, header):
    times = []

    def answer(_event):
        times.append(time.monotonic())
        return (429, {"Retry-After": header()}) if len(times) == 1 else (204, {})

    with webhook(answer=answer) as (address, taken), sending(tmp_path, "webhook", f"http://{address}/"):
        wait_until(lambda: taken == EVENTS)
    assert times[1] - times[0] >= 0.99


def test_s54_an_event_that_is_damaged_in_the_state_is_set_aside(tmp_path, caplog):
    file = tmp_path / "events.csv"
    with sending(tmp_path, "events", str(file), [*EVENTS[:2], "damaged", *EVENTS[2:]]) as (_sender, store):
        wait_until(lambda: not store.backlog("events").waiting)
        assert store.backlog("events").set_aside == 1 and "it is damaged in the state" in caplog.text
    assert file.read_text().count("e-") == len(EVENTS)
