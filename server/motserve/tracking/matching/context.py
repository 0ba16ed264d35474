"""What an association is given, and the two functions through which a caller's networks may help it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import ClassModel, Detection, Embeddings, Pair, StreamRecord, Track

#: (boxes M×4, class IDs M) -> M scores of those boxes on the current frame.
ScoreBoxes = Callable[[NDArray[np.float64], NDArray[np.int64]], ArrayLike]
#: (track IDs P, detection rows P) -> P similarities from 0 to 1, NaN where unknown.
ComparePairs = Callable[[NDArray[np.int64], NDArray[np.int64]], ArrayLike]


class Context(NamedTuple):
    """Predicted tracks, detections and their candidate pairs. An association links some of the pairs, in place."""

    tracks: Rows[Track]
    detections: Rows[Detection]
    pairs: Rows[Pair]
    appearances: tuple[Embeddings, Embeddings]  # the tracks' and the detections'
    models: Rows[ClassModel]
    stream: StreamRecord
    rules: Rules
    score_boxes: ScoreBoxes | None
    compare_pairs: ComparePairs | None
