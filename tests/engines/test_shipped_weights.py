"""The shipped weights on real footage, through the service and at its default settings.

`benchmarks.psmot.clips` runs every clip, which takes minutes.
"""

import json
from pathlib import Path

import pytest

from benchmarks.psmot.clips import track_clip
from motserve.cli.embedded import embedded_server
from tests.support.commands import motserve

DATA = Path(__file__).parents[3] / "shared/data"
CLIPS = {
    "psmot-balance": ["car-park", "classroom", "portrait", "shop"],
    "psmot-fast": ["cars-from-above", "webcam"],
}
LEAST_STREET_HOTA = 60

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the footage of ../shared/data is absent")


@pytest.mark.parametrize("model", CLIPS)
def test_everyday_clips_get_the_right_tracks(model):
    with embedded_server(model=model) as client:
        outcomes = {name: track_clip(client, DATA / "clips", name) for name in CLIPS[model]}
    assert {name: outcome for name, outcome in outcomes.items() if not outcome.right} == {}


def test_a_street_scene_keeps_its_score():
    pytest.importorskip("trackeval", reason="TrackEval is in the eval extra")
    result = motserve("eval", DATA / "video/TUD-Stadtmitte", "--model", "psmot-fast", "--json")
    assert json.loads(result.stdout)["combined"]["hota"] >= LEAST_STREET_HOTA
