"""HOTA on real detections may not fall below the committed scores. Raise those with `accuracy --record`."""

import json

import pytest

pytest.importorskip("trackeval", reason="TrackEval is in the eval extra")

from benchmarks.association.accuracy import SCORE_FILE
from benchmarks.association.sets import DEFAULT_DATA, ROWS, evaluate, ours, read_row

#: Another CPU may round differently, and so decide a near tie the other way.
TOLERANCE = 0.1


@pytest.mark.skipif(not DEFAULT_DATA.is_dir(), reason="the labelled sequences of ../shared/data are absent")
@pytest.mark.parametrize("row", list(ROWS)[:6])
def test_hota_holds(association, row):
    recorded = json.loads(SCORE_FILE.read_text())[association][row]
    assert evaluate(read_row(row), ours(association))[1].hota >= recorded - TOLERANCE
