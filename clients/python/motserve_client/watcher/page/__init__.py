"""The live page and /metrics, served from a thread of their own."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from motserve_client.watcher.config.settings import PageSettings
from motserve_client.watcher.errors import SiteError, cause_of
from motserve_client.watcher.page.access import Guard, add_headers, tls_context
from motserve_client.watcher.page.routes import Routes
from motserve_client.watcher.site import Site

MAX_REQUEST_BYTES = 2**16
SHUTDOWN_SECONDS = 1.0


@contextmanager
def serve_page(site: Site, settings: PageSettings, port: int) -> Iterator[str]:
    """Serve while the block lasts, and give it the page's URL, with the token unless that is in a file.

    Raises ClientError.
    """
    guard, tls = Guard(settings.token_file, site.store.page_token), tls_context(settings)
    host = settings.host.strip("[]")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = cause_of(error).partition(" (while")[0]
        raise SiteError(f"cannot serve the page on {host}, port {port}: {cause}; --port chooses another") from None
    app = web.Application(middlewares=[guard.check], client_max_size=MAX_REQUEST_BYTES)
    app.on_response_prepare.append(add_headers)
    app.add_routes(Routes(site).table())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="page", daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(runner.setup(), loop).result()
        endpoint = web.SockSite(runner, listener, ssl_context=tls)
        asyncio.run_coroutine_threadsafe(endpoint.start(), loop).result()
        yield f"{endpoint.name}/" + ("" if settings.token_file else f"?token={site.store.page_token}")
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
