"""How many photos with no person or vehicle yield a track when each is shown for a second? Needs the train extra.

    python -m benchmarks.psmot.false_tracks DATA [--model psmot-balance] [--photos 1000]

DATA is the training data's folder (docs/training.md). The photos are the last such of VOC 2007's test images, which
training never reads. VOC has no label for trucks, so a photo with one counts against the model.
"""

import argparse
from pathlib import Path

from motserve.session.records import DecodedFrame, SessionOptions
from motserve.session.session import Session
from motserve_engines import load_detector
from motserve_training.data.folders import read_photos
from motserve_training.data.pictures import read_picture

FPS = 30
VOC_CLASSES = ["person", "bicycle", "motorbike", "car", "bus"]


def yields_a_track(detector, image) -> bool:
    """A still picture gives the same detections in every frame, so the network runs once."""
    (found,) = detector.detect([detector.prepare(image)])
    session, size = Session(SessionOptions(with_checkpoints=False), detector, None, 0), image.shape[1::-1]
    shown = any(len(session.step(DecodedFrame(frame / FPS, None, size, found)).tracks) for frame in range(FPS))
    found.release()
    return shown


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--photos", type=int, default=1000)
    arguments = parser.parse_args()
    photos = read_photos(arguments.data / "voc2007_test", VOC_CLASSES, arguments.data)
    paths = [photo.path for photo in photos if not photo.labels][-arguments.photos :]
    with load_detector(arguments.model, "cpu", workers=1) as model:
        guilty = [path.stem for path in paths if yields_a_track(model, read_picture(path))]
    print(f"{len(guilty)} of {len(paths)} photos ({len(guilty) / len(paths):.1%}) yield a track: {' '.join(guilty)}")
