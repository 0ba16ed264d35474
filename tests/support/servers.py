"""Real server processes on loopback, for tests and benchmarks."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from motserve_client import Client

ROOT = Path(__file__).resolve().parents[2]
MOTSERVE = [sys.executable, "-m", "motserve.cli"]
BLOBS = "blobs"  # As a model's name: the detector of blob_server.py.
PATIENCE_SECONDS = 120  # Only a hang takes this long, even on a loaded machine that must compile first.


def wait_until(condition, seconds=PATIENCE_SECONDS):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return value


def wait_until_steady(read):
    def is_steady():
        before = read()
        time.sleep(0.5)
        return read() == before

    wait_until(is_steady)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_motserve(*arguments, **options):
    """Run the command to its end."""
    command = [*MOTSERVE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options)


class ServerProcess:
    """`motserve serve` on free ports, which it keeps when it is started again. Keywords are its settings."""

    def __init__(self, model="none", wait=True, command=MOTSERVE, **settings):
        self._command = [sys.executable, "-m", "tests.support.blob_server"] if model == BLOBS else command
        matcher = "none" if model in ("none", BLOBS) else "fine-match"  # Those that need no network start sooner.
        self.settings = {"model": model, "matcher": matcher, "port": 0, "metrics_port": 0} | settings
        self.host = settings.get("host", "127.0.0.1")
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        self.start(wait)

    def start(self, wait=True):
        """Start the process, and wait until it is ready."""
        variables = {f"MOTSERVE_{name.upper()}": str(value) for name, value in self.settings.items()}
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*self._command, "serve"], env=os.environ | variables, stderr=log, cwd=ROOT)
        if wait:
            try:
                ready = wait_until(lambda: self.events("ready") or self.process.poll() is not None)
            except BaseException:
                self.process.kill()  # No `with` block has it yet.
                raise
            assert self.process.poll() is None, self.log
            self.settings |= {name: ready[0][name] for name in ("port", "metrics_port")}

    def stop(self, how=signal.SIGKILL):
        """Signal the process, and return its exit status."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_SECONDS)

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.stop()
        self._folder.cleanup()

    @property
    def address(self):
        return f"{self.host}:{self.settings['port']}"

    def client(self, kind=Client, **options):
        """A client that is patient enough for a loaded machine."""
        patience = {"connect_timeout": PATIENCE_SECONDS, "reconnect_timeout": PATIENCE_SECONDS}
        return kind(self.address, **patience | options)

    @property
    def log(self):
        return self._log.read_text()

    def events(self, message):
        """The log's entries with this message."""
        entries = (json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{"))
        return [entry for entry in entries if entry["message"] == message]

    def http(self, path):
        """The status and text of a page on the metrics port; no status if nothing listens."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{self.host}:{self.settings['metrics_port']}{path}", timeout=30) as page:
                return page.status, page.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""
        except OSError:
            return None, ""

    def samples(self):
        """Every series of /metrics."""
        families = text_string_to_metric_families(self.http("/metrics")[1])
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the series that have this name and these labels."""
        values = [one.value for one in self.samples() if one.name == name and labels.items() <= one.labels.items()]
        assert values, f"there is no {name} {labels}"
        return sum(values)

    def megabytes(self, field="VmRSS"):
        """Resident memory, or another line of /proc's status such as the peak, VmHWM."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    def cap_memory(self, spare_megabytes):
        """Let the process map only this much more than it has."""
        limit = int((self.megabytes("VmData") + spare_megabytes) * 2**20)
        resource.prlimit(self.process.pid, resource.RLIMIT_DATA, (limit, limit))
