"""The two methods of TrackerService, and the set of open calls."""

import logging
from collections.abc import Callable, Iterable

import grpc

from motserve.api import responses
from motserve.api.access import TokenError
from motserve.api.call import Call
from motserve.api.monitor import Monitor
from motserve.pipeline.budget import MIN_REFUSED_GROWTH_BYTES, BudgetError
from motserve.pipeline.resources import Resources
from motserve.session.errors import OpenError
from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.v1.contract import SERVICE, STARTING

log = logging.getLogger(__name__)

SHUTTING_DOWN = "the server is shutting down: try again"
# On a full server, a stream that has waited this long for its client gives way to one that needs its place.
DISPLACEABLE_SECONDS = 10.0
# Why a call ends, as the log and the metrics name it, and the status that its client gets.
ENDINGS = {
    "finished": grpc.StatusCode.OK,
    "moved": grpc.StatusCode.UNAVAILABLE,  # A client that knows nothing of `move` would take OK for "all answered".
    "idle": grpc.StatusCode.DEADLINE_EXCEEDED,
    "invalid": grpc.StatusCode.INVALID_ARGUMENT,
    "full": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "not_ready": grpc.StatusCode.UNAVAILABLE,
    "unauthenticated": grpc.StatusCode.UNAUTHENTICATED,
    "failed": grpc.StatusCode.INTERNAL,
}


class TrackerService:
    """Refuses every call while `resources` is None: before the model is loaded, and once draining begins."""

    def __init__(self, monitor: Monitor, on_device_lost: Callable[[Exception], None]) -> None:
        self._monitor = monitor
        self._on_device_lost = on_device_lost
        self.resources: Resources | None = None
        self.calls: set[Call] = set()
        self._unavailability = STARTING

    def note_start(self, stage: str) -> None:
        """Tell the calls that are refused what the server is doing before it is ready."""
        self._unavailability = f"{STARTING}: {stage}"

    def start_draining(self) -> None:
        """Refuse new calls from now on."""
        self.resources, self._unavailability = None, SHUTTING_DOWN

    def move_streams(self, abandon_frames: bool) -> None:
        """Tell every stream that the server is draining."""
        for call in self.calls:
            call.ask_to_move(pb.MOVE_REASON_DRAINING, abandon_frames)

    def add_to(self, server: grpc.aio.Server) -> None:
        """Track takes and gives bytes: a message that won't parse is then one frame's error, not the call's."""
        methods = {
            "Track": grpc.stream_stream_rpc_method_handler(self._track),
            "GetServerInfo": grpc.unary_unary_rpc_method_handler(self._get_server_info),
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, methods)])

    async def _get_server_info(self, _request: bytes, context: grpc.aio.ServicerContext) -> bytes:
        if self.resources is None:
            return await context.abort(grpc.StatusCode.UNAVAILABLE, self._unavailability)
        return responses.server_info(self.resources, len(self.calls)).SerializeToString()

    async def _track(self, _requests: object, context: grpc.aio.ServicerContext) -> None:
        facts: dict[str, object] = {"peer": context.peer()}
        reason, cause = "finished", ""
        try:
            reason, cause = await self._serve(context, facts)
        except OpenError as error:
            reason, cause = "invalid", str(error)
        except BudgetError as error:
            reason, cause = "full", str(error)
            if error.can_ever_fit:  # Its client tries again.
                self._displace(call for call in self.calls if call.account.lasting_bytes > MIN_REFUSED_GROWTH_BYTES)
        except TokenError as error:
            reason, cause = "unauthenticated", str(error)
        except TimeoutError as error:
            reason, cause = "idle", str(error)
        except grpc.aio.InternalError:
            cause = "the client went away during a write"
        except Exception:
            log.exception("stream failed", extra=facts)
            reason, cause = "failed", "the server failed on this stream; see its log"
        finally:
            self._monitor.count_stream_end(reason)
            log.info("stream ended", extra=facts | {"reason": reason} | ({"cause": cause} if cause else {}))
        context.set_code(ENDINGS[reason])
        context.set_details(cause)

    async def _serve(self, context: grpc.aio.ServicerContext, facts: dict[str, object]) -> tuple[str, str]:
        """Serve one call, noting what the log should say of it. Returns a key of `ENDINGS`, and the cause."""
        if (resources := self.resources) is None:
            return "not_ready", self._unavailability
        limit = resources.limits.max_streams
        if len(self.calls) >= limit and not self._displace(self.calls):
            return "full", f"the server is full at its max_streams of {limit}: try again, or try another replica"
        if resources.budget.is_full:
            raise BudgetError(resources.budget.total)
        call = Call(context, resources, self._monitor, self._on_device_lost)
        self.calls.add(call)
        try:
            async with call.serving():
                await self._open(call, await call.read_open(), facts)
                await call.run()
        finally:
            self.calls.discard(call)
            facts["frames"] = call.frame_count
        if call.move_reason:
            return "moved", "the stream was asked to move: open it again with its checkpoint"
        return "finished", ""

    async def _open(self, call: Call, request: pb.Open, facts: dict[str, object]) -> None:
        facts["stream"] = request.name
        await call.open(request)
        facts["epoch"] = call.epoch
        if resumed := bool(request.checkpoint):
            self._monitor.count_resume()
        log.info("stream opened", extra=facts | {"resumed": resumed})

    def _displace(self, calls: Iterable[Call]) -> bool:
        """End the one that has been idle longest, if that is long and it loses nothing. Returns whether it did."""
        harmless = (call for call in calls if call.is_resumable or not call.frame_count)
        idlest = max(harmless, key=lambda call: call.idle_seconds, default=None)
        if idlest is None or idlest.idle_seconds <= DISPLACEABLE_SECONDS:
            return False
        self.calls.remove(idlest)
        idlest.end(TimeoutError(f"the server is full, and the stream was idle for over {DISPLACEABLE_SECONDS:g} s"))
        return True
