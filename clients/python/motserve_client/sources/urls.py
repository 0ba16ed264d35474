"""Cameras' URLs, whose passwords come as people type them, and which people also mistype."""

import re
from urllib.parse import quote

SECRET_WORD = r"(?i:pass|pwd|token|key|secret|auth)"
HOST_AND_PORT = r"(?:[\w.-]+|\[[\w:.%]+\])(?::[0-9]+)?"
HOW_TO_ESCAPE = "in a user or password, write % as %25, @ as %40, / as %2F, ? as %3F and # as %23"
HIDDEN = "***"

SCHEME = re.compile(r"[\s\"'<]*((?:rt[sm]p|rstp|http|mqtt)s?(?:[:;]/*|//)|[a-z][a-z0-9+]{1,9}://)", re.IGNORECASE)
# With no scheme that we know, any of these gives a URL away.
URL_SIGNS = re.compile(
    rf"""://
    | ^(?![A-Za-z]:[\\/]).*:.*@                                       # a user and password, but not a Windows drive
    | \?.*= | {SECRET_WORD}\w*=                                       # a query, or a named secret
    | (?:^/*|@)(?:\d+\.){{3}}\d+(?:[:/]|$)                            # an IP address
    | ^/*[A-Za-z][\w.-]*(?::\d+|\.(?:local|lan|internal|com|net|org))/  # a host with a port or a domain
    """,
    re.DOTALL | re.VERBOSE,
)
# A part of a path that is made of short words and numbers, as "h264Preview_01_main" is. Any other may be a token.
WORD = r"(?:[A-Z]?[a-z]{1,11}[0-9]{0,4}|[0-9]{1,4}|[A-Z]{1,4})"
PLAIN_PART = re.compile(rf"(?:h26[45])?{WORD}(?:[-_.]{WORD}){{0,2}}|")


def looks_like_url(text: str) -> bool:
    """Whether the text is a URL, or was meant as one. A file may have such a name all the same."""
    return bool(SCHEME.match(text) or URL_SIGNS.search(text))


def without_secrets(text: str) -> str:
    """A URL with no user, password, query or token, however it is mistyped. Any other text is returned as it is."""
    if not looks_like_url(text):
        return text
    start, host, path = _split(text)
    parts, shown = path.split("/"), []
    for before, part in zip(["", *parts], parts, strict=False):
        is_plain = PLAIN_PART.fullmatch(part) and not re.search(SECRET_WORD, f"{before}/{part}")
        shown.append(part if is_plain else HIDDEN)
    return start + host + "/".join(shown)


def origin(url: str) -> str:
    """Only the scheme, host and port, for a URL whose whole path may be a secret."""
    start, host, _ = _split(url)
    return start + host


def has_host(url: str) -> bool:
    """Whether a host, with or without a port, stands where `escaped` takes it to."""
    return bool(re.fullmatch(rf"[a-z]+://(?:[^/?#]*@)?{HOST_AND_PORT}(?:[/?#].*)?", escaped(url), re.DOTALL))


def _split(text: str) -> tuple[str, str, str]:
    """The scheme as it was typed, the host and the path. Where the host can't be told from a secret, it is hidden."""
    scheme = SCHEME.match(text)
    start, rest = (scheme[1], text[scheme.end() :]) if scheme else ("", text)
    # Passwords come unescaped, with @, / or ? in them, and some recorders take them in the path or the query.
    before, _, after = rest.rpartition("@")
    is_in_path = re.search(rf"{SECRET_WORD}\w*=", before) or re.match(rf"(?:.*@)?{HOST_AND_PORT}[/?#]", before)
    match = re.fullmatch(rf"({HOST_AND_PORT})(/[^?#]*)?(?:[?#].*)?", after, re.DOTALL)
    if is_in_path or not match:
        return start, HIDDEN, ""
    return start, match[1], re.sub(rf"[^/]*{SECRET_WORD}\w*=.*", HIDDEN, match[2] or "", flags=re.DOTALL)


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
