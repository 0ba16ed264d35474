"""Who may call: TLS and bearer tokens."""

import hmac
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path

import grpc
from prometheus_client import Counter

from motserve.service.errors import ServerError

HEALTH_METHODS = "/grpc.health.v1.Health/"


def tls_credentials(certificate: Path, key: Path) -> grpc.ServerCredentials:
    """The server's credentials, or ServerError."""
    try:
        pair = key.read_bytes(), certificate.read_bytes()
        # gRPC would report a bad pair only as a port that it failed to bind.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password=b"")
    except ssl.SSLError:
        raise ServerError("--tls-certificate and --tls-key are not a PEM certificate and its unencrypted key") from None
    except OSError as error:
        # The flag and not its value, which may be the key itself, pasted where its path belongs.
        flag = "--tls-key" if error.filename == str(key) else "--tls-certificate"
        raise ServerError(f"cannot read the file of {flag}: {error.strerror}") from None
    return grpc.ssl_server_credentials([pair])


class TokenCheck(grpc.aio.ServerInterceptor):
    """Refuses a call with no valid token before any of its messages is read. Health checks may be let off."""

    def __init__(self, tokens: list[str], refusals: Counter, private_health: bool) -> None:
        self._private_health = private_health
        self._tokens = [token.encode() for token in tokens]
        self._refusals = refusals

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
        self._refusals.inc()
        return grpc.stream_stream_rpc_method_handler(_refuse)


async def _refuse(_requests: object, context: grpc.aio.ServicerContext) -> None:
    context.set_code(grpc.StatusCode.UNAUTHENTICATED)
    context.set_details("a valid token is needed, in the header 'authorization: Bearer TOKEN'")
