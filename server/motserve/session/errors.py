"""Faults of a client's input. Any other exception is the server's own fault, and its text is not for clients."""


class OpenError(Exception):
    """The stream cannot start with these options or this checkpoint."""


class FrameError(Exception):
    """This frame is refused, and its stream goes on."""


class TooLargeError(FrameError):
    """This frame is past a limit, which the message names."""

    def __init__(self, amount: str, setting: str, limit: int) -> None:
        super().__init__(f"the frame has {amount}, over the server's {setting} of {limit:,}")
