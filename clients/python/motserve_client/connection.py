"""Where the server is and how to reach it: what both clients are made from."""

import re
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

import grpc

from motserve_client.errors import ClientError
from motserve_client.v1.contract import SERVICE, TOKEN_PATTERN, is_loopback

TRACK_METHOD = f"/{SERVICE}/Track"
NETWORK_JPEG_QUALITY = 90
MAX_ANSWER_BYTES = 256 * 2**20
KEEPALIVE_MILLISECONDS = 10_000
# A ping waits behind the frame that is being sent, which takes a while on a thin link.
PING_TIMEOUT_MILLISECONDS = 30_000
DEFAULT_TIMEOUT_SECONDS = 60.0
START_TIMEOUT_SECONDS = 900.0  # A first start may export a model and build its engines.
PEM_CERTIFICATE = b"CERTIFICATE-----"
# A name, or an IPv4 or IPv6 address, with no port. gRPC's own forms, such as unix:PATH and dns:///NAME, don't match.
BARE_HOST = re.compile(r"[^:]*:?|\[.*\]:?|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*", re.IGNORECASE)


@dataclass(eq=False)
class Connection:
    """The settings of a client. Nothing is dialled until a stream opens."""

    address: str = "localhost:50051"
    _: KW_ONLY
    token: str | None = field(default=None, repr=False)
    tls: bool = False
    ca_certificate: Path | str | None = None
    """A PEM file to trust in place of the public authorities. Implies `tls`."""
    insecure: bool = False
    """Allow a token to go to another machine without TLS, as behind a mesh."""
    connect_timeout: float = 5.0
    """Seconds to keep trying when a stream first opens."""
    reconnect_timeout: float = DEFAULT_TIMEOUT_SECONDS
    """Seconds to keep calling a server that was lost. At 0 it is called once."""
    answer_timeout: float | None = None
    """Seconds to wait for an answer, through any reconnections. By default `reconnect_timeout`, or 60 if that is 0."""
    start_timeout: float = START_TIMEOUT_SECONDS
    """Seconds to wait for a server that says it is starting. Only a given `answer_timeout` runs on meanwhile."""
    shrink: bool = True
    """Halve arrays while they still cover the model's input. Boxes come back in the source's pixels."""
    jpeg_quality: int | Literal["auto"] | None = "auto"
    """How arrays travel. None is uncompressed; "auto" is that on loopback, and quality 90 elsewhere."""
    forward_video: bool = True
    """Send a source's H.264 or H.265 as it is. False decodes it here, which spares the server that work."""

    def __post_init__(self) -> None:
        if re.match(r"(https?|grpcs?)://", self.address):
            raise ClientError("give the server's address as HOST:PORT, not as a URL")
        if "@" in self.address and not self.address.startswith("unix"):
            raise ClientError("give the server's address as HOST:PORT, with no user or password: it takes a token")
        self._check_numbers()
        self.open_streams: set[Any] = set()
        self.starting_reason: str | None = None
        """The server's words, for as long as it says that it is starting."""
        self._is_local = is_loopback(self.address.rpartition(":")[0])
        self._credentials = None
        if self.tls or self.ca_certificate:
            trusted = Path(self.ca_certificate).read_bytes() if self.ca_certificate else None
            if trusted is not None and PEM_CERTIFICATE not in trusted:
                raise ClientError("the file of ca_certificate holds no PEM certificate")
            self._credentials = grpc.ssl_channel_credentials(trusted)
        elif BARE_HOST.fullmatch(self.address):  # gRPC would dial 443, which is right only for TLS.
            raise ClientError(f"the address {self.address!r} has no port: give HOST:PORT, such as localhost:50051")
        self.token = self.token.strip() if self.token else None
        if self.token and not re.fullmatch(TOKEN_PATTERN, self.token):
            raise ClientError("a token must be printable ASCII with no spaces")
        if self.token and not (self._credentials or self._is_local or self.insecure):
            raise ClientError(f"a token would travel to {self.address} in the clear: turn on tls, or allow insecure")

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        """The headers of every call."""
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()

    @property
    def array_quality(self) -> int | None:
        """`jpeg_quality`, with "auto" decided."""
        if self.jpeg_quality == "auto":
            return None if self._is_local else NETWORK_JPEG_QUALITY
        return self.jpeg_quality

    def dial(self, api: Any = grpc) -> Any:
        """A channel of `grpc` or `grpc.aio`. Each has its own connection, which a balancer may send to any replica."""
        options = [
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.max_receive_message_length", MAX_ANSWER_BYTES),
            ("grpc.enable_retries", 0),  # gRPC would keep a copy of the frames; we resend from a checkpoint.
            ("grpc.enable_http_proxy", int(not self._is_local)),
            # Pings find a peer that vanished without closing the connection.
            ("grpc.keepalive_time_ms", KEEPALIVE_MILLISECONDS),
            ("grpc.keepalive_timeout_ms", PING_TIMEOUT_MILLISECONDS),
            ("grpc.http2.ping_timeout_ms", PING_TIMEOUT_MILLISECONDS),
            ("grpc.http2.max_pings_without_data", 0),
        ]
        if self._credentials:
            return api.secure_channel(self.address, self._credentials, options)
        return api.insecure_channel(self.address, options)

    def _check_numbers(self) -> None:
        for name in ("connect_timeout", "answer_timeout"):
            if (seconds := getattr(self, name)) is not None and not seconds > 0:
                raise ClientError(f"{name} must be above 0, not {seconds}")
        for name in ("reconnect_timeout", "start_timeout"):
            if not (seconds := getattr(self, name)) >= 0:
                raise ClientError(f"{name} must be 0 or more, not {seconds}")
        if self.jpeg_quality not in ("auto", None, *range(1, 101)):
            raise ClientError(f'jpeg_quality must be from 1 to 100, "auto" or None, not {self.jpeg_quality!r}')
