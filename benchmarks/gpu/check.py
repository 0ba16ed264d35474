"""Everything that needs a real GPU, in one command that uses no network. It prints a report in Markdown.

    python -m benchmarks.gpu.check > report.md

Each step has a process of its own, so that a crash loses no other. The exit status is 0 only if all ran and passed.
"""

import shutil
import subprocess
import sys
from importlib.util import find_spec

from motserve_kernels.cuda.gpu import Gpu
from motserve_kernels.cuda.probe import CudaError

STEP_SECONDS = 600
SANITIZER = "compute-sanitizer"
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck", "initcheck")


def python(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", module, *arguments]


def run_step(title: str, command: list[str], missing: str | None = None) -> bool:
    """Print a step's output and verdict. `missing` names what it needs and lacks."""
    print(f"## {title}\n")
    if missing:
        print(f"NOT RUN: it needs {missing}.\n")
        return False
    print("```", flush=True)
    try:
        passed = subprocess.run(command, stderr=subprocess.STDOUT, timeout=STEP_SECONDS).returncode == 0
    except subprocess.TimeoutExpired:
        print(f"stopped after {STEP_SECONDS} s")
        passed = False
    print(f"```\n\n{'PASSED' if passed else 'FAILED'}\n")
    return passed


def main() -> None:
    try:
        print(f"# motserve on {Gpu().name}\n")
    except CudaError as error:
        sys.exit(f"error: {error}")
    parity = python("benchmarks.gpu.parity")
    no_sanitizer = None if shutil.which(SANITIZER) else f"{SANITIZER}, from the CUDA toolkit"
    no_torch = None if find_spec("torchvision") else "the train extra"
    verdicts = [run_step("The kernels against their CPU twins", parity)]
    for tool in SANITIZER_TOOLS:
        command = [SANITIZER, "--tool", tool, "--error-exitcode", "1", *parity]
        verdicts.append(run_step(f"{SANITIZER}: {tool}", command, no_sanitizer))
    verdicts += [
        run_step("The RoI stage against torchvision's", python("benchmarks.roi_stage", "cuda"), no_torch),
        run_step("Each runtime's self-check", python("motserve.cli", "doctor")),
        run_step("The detector under load", python("benchmarks.gpu.load")),
        run_step("100 cameras through the service", python("benchmarks.gpu.node")),
    ]
    print(f"{sum(verdicts)} of {len(verdicts)} steps passed.")
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
