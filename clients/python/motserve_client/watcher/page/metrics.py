"""A site's Prometheus metrics, read from its state at each scrape. docs/sites.md defines them."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily as Count
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from motserve_client.watcher.cameras.snapshot import CameraReport, report_camera
from motserve_client.watcher.site import Site


def render_metrics(site: Site) -> bytes:
    """The text of /metrics."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(SiteCollector(site))
    return generate_latest(registry)


class SiteCollector(Collector):
    """Nothing is kept between scrapes, so the series of a camera or a shape go when it does."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[Metric]:
        cameras = [report_camera(camera) for camera in self._site.cameras.values()]
        yield from _health(cameras)
        yield from _counts(cameras)
        yield from _delivery(self._site)


def _health(cameras: list[CameraReport]) -> tuple[Metric, ...]:
    up = Gauge("motserve_camera_up", "1 while the camera's frames are being tracked.", labels=["camera"])
    rate = Gauge("motserve_camera_frames_per_second", "Frames tracked, over the last 5 s.", labels=["camera"])
    age = Gauge("motserve_camera_age_seconds", "How old the newest tracked frame is.", labels=["camera"])
    frames = Count(
        "motserve_camera_frames", "Frames by outcome: tracked, dropped, error.", labels=["camera", "outcome"]
    )
    for camera in cameras:
        if camera.state != "ended":  # A file that has ended is not a dead camera.
            up.add_metric([camera.name], camera.state == "up")
            rate.add_metric([camera.name], camera.frames_per_second)
            age.add_metric([camera.name], camera.age_seconds)
        for outcome, count in camera.frames.items():
            frames.add_metric([camera.name, outcome], count)
    return up, rate, age, frames


def _counts(cameras: list[CameraReport]) -> tuple[Metric, ...]:
    by_line, by_zone = ["camera", "line", "direction", "class_name"], ["camera", "zone", "class_name"]
    crossings = Count("motserve_line_crossings", "Objects that crossed the line.", labels=by_line)
    by_movement = ["camera", "movement", "class_name"]
    others: dict[str, Count | Gauge] = {
        "movements": Count("motserve_movements", "Objects that made the movement.", labels=by_movement),
        "occupancy": Gauge("motserve_zone_occupancy", "Objects in the zone now.", labels=by_zone),
        "visits": Count("motserve_zone_visits", "Objects that entered the zone.", labels=by_zone),
        "dwell_seconds": Count("motserve_zone_dwell_seconds", "The length of the visits that ended.", labels=by_zone),
    }
    for camera, shape in [(one, shape) for one in cameras for shape in one.shapes]:
        for what, by_class in shape.counts.items():
            for class_name, value in by_class.items():
                if shape.kind == "lines":
                    crossings.add_metric([camera.name, shape.name, what, class_name], value)
                else:
                    others[what].add_metric([camera.name, shape.name, class_name], value)
    return crossings, *others.values()


def _delivery(site: Site) -> tuple[Metric, ...]:
    waiting = Gauge("motserve_events_waiting", "Events that are saved and not yet delivered.", labels=["output"])
    discarded = Count("motserve_events_discarded", "Events given up for lack of room.", labels=["output"])
    set_aside = Gauge("motserve_events_set_aside", "Events that were refused for good, and kept.", labels=["output"])
    for output in site.senders:
        backlog = site.store.backlog(output)
        waiting.add_metric([output], backlog.waiting)
        discarded.add_metric([output], backlog.discarded)
        set_aside.add_metric([output], backlog.set_aside)
    saving = Gauge("motserve_state_saving", "0 while the state cannot be saved.", site.store.is_saving)
    return waiting, discarded, set_aside, saving
