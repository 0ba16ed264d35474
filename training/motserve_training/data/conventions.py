"""Bringing a set's labels to the run's conventions, where sets disagree on names and on riders."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from motserve_training.config import PhotoSet
from motserve_training.data.folders import invent_identities, read_photos
from motserve_training.data.labels import IGNORED, Label, Photo

# Of a box around a two-wheeler and its rider, about this share of the height lies above the handlebars.
RIDER_SHARE = 0.3


def read_set(source: PhotoSet, data: Path, classes: Sequence[str], scratch: Path) -> list[Photo]:
    """A set's photos, with labels that are numbered as in `classes`."""
    names = [*classes, *source.renamed, *source.ignored]

    def converted(label: Label) -> Iterator[Label]:
        name = names[label.class_id]
        if label.class_id == IGNORED or name in source.ignored:
            yield replace(label, class_id=IGNORED)
            return
        if name in source.with_riders:
            yield replace(label, class_id=IGNORED)
            left, top, right, bottom = label.box
            label = replace(label, box=(left, top + RIDER_SHARE * (bottom - top), right, bottom))
        yield replace(label, class_id=classes.index(source.renamed.get(name, name)))

    photos = [
        Photo(photo.path, tuple(new for label in photo.labels for new in converted(label)))
        for photo in read_photos(data / source.path, names, scratch)
    ]
    return invent_identities(photos) if source.invent_identities else photos
