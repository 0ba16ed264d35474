"""HOTA on real detections may not fall below the committed scores. Raise those with `accuracy --record`."""

import json

import pytest

pytest.importorskip("trackeval", reason="TrackEval is in the eval extra")

from benchmarks.association.accuracy import RATCHET_ROWS, SCORE_FILE, TOLERANCE
from benchmarks.association.sets import DEFAULT_DATA, evaluate, ours, read_row


@pytest.mark.skipif(not DEFAULT_DATA.is_dir(), reason="the labelled sequences of ../shared/data are absent")
@pytest.mark.parametrize("row", RATCHET_ROWS)
def test_hota_holds(association, row):
    recorded = json.loads(SCORE_FILE.read_text())[association][row]
    assert evaluate(read_row(row), ours(association))[1].hota >= recorded - TOLERANCE
