"""The client of motserve: frames out over gRPC, tracks back, with the same IDs across server failures."""

from motserve_client.async_client import AsyncClient, AsyncStream
from motserve_client.client import Client, Stream
from motserve_client.errors import ClientError, PasswordError, RefusedError, SourceError, UnreachableError
from motserve_client.frames import Detections, Frame
from motserve_client.options import StreamOptions
from motserve_client.results import EarlierBox, Result, Track

__all__ = [
    "AsyncClient",
    "AsyncStream",
    "Client",
    "ClientError",
    "Detections",
    "EarlierBox",
    "Frame",
    "PasswordError",
    "RefusedError",
    "Result",
    "SourceError",
    "Stream",
    "StreamOptions",
    "Track",
    "UnreachableError",
]
