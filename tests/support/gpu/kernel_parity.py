"""Holding the kernels to their twins, on a pretend GPU or a real one. A case is three maps and their RoIs."""

import numpy as np

from motserve_kernels.cuda.gpu import CudaStream
from motserve_kernels.roi.operators import CpuRoiOperators, CudaRoiOperators


def run_stage(operators, class_maps, box_maps, reid_map, rois):
    predictions = operators.classify(class_maps, box_maps, rois)
    embeddings = operators.embed(reid_map, rois, predictions["mask"])
    return predictions, embeddings, operators.score(class_maps, rois, predictions["class_id"])


def run_kernels(gpu, layout, capacity, *case):
    with gpu.current():
        stream = CudaStream(gpu)
        maps = [stream.upload(gpu.allocate_staged(array.shape, array.dtype), array) for array in case[:3]]
        return run_stage(CudaRoiOperators(layout, stream, capacity), *maps, case[3])


def assert_equals_the_twins(results, layout, *case):
    (predictions, *rest), (expected, *expected_rest) = results, run_stage(CpuRoiOperators(layout), *case)
    assert np.array_equal(predictions["mask"], expected["mask"])
    for field in expected.dtype.names:
        np.testing.assert_allclose(predictions[field], expected[field], atol=1e-4, equal_nan=False)
    for actual, wanted in zip(rest, expected_rest, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-4, equal_nan=False)
