"""Who may use the page: those with its token, and never another web site."""

import asyncio
import base64
import hmac
import itertools
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from motserve_client.connection import is_loopback
from motserve_client.errors import ClientError
from motserve_client.watcher.config.settings import PageSettings, read_tokens
from motserve_client.watcher.errors import SiteError, cause_of

COOKIE_SECONDS = 400 * 24 * 3600  # The most that browsers allow.
#: An unknown token is looked for once more after this long, since an editor may be halfway through writing the file.
REREAD_SECONDS = 0.25
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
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


class Guard:
    """Refuses a request before anything is read for it. The tokens are those in the file now, or else our own."""

    def __init__(self, token_file: Path | None, own_token: str) -> None:
        self._token_file, self._own_token = token_file, own_token
        if token_file:
            read_tokens(token_file, "page.token_file")

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == "/livez":
            return await handler(request)
        if _is_from_another_site(request):
            raise web.HTTPForbidden(text="other sites may not use this page")
        if not self._token_file:
            # Another site can point its own name at 127.0.0.1, and the browser would then take us for that site.
            if not is_loopback(_host_of(f"//{request.host}")):
                raise web.HTTPForbidden(text="with no token_file, the page answers only to localhost")
            if request.path == "/metrics":
                return await handler(request)
        if not (token := await self._valid_token(request)):
            raise self._refusal()
        # Another site's form can send any other kind unasked.
        if request.method == "POST" and request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="send application/json")
        response = await handler(request)
        if token == request.query.get("token"):
            flags: dict[str, Any] = {"secure": request.secure, "httponly": True, "samesite": "Lax"}
            response.set_cookie(_cookie_name(request), token, max_age=COOKIE_SECONDS, **flags)
        return response

    async def _valid_token(self, request: web.Request) -> str | None:
        offers = request.query.get("token"), _authorization(request), request.cookies.get(_cookie_name(request))
        offered = [offer.encode(errors="replace") for offer in offers if offer]
        for pause in (0, REREAD_SECONDS) if offered and self._token_file else (0,):
            await asyncio.sleep(pause)
            for offer, token in itertools.product(offered, self._tokens()):
                if hmac.compare_digest(offer, token.encode()):
                    return token
        return None

    def _tokens(self) -> list[str]:
        """A file that is missing, empty or damaged lets nobody in."""
        try:
            return read_tokens(self._token_file, "page.token_file") if self._token_file else [self._own_token]
        except ClientError:
            return []

    def _refusal(self) -> web.HTTPException:
        if self._token_file:
            challenge = {"WWW-Authenticate": 'Basic realm="motserve"'}
            return web.HTTPUnauthorized(text="Give the page's token as the password, with any user.", headers=challenge)
        text = "This page needs its token. Open the whole address that the watcher printed when it started."
        return web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": 'Bearer realm="motserve"'})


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


def _authorization(request: web.Request) -> str:
    """A program's token, or the password that a browser asked its user for."""
    scheme, _, value = request.headers.get("Authorization", "").partition(" ")
    try:
        return base64.b64decode(value).decode().partition(":")[2] if scheme.lower() == "basic" else value
    except ValueError:
        return ""


def _cookie_name(request: web.Request) -> str:
    """A browser keeps one set of cookies for all of a host's ports."""
    return f"motserve-{re.sub(r'[^0-9A-Za-z]', '-', request.host)}"


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
