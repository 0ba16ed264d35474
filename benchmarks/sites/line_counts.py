"""Line counts on the street scenes against the ground truth's, beside supervision's `LineZone` on the same tracks.

python -m benchmarks.sites.line_counts [--model psmot-balance | --held-out mot17] [--thresholds 3 8]

With no model, it tracks each scene's det/det.txt. --held-out scores the sequences that had no part in choosing our
rules. supervision is no dependency of ours: install it in an environment of its own, beside motserve, with
`pip install supervision==0.34.4`.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.association.sets import DEFAULT_DATA, Clip, read_set
from motserve_client import Client, Detections, Frame, Result
from motserve_client.analytics import Analytics, Line
from motserve_client.sources import open_source
from tests.support.servers import ServerProcess

SHARES = np.arange(1, 10) / 10
#: By the axis that a line cuts and its place there. Each is drawn so that "in" is towards the larger share.
GRID = {(0, share): Line(f"x={share}", [(share, 1), (share, 0)]) for share in SHARES} | {
    (1, share): Line(f"y={share}", [(0, share), (1, share)]) for share in SHARES
}
#: Labels wobble too. A labelled crossing that is undone within this time is none.
WOBBLE_SECONDS = 1.0
LINE_ZONE_THRESHOLDS = (1, 2, 3, 5, 8, 12, 20)
#: Every other sequence of each set of detections. The rules were chosen on others, and on the street scenes.
HELD_OUT = slice(0, None, 2)

Counts = Counter[tuple[str, str]]  # By line and direction.


def true_counts(clip: Clip) -> Counts:
    """How often the middle of a labelled pedestrian's lower edge passes each line. It shares no code with ours."""
    counts: Counts = Counter()
    people = clip.truth[(clip.truth[:, 6] == 1) & (clip.truth[:, 7] == 1)]
    for identity in np.unique(people[:, 1]):
        rows = people[people[:, 1] == identity]
        frames, _, left, top, width, height = rows[np.argsort(rows[:, 0])].T[:6]
        places = (left + width / 2) / clip.size[0], (top + height) / clip.size[1]
        for (axis, share), line in GRID.items():
            is_beyond, kept = places[axis] > share, []
            for row in np.flatnonzero(np.diff(is_beyond)) + 1:
                if kept and frames[row] - frames[kept[-1]] < WOBBLE_SECONDS * clip.fps:
                    kept.pop()
                else:
                    kept.append(row)
            counts.update((line.name, "in" if is_beyond[row] else "out") for row in kept)
    return counts


def track(client: Client, clip: Clip, has_model: bool) -> Iterator[Result]:
    """The scene's results as `motserve watch` gets them, less their pixels."""
    given = (Frame(None, time, Detections(boxes, scores), clip.size) for boxes, scores, time in clip.frames)
    with client.stream(fixed_camera=True, classes=["person"] if has_model else []) as stream:
        for result in stream.track_all(open_source(clip.folder) if has_model else given):
            result.frame = Frame(None, result.frame.time, result.frame.detections, clip.size)
            yield result


def our_counts(_clip: Clip, results: list[Result], **options: float) -> Counts:
    analytics = Analytics(replace(line, **options) for line in GRID.values())
    events = [event for result in results for event in analytics.update(result)] + analytics.finish()
    return Counter((event.name, str(event.direction)) for event in events)


def line_zone_counts(clip: Clip, results: list[Result], by_feet: bool, threshold: int) -> Counts:
    """Lines run on past the frame, or `LineZone` would miss those whose box reaches outside it."""
    import supervision as sv

    options = {"triggering_anchors": [sv.Position.BOTTOM_CENTER]} if by_feet else {}
    zones = {}
    for line in GRID.values():
        start, end = np.array(line.points) * clip.size
        ends = sv.Point(*(2 * end - start)), sv.Point(*(2 * start - end))  # Its "in" is to the left.
        zones[line.name] = sv.LineZone(*ends, minimum_crossing_threshold=threshold, max_absent_frames=1000, **options)
    for result in results:
        detections = sv.Detections(result.boxes, tracker_id=result.ids)
        for zone in zones.values():
            zone.trigger(detections)
    return Counter(
        {(name, way): getattr(zone, f"{way}_count") for name, zone in zones.items() for way in ("in", "out")}
    )


def counters(thresholds: Sequence[int]) -> dict[str, Callable[[Clip, list[Result]], Counts]]:
    peers = {"LineZone, four corners (default)": partial(line_zone_counts, by_feet=False, threshold=1)}
    for threshold in thresholds:
        peers[f"LineZone, feet, threshold {threshold}"] = partial(line_zone_counts, by_feet=True, threshold=threshold)
    return {"motserve": our_counts, "motserve, margin 0.02": partial(our_counts, margin=0.02), **peers}


def print_table(client: Client, clips: list[Clip], has_model: bool, thresholds: Sequence[int]) -> None:
    tracks = [list(track(client, clip, has_model)) for clip in clips]
    truths = [true_counts(clip) for clip in clips]
    total = sum(truth.total() for truth in truths)
    print("| Counter |", *(f"{clip.folder.name} |" for clip in clips), "All | Error of the total | Error by line |")
    print("| Ground truth |", *(f"{truth.total()} |" for truth in truths), f"{total} | | |")
    for name, counter in counters(thresholds).items():
        counts = [counter(clip, results) for clip, results in zip(clips, tracks, strict=True)]
        counted = sum(count.total() for count in counts)
        wrong = sum(((count - truth) + (truth - count)).total() for count, truth in zip(counts, truths, strict=True))
        errors = f"{counted} | {counted / total - 1:+.1%} | {wrong / total:.1%} |"
        print(f"| {name} |", *(f"{count.total()} |" for count in counts), errors, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    footage = parser.add_mutually_exclusive_group()
    footage.add_argument("--model", default="none")
    footage.add_argument("--held-out", choices=["mot17", "mot20", "dancetrack", "kitti-cars"])
    parser.add_argument("--thresholds", type=int, nargs="*", default=LINE_ZONE_THRESHOLDS, help="LineZone's")
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    arguments = parser.parse_args()
    if arguments.held_out:
        clips = read_set(arguments.data / "detections" / arguments.held_out)[HELD_OUT]
    else:
        clips = read_set(arguments.data / "video")
    with ServerProcess(arguments.model) as server, server.client() as client:
        print_table(client, clips, arguments.model != "none", arguments.thresholds)


if __name__ == "__main__":
    main()
