"""Faults by what they end: one frame, one stream, or the server."""

import grpc

from motserve_client.v1 import tracker_pb2 as pb


class FrameError(Exception):
    """This frame is refused, and its stream goes on."""

    code = pb.FRAME_ERROR_CODE_INVALID


class TooLargeError(FrameError):
    """This frame is past a limit, which the message names."""

    code = pb.FRAME_ERROR_CODE_TOO_LARGE

    def __init__(self, amount: str, setting: str, limit: int) -> None:
        super().__init__(f"the frame has {amount}, over the server's {setting} of {limit:,}")


class StreamError(Exception):
    """This stream ends with a status, and the others go on."""

    def __init__(self, message: str, status: grpc.StatusCode = grpc.StatusCode.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.status = status


class ServerError(Exception):
    """The server cannot start, or cannot go on. The message is one line, fit to show to a user."""
