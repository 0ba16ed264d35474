"""What a user may set on a tracker, and the same as one record for the compiled steps."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from motserve.tracking.constants import Constants
from motserve.tracking.state.columns import column

PAPER_HIGH_SCORE = 0.4
PAPER_BIRTH_SCORE = 0.6


class Rules(Constants):
    """The settings and the constants, as the compiled steps read them. A threshold that follows the stream is NaN."""

    low_score: float = column("f8")
    high_score: float = column("f8")
    birth_score: float = column("f8")
    still_birth_score: float = column("f8")
    moving_birth_score: float = column("f8")
    max_lost_seconds: float = column("f8")
    max_recall_seconds: float = column("f8")
    appearance_weight: float = column("f8")
    frame_rate: float = column("f8")
    paper: bool = column("b1")
    grouped: bool = column("b1")
    low_scores: bool = column("b1")
    score_calibration: bool = column("b1")
    motion_likelihood: bool = column("b1")
    adaptive_noise: bool = column("b1")
    occlusion_damping: bool = column("b1")
    cut_edges: bool = column("b1")
    manoeuvres: bool = column("b1")
    rest_memory: bool = column("b1")
    common_motion: bool = column("b1")
    careful_births: bool = column("b1")
    instant_births: bool = column("b1")
    faint_births: bool = column("b1")
    coasting: bool = column("b1")


#: What we add to the papers: the switches from `low_scores` on. docs/measurements/association.md describes each.
ADDITIONS = tuple(Rules.columns())[list(Rules.columns()).index("low_scores") :]


@dataclass(frozen=True)
class TrackerSettings:
    """A tracker's settings. The defaults are those of every published figure.

    Attributes:
        low_score: Detections under this are ignored. Raising it saves time, and loses half-hidden objects sooner.
        high_score: The score at which a detection is as likely real as not; lower ones may only continue a track.
            None follows each class, so that detectors whose scores run high or low need no tuning.
        birth_score: The least score that starts a track. Raising it trades late starts for fewer false tracks.
            None is `high_score` if that is set, and otherwise follows the stream.
        max_lost_seconds: How long an unseen track can be found again by its motion. Raising it bridges longer
            occlusions, and risks passing an ID to another object. Slow streams and objects at rest get longer.
        max_recall_seconds: The same where appearance vouches for it, through embeddings or `compare_pairs`.
        appearance_weight: How much appearance counts against motion; 0 ignores it.
        frame_rate: Frames a second assumed for updates that give no time.
        class_groups: Sets of class IDs that a detector confuses. A track's label may then flip only within its set.
            With none, it may flip to any class, under the same strict conditions.
        classes: The class IDs to report; empty for all. A track counts as its voted class, so pass every detection.
        paper: Run the association's published rule, with none of our additions.
        without: Names from `ADDITIONS` to turn off singly.
        still_birth_score: The score that an object needs for its ID until it is seen to move. Raising it keeps signs
            and statues out, and misses faint objects that stand still.
        moving_birth_score: The score at which an object that moves steadily gets its ID, though it starts no track.
            None is `birth_score` or `high_score` if one is set, and otherwise follows the stream.
    """

    low_score: float = 0.1
    high_score: float | None = None
    birth_score: float | None = None
    max_lost_seconds: float = 2.0
    max_recall_seconds: float = 8.0
    appearance_weight: float = 1.0
    frame_rate: float = 30.0
    class_groups: Sequence[Collection[int]] = ()
    paper: bool = False
    without: Collection[str] = ()
    classes: Collection[int] = ()
    still_birth_score: float = 0.0
    moving_birth_score: float | None = None

    def __post_init__(self) -> None:
        for name in ("low_score", "high_score", "birth_score", "still_birth_score", "moving_birth_score"):
            score = getattr(self, name)
            if score is not None and not 0 <= score <= 1:
                raise ValueError(f"{name} must be between 0 and 1, got {score}")
        for name in ("max_lost_seconds", "max_recall_seconds", "frame_rate"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be positive and finite, got {getattr(self, name)}")
        if not 0 <= self.appearance_weight < math.inf:
            raise ValueError(f"appearance_weight must be finite and not negative, got {self.appearance_weight}")
        if isinstance(self.without, str):
            raise ValueError(f"without must be a list of names, got {self.without!r}")
        if unknown := sorted(set(self.without) - set(ADDITIONS)):
            raise ValueError(f"unknown additions {unknown}: choose from {', '.join(ADDITIONS)}")
        if not all(isinstance(group, Collection) for group in self.class_groups):
            raise ValueError(f"class_groups must be lists of class IDs, such as [[2, 7]], got {self.class_groups}")
        grouped = [class_id for group in self.class_groups for class_id in group]
        for name, class_ids in (("class_groups", grouped), ("classes", self.classes)):
            if not all(isinstance(class_id, int | np.integer) and class_id >= 0 for class_id in class_ids):
                raise ValueError(f"{name} must hold class IDs, counted from 0, got {getattr(self, name)}")
        if len(set(grouped)) < len(grouped):
            raise ValueError(f"a class may be in only one of class_groups, got {self.class_groups}")


def pack_rules(settings: TrackerSettings) -> Rules:
    """Return the settings as a record."""
    rules = Rules.rows(1)[0]
    for name in Rules.columns():
        if name in ADDITIONS:
            rules[name] = not settings.paper and name not in settings.without
        elif hasattr(settings, name):
            rules[name] = math.nan if getattr(settings, name) is None else getattr(settings, name)
    if not rules["score_calibration"]:
        for name, score in (("high_score", PAPER_HIGH_SCORE), ("birth_score", PAPER_BIRTH_SCORE)):
            if math.isnan(rules[name]):
                rules[name] = score
    for name, default in (("birth_score", "high_score"), ("moving_birth_score", "birth_score")):
        if math.isnan(rules[name]):
            rules[name] = rules[default]
    rules["faint_births"] &= rules["low_scores"]
    rules["grouped"] = len(settings.class_groups) > 0
    return rules
