"""A site's health and counts at one moment, which the page, the metrics and Home Assistant all show."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from motserve_client.analytics import Analytics
from motserve_client.analytics.sightings import Point
from motserve_client.watcher.cameras.camera import Camera
from motserve_client.watcher.config.settings import CameraSettings

ByClass = dict[str, float]


@dataclass(frozen=True)
class ShapeReport:
    """A line's counts are by direction. A zone's are "occupancy", "visits" and "dwell_seconds".

    A movement's are "movements".
    """

    kind: str
    """Its key in the site's file."""
    name: str
    points: tuple[Point, ...] = ()
    counts: dict[str, ByClass] = field(default_factory=dict)
    directions: tuple[str, ...] = ()
    keys: tuple[int, ...] = ()
    ends: tuple[str, ...] = ()
    metres: tuple[Point, ...] = ()
    alert_after_seconds: float | None = None
    alert_picture: bool = False


@dataclass(frozen=True)
class CameraReport:
    name: str
    state: str
    problem: str | None
    since: float | None
    """The Unix time at which the problem began."""
    frames_per_second: float
    age_seconds: float
    frames: dict[str, int]
    """By outcome."""
    shapes: list[ShapeReport]
    share_counted: float | None


def report_camera(camera: Camera) -> CameraReport:
    with camera.tally.lock:
        shapes = list(_report_shapes(camera.tally.settings, camera.tally.analytics, camera.classes))
    health, problem = camera.health, camera.problem.message
    figures = health.frames_per_second, health.age_seconds, dict(health.frames)
    since = camera.problem.since if problem else None
    return CameraReport(camera.settings.name, camera.state, problem, since, *figures, shapes, camera.share_counted)


def _report_shapes(settings: CameraSettings, analytics: Analytics, classes: tuple[str, ...]) -> Iterator[ShapeReport]:
    keys: dict[Any, int] = {counted: key for key, counted in analytics.counted.items()}
    for line in settings.lines:
        counts = {
            way: _by_class(analytics.crossings, line.classes or classes, line.name, way) for way in line.directions
        }
        own_keys = tuple(keys["line", line.name, way] for way in line.directions)
        yield ShapeReport("lines", line.name, line.points, counts, line.directions, own_keys)
    for zone in settings.zones:
        counts = {"visits": _by_class(analytics.visits, zone.classes or classes, zone.name)}
        for what in "occupancy", "dwell_seconds":
            counts[what] = _by_class(getattr(analytics, what), tuple(counts["visits"]), zone.name)
        alert = zone.model_dump(include={"alert_after_seconds", "alert_picture"})
        yield ShapeReport("zones", zone.name, zone.points, counts, keys=(keys["zone", zone.name, None],), **alert)
    for one in settings.movements:
        counts, key = {"movements": _by_class(analytics.movements, classes, one.name)}, keys["movement", one.name, None]
        yield ShapeReport("movements", one.name, counts=counts, keys=(key,), ends=(one.start, one.end))
    yield from (ShapeReport("masks", mask.name, mask.points) for mask in settings.masks)
    if ground := settings.ground:
        yield ShapeReport("ground", ground.name, ground.points, metres=ground.metres)


def _by_class(totals: Mapping[Any, float], classes: tuple[str, ...], *names: str) -> ByClass:
    """A count starts at 0, since Prometheus would miss the rise of one that appears as 1."""
    return dict.fromkeys(classes, 0) | {key[-1]: total for key, total in totals.items() if key[:-1] == names}
