"""The unchanged .cu files and their launchers, run on the CPU under each sanitizer, against the twins."""

from contextlib import closing

import numpy as np
import pytest

from motserve_kernels.cuda.gpu import Gpu
from motserve_kernels.roi.layout import VisibilityRule, make_rois, unpack_masks
from tests.support.gpu.host_kernels import SOURCES, HostKernels, KernelCrash
from tests.support.gpu.kernel_parity import assert_equals_the_twins, run_kernels
from tests.support.gpu.pretend import pretend_gpu
from tests.support.roi_reference import layout_for, random_case, to_torch, torch_classify, torch_embed

CAPACITY = 9


@pytest.fixture(scope="module", params=["address", "thread"])
def kernels(request, tmp_path_factory):
    with closing(HostKernels(tmp_path_factory.mktemp(request.param), request.param)) as built:
        yield built


@pytest.fixture
def gpu(monkeypatch, kernels):
    pretend_gpu(monkeypatch, kernels)
    return Gpu()


@pytest.mark.parametrize(
    "layout",
    [
        layout_for(3, 7, VisibilityRule.THRESHOLD),
        layout_for(5, 7, VisibilityRule.BAND),
        layout_for(8, 2, VisibilityRule.NONE, embedding_size=33),
        layout_for(2, 81, VisibilityRule.THRESHOLD),
    ],
    ids=lambda layout: f"K={layout.grid}",
)
def test_the_kernels_equal_their_twins(gpu, layout):
    case = random_case(layout, frames=2, count=CAPACITY)
    assert_equals_the_twins(run_kernels(gpu, layout, CAPACITY, *case), layout, *case)


def test_the_kernels_equal_torchvision(gpu):
    pytest.importorskip("torchvision")
    import torch

    layout = layout_for(7, 7)  # Six classes and the background.
    *maps, rois = random_case(layout, frames=2, count=CAPACITY, seed=1)
    predictions, embeddings, _ = run_kernels(gpu, layout, CAPACITY, *maps, rois)
    class_maps, box_maps, reid_map = to_torch(layout, *maps)
    expected = torch_classify(layout, class_maps, box_maps, torch.from_numpy(rois))
    assert np.array_equal(unpack_masks(predictions["mask"], 7).reshape(CAPACITY, -1), expected["mask"])
    for field in ("class_id", "masked_probability", "deltas"):
        np.testing.assert_allclose(predictions[field], expected[field], atol=1e-4)
    np.testing.assert_allclose(
        embeddings, torch_embed(layout, reid_map, torch.from_numpy(rois), expected["mask"]), atol=1e-4
    )


@pytest.mark.parametrize("count", [0, 1, CAPACITY + 1])
def test_any_number_of_rois(gpu, count):
    layout = layout_for()
    case = random_case(layout, frames=2, count=count)
    assert_equals_the_twins(run_kernels(gpu, layout, CAPACITY, *case), layout, *case)


def test_senseless_boxes_read_nothing_outside_the_maps(gpu):
    layout = layout_for()
    boxes = [
        [np.nan] * 4,
        [-np.inf, 0, np.inf, 9],
        [1e9, 1e9, 2e9, 2e9],
        [90, 70, 10, 5],
        [7, 7, 7, 7],
        [0, 0, 170, 105],
    ]
    case = (*random_case(layout, frames=2, count=0)[:3], make_rois(1, np.array(boxes)))
    assert_equals_the_twins(run_kernels(gpu, layout, CAPACITY, *case), layout, *case)


@pytest.mark.parametrize(
    ("sanitizer", "line", "fault", "report"),
    [
        ("address", "masks[roi];", "masks[roi + 1];", "heap-buffer-overflow"),
        ("thread", "__syncthreads();", "", "data race"),
    ],
)
def test_each_sanitizer_catches_a_planted_fault(tmp_path, sanitizer, line, fault, report):
    (source,) = (source for source in SOURCES if source.name == "embedding.cu")
    (tmp_path / source.name).write_text(source.read_text().replace(line, fault))
    arrays = [
        np.ones((4, 4, 8), np.float32),
        np.float32([0, 0, 0, 4, 4]),
        np.zeros(1, np.uint64),
        np.empty(8, np.float32),
    ]
    arguments = [*(array.reshape(-1).view(np.uint8) for array in arrays), 4, 4, 3, 1.0]
    with (
        closing(HostKernels(tmp_path, sanitizer, [tmp_path / source.name])) as kernels,
        pytest.raises(KernelCrash, match=report),
    ):
        kernels.launch("masked_embedding", 1, 8, "PPPPiiif", arguments)
