"""What the automatic detection rate costs in HOTA against detecting every frame, and the share that it detects.

    python -m benchmarks.detection_rate videos SEQUENCES [--model psmot-balance] [--moving] [--names NAME]...
    python -m benchmarks.detection_rate replay SET... [--painted]

`videos` tracks the people of MOTChallenge sequences through the service. With --moving, a camera pans, zooms and shakes
over them. `replay` takes folders of sequences that have only detections and labels, and hands a session a frame's
detections when it asks for them. Its pictures are blank, or with --painted show each labelled box as a patterned
rectangle before a still background.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import typer

from benchmarks.association.sets import Clip, Step, evaluate, read_set
from motserve.cli.embedded import embedded_server
from motserve.flow.thumbnails import thumbnail
from motserve.session.records import DecodedFrame, SessionOptions
from motserve.session.session import Session
from motserve_client import Frame
from motserve_client.sources import open_source
from motserve_engines import FrameResult
from motserve_engines.manifest import DetectorManifest

PATTERN_SIZE = (32, 64)
# It has one input size. The tracker leaves out the detections that are not in the plan's rectangle.
REPLAYED = SimpleNamespace(
    manifest=DetectorManifest(name="replayed", input_size=(1440, 800), classes=("object",)), fingerprint=""
)

app = typer.Typer(help=__doc__)

#: Starts tracking a clip at a detection interval, and notes for each frame whether it was detected.
Start = Callable[[Clip, int | None, list[bool]], Step]


def compare(clips: list[Clip], start: Start) -> None:
    """Print a row for each clip, and one for all together."""
    detected = {clip.folder.name: [] for clip in clips}
    every, every_combined = evaluate(clips, lambda clip: start(clip, 1, []))
    automatic, combined = evaluate(clips, lambda clip: start(clip, None, detected[clip.folder.name]))
    rows = [(name, every[name], automatic[name], flags) for name, flags in detected.items()]
    rows.append((clips[0].folder.parent.name, every_combined, combined, np.concatenate(list(detected.values()))))
    print("| | HOTA, every frame | HOTA, automatic | Change | Frames detected |\n" + "|---" * 5 + "|")
    for name, before, after, flags in rows:
        change = f"{after.hota - before.hota:+.1f}"
        print(f"| {name} | {before.hota:.1f} | {after.hota:.1f} | {change} | {np.mean(flags):.0%} |", flush=True)


@app.command()
def videos(sequences: Path, model: str = "psmot-balance", moving: bool = False, names: list[str] | None = None) -> None:
    def start(clip: Clip, every: int | None, detected: list[bool]) -> Step:
        with client.stream(classes=["person"], detect_every=every) as stream:
            rows, source = [], open_source(clip.folder)
            for result in stream.track_all(filmed(clip, source) if moving else source):
                detected.append(result.detected)
                rows.append(np.column_stack([result.boxes, result.ids]))
        return lambda *_: rows.pop(0)

    clips = [clip for clip in read_set(sequences) if not names or clip.folder.name in names]
    with embedded_server(model=model) as client:
        compare([with_moved_truth(clip) if moving else clip for clip in clips], start)


def view(clip: Clip, index: int) -> tuple[float, np.ndarray]:
    """The moving camera's zoom in a frame, and the corner of its picture in the zoomed scene."""
    seconds, shake = index / clip.fps, np.random.default_rng(index).normal(0, 0.002, 2)
    zoom, pan = 1.35 + 0.15 * np.sin(seconds), 0.5 + 0.4 * np.sin(seconds * np.array([1.3, 0.7]))
    return zoom, ((zoom - 1) * pan + shake) * clip.size


def filmed(clip: Clip, frames: Iterable[Frame]) -> Iterator[Frame]:
    """The frames as the moving camera sees them."""
    for index, frame in enumerate(frames):
        zoom, corner = view(clip, index)
        yield Frame(cv2.warpAffine(frame.image, np.column_stack([zoom * np.eye(2), -corner]), clip.size), frame.time)


def with_moved_truth(clip: Clip) -> Clip:
    """The clip with the labels whose centres the moving camera sees."""
    truth = clip.truth.copy()
    for row in truth:
        zoom, corner = view(clip, int(row[0]) - 1)
        row[2:6] = *(zoom * row[2:4] - corner), *(zoom * row[4:6])
    centres = truth[:, 2:4] + truth[:, 4:6] / 2
    return replace(clip, truth=truth[((centres >= 0) & (centres < clip.size)).all(axis=1)])


@app.command()
def replay(sets: list[Path], painted: bool = False) -> None:
    def start(clip: Clip, every: int | None, detected: list[bool]) -> Step:
        options = SessionOptions(detection_interval=every, fixed_camera=True, with_checkpoints=False)
        session, pictures = Session(options, REPLAYED, None, 0), paint(clip, painted)

        def step(boxes: np.ndarray, scores: np.ndarray, time: float) -> np.ndarray:
            frame, plan = DecodedFrame(time, source_size=clip.size), None
            if every is None:
                frame.thumbnail = next(pictures)
                plan = session.plan(frame)
            if plan is None or plan.look:
                frame.detections = FrameResult(boxes, scores, np.zeros(len(scores), np.int32))
            detected.append(frame.detections is not None)
            tracks = session.step(frame, plan).tracks
            return np.column_stack([tracks.boxes, tracks.ids])

        return step

    for folder in sets:
        compare(read_set(folder), start)


def paint(clip: Clip, shows_objects: bool) -> Iterator[np.ndarray]:
    """Each frame's thumbnail. A lower box is nearer."""
    blank = thumbnail(np.zeros(clip.size[::-1], np.uint8))
    background, scale = _pattern(0, (64, 36), blank.shape[::-1]), blank.shape[1] / clip.size[0]
    for number in count(1):
        picture = background.copy() if shows_objects else blank
        rows = clip.truth[(clip.truth[:, 0] == number) & (clip.truth[:, 6] > 0) & shows_objects]
        for row in rows[np.argsort(rows[:, 3] + rows[:, 5])]:
            left, top, width, height = row[2:6] * scale
            column, line = max(int(left), 0), max(int(top), 0)
            region = picture[line : max(int(top + height) + 1, 0), column : max(int(left + width) + 1, 0)]
            affine = np.array([[width / PATTERN_SIZE[0], 0, left - column], [0, height / PATTERN_SIZE[1], top - line]])
            if region.size:
                pattern = _pattern(int(row[1]) + 1, (6, 12), PATTERN_SIZE)
                region[:] = cv2.warpAffine(pattern, affine, region.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        yield picture


def _pattern(seed: int, cells: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    levels = np.random.default_rng(seed).integers(0, 255, cells[::-1], np.uint8)
    return cv2.resize(levels, size, interpolation=cv2.INTER_CUBIC)


if __name__ == "__main__":
    app()
