"""The RoI stage against torchvision's operators with the aggregation in PyTorch.

    python -m benchmarks.roi_stage [cpu|cuda] [RATIO]

Both sides do the same work, on random maps that are already in their memory and in their own layout, and end with
their results on the host. The CPU runs one frame on one thread; a GPU runs a batch. With RATIO, it fails unless
ours is that many times as fast in every row.
"""

import sys
import timeit
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from motserve_engines.folders import find_folder
from motserve_engines.manifest import PsmotManifest, read_manifest
from motserve_engines.psmot.contract import roi_layout
from motserve_engines.runtimes.network import LARGEST_DEFAULT_BATCH
from motserve_kernels.cuda.gpu import CudaStream, Gpu
from motserve_kernels.roi.operators import CpuRoiOperators, CudaRoiOperators
from tests.support.roi_reference import random_case, to_torch, torch_classify, torch_embed

PRESETS = ("psmot-fast", "psmot-balance", "psmot-pro")
REPEATS = 15


def milliseconds(work: Callable[[], object]) -> float:
    """The median time of a call, once it is warm."""
    work()
    return 1000 * sorted(timeit.repeat(work, number=1, repeat=REPEATS))[REPEATS // 2]


def compare(manifest: PsmotManifest, device: str, resources: ExitStack) -> float:
    """Print a row for embedding every proposal, and one for embedding a tenth, as after NMS. Return the lower ratio."""
    layout, frames = roi_layout(manifest), 1 if device == "cpu" else LARGEST_DEFAULT_BATCH
    *maps, rois = random_case(layout, frames, frames * manifest.proposals)
    their_maps, their_rois = to_torch(layout, *maps, device=device), torch.from_numpy(rois).to(device)
    operators: Any = CpuRoiOperators(layout)
    if device != "cpu":
        gpu = Gpu()
        resources.callback(gpu.close)
        resources.enter_context(gpu.current())
        stream = CudaStream(gpu)
        operators = CudaRoiOperators(layout, stream, len(rois))
        maps = [stream.upload(gpu.allocate_staged(array.shape, array.dtype), array) for array in maps]

    def ours(step: int) -> object:
        predictions = operators.classify(*maps[:2], rois)
        return operators.embed(maps[2], rois[::step].copy(), predictions["mask"][::step])

    def theirs(step: int) -> object:
        predictions = torch_classify(layout, *their_maps[:2], their_rois)
        embeddings = torch_embed(layout, their_maps[2], their_rois[::step], predictions["mask"][::step])
        return [tensor.cpu() for tensor in (*predictions.values(), embeddings)]

    ratios = []
    for step in (1, 10):
        our_time, their_time = (milliseconds(partial(side, step)) for side in (ours, theirs))
        ratios.append(their_time / our_time)
        counts = f"{len(rois)} | {len(rois[::step])}"
        print(f"| {manifest.name} | {counts} | {our_time:.2f} | {their_time:.2f} | {ratios[-1]:.1f} |")
    return min(ratios)


def main(device: str = "cpu", required_ratio: str = "0") -> None:
    torch.set_num_threads(1)
    print("| Preset | RoIs | Embedded | Ours, ms | torchvision, ms | Ratio |\n|---|---|---|---|---|---|")
    ratios = []
    for preset in PRESETS:
        manifest = read_manifest(find_folder(preset))
        assert isinstance(manifest, PsmotManifest)
        with ExitStack() as resources, torch.inference_mode():
            ratios.append(compare(manifest, device, resources))
    if min(ratios) < float(required_ratio):
        sys.exit(f"the lowest ratio is {min(ratios):.1f}, where {required_ratio} is required")


if __name__ == "__main__":
    main(*sys.argv[1:])
