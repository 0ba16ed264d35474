"""A real watcher, broker and webhook on loopback, and footage whose events are known."""

import http.server
import json
import re
import signal
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from contextlib import ExitStack, closing, contextmanager

import numpy as np
from paho.mqtt.client import Client as MqttClient
from paho.mqtt.enums import CallbackAPIVersion
from prometheus_client.parser import text_string_to_metric_families

from motserve_client.watcher.cameras.camera import Playback, open_camera
from motserve_client.watcher.config.site_file import read_site
from motserve_client.watcher.page import serve_page
from motserve_client.watcher.servers import open_server
from motserve_client.watcher.site import Site
from motserve_client.watcher.state.store import Store
from tests.support.footage import write_video
from tests.support.servers import MOTSERVE, PATIENCE_SECONDS, ROOT, free_port, wait_until

#: A state and its file of events, as release c59dbe2 left them after a SIGTERM, with its webhook away throughout.
#: All cameras had `SHAPES`: "short" and "long" were `write_walks` of 1 and 12 laps, and "door" was live.
RELEASE_STATE = ROOT / "tests/client/watcher/fixtures/release-c59dbe2"
LAP_FRAMES = 50
SHAPES = """
[[cameras.lines]]
name = "middle"
points = [[0.5, 1], [0.5, 0]]
directions = ["right", "left"]

[[cameras.zones]]
name = "east"
points = [[0.65, 0], [1, 0], [1, 1], [0.65, 1]]
"""
#: What `pacing` does at `SHAPES` in each lap.
LAP = [("cross", "right"), ("enter", None), ("leave", None), ("cross", "left")]


def pacing(index):
    """A tall white box that goes from the left of the frame to its right and back in each lap."""
    image = np.zeros((240, 320, 3), np.uint8)
    image[60:180, _middle(index) - 30 : _middle(index) + 30] = 255
    return image


def _middle(index):
    return round(160 - 90 * np.cos(2 * np.pi * index / LAP_FRAMES))


def write_laps(path, laps, fps=25):
    lap = [pacing(index) for index in range(LAP_FRAMES)]
    return write_video(path, lap * laps, [index * 1000 // fps for index in range(LAP_FRAMES * laps)])


def write_walks(folder, laps, fps=25):
    """`pacing` as a sequence with no images. It needs `walks_table`."""
    folder.mkdir(exist_ok=True)
    frames = range(laps * LAP_FRAMES)
    info = f"[Sequence]\nframeRate={fps}\nseqLength={len(frames)}\nimWidth=320\nimHeight=240\n"
    (folder / "seqinfo.ini").write_text(info)
    (folder / "det.txt").write_text("".join(f"{n + 1},-1,{_middle(n) - 30},60,60,120,0.9\n" for n in frames))
    return folder


def walks_table(name, folder, shapes=SHAPES):
    return camera_table(name, folder, f"detections = {json.dumps(f'{folder}/det.txt')}\n{shapes}")


def camera_table(name, source, shapes=SHAPES):
    return f"\n[[cameras]]\nname = {json.dumps(name)}\nsource = {json.dumps(str(source))}\n{shapes}"


def write_site(folder, server, *cameras, output='events = "events.jsonl"', top=""):
    folder.mkdir(exist_ok=True)
    path = folder / "site.toml"
    address = f'server = "{server.address}"' if server else ""
    path.write_text(f"{address}\n{top}\n[output]\n{output}\n{''.join(cameras)}", encoding="utf-8")
    return path


def read_events(path):
    """The whole lines of a file that may still be growing."""
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def doings(events):
    """In the order in which they happened, which is not always that in which they became certain."""
    return [(event["kind"], event.get("direction")) for event in sorted(events, key=lambda event: event["time"])]


class Watcher:
    """`motserve watch` with its page on a free port."""

    def __init__(self, site, *flags, command=None, token=None, tls=None, **options):
        self._log, self._token = site.with_name("log"), token
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )
        with self._log.open("w") as log:
            command = command or [*MOTSERVE, "watch", site]
            self.process = subprocess.Popen([*command, "--port", "0", *flags], stderr=log, **options)
        try:
            wait_until(lambda: re.search(r"the page is at \S+\n", self.log) or self.process.poll() is not None)
        except BaseException:
            self.process.kill()  # No `with` block has it yet.
            raise
        assert "the page is at" in self.log, self.log
        self.printed_url = re.search(r"the page is at (\S+)", self.log)[1].replace("0.0.0.0", "127.0.0.1")
        self.url, _, printed_token = self.printed_url.partition("?token=")
        self._token = token or printed_token

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.stop(signal.SIGKILL)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_SECONDS)

    @property
    def log(self):
        return self._log.read_text()

    def http(self, path, body=None, **headers):
        """The status and the text of the answer. With a body, it is a POST of JSON."""
        usual = {"Content_Type": "application/json"} | (
            {"Authorization": f"Bearer {self._token}"} if self._token else {}
        )
        headers = {name.replace("_", "-"): value for name, value in (usual | headers).items()}
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers)
        try:
            with self._opener.open(request, timeout=PATIENCE_SECONDS) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def site(self):
        return json.loads(self.http("api/site")[1])

    def metric(self, name, **labels):
        """The sum of the series with this name and these labels, or None if there is none."""
        samples = (one for family in text_string_to_metric_families(self.http("metrics")[1]) for one in family.samples)
        values = [one.value for one in samples if one.name == name and labels.items() <= one.labels.items()]
        return sum(values) if values else None


