"""A site's health and counts at one moment, which the page and the metrics both show."""

from dataclasses import dataclass, field

from motserve_client.analytics import Analytics, Line, Shape, Zone
from motserve_client.analytics.sightings import Point
from motserve_client.watcher.cameras.camera import Camera

ByClass = dict[str, float]


@dataclass(frozen=True)
class ShapeReport:
    """A line's counts are by direction. A zone's are "occupancy", "visits" and "dwell_seconds"."""

    kind: str
    """Its key in the site's file."""
    name: str
    points: tuple[Point, ...]
    counts: dict[str, ByClass] = field(default_factory=dict)
    directions: tuple[str, ...] = ()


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


def report_camera(camera: Camera) -> CameraReport:
    with camera.tally.lock:
        shapes = [_report_shape(shape, camera.tally.analytics, camera.classes) for shape in camera.tally.shapes]
    health, problem = camera.health, camera.problem.message
    figures = health.frames_per_second, health.age_seconds, dict(health.frames)
    since = camera.problem.since if problem else None
    return CameraReport(camera.settings.name, camera.state, problem, since, *figures, shapes)


def _report_shape(shape: Shape, analytics: Analytics, classes: tuple[str, ...]) -> ShapeReport:
    # A count starts at 0, since Prometheus would miss the rise of one that appears as 1.
    zeros: ByClass = dict.fromkeys(shape.classes or classes, 0)
    points = tuple(shape.points)
    if isinstance(shape, Line):
        counts = {direction: dict(zeros) for direction in shape.directions}
        for (name, direction, class_name), count in analytics.crossings.items():
            if name == shape.name and direction in counts:
                counts[direction][class_name] = count
        return ShapeReport("lines", shape.name, points, counts, shape.directions)
    if isinstance(shape, Zone):
        counts = {}
        for what in ("visits", "occupancy", "dwell_seconds"):
            totals = getattr(analytics, what).items()
            counts[what] = zeros | {class_name: total for (name, class_name), total in totals if name == shape.name}
            zeros = dict.fromkeys(counts[what], 0)
        return ShapeReport("zones", shape.name, points, counts)
    return ShapeReport("masks", shape.name, points)
