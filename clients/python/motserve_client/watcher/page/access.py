"""Who may use the page: those with its token, or else this machine, and never another web site."""

import base64
import hmac
import ssl
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from motserve_client.connection import is_loopback
from motserve_client.watcher.errors import SiteError, cause_of
from motserve_client.watcher.settings import PageSettings

PUBLIC_PATHS = ("/livez",)
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def tls_context(settings: PageSettings) -> ssl.SSLContext | None:
    if not settings.tls_certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_certificate, settings.tls_key, password=b"")
    except OSError as error:
        cause = "they are not a PEM certificate and its unencrypted key" if isinstance(error, ssl.SSLError) else None
        raise SiteError(f"page.tls_certificate and page.tls_key: {cause or cause_of(error)}") from None
    return context


def guard(tokens: list[str]) -> Middleware:
    """Refuses a request before anything is read for it."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in PUBLIC_PATHS:
            return await handler(request)
        if _is_from_another_site(request):
            raise web.HTTPForbidden(text="other sites may not use this page")
        if tokens and not any(hmac.compare_digest(_offered_token(request), token.encode()) for token in tokens):
            challenge = {"WWW-Authenticate": 'Basic realm="motserve"'}
            raise web.HTTPUnauthorized(text="give the page's token as the password, with any user", headers=challenge)
        # Another site can point its own name at 127.0.0.1, and the browser would then take us for that site.
        if not tokens and not is_loopback(_host_of(f"//{request.host}")):
            raise web.HTTPForbidden(text="with no token, the page answers only to localhost")
        return await handler(request)

    return check


async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _is_from_another_site(request: web.Request) -> bool:
    """A link from elsewhere may open the page, and do nothing more."""
    if request.method == "GET" and request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document":
        return False
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")  # Browsers send only this to a page without TLS on another machine.
    return origin is not None and origin.partition("://")[2] != request.host


def _offered_token(request: web.Request) -> bytes:
    """A program's bearer token, or the password that a browser asked its user for."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    try:
        return value.encode() if scheme.lower() == "bearer" else base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