class Broker(ExitStack):
    """A mosquitto that keeps its subscriber's messages, also while it is restarted."""

    def __init__(self, folder, *more_settings, topic="site/events"):
        super().__init__()
        self.port, self.events, self._settings = free_port(), [], folder / "mosquitto.conf"
        self.url = f"mqtt://127.0.0.1:{self.port}/{topic}"
        lines = f"listener {self.port} 127.0.0.1", "allow_anonymous true", "user root", "log_dest none", *more_settings
        self._settings.write_text("\n".join([*lines, "persistence true", f"persistence_location {folder}/", ""]))
        self.start()
        self.callback(self.stop)
        subscribed = threading.Event()
        subscriber = MqttClient(CallbackAPIVersion.VERSION2, "subscriber", clean_session=False)
        subscriber.on_message = lambda _client, _data, message: self.events.append(json.loads(message.payload))
        subscriber.on_subscribe = lambda *_: subscribed.set()
        subscriber.reconnect_delay_set(1, 1)
        subscriber.connect("127.0.0.1", self.port)
        subscriber.subscribe(topic, qos=1)
        subscriber.loop_start()
        self.callback(subscriber.loop_stop)
        assert subscribed.wait(PATIENCE_SECONDS)

    def start(self):
        self._process = subprocess.Popen(["mosquitto", "-c", self._settings])
        wait_until(self._is_listening)

    def reload(self):
        self._process.send_signal(signal.SIGHUP)

    def stop(self):
        self._process.terminate()
        self._process.wait(PATIENCE_SECONDS)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def webhook(statuses=(), answer=None):
    """Gives its address and the events that it has taken. It answers its first requests with `statuses`.

    Or else `answer` is given each event, and returns the status and the headers.
    """
    taken, statuses = [], iter(statuses)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, headers = answer(event) if answer else (next(statuses, 204), {"Location": "/"})
            if status == 204:
                taken.append(event)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", taken
        server.shutdown()


@contextmanager
def watching(path, opener=open_camera, port=0, **playback):
    """A site that runs in this process, with its main thread's work on another. Gives it, and a way to get a page."""
    settings, stopped = read_site(path), threading.Event()
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(settings.state, settings.max_state_megabytes * 2**20)))
        server = stack.enter_context(closing(open_server(settings, None)))
        site = stack.enter_context(closing(Site(path, settings, store, server, Playback(opener, **playback))))
        site.url = stack.enter_context(serve_page(site, settings.page, port))
        site.start()

        def tend():
            while not stopped.wait(0.05):
                site.tend()

        def get(page):
            request = urllib.request.Request(site.url.partition("?")[0] + page)
            request.add_header("Authorization", f"Bearer {store.page_token}")
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
                return answer.read().decode()

        thread = threading.Thread(target=tend)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stopped.set)
        yield site, get
