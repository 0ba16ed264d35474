"""Who may call: bearer tokens."""

import hmac
from collections.abc import Awaitable, Callable

import grpc

from motserve.api.monitor import Monitor

HEALTH_METHODS = "/grpc.health.v1.Health/"


class TokenCheck(grpc.aio.ServerInterceptor):
    """Refuses a call with no valid token before any of its messages is read. Health checks may be let off."""

    def __init__(self, tokens: list[str], monitor: Monitor, private_health: bool) -> None:
        self._private_health = private_health
        self._tokens = [token.encode() for token in tokens]
        self._monitor = monitor

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[grpc.RpcMethodHandler]],
        details: grpc.HandlerCallDetails,
    ) -> grpc.RpcMethodHandler:
        scheme, _, offered = dict(details.invocation_metadata).get("authorization", "").partition(" ")
        is_known = any(hmac.compare_digest(offered.encode(errors="replace"), token) for token in self._tokens)
        is_public = not self._private_health and details.method.startswith(HEALTH_METHODS)
        if (scheme.lower() == "bearer" and is_known) or is_public:
            return await continuation(details)
        self._monitor.count_stream_end("unauthenticated")
        return grpc.stream_stream_rpc_method_handler(_refuse)


async def _refuse(_requests: object, context: grpc.aio.ServicerContext) -> None:
    context.set_code(grpc.StatusCode.UNAUTHENTICATED)
    context.set_details("a valid token is needed, in the header 'authorization: Bearer TOKEN'")
