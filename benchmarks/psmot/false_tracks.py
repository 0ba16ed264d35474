"""How many photos with nobody in them yield a track when each is shown for a second? Needs the train extra.

    python -m benchmarks.psmot.false_tracks DATA [--model psmot-balance] [--photos 1000]

DATA is the training data's folder (docs/training.md). The photos are the last of VOC 2007's person-free test images,
which training never reads. Thresholds were chosen on the first ones.
"""

import argparse
from pathlib import Path

from motserve import Tracker, TrackerSettings
from motserve.session.session import THRESHOLDS
from motserve_engines import load_detector
from motserve_training.data.folders import read_photos
from motserve_training.data.pictures import read_picture

FPS = 30


def yields_a_track(detector, image) -> bool:
    """A still picture gives the same detections in every frame, so the network runs once."""
    (found,) = detector.detect([detector.prepare(image)])
    manifest = detector.manifest
    settings = TrackerSettings(**{name: getattr(manifest.thresholds, name) for name in THRESHOLDS})
    tracker = Tracker(manifest.association, image.shape[1::-1], settings)
    cues = {"embeddings": found.embeddings, "visible_shares": found.visible_shares, "score_boxes": found.score_boxes}
    shown = any(len(tracker.update(found.boxes, found.scores, frame / FPS, **cues)) for frame in range(FPS))
    found.release()
    return shown


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--photos", type=int, default=1000)
    arguments = parser.parse_args()
    photos = read_photos(arguments.data / "voc2007_test", ["person"], arguments.data)
    paths = [photo.path for photo in photos if not photo.labels][-arguments.photos :]
    with load_detector(arguments.model, "cpu", workers=1) as model:
        guilty = [path.stem for path in paths if yields_a_track(model, read_picture(path))]
    print(f"{len(guilty)} of {len(paths)} photos ({len(guilty) / len(paths):.1%}) yield a track: {' '.join(guilty)}")
