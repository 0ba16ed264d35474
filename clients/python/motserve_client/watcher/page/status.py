"""What the page is told of a site: which part is failing and since when, and what is starting, waiting or lost."""

import re
import time
from dataclasses import asdict
from typing import Any

from motserve_client.watcher.cameras.snapshot import report_camera
from motserve_client.watcher.site import Site

#: Some cameras keep a secret in their URL's path, so the page is shown no part of one.
URL = re.compile(r"\w+://\S*[^\s:]")
SHOWN_REFUSALS = 3


def describe_site(site: Site) -> dict[str, Any]:
    """Times are Unix times. `now` is among them, since a browser's clock may differ."""
    cameras = [asdict(report_camera(camera)) for camera in site.cameras.values()]
    for camera in cameras:
        camera["problem"] = camera["problem"] and URL.sub("the camera", camera["problem"])
    since = {
        f"{problem.subject}: {message}": problem.since for problem in site.problems if (message := problem.message)
    }
    backlogs = site.store.backlogs.items()
    # Events stay for an output that was taken out of the file, and go to it when it is put back.
    keys = [*site.senders, *(key for key, backlog in backlogs if backlog.waiting or backlog.set_aside)]
    return {
        "name": site.path.stem,
        "now": time.time(),
        "timezone": site.settings.timezone,
        "is_preview": site.is_preview,
        "ending": site.ending,
        "starting": site.server.waiting_for,
        "cameras": cameras,
        "problems": list(since),
        "since": since,
        "outputs": [_describe_output(site, key) for key in dict.fromkeys(keys)],
        "unsaved": sum(camera.tally.unsaved_events for camera in site.cameras.values()),
    }


def _describe_output(site: Site, key: str) -> dict[str, Any]:
    backlog, sender = site.store.backlog(key), site.senders.get(key)
    refusals = site.store.refusals(key, SHOWN_REFUSALS) if backlog.set_aside else []
    return backlog._asdict() | {
        "name": key,
        "state": "removed" if not sender else "failing" if sender.problem.message else "working",
        "refusals": [refusal._asdict() for refusal in refusals],
    }
