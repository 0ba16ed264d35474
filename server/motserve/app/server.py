"""The server's life: listen, load the model, serve, drain."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from dataclasses import fields

import cv2
import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from motserve.api.access import TokenCheck
from motserve.api.responses import server_info
from motserve.api.service import TrackerService
from motserve.api.shedding import shed_load
from motserve.app.errors import ServerError
from motserve.app.logs import configure_logging
from motserve.app.memory import default_budget
from motserve.app.metrics import Metrics
from motserve.app.networks import load_detector, load_matcher
from motserve.app.probes import ProbeServer, address_family
from motserve.app.settings import MEBIBYTE, NO_MODEL, Settings
from motserve.app.tls import tls_credentials
from motserve.app.tokens import AcceptedTokens
from motserve.pipeline.resources import Limits, Resources
from motserve.session.warm_up import warm_up
from motserve_client.v1.contract import SERVICE
from motserve_engines import EngineError
from motserve_engines.cores import usable_cores

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

log = logging.getLogger(__name__)

DRAIN_POLL_SECONDS = 0.01
LAST_WRITES_SECONDS = 0.5
MIN_THREADS = 2  # Even on one core, a small frame should not have to wait for a huge one.
MAX_DEFAULT_THREADS = 32


class Server:
    """One replica."""

    def __init__(self, settings: Settings, export_model: Callable[[], str] | None = None) -> None:
        """`export_model` gives the model in place of the settings'. It is slow, so it runs with the ports open."""
        self._settings = settings
        self._export_model = export_model
        self._metrics = Metrics()
        self._metrics.max_streams.set(settings.max_streams)
        self._service = TrackerService(self._metrics, self._fail)
        self._metrics.streams.set_function(lambda: len(self._service.calls))
        self._stopping = asyncio.Event()
        self._is_loading = True
        self._fatal_error: Exception | None = None

    def run(self, on_ready: Callable[[int], None] | None = None) -> None:
        """Serve until SIGTERM or Ctrl-C, and then drain. `on_ready` gets the gRPC port. Raises ServerError."""
        configure_logging(self._settings.log_level)
        cv2.setNumThreads(1)  # Frames already run side by side.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # A bad image is told to its client.
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(self._run(on_ready))
        if self._fatal_error:
            raise ServerError(f"the detector failed: {self._fatal_error}")

    async def _run(self, on_ready: Callable[[int], None] | None) -> None:
        self._loop = asyncio.get_running_loop()
        async with contextlib.AsyncExitStack() as stack:
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: self._loop.call_soon_threadsafe(self._stop))
                stack.callback(signal.signal, number, signal.SIG_IGN)  # By then the process is ending anyway.
            # Ports come first: a busy one is found at once, and probes are answered while an engine is built.
            ports = await self._listen(stack)
            resources = await asyncio.to_thread(self._load)
            stack.callback(resources.close)
            self._is_loading = False
            gc.freeze()  # Or every full collection would walk the libraries' objects, and show in the latency.
            await self._set_ready(resources)
            log.info("ready", extra=ports | self._publish_info(resources))
            if on_ready:
                on_ready(ports["port"])
            if threshold := self._settings.shed_queue_seconds:
                stack.callback(asyncio.create_task(shed_load(self._service.calls, threshold)).cancel)
            await self._stopping.wait()
            await self._drain()

    async def _listen(self, stack: contextlib.AsyncExitStack) -> dict[str, int]:
        settings, host = self._settings, self._settings.host.strip("[]")
        checks = []
        if settings.token is not None or settings.token_file:
            checks.append(TokenCheck(AcceptedTokens(settings).read, self._metrics, settings.private_health))
            stack.callback(asyncio.create_task(checks[0].end_revoked(self._service.calls)).cancel)
        self._grpc = grpc.aio.server(interceptors=checks, options=_grpc_options(settings))
        self._service.add_to(self._grpc)
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._grpc)
        reflection.enable_server_reflection((SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME), self._grpc)
        port = _bind(self._grpc, host, settings)
        try:
            self._probes = ProbeServer(host, settings.metrics_port, self._metrics.registry)
        except OSError as error:
            raise ServerError(f"cannot serve metrics on {host}:{settings.metrics_port}: {error.strerror}") from None
        stack.callback(self._probes.close)
        await self._set_ready(None)
        await self._grpc.start()
        stack.push_async_callback(self._grpc.stop, None)
        return {"port": port, "metrics_port": self._probes.server_address[1]}

    def _load(self) -> Resources:
        settings = self._settings
        if self._export_model:
            self._service.note_start("it is exporting its model, which can take minutes the first time")
            settings = settings.model_copy(update={"model": self._export_model()})
        self._service.note_start("it is loading its networks, and a first start builds them, which can take minutes")
        try:
            detector = None if settings.model == NO_MODEL else load_detector(settings, settings.runtime)
            matcher = None if settings.matcher == NO_MODEL else load_matcher(settings, settings.runtime)
        except EngineError as error:
            raise ServerError(str(error)) from None
        self._service.note_start("it is loading the tracker, and a first start compiles it for about a minute")
        warm_up()
        limits = Limits(**{field.name: getattr(settings, field.name) for field in fields(Limits)})
        threads = settings.threads or min(max(usable_cores(), MIN_THREADS), MAX_DEFAULT_THREADS)
        memory_bytes = settings.memory_budget_bytes or default_budget()
        resources = Resources(detector, matcher, limits, memory_bytes, threads, self._metrics.count_batch)
        self._metrics.queue_depth.set_function(lambda: resources.batcher.queue_depth)
        self._metrics.memory_budget.set(memory_bytes)
        self._metrics.memory_held.set_function(lambda: resources.budget.held)
        self._metrics.detector_workers.set(detector.workers if detector else 0)
        return resources

    def _publish_info(self, resources: Resources) -> dict[str, str]:
        info = server_info(resources, 0)
        labels = {"version": info.version, "model": info.model.name or NO_MODEL, "runtime": info.runtime}
        labels["requested_runtime"] = self._settings.runtime
        labels["precision"] = resources.detector.precision if resources.detector else NO_MODEL
        labels["matcher_runtime"] = resources.matcher.runtime_name if resources.matcher else NO_MODEL
        self._metrics.info.info(labels)
        return labels | {"runtime_reason": info.runtime_reason, "host": self._settings.host}

    async def _set_ready(self, resources: Resources | None) -> None:
        self._service.resources = resources
        self._probes.ready = resources is not None
        self._metrics.ready.set(self._probes.ready)
        response = health_pb2.HealthCheckResponse
        for name in (health.OVERALL_HEALTH, SERVICE):
            await self._health.set(name, response.SERVING if resources else response.NOT_SERVING)

    def _stop(self) -> None:
        if self._is_loading:  # An engine's build can take minutes and can't be interrupted. Nothing is held yet.
            os._exit(0)
        self._stopping.set()

    def _fail(self, error: Exception) -> None:
        """A device does not recover, so fail liveness, send the streams elsewhere and exit."""
        if self._fatal_error:
            return
        log.critical("the detector failed", exc_info=error)
        self._probes.live = False
        self._fatal_error = error
        self._stopping.set()

    async def _drain(self) -> None:
        streams = self._service.calls
        log.info("draining", extra={"streams": len(streams)})
        self._service.start_draining()
        await self._set_ready(None)
        deadline = self._loop.time() + self._settings.drain_seconds
        while streams and self._loop.time() < deadline:
            self._service.move_streams(abandon_frames=self._fatal_error is not None)
            await asyncio.sleep(DRAIN_POLL_SECONDS)
        await self._grpc.stop(LAST_WRITES_SECONDS)


