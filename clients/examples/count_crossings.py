"""Counts the people who cross an upright line, each way.

motserve serve &
python count_crossings.py clip.mp4 --line 384
"""

import argparse
from collections import Counter

from motserve_client import Client
from motserve_client.sources import open_source

parser = argparse.ArgumentParser(description="Count the people who cross an upright line.")
parser.add_argument("source", help="a video, a folder of images, a MOTChallenge sequence, an RTSP URL or a camera")
parser.add_argument("--line", type=float, required=True, help="the line's distance from the left edge, in pixels")
parser.add_argument("--server", default="localhost:50051")
arguments = parser.parse_args()

source = open_source(arguments.source)
last_side: dict[int, str] = {}
crossings: Counter[str] = Counter()
with Client(arguments.server) as client, client.stream("crossings", live=source.is_live) as stream:
    for result in stream.track_all(source):
        for track in result.tracks:
            left, _, right, _ = track.box
            if left < arguments.line < right:
                continue  # Someone who stands on the line has not crossed it, however their box wobbles.
            side = "left" if right <= arguments.line else "right"
            if last_side.get(track.id, side) != side:
                crossings[side] += 1
            last_side[track.id] = side
        for ended in result.ended_ids:
            last_side.pop(ended, None)

print(f"to the left: {crossings['left']}, to the right: {crossings['right']}")
