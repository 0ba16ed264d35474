"""From a stream's options to its tracker's thresholds, and the refusal of options that could have no effect."""

from collections.abc import Mapping
from typing import Any

from motserve.session.errors import OpenError
from motserve.session.records import SessionOptions
from motserve.tracking.settings import PAPER_BIRTH_SCORE, PAPER_HIGH_SCORE
from motserve_engines.manifest import Thresholds

SCORES_IN_ORDER = ("low_score", "high_score", "birth_score")
PAPER_SCORES = {"high_score": PAPER_HIGH_SCORE, "birth_score": PAPER_BIRTH_SCORE}


def merge_thresholds(defaults: Thresholds, given: Mapping[str, Any]) -> dict[str, Any]:
    """The tracker's score thresholds. A default gives way where it would undo a threshold that was given.

    So a `birth_score` under the model's `low_score` lowers that too, and raising a threshold never lowers another.
    """
    merged = {name: getattr(defaults, name) for name in (*SCORES_IN_ORDER, "still_birth_score")}
    if given.get("paper"):
        merged |= {name: score for name, score in PAPER_SCORES.items() if merged[name] is None}
    own = {name: given[name] for name in SCORES_IN_ORDER if given.get(name) is not None}
    for place, name in enumerate(SCORES_IN_ORDER):
        if merged[name] is not None:
            floors = [own[lower] for lower in SCORES_IN_ORDER[:place] if lower in own]
            ceilings = [own[higher] for higher in SCORES_IN_ORDER[place + 1 :] if higher in own]
            merged[name] = min([max([merged[name], *floors]), *ceilings])
    if "birth_score" in own and (defaults.birth_score is None or own["birth_score"] < defaults.birth_score):
        merged["still_birth_score"] = 0.0
    if defaults.moving_birth_score is not None:
        raised = [own[name] for name in own if own[name] > (getattr(defaults, name) or 0)]
        merged["moving_birth_score"] = max([defaults.moving_birth_score, *raised])
    return merged | own


def check_options(options: SessionOptions, association: str, brings_detections: bool, has_appearance: bool) -> None:
    """Raise OpenError for an option that would be ignored on such a stream."""
    settings = options.tracker_settings
    sets_recall, sets_weight = "max_recall_seconds" in settings, "appearance_weight" in settings
    is_paper, asks_for_appearance = settings.get("paper"), sets_recall or settings.get("appearance_weight")
    refusals = {
        "classes are names of the model's classes, but this stream brings its own detections: leave out those "
        "that you don't want": brings_detections and options.class_names,
        "a detection interval is for the server's detector, but this stream brings its own detections": (
            brings_detections and (options.detection_interval or 1) > 1
        ),
        "max_recall_seconds has no effect with paper: the published rules recall no track": sets_recall and is_paper,
        "max_recall_seconds has no effect with an appearance_weight of 0": (
            sets_recall and settings.get("appearance_weight") == 0
        ),
        "appearance_weight has no effect with paper and motdt: the published rule has no such weight": (
            sets_weight and is_paper and association == "motdt"
        ),
        "max_recall_seconds and appearance_weight need embeddings, or else images for Fine-Match and the adaptive "
        "association, but this stream has neither": asks_for_appearance and not has_appearance,
    }
    for message, applies in refusals.items():
        if applies:
            raise OpenError(message)
