"""Reading a set's objects, each as the list of its views."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from motserve_training.data.folders import read_classes, read_photos
from motserve_training.data.labels import IGNORED
from motserve_training.errors import TrainingError
from motserve_training.fine_match.config import IdentitySet

SMALLEST_SIDE = 20
LEAST_VISIBILITY = 0.5


@dataclass(frozen=True)
class View:
    """An object in a picture: inside a box, or else filling it. A cutout's picture has an alpha channel."""

    path: Path
    box: tuple[float, float, float, float] | None = None
    is_cutout: bool = False
    channels: tuple[int, ...] = (0, 1, 2, 3)
    """The order in which to take a cutout's channels."""


def read_identities(data: Path, source: IdentitySet, left_out: Collection[str], scratch: Path) -> list[list[View]]:
    """Objects that stand near each other in the list are of one scene or kind; an object's views are in time order."""
    folder = data / source.path
    views: dict[object, list[View]] = defaultdict(list)
    if source.kind == "photos":
        classes = [name for name in read_classes(folder) if name not in left_out]
        for photo in read_photos(folder, classes, scratch):
            for label in sorted(photo.labels, key=lambda label: label.class_id):
                left, top, right, bottom = label.box
                large = min(right - left, bottom - top) >= SMALLEST_SIDE
                if large and label.class_id != IGNORED and label.visibility >= LEAST_VISIBILITY:
                    # A box with no identity is its own, to be recognised under other crops, lights and occluders.
                    views[label.identity or (photo.path, label.box)].append(View(photo.path, label.box))
    elif folder.is_dir():
        for path in sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg", ".png")):
            views[path.stem.split("_")[0]].append(View(path, is_cutout=source.kind == "cutouts"))
    else:
        raise TrainingError(f"{folder} is not a folder")
    return list(views.values())
