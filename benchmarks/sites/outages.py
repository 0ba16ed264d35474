"""A watcher with real RTSP cameras and a real MQTT broker, through outages and then a long run.

python -m benchmarks.sites.outages [--minutes 10] [--small-disk FOLDER]

The cameras are down at the start, and the broker then goes away for a minute. With --small-disk, which must be a
file system of its own of at most 64 MB, that disk is filled, and the watcher is killed while it is full.
It needs mediamtx and mosquitto on the PATH.
"""

import argparse
import contextlib
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from motserve_client.analytics import Analytics
from motserve_client.watcher.state.store import Store
from tests.support.cameras import PASSWORD, Camera
from tests.support.servers import BLOBS, ServerProcess, free_port, wait_until
from tests.support.sites import Broker, Watcher, camera_table, pacing, read_events, write_site

CAMERAS = 2
LATE_SECONDS = 15  # Longer than a source waits for its first frame.
AWAY_SECONDS = 60
MAX_DISK_BYTES = 64 * 2**20
MEMORY_SAMPLES = 10


def crossings(watcher: Watcher) -> int:
    return round(watcher.metric("motserve_line_crossings_total") or 0)


def lose_the_broker(watcher: Watcher, broker: Broker) -> None:
    broker.stop()
    time.sleep(AWAY_SECONDS)
    waiting = watcher.metric("motserve_events_waiting", output="mqtt")
    broker.start()
    wait_until(lambda: watcher.metric("motserve_events_waiting", output="mqtt") == 0)
    print(f"the broker was away for {AWAY_SECONDS} s, and then got the {waiting:.0f} events that waited")


def fill_the_disk(watcher: Watcher, disk: Path) -> None:
    """Leaves the watcher killed, and the disk free again."""
    with contextlib.suppress(OSError):
        (disk / "filler").write_bytes(bytes(MAX_DISK_BYTES))
    wait_until(lambda: watcher.metric("motserve_state_saving") == 0, 600)
    print("with the disk full:", *watcher.site()["problems"], sep="\n  ")
    watcher.stop(signal.SIGKILL)
    (disk / "filler").unlink()


def watch_memory(watcher: Watcher, minutes: float) -> None:
    """Someone looks at the page for the first half of each interval."""
    sizes, interval = [], 60 * minutes / MEMORY_SAMPLES
    for _ in range(MEMORY_SAMPLES):
        looks_until = time.monotonic() + interval / 2
        while time.monotonic() < looks_until:
            assert watcher.http("api/picture?camera=0")[0] == 200
            time.sleep(0.2)
        time.sleep(interval / 2)
        sizes.append(f"{watcher.metric('process_resident_memory_bytes') / 2**20:.1f}")
    frames = watcher.metric("motserve_camera_frames_total")
    print(f"resident MiB over {minutes:g} minutes and {frames:.0f} frames:", *sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--small-disk", type=Path)
    arguments = parser.parse_args()
    if arguments.small_disk and shutil.disk_usage(arguments.small_disk).total > MAX_DISK_BYTES:
        sys.exit("--small-disk is filled to the brim, so it must be a file system of at most 64 MB")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        disk = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=arguments.small_disk)))
        server, broker = stack.enter_context(ServerProcess(BLOBS)), stack.enter_context(Broker(folder))
        ports = [free_port() for _ in range(CAMERAS)]
        urls = (f"rtsp://viewer:{PASSWORD}@127.0.0.1:{port}/door" for port in ports)
        cameras = (camera_table(str(number), url) for number, url in enumerate(urls))
        output = f'events = "{disk}/events.jsonl"\nmqtt = "{broker.url}"'
        site = write_site(folder, server, *cameras, output=output, top=f'state = "{disk}/state"')

        watcher = stack.enter_context(Watcher(site))
        time.sleep(LATE_SECONDS)
        assert watcher.metric("motserve_camera_up") == 0
        for port in ports:
            stack.enter_context(contextlib.closing(Camera(folder, port, pacing)))
        wait_until(lambda: watcher.metric("motserve_camera_up") == CAMERAS)
        print(f"{CAMERAS} cameras that were down for the first {LATE_SECONDS} s have joined")
        if arguments.small_disk:
            wait_until(lambda: crossings(watcher))
            fill_the_disk(watcher, disk)
            watcher = stack.enter_context(Watcher(site))
        lose_the_broker(watcher, broker)
        watch_memory(watcher, arguments.minutes)

        assert watcher.stop() == 0, watcher.log
        events = read_events(disk / "events.jsonl")
        wait_until(lambda: {event["id"] for event in broker.events} == {event["id"] for event in events})
        store = stack.enter_context(contextlib.closing(Store(disk / "state", MAX_DISK_BYTES)))
        for camera in map(str, range(CAMERAS)):
            counted = Analytics([], state=store.load(camera).analytics).crossings.total()
            assert counted == sum((event["camera"], event["kind"]) == (camera, "cross") for event in events)
            numbers = [int(event["id"].rpartition("-")[2]) for event in events if event["camera"] == camera]
            assert numbers == list(range(1, len(numbers) + 1)), "an event is missing from the file, or is repeated"
        print(f"{len(events)} events, with no gap or repeat; the broker got them all, and the saved counts match them")


if __name__ == "__main__":
    main()
