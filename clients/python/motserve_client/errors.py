"""What can go wrong in the client. Every message is one line, fit to show to a user, and holds no secret."""


class ClientError(Exception):
    """The base of the client's errors."""


class UnreachableError(ClientError):
    """No server answered within the time allowed."""


class RefusedError(ClientError):
    """The server refused the token, an option or the checkpoint. Trying again would not help."""


class SourceError(ClientError):
    """A video, image folder, camera or detection file cannot be read."""


class PasswordError(SourceError):
    """A camera refused its user or password. Trying again could lock the account."""
