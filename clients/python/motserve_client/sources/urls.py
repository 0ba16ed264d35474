"""Cameras' URLs, whose passwords come as people type them."""

import re
from urllib.parse import quote

SECRET_NAME = r"(?:pass|pwd|token|key|secret|auth)\w*="
HOST_AND_PORT = r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::[0-9]+)?"
HOW_TO_ESCAPE = "in a user or password, write % as %25, @ as %40, / as %2F, ? as %3F and # as %23"


def without_secrets(url: str) -> str:
    """The URL with no user, password or query, however they are spelled."""
    scheme, _, rest = url.partition("://")
    # Passwords come unescaped, with @, / or ? in them, and some recorders take them in the path.
    rest = re.sub(rf"(?i)({SECRET_NAME}).*", r"\1***", rest.rpartition("@")[2])
    if re.search(rf"(?i){SECRET_NAME}.*@", url):  # The @ was inside such a value.
        rest = "***"
    return f"{scheme}://{rest.partition('?')[0]}"


def escaped(url: str) -> str:
    """The URL with its user and password percent-encoded. What already is stays as it is."""
    scheme, _, rest = url.partition("://")
    # A URL that is valid as it stands is read so. In any other, the password runs to the last @.
    pattern = rf"(?:([^/?#]*)@)?({HOST_AND_PORT}(?:[/?#].*)?)"
    match = re.fullmatch(pattern, rest, re.DOTALL) or re.fullmatch(r"(.*)@(.*)", rest, re.DOTALL)
    if not match or not match[1]:
        return url
    parts = (quote(re.sub(r"%(?![0-9a-fA-F]{2})", "%25", part), safe="%") for part in match[1].split(":", 1))
    return f"{scheme}://{':'.join(parts)}@{match[2]}"


def may_be_misread(url: str) -> bool:
    """Whether its password may be other than `escaped` takes it to be."""
    return bool(re.search(r"%[0-9a-fA-F]{2}.*@|[/?#].*@", url.partition("://")[2]))