def _bind(server: grpc.aio.Server, host: str, settings: Settings) -> int:
    address = f"[{host}]:{settings.port}" if ":" in host else f"{host}:{settings.port}"
    try:
        # gRPC does not say why it could not bind, so ask the system first.
        socket.create_server((host, settings.port), family=address_family(host)).close()
        if settings.tls_certificate and settings.tls_key:
            return server.add_secure_port(address, tls_credentials(settings.tls_certificate, settings.tls_key))
        return server.add_insecure_port(address)
    except OSError as error:
        raise ServerError(f"cannot listen on {address}: {str(error.strerror).partition(' (while')[0]}") from None
    except RuntimeError:
        raise ServerError(f"cannot listen on {address}") from None


def _grpc_options(settings: Settings) -> list[tuple[str, int]]:
    return [
        ("grpc.so_reuseport", 0),  # Or a second server would share the port in silence.
        # `open` may hold both a checkpoint and a frame.
        ("grpc.max_receive_message_length", settings.max_frame_bytes + settings.max_checkpoint_bytes + MEBIBYTE),
        # Left to itself, gRPC widens its window and buffers hundreds of frames before the client feels any push.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", MEBIBYTE),
        # Let idle clients ping, and ping them, to free the slot of one that vanished.
        ("grpc.http2.min_ping_interval_without_data_ms", 500),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.keepalive_time_ms", 30_000),
        ("grpc.http2.max_pings_without_data", 0),
    ]
