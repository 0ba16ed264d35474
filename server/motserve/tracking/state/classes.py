"""Finds each class's model, and what the settings say about a class: its group, and whether it is reported."""

import reprlib
from collections.abc import Mapping, Sequence

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.settings import TrackerSettings
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import NONE, ClassModel, Detection, State, Track

#: Further classes of one stream share the last model.
MAX_CLASS_MODELS = 128
MAX_CLASS_VOTES = 30.0


def check_names(class_names: Sequence[str] | Mapping[int, str]) -> tuple[str, ...]:
    """Return the names in the order of their IDs, or raise ValueError."""
    by_id = class_names if isinstance(class_names, Mapping) else dict(enumerate(class_names))
    if isinstance(class_names, str) or not all(isinstance(by_id.get(each), str) for each in range(len(by_id))):
        raise ValueError(f"class_names must name each class ID from 0 on, got {reprlib.repr(class_names)}")
    return tuple(by_id[each] for each in range(len(by_id)))


def pack_groups(settings: TrackerSettings) -> np.ndarray:
    """Return one row (class ID, its group's lowest class ID) for every class that is in a group."""
    rows = [(class_id, min(group)) for group in settings.class_groups for class_id in group]
    return np.array(rows, np.int64).reshape(-1, 2)


@compiled
def group_of(class_id: int, groups: np.ndarray) -> int:
    """Return the lowest class ID of a class's group."""
    for row in range(len(groups)):
        if groups[row, 0] == class_id:
            return groups[row, 1]
    return class_id


@compiled
def is_wanted(class_id: int, wanted: np.ndarray) -> bool:
    """Return whether a class is reported. An empty `wanted` stands for all."""
    found = len(wanted) == 0
    for each in wanted:
        found |= each == class_id
    return found


@compiled
def model_of(class_id: int, models: Rows[ClassModel]) -> int:
    """Return the row of a class's model, and claim the first free one for a new class."""
    for row, model in enumerate(models):
        if model.class_id == NONE:
            model.class_id = class_id
        if model.class_id == class_id:
            return row
    return len(models) - 1


@compiled
def models_in_use(models: Rows[ClassModel]) -> Rows[ClassModel]:
    """Return the models that have been claimed."""
    count = 0
    while count < len(models) and models[count].class_id != NONE:
        count += 1
    return models[:count]


@compiled
def vote_class(track: Track, detection: Detection) -> None:
    """Boyer and Moore's running majority, capped so that a lasting change of label wins in the end.

    A vote weighs by the square of the area in view: at half the size, it counts 1/16.
    """
    vote = detection.score * (detection.position[2] * detection.position[3] * detection.visible_share) ** 2
    if detection.class_id == track.class_id:
        track.class_votes = max(track.class_votes, min(track.class_votes + vote, MAX_CLASS_VOTES * vote))
    elif track.class_votes >= vote:
        track.class_votes -= vote
    else:
        track.class_id, track.group, track.model = detection.class_id, detection.group, detection.model
        track.class_votes = vote - track.class_votes


def renumber_classes(
    tracks: Rows[Track], models: Rows[ClassModel], old_names: Mapping[int, str], new_names: Sequence[str]
) -> None:
    """Give each class the ID that its name has now. If the name is gone, the next update ends its tracks."""
    by_name = {name: class_id for class_id, name in enumerate(new_names)}
    changed = {old: by_name.get(name) for old, name in old_names.items() if list(new_names[old : old + 1]) != [name]}
    for track in tracks:
        new_id = changed.get(track["class_id"], NONE)
        if new_id is None:
            track["state"], track["shown"] = State.REMOVED, False
        elif new_id != NONE:
            track["class_id"] = new_id
    for model in models:
        new_id = changed.get(model["class_id"], model["class_id"])
        model["class_id"] = np.iinfo(np.int32).max if new_id is None else new_id


def regroup(tracks: Rows[Track], groups: np.ndarray) -> None:
    """Put each restored track in its class's group, which the settings may have changed."""
    group_ids = dict(groups.tolist())
    tracks["group"] = [group_ids.get(class_id, class_id) for class_id in tracks["class_id"].tolist()]
