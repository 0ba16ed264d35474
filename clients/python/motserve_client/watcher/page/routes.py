"""What the page asks for. It polls, so nothing is decoded or encoded unless someone is looking."""

import asyncio
import base64
import re
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError

from motserve_client.analytics.figures import Figure, in_shares
from motserve_client.analytics.sightings import Anchor, class_name_of, frame_size
from motserve_client.drawing import colour_of
from motserve_client.results import Result
from motserve_client.watcher.cameras.pictures import jpeg_of
from motserve_client.watcher.config.editing import Edit
from motserve_client.watcher.config.site_file import SettingError
from motserve_client.watcher.errors import SiteError
from motserve_client.watcher.page.day import describe_day
from motserve_client.watcher.page.metrics import render_metrics
from motserve_client.watcher.page.status import describe_site
from motserve_client.watcher.reports import report_csv
from motserve_client.watcher.site import Site
from motserve_client.watcher.state import latest
from motserve_client.watcher.state.database import reading

STATIC = Path(__file__).with_name("static")
# Windows may have other types for these in its registry, and a browser runs a module only under the right one.
CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
MIN_WIDTH, MAX_WIDTH = 160, 1920


class Routes:
    """The work is done on other threads, since it may wait for a camera's lock or the disk."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def table(self) -> list[web.RouteDef]:
        files = {f"/{path.name}": path for path in STATIC.iterdir() if path.suffix in CONTENT_TYPES}
        return [
            *(web.get(url, partial(_file, path)) for url, path in (files | {"/": STATIC / "index.html"}).items()),
            web.get("/api/site", self.site),
            web.get("/api/day", self.day),
            web.get("/api/report", self.report),
            web.get(f"/{latest.PICTURES}{{name}}", self.alert_picture),
            web.get("/api/picture", self.picture),
            web.post("/api/edit", self.edit),
            web.get("/api/set-aside", self.set_aside),
            web.post("/api/send-again", self.send_again),
            web.get("/metrics", self.metrics),
            web.get("/livez", self.livez),
        ]

    async def site(self, _request: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(describe_site, self._site))

    async def day(self, request: web.Request) -> web.Response:
        """The figures of the `date`. With `final`, the page says that it has heard of the run's end."""
        self._site.is_watched.set()
        try:
            return web.json_response(
                await asyncio.to_thread(describe_day, self._site.settings, request.query.get("date"))
            )
        except SiteError as error:
            raise web.HTTPConflict(text=str(error)) from None
        finally:
            if self._site.ending and "final" in request.query:
                self._site.has_shown_ending.set()

    async def report(self, request: web.Request) -> web.StreamResponse:
        query = request.query
        with closing(
            report_csv(self._site.settings, query.get("every", "1h"), query.get("from"), query.get("to"))
        ) as parts:
            try:
                part = await asyncio.to_thread(next, parts, None)
            except SiteError as error:
                raise web.HTTPConflict(text=str(error)) from None
            response = web.StreamResponse(headers={"Content-Type": "text/csv; charset=utf-8"})
            await response.prepare(request)
            with suppress(ConnectionError):
                while part is not None:
                    await response.write(part)
                    part = await asyncio.to_thread(next, parts, None)
        return response

    async def alert_picture(self, request: web.Request) -> web.Response:
        def read() -> bytes | None:
            with reading(self._site.settings.state) as sql:
                return latest.read_picture(sql, request.path.removeprefix("/"))

        if not (jpeg := await asyncio.to_thread(read)):
            raise web.HTTPNotFound(text="there is no such picture, or it has expired")
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def picture(self, request: web.Request) -> web.Response:
        """A camera's newest frame with its tracks, unless it is the one named in `after`."""
        if not (camera := self._site.cameras.get(request.query.get("camera", ""))):
            raise web.HTTPNotFound(text="there is no such camera")
        if not re.fullmatch(r"[0-9]{1,5}", width := request.query.get("width", "640")):
            raise web.HTTPBadRequest(text="width must be a number of pixels")
        result = camera.health.latest
        if result is None or request.query.get("after") == _name_of(result):
            return web.Response(status=204)
        return web.json_response(await asyncio.to_thread(_describe_frame, result, camera.settings.anchor, int(width)))

    async def edit(self, request: web.Request) -> web.Response:
        try:
            await asyncio.to_thread(self._site.edit, Edit.model_validate_json(await request.read()))
        except ValidationError as error:
            first = error.errors()[0]
            key, message = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
            raise web.HTTPBadRequest(text=f"{key.removeprefix('new_')}: {message}") from None
        except SettingError as error:
            raise web.HTTPConflict(text=error.cause) from None
        except SiteError as error:
            raise web.HTTPConflict(text=str(error).removeprefix(f"{self._site.path}: ")) from None
        return await self.site(request)

    async def set_aside(self, request: web.Request) -> web.Response:
        """The events that an output refused for good, as JSON Lines."""
        refusals = await asyncio.to_thread(self._site.store.refusals, request.query.get("output", ""))
        lines = "".join(f"{refusal.json}\n" for refusal in reversed(refusals))
        return web.Response(text=lines, content_type="application/jsonl")

    async def send_again(self, request: web.Request) -> web.Response:
        try:
            await asyncio.to_thread(self._site.store.send_again, request.query.get("output", ""))
        except SiteError as error:
            raise web.HTTPConflict(text=str(error)) from None
        return await self.site(request)

    async def metrics(self, _request: web.Request) -> web.Response:
        body = await asyncio.to_thread(render_metrics, self._site)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def livez(self, _request: web.Request) -> web.Response:
        return web.Response(text="ok\n")


async def _file(path: Path, _request: web.Request) -> web.Response:
    return web.Response(body=path.read_bytes(), content_type=CONTENT_TYPES[path.suffix], charset="utf-8")


def _name_of(result: Result) -> str:
    return f"{result.epoch}/{result.time}"


def _describe_frame(result: Result, anchor: Anchor, wanted_width: int) -> dict[str, Any]:
    size, jpeg = frame_size(result.frame), jpeg_of(result, min(max(wanted_width, MIN_WIDTH), MAX_WIDTH))
    tracks = []
    for track in result.tracks:
        box = in_shares(track.box, size)
        sighting = Figure.of(box, 0.0, anchor).sighting(class_name_of(track), size)
        tracks.append(
            {
                "id": track.id,
                "class_name": sighting.class_name,
                "box": box,
                "place": [sighting.x, sighting.y],
                "missed": track.missed,
                "colour": f"#{bytes(reversed(colour_of(track.id))).hex()}",
            }
        )
    return {
        "name": _name_of(result),
        "time": result.time,
        "jpeg": base64.b64encode(jpeg).decode(),
        "tracks": tracks,
    }
