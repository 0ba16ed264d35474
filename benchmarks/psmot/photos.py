"""Average precision at an IoU of 0.5, on labelled photos that were never trained on. Needs the train extra.

    python -m benchmarks.psmot.photos stills STILLS [--model psmot-balance]
    python -m benchmarks.psmot.photos classes FOLDER [--model psmot-balance] [--photos 500]

STILLS holds the COCO folders night, weather and workers, and is scored for people, and for cars, buses and trucks as
one class. FOLDER is any labelled folder, whose first photos are scored for each class that it shares with the model.
"""

import argparse
from pathlib import Path

import numpy as np

from motserve_engines import load_detector
from motserve_kernels.boxes import iou_matrix
from motserve_training.config import PhotoSet
from motserve_training.data.conventions import read_set
from motserve_training.data.labels import IGNORED
from motserve_training.data.pictures import read_picture

LOW_SCORE = 0.05
PEOPLE, VEHICLES = ("person",), ("car", "bus", "truck")
STILLS = {"night": (PEOPLE, VEHICLES), "weather": (PEOPLE, VEHICLES), "workers": (PEOPLE,)}


def match(boxes, truth, ignored):
    """For boxes that come best first: 1 for a hit, 0 for a false one, and NaN for one on a region to ignore."""
    outcomes, taken = np.zeros(len(boxes)), np.zeros(len(truth), bool)
    for row, (overlaps, excuses) in enumerate(zip(iou_matrix(boxes, truth), iou_matrix(boxes, ignored), strict=True)):
        free = overlaps * ~taken
        if free.max(initial=0) >= 0.5:
            outcomes[row], taken[free.argmax()] = 1, True
        elif excuses.max(initial=0) >= 0.5:
            outcomes[row] = np.nan
    return outcomes


def average_precision(scores, outcomes, objects):
    """The area under the precision's envelope, in percent, as VOC 2010 defines it."""
    hits = outcomes[np.argsort(-scores, kind="stable")]
    hits = hits[~np.isnan(hits)]
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return 100 * np.maximum.accumulate(precision[::-1])[::-1] @ hits / objects


def labelled_photos(detector, folder, limit):
    """Each photo's labels and detections, whose boxes are clipped to it."""
    source = PhotoSet(path=folder, renamed={"motorbike": "motorcycle"})
    for photo in read_set(source, Path(), detector.manifest.classes, folder)[:limit]:
        image = read_picture(photo.path)
        (found,) = detector.detect([detector.prepare(image, low_score=LOW_SCORE)])
        found.release()
        found.boxes = found.boxes.clip(0, np.tile(image.shape[1::-1], 2))
        yield photo.labels, found


def match_classes(labels, found, class_ids):
    """The scores and the outcomes of the boxes of these classes, which are taken as one."""
    rows = np.isin(found.class_ids, class_ids)
    truth, ignored = ([label.box for label in labels if label.class_id in ids] for ids in (class_ids, [IGNORED]))
    return found.scores[rows], match(found.boxes[rows], truth, ignored)


def score(detector, folder, groups, limit=None):
    """The average precision of each group of classes that has a label."""
    classes, photos, figures = detector.manifest.classes, list(labelled_photos(detector, folder, limit)), {}
    for group in groups:
        class_ids = [classes.index(name) for name in group if name in classes]
        if objects := sum(label.class_id in class_ids for labels, _ in photos for label in labels):
            matches = zip(*(match_classes(*photo, class_ids) for photo in photos), strict=True)
            figures[group] = average_precision(*map(np.concatenate, matches), objects)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["stills", "classes"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--photos", type=int)
    arguments = parser.parse_args()
    with load_detector(arguments.model, "cpu", workers=1) as model:
        sets = STILLS if arguments.kind == "stills" else {"": [(name,) for name in model.manifest.classes]}
        figures = []
        for name, groups in sets.items():
            for group, figure in score(model, arguments.folder / name, groups, arguments.photos).items():
                print(f"{name} {', '.join(group)}: {figure:.1f}".strip(), flush=True)
                figures.append(figure)
    print(f"mean: {np.mean(figures):.1f}")
