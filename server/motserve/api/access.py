"""Who may call: bearer tokens."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable, Collection, Iterable

import grpc

from motserve.api.call import Call
from motserve.api.monitor import Monitor

HEALTH_METHODS = "/grpc.health.v1.Health/"
REFUSAL = "a valid token is needed, in the header 'authorization: Bearer TOKEN'"
RECHECK_SECONDS = 1.0
# A file of tokens may be empty for a moment while it is written, and a client takes a refusal as final.
SECOND_LOOK_SECONDS = 0.25


class TokenError(Exception):
    """The token of an open call is no longer accepted."""


class TokenCheck(grpc.aio.ServerInterceptor):
    """Refuses a call with no valid token before any of its messages is read. Health checks may be let off."""

    def __init__(self, read_tokens: Callable[[], list[str]], monitor: Monitor, private_health: bool) -> None:
        """`read_tokens` gives the tokens that are accepted now."""
        self._private_health = private_health
        self._read_tokens = read_tokens
        self._monitor = monitor

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[grpc.RpcMethodHandler]],
        details: grpc.HandlerCallDetails,
    ) -> grpc.RpcMethodHandler:
        is_public = not self._private_health and details.method.startswith(HEALTH_METHODS)
        if is_public or not await self._unknown({_offered_token(details.invocation_metadata)}):
            return await continuation(details)
        self._monitor.count_stream_end("unauthenticated")
        return grpc.stream_stream_rpc_method_handler(_refuse)

    async def end_revoked(self, calls: Collection[Call]) -> None:
        """For as long as it runs, end each of the calls once its token is no longer accepted."""
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            offered = {call: _offered_token(call.context.invocation_metadata()) for call in calls}
            revoked = await self._unknown(set(offered.values()))
            for call in offered:
                if offered[call] in revoked:
                    call.end(TokenError("the stream's token is no longer accepted"))

    async def _unknown(self, offered: set[bytes]) -> set[bytes]:
        if unknown := self._unknown_now(offered):
            await asyncio.sleep(SECOND_LOOK_SECONDS)
            return self._unknown_now(unknown)
        return unknown

    def _unknown_now(self, offered: set[bytes]) -> set[bytes]:
        accepted = [token.encode() for token in self._read_tokens()]
        return {one for one in offered if not any(hmac.compare_digest(one, token) for token in accepted)}


def _offered_token(metadata: Iterable[tuple[str, str]]) -> bytes:
    scheme, _, token = dict(metadata).get("authorization", "").partition(" ")
    return token.encode(errors="replace") if scheme.lower() == "bearer" else b""


async def _refuse(_requests: object, context: grpc.aio.ServicerContext) -> None:
    context.set_code(grpc.StatusCode.UNAUTHENTICATED)
    context.set_details(REFUSAL)
