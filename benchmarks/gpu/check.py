"""Everything that needs a real GPU, in one command that uses no network. It prints a report in Markdown.

    python -m benchmarks.gpu.check [--bundle build/gpu-check.tar.xz] [--cameras 100] [STEP ...] > report.md

Each step has a process of its own, so that a crash loses no other, and is stopped after five minutes. The exit status
is 0 only if all ran and passed. This file needs only the standard library, since the rest may be in the bundle.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
STEP_SECONDS = 300
SANITIZER = "compute-sanitizer"
NAME_THE_GPU = "from motserve_kernels.cuda.gpu import Gpu; print(Gpu().name)"


class Step(NamedTuple):
    title: str
    command: list[str]
    takes_cameras: bool = False


def python(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", module, *arguments]


PARITY = python("benchmarks.gpu.parity")
STEPS = {
    "kernels": Step("The kernels against their CPU twins", PARITY),
    **{
        tool: Step(f"{SANITIZER}: {tool}", [SANITIZER, "--tool", tool, "--error-exitcode", "1", *PARITY])
        for tool in ("memcheck", "racecheck", "synccheck", "initcheck")
    },
    "self-check": Step("The networks against the fp32 reference", python("benchmarks.gpu.self_check")),
    "roi-speed": Step(
        "The RoI stage, five times as fast as torchvision's", python("benchmarks.roi_stage", "cuda", "5")
    ),
    "load": Step("The cameras through the detector", python("benchmarks.gpu.load"), takes_cameras=True),
    "node": Step("The cameras through the service", python("benchmarks.gpu.node"), takes_cameras=True),
}


def run_step(step: Step, variables: Mapping[str, str]) -> bool:
    """Print a step's output, and whether it passed."""
    print(f"## {step.title}\n")
    if not shutil.which(step.command[0], path=variables.get("PATH")):
        print(f"NOT RUN: {step.command[0]} is not on the PATH.\n")
        return False
    print("```", flush=True)
    started = time.monotonic()
    with subprocess.Popen(step.command, stderr=subprocess.STDOUT, cwd=ROOT, env=variables, process_group=0) as process:
        try:
            passed = process.wait(STEP_SECONDS) == 0
        except subprocess.TimeoutExpired:
            print(f"stopped after {STEP_SECONDS} s")
            passed = False
        finally:
            with suppress(ProcessLookupError):  # The step's servers would load the GPU during the next one.
                os.killpg(process.pid, signal.SIGKILL)
    print(f"```\n\n{'PASSED' if passed else 'FAILED'} in {time.monotonic() - started:.0f} s\n", flush=True)
    return passed


def step_variables(unpacked: str) -> dict[str, str]:
    """The environment in which the steps find this clone's packages, and then the bundle's."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    sources = [
        str((ROOT / package).parent) for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    ]
    folders = filter(None, [*sources, unpacked, os.environ.get("PYTHONPATH")])
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
    return os.environ | {"PYTHONPATH": os.pathsep.join(folders), "PYTHONUNBUFFERED": "1", "PATH": path}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"Any of {', '.join(STEPS)}. By default all.")
    parser.add_argument("--bundle", type=Path, help="What `python -m benchmarks.gpu.pack` wrote.")
    parser.add_argument("--cameras", type=int, help="How many the machine must hold. By default 100.")
    chosen = parser.parse_args(arguments)
    if unknown := set(chosen.steps) - set(STEPS):
        parser.error(f"no step {min(unknown)}: choose from {', '.join(STEPS)}")
    with tempfile.TemporaryDirectory() as unpacked:
        if chosen.bundle:
            with tarfile.open(chosen.bundle) as bundle:
                bundle.extractall(unpacked, filter="data")
        variables = step_variables(unpacked)
        gpu = subprocess.run([sys.executable, "-c", NAME_THE_GPU], env=variables, capture_output=True, text=True)
        if gpu.returncode:
            sys.exit("error: " + (gpu.stderr.splitlines() or ["opening the GPU crashed Python"])[-1])
        print(f"# motserve on {gpu.stdout}")
        passed = []
        for step in (STEPS[name] for name in chosen.steps or STEPS):
            flags = [f"--cameras={chosen.cameras}"] if step.takes_cameras and chosen.cameras else []
            passed.append(run_step(step._replace(command=step.command + flags), variables))
    print(f"{sum(passed)} of {len(passed)} steps passed.")
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
