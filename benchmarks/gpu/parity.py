"""The CUDA kernels against their CPU twins, on a real GPU. It needs no runtime, so compute-sanitizer sees only them."""

from contextlib import closing
from itertools import product

from motserve_kernels.cuda.gpu import Gpu
from motserve_kernels.roi.layout import VisibilityRule
from tests.support.gpu.kernel_parity import assert_equals_the_twins, run_kernels
from tests.support.roi_reference import layout_for, random_case

GRIDS_AND_CLASSES = ((3, 7), (5, 7), (7, 7), (8, 81))  # With the background.
ROIS = 100


def main() -> None:
    with closing(Gpu()) as gpu:
        for (grid, classes), rule in product(GRIDS_AND_CLASSES, VisibilityRule):
            layout = layout_for(grid, classes, rule)
            case = random_case(layout, frames=4, count=ROIS)
            assert_equals_the_twins(run_kernels(gpu, layout, ROIS - 1, *case), layout, *case)
            print(f"K={grid}, {classes} classes, rule {rule.name.lower()}: equal")


if __name__ == "__main__":
    main()
