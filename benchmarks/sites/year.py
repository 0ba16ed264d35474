"""A simulated year of 50 cameras: what the page's first answer and a month's report cost.

python -m benchmarks.sites.year [--cameras 50] [--events 1000]

Each camera has a line and a zone, so many events a day, and one outage a day. The history is written straight into the
state's tables.
"""

import argparse
import json
import logging
import resource
import shutil
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from motserve_client.watcher.cameras.tally import Tally
from motserve_client.watcher.config.site_file import read_site
from motserve_client.watcher.page.day import describe_day
from motserve_client.watcher.reports.intervals import local
from motserve_client.watcher.state import history
from motserve_client.watcher.state.database import FILE_NAME
from motserve_client.watcher.state.store import DAY_SECONDS, Store
from tests.support.servers import MOTSERVE, PATIENCE_SECONDS, free_port
from tests.support.sites import camera_table, watching, write_site

DAYS = 365
OPEN_HOURS = 7, 21


def fill(store: Store, camera: str, start: int, events_a_day: int, random: np.random.Generator) -> None:
    days = start + DAY_SECONDS * np.arange(DAYS)
    times = np.sort(np.repeat(days, events_a_day) + 3600 * random.uniform(*OPEN_HOURS, DAYS * events_a_day))
    chunks, firsts = np.unique(times // history.CHUNK_SECONDS * history.CHUNK_SECONDS, return_index=True)
    with store.database.transaction() as sql:
        insert = "INSERT INTO series VALUES (NULL, ?, 0, ?, 'person')"
        series = [sql.execute(insert, [camera, key]).lastrowid for key in (1, 2, 3)]
        entries, what = np.zeros(len(times), history.ENTRY), random.integers(4, size=len(times))
        entries["millisecond"] = times % history.CHUNK_SECONDS * 1000
        entries["series"], entries["kind"] = np.take(series, what, mode="clip"), (what == 3) * history.LEAVE
        entries["value"] = random.uniform(1, 60, len(times))
        rows = zip(chunks.tolist(), (part.tobytes() for part in np.split(entries, firsts[1:])), strict=True)
        sql.executemany("INSERT INTO chunks VALUES (?, 0, ?, ?)", [(camera, *row) for row in rows])
        periods = [(camera, day, day + DAY_SECONDS - 60) for day in days.tolist()]
        sql.executemany("INSERT INTO coverage VALUES (?, 0, ?, ?, 0, '[1, 2, 3]')", periods)


def opening_seconds(site: Path) -> float:
    """The CPU time of a browser's main thread until every chart is drawn. No server or camera listens."""
    with watching(site) as (running, _get), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"]).new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(running.url)
        page.locator(".chart").last.wait_for(timeout=1000 * PATIENCE_SECONDS)
        page.evaluate("new Promise(requestAnimationFrame)")
        return {one["name"]: one["value"] for one in session.send("Performance.getMetrics")["metrics"]}["TaskDuration"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=50)
    parser.add_argument("--events", type=int, default=1000, help="of each camera, on each day")
    arguments, today = parser.parse_args(), int(time.time()) // DAY_SECONDS * DAY_SECONDS
    with tempfile.TemporaryDirectory() as scratch:
        nobody = f"127.0.0.1:{free_port()}"
        cameras = (camera_table(f"door {number}", f"rtsp://{nobody}/door") for number in range(arguments.cameras))
        site = write_site(Path(scratch), None, *cameras, top=f'timezone = "Europe/Berlin"\nserver = "{nobody}"')
        settings, random = read_site(site), np.random.default_rng(0)
        with closing(Store(settings.state, 2**28)) as store:
            for camera in settings.cameras:
                Tally(camera, store).save()
                fill(store, camera.name, today - DAYS * DAY_SECONDS, arguments.events, random)
            first, last = (local(today - days * DAY_SECONDS, settings.zone).date().isoformat() for days in (31, 1))
            print(f"The state takes {(settings.state / FILE_NAME).stat().st_size / 2**20:.0f} MiB.")
            started = time.process_time()
            answer = json.dumps(describe_day(settings, last))
            print(f"The page's figures: {time.process_time() - started:.2f} CPU s, {len(answer) / 1000:.0f} kB.")
            for every in "15m", "1h":
                report, before = Path(scratch, "report.csv"), resource.getrusage(resource.RUSAGE_CHILDREN)
                flags = "--every", every, "--from", first, "--to", last, "--output", report
                subprocess.run([*MOTSERVE, "report", site, *flags], check=True)
                seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
                print(f"31 days by {every}: {seconds:.1f} CPU s, {len(report.read_bytes().splitlines()) - 1:,} rows.")
        logging.disable()
        print(f"The browser: {opening_seconds(site):.2f} CPU s.")


if __name__ == "__main__":
    main()
