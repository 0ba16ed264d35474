"""The fit's two shortcuts give what the real things give."""

import numpy as np
import pytest

pytest.importorskip("trackeval", reason="TrackEval is in the eval extra")

from benchmarks.association import quick_hota
from benchmarks.association.fit import Labelled
from benchmarks.association.replay import replay, rules_with
from benchmarks.association.sets import DEFAULT_DATA, evaluate, ours, read_clip
from motserve import Tracker


@pytest.mark.skipif(not DEFAULT_DATA.is_dir(), reason="the labelled sequences of ../shared/data are absent")
def test_a_replay_equals_the_tracker_and_its_quick_score_is_trackevals():
    clip, constants = read_clip(DEFAULT_DATA / "detections/kitti-cars/0000"), {"match_bias": 4.0}
    labelled, tracker = Labelled.of(clip), Tracker(constants=constants)
    boxes = np.concatenate([tracker.update(*frame).boxes for frame in clip.frames])
    np.testing.assert_array_equal(replay(labelled.recording, rules_with(constants))[:, 1:5], boxes)
    quick = quick_hota.hota(labelled.counts(rules_with({})))
    assert quick == pytest.approx(evaluate([clip], ours("adaptive"))[1].hota, abs=0.1)
