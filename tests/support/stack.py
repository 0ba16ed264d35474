"""docker-compose.yml's services as processes on loopback: replicas, the proxy and Prometheus."""

import json
import os
import re
import shutil
import socket
import socketserver
import struct
import subprocess
import threading
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager

import yaml

from motserve_client import Client
from tests.support.programs import run, running
from tests.support.servers import PATIENCE_SECONDS, ROOT, ServerProcess, free_port, wait_until
from tests.support.sites import SHAPES, Watcher

DEPLOY = ROOT / "deploy"
DNS_HEADER_BYTES = 12


def make_secrets(folder, *names):
    """Run deploy/make-secrets.sh in another folder, and return the folder of secrets."""
    run(shutil.copy(DEPLOY / "make-secrets.sh", folder), *names)
    return folder / "secrets"


@contextmanager
def name_server(name, addresses):
    """Plays Docker's DNS, in which one name has every replica's address. Gives its own address."""
    label = bytes([len(name)]) + name.encode() + b"\0"
    record = b"\xc0\x0c" + struct.pack(">HHIH", 1, 1, 600, 4)  # The name asked for, type A, and four bytes.

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            query, reply_to = self.request
            question = query[DNS_HEADER_BYTES : query.index(0, DNS_HEADER_BYTES) + 5]
            answers = [record + socket.inet_aton(one) for one in addresses if question == label + b"\0\1\0\1"]
            header = query[:2] + struct.pack(">HHHHH", 0x8180, 1, len(answers), 0, 0)
            reply_to.sendto(header + question + b"".join(answers), self.client_address)

    with socketserver.UDPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield "{}:{}".format(*server.server_address)
        server.shutdown()


class Stack(ExitStack):
    """Each replica has an address of its own, as in Compose. One more is for ever building its engine."""

    def start(self, folder, replica_count, model):
        """Start everything, and wait until the proxy knows which replicas are ready."""
        self.secrets = make_secrets(folder)
        self.token = (self.secrets / "token").read_text().strip()
        service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["cpu"]
        settings = {name.removeprefix("MOTSERVE_").lower(): value for name, value in service["environment"].items()}
        settings |= {"token_file": self.secrets / "token", "port": free_port(), "metrics_port": free_port()}
        # A loaded test machine would shed streams, and hide whether the proxy had cut them.
        settings |= {"model": model, "shed_queue_seconds": PATIENCE_SECONDS, "wait": False}
        hosts = [f"127.0.0.{2 + number}" for number in range(replica_count + 1)]
        self.replicas = [self.enter_context(ServerProcess(host=host, **settings)) for host in hosts[:-1]]
        stuck = settings | {"model": "blobs", "blob_gate": folder / "never"}
        self.starting = self.enter_context(ServerProcess(host=hosts[-1], **stuck))
        wait_until(lambda: self.starting.http("/readyz")[0] == 503)
        wait_until(lambda: all(replica.http("/readyz")[0] == 200 for replica in self.replicas))
        (alias,) = service["networks"]["inside"]["aliases"]
        self._start_proxy(folder, self.enter_context(name_server(alias, hosts)), settings)
        self._start_prometheus(folder, [f"{host}:{settings['metrics_port']}" for host in hosts])
        wait_until(lambda: "Layer7 wrong status, code: 503" in self.proxy_log.read_text(), 30)
        return self

    def client(self, **options):
        """A client of the proxy, with the token and the certificate."""
        access = {"token": self.token, "ca_certificate": self.secrets / "tls.crt"}
        patience = {"connect_timeout": PATIENCE_SECONDS, "reconnect_timeout": PATIENCE_SECONDS}
        return Client(self.address, **access | patience | options)

    def watcher(self, folder, source):
        """A watcher on Compose's example of a site, with this folder of images as its camera."""
        text = (DEPLOY / "site.example.toml").read_text().replace("/run/secrets", str(self.secrets))
        text = text.replace("proxy:50051", self.address).replace("0.0.0.0", "127.0.0.1")
        site = folder / "site.toml"
        site.write_text(re.sub(r'"rtsp:.*', f'"{source}"\nfps = 1', text) + SHAPES)
        return Watcher(site, "--realtime", "--port", str(self._watcher_port))

    def streams(self):
        """How many streams each replica has."""
        return [replica.metric("motserve_streams") for replica in self.replicas]

    def query(self, expression):
        """The values that Prometheus gives for an expression now."""
        address = f"http://{self._prometheus}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, timeout=30) as page:
            return [float(series["value"][1]) for series in json.load(page)["data"]["result"]]

    def _start_proxy(self, folder, dns, settings):
        self.address, self.proxy_log = f"127.0.0.1:{free_port()}", folder / "proxy.log"
        variables = {
            "PROXY_BIND": self.address,
            "PROXY_CERTIFICATE": str(self.secrets / "tls.crt"),
            "PROXY_DNS": dns,
            "REPLICA_PORT": str(settings["port"]),
            "REPLICA_METRICS_PORT": str(settings["metrics_port"]),
        }
        output = {"stdout": self.enter_context(self.proxy_log.open("w")), "stderr": subprocess.STDOUT}
        # -n lowers the connection limit to what any machine's limit on open files allows.
        command = ("haproxy", "-db", "-n", "256", "-f", DEPLOY / "haproxy.cfg")
        self.enter_context(running(*command, env=os.environ | variables, **output))

    def _start_prometheus(self, folder, targets):
        """It asks only the system's resolver, so the replicas are listed in place of their name."""
        configuration = yaml.safe_load((DEPLOY / "monitoring/prometheus.yml").read_text())
        configuration["rule_files"] = [str(DEPLOY / "monitoring" / name) for name in configuration["rule_files"]]
        self._watcher_port = free_port()
        replicas, watchers = configuration["scrape_configs"]
        for job, addresses in (replicas, targets), (watchers, [f"127.0.0.1:{self._watcher_port}"]):
            del job["dns_sd_configs"]
            job["static_configs"] = [{"targets": addresses}]
        watchers["authorization"]["credentials_file"] = str(self.secrets / "page-token")
        (folder / "prometheus.yml").write_text(yaml.safe_dump(configuration))
        self._prometheus = f"127.0.0.1:{free_port()}"
        flags = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={self._prometheus}")
        self.enter_context(running("prometheus", *flags, "--log.level=error", cwd=folder))
