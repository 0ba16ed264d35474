"""What the plan spends on real cameras, and what they then count. It runs in one process, with no Fine-Match.

    python -m benchmarks.detector_work FOLDER [--model psmot-balance] [--clips NAME...]

FOLDER holds NAME.mp4 files and expected.json, as for `psmot.counts`. The work is the detector's input pixels for each
second of video, in whole frames at its own size, so it is the same on any machine. A clip that expected.json does not
name is searched for people, and gets the share of its frames that have one.
"""

import argparse
import math
from collections import Counter
from pathlib import Path

import av

from benchmarks.psmot.clips import read_expected
from motserve.api import responses
from motserve.pipeline.decoder import FrameDecoder
from motserve.pipeline.frames import IncomingFrame, TrackedFrame, VideoPicture
from motserve.session.records import SessionOptions
from motserve.session.session import Session
from motserve_client import Frame, Result
from motserve_client.analytics import Analytics, Line
from motserve_client.v1 import tracker_pb2 as pb
from motserve_engines import load_detector

NO_LIMIT = 2**30


def track(detector, video, classes):
    """Yield each frame's result, and the pixels that the detector was given for it."""
    session = Session(SessionOptions(class_names=classes), detector, None, NO_LIMIT)
    decoder, opened = FrameDecoder(session, detector, NO_LIMIT), pb.Opened(epoch=session.state.epoch)
    with av.open(str(video)) as container:
        rate = float(container.streams.video[0].average_rate)
        for number, picture in enumerate(container.decode(video=0)):
            frame, pixels = IncomingFrame(number, time=number / rate, image=VideoPicture(picture, 0)), 0
            decoded, _ = decoder.decode(frame)
            if (plan := session.plan(decoded)).look:
                prepared = decoder.prepare(frame, decoded, plan.look)
                (decoded.detections,), pixels = detector.detect([prepared]), math.prod(prepared.input_size)
            tracked = TrackedFrame(session.step(decoded, plan), 0.0, 0.0, 0.0, 0.0, decoded.source_size)
            answer = pb.TrackResponse.FromString(responses.tracked(number + 1, tracked, False, False)).answer
            yield Result(answer, Frame(None, frame.time), opened, 0.0), pixels


def report(detector, folder, name):
    """Print a clip's row."""
    expected = read_expected(folder).get(name)
    results, pixels = zip(
        *track(detector, folder / f"{name}.mp4", expected["classes"] if expected else ["person"]), strict=True
    )
    if expected:
        analytics = Analytics([Line("line", expected["line"])], expected["anchor"])
        events = [event for result in results for event in analytics.update(result)] + analytics.finish()
        counts = Counter(event.direction for event in events)
        outcome = ", ".join(f"{counts[way]} {way} of {expected[way]}" for way in ("in", "out"))
    else:
        outcome = f"a person on {sum(len(result.ids) > 0 for result in results) / len(results):.0%} of the frames"
    seconds, whole = results[-1].time, math.prod(detector.manifest.input_size)
    print(f"| {name} | {sum(map(bool, pixels)) / seconds:.1f} | {sum(pixels) / whole / seconds:.1f} | {outcome} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--clips", nargs="+")
    arguments = parser.parse_args()
    print("| Clip | Detections a second | Work, in whole frames a second | Result |\n" + "|---" * 4 + "|")
    with load_detector(arguments.model) as model:
        for clip in arguments.clips or read_expected(arguments.folder):
            report(model, arguments.folder, clip)
