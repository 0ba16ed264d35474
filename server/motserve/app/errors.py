"""The fault that ends the server."""


class ServerError(Exception):
    """The server cannot start, or cannot go on. The message is one line, fit to show to a user."""
