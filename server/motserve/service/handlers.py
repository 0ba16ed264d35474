"""The two calls of TrackerService, and the set of open streams."""

import asyncio
import logging
from importlib.metadata import version

import grpc
from google.protobuf.message import DecodeError

from motserve.service.errors import StreamError
from motserve.service.metrics import Metrics
from motserve.service.resources import Resources
from motserve.service.stream import Stream
from motserve_client.connection import SERVICE
from motserve_client.options import MAX_NAME_CHARACTERS
from motserve_client.v1 import tracker_pb2 as pb

log = logging.getLogger(__name__)

OPEN_TIMEOUT_SECONDS = 10.0
END_REASONS = {
    grpc.StatusCode.INVALID_ARGUMENT: "invalid",
    grpc.StatusCode.DEADLINE_EXCEEDED: "idle",
    grpc.StatusCode.RESOURCE_EXHAUSTED: "full",
    grpc.StatusCode.UNAVAILABLE: "not_ready",
}


class TrackerService:
    """Refuses every call while `resources` is None: before the model is loaded, and once draining begins."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self.resources: Resources | None = None
        self.streams: set[Stream] = set()
        metrics.streams.set_function(lambda: len(self.streams))

    def add_to(self, server: grpc.aio.Server) -> None:
        """Track takes and gives bytes: a message that won't parse is then one frame's error, not the call's."""
        methods = {
            "Track": grpc.stream_stream_rpc_method_handler(self._track),
            "GetServerInfo": grpc.unary_unary_rpc_method_handler(self._get_server_info),
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, methods)])

    def describe(self, resources: Resources) -> pb.GetServerInfoResponse:
        """What this replica runs."""
        detector = resources.detector
        return pb.GetServerInfoResponse(
            version=version("motserve"),
            model=resources.model,
            runtime=detector.runtime_name if detector else "none",
            runtime_reason=detector.runtime_reason if detector else "no model was asked for",
            limits=resources.limits,
            open_streams=len(self.streams),
        )

    async def _get_server_info(self, _request: bytes, context: grpc.aio.ServicerContext) -> bytes:
        try:
            return self.describe(self._ready_resources()).SerializeToString()
        except StreamError as error:
            return await context.abort(error.status, str(error))

    async def _track(self, _requests: object, context: grpc.aio.ServicerContext) -> None:
        facts: dict[str, object] = {"peer": context.peer()}
        reason = "finished"
        try:
            if await self._serve(context, facts):
                reason = "moved"
                # For a client that knows nothing of `move`, and would take OK to mean that all was answered.
                context.set_code(grpc.StatusCode.UNAVAILABLE)
                context.set_details("the stream was asked to move: open it again with its checkpoint")
        except StreamError as error:
            reason, facts["cause"] = END_REASONS[error.status], str(error)
            context.set_code(error.status)
            context.set_details(str(error))
        except grpc.aio.InternalError:
            facts["cause"] = "the client went away during a write"
        finally:
            self._metrics.stream_ends[reason].inc()
            log.info("stream ended", extra=facts | {"reason": reason})

    async def _serve(self, context: grpc.aio.ServicerContext, facts: dict[str, object]) -> bool:
        """Serve one call, noting what the log should say of it. Returns whether the stream was moved."""
        resources = self._ready_resources()
        if len(self.streams) >= (limit := resources.settings.max_streams):
            message = f"the server is full at its max_streams of {limit}: try again, or try another replica"
            raise StreamError(message, grpc.StatusCode.RESOURCE_EXHAUSTED)
        stream = Stream(context, resources)
        self.streams.add(stream)
        try:
            await self._open(stream, await _read_open(context, resources.settings.max_idle_seconds), facts)
            await stream.run()
        finally:
            self.streams.remove(stream)
            facts["frames"] = stream.frame_count
        return stream.move_reason is not None

    async def _open(self, stream: Stream, request: pb.Open, facts: dict[str, object]) -> None:
        facts["stream"] = request.name
        facts["epoch"] = (await stream.open(request)).epoch
        resumed = bool(request.checkpoint)
        self._metrics.resumes.inc(resumed)
        log.info("stream opened", extra=facts | {"resumed": resumed})

    def _ready_resources(self) -> Resources:
        if self.resources is None:
            raise StreamError("the server is starting or shutting down: try again", grpc.StatusCode.UNAVAILABLE)
        return self.resources


async def _read_open(context: grpc.aio.ServicerContext, max_idle_seconds: float) -> pb.Open:
    seconds = min(OPEN_TIMEOUT_SECONDS, max_idle_seconds)
    try:
        async with asyncio.timeout(seconds):
            data = await context.read()
        request = pb.TrackRequest.FromString(b"" if data is grpc.aio.EOF else data)
    except TimeoutError:
        raise StreamError(f"no `open` came within {seconds:g} s", grpc.StatusCode.DEADLINE_EXCEEDED) from None
    except DecodeError:
        raise StreamError("the first message is not a TrackRequest") from None
    if not request.HasField("open"):
        raise StreamError("the first message must be `open`")
    if len(request.open.name) > MAX_NAME_CHARACTERS:
        raise StreamError(f"a stream's name may have at most {MAX_NAME_CHARACTERS} characters")
    if request.open.mode not in pb.Mode.values():
        raise StreamError(f"mode {request.open.mode} is unknown")
    return request.open
