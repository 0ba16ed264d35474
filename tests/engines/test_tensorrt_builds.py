"""Every shipped graph builds into an engine. Other tests do the same for the graphs that `export` makes."""

import numpy as np
import onnx
import pytest

from motserve_engines import EngineError
from motserve_engines.folders import find_folder
from motserve_engines.runtimes.tensor_rt import build_engine
from tests.support.gpu.rtx import CARD_GIB, assert_builds, require_rtx


@pytest.mark.parametrize("preset", ["psmot-fast", "psmot-balance", "psmot-pro"])
def test_a_preset_builds_at_the_batch_that_each_card_gets(preset, engine_cache):
    assert_builds(find_folder(preset), engine_cache, CARD_GIB)


def test_a_graph_that_tensorrt_cannot_read_gets_its_reason():
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        determinants (float[batch, 2, 2] matrices) => (float[batch] values) { values = Det(matrices) }""")
    with pytest.raises(EngineError, match=r"cannot read the graph: \w+"):
        build_engine(require_rtx(), model.SerializeToString(), {"matrices": np.zeros((1, 2, 2))}, 1, 2)
