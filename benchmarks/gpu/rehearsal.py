"""The check, on a machine with no GPU, to find what the GPU machine or the bundle would lack. It needs g++.

    python3 -m benchmarks.gpu.rehearsal --bundle build/gpu-check.tar.xz [STEP ...]

Every process gets the test doubles of the driver and of PyTorch's CUDA calls, and the steps are made small. The timed
steps should print their figures, and then fail for being slow.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.gpu import check

MODEL = "psmot-fast"
SMALL_ROI_STAGE = f"""import benchmarks.roi_stage as step
step.PRESETS, step.REPEATS, step.LARGEST_DEFAULT_BATCH = [{MODEL!r}], 1, 1
step.main("cuda", "5")"""
SMALL_PARITY = "import benchmarks.gpu.parity as step; step.ROIS = 3; step.main()"
SMALL_NODE = ("--model", MODEL, "--replicas", "1", "--cameras", "1", "--size", "320x180", "--seconds", "0.4")
SMALL_COMMANDS = {
    "kernels": [sys.executable, "-c", SMALL_PARITY],
    "self-check": [*check.STEPS["self-check"].command, MODEL],
    "roi-speed": [sys.executable, "-c", SMALL_ROI_STAGE],
    "load": [*check.STEPS["load"].command, "--model", MODEL],
    "node": [*check.STEPS["node"].command, *SMALL_NODE],
}


def main() -> None:
    check.STEPS = {name: check.STEPS[name]._replace(command=command) for name, command in SMALL_COMMANDS.items()}
    with tempfile.TemporaryDirectory() as folder:
        start_up = f"from tests.support.gpu.pretend import pretend_for_good\npretend_for_good({folder!r})\n"
        Path(folder, "sitecustomize.py").write_text(start_up, encoding="utf-8")
        os.environ["PYTHONPATH"] = os.pathsep.join([folder, str(check.ROOT)])
        check.main()


if __name__ == "__main__":
    main()
