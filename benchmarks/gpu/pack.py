"""Packs what the check needs on a GPU machine that has Python 3.12, PyTorch and no network.

    python -m benchmarks.gpu.pack [--installed FILE] [--stubs FOLDER]

It needs python3.12 with its headers, g++ and the CUDA toolkit, but no GPU. Carry the bundle there with a clone.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections.abc import Iterable
from pathlib import Path

from benchmarks.gpu.check import ROOT

LARGEST_BUNDLE_BYTES = 15_000_000
# No step needs these, of which the last three are the site watcher's. TensorRT is used where the machine has it.
NOT_PACKED = {"av", "onnxruntime-gpu", "openvino", "openvino-telemetry", "tensorrt", "paho-mqtt", "shapely", "tomlkit"}
# These must suit each other, so they are packed whatever the machine has.
ALWAYS_PACKED = {"grpcio", "protobuf", "typing-extensions"}


def package_name(line: str) -> str:
    """The normalised name at the start of a requirement, or of a line of `pip list`."""
    return re.sub(r"[_.]", "-", re.split(r"[^\w.-]", line, maxsplit=1)[0]).lower()


def missing_requirements(installed: Iterable[str]) -> list[str]:
    """The lines of constraints.txt that a machine with these packages lacks."""
    skipped = NOT_PACKED | {""} | (set(map(package_name, installed)) - ALWAYS_PACKED)
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if package_name(line) not in skipped]


def build_pycuda(venv: Path, cuda: Path, stubs: Path, wheels: Path) -> None:
    """This takes minutes, so the wheel is kept for the next time."""
    if not any(wheels.glob("pycuda-*-cp312-*.whl")):
        subprocess.run([venv / "bin/pip", "install", "--quiet", "setuptools"], check=True)
        variables = os.environ | {"PATH": f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        subprocess.run([Path(__file__).with_name("build_pycuda.sh"), cuda, stubs, wheels], env=variables, check=True)


def write_our_metadata(site: Path) -> None:
    """The code runs from the clone, but the server asks the installed distribution for its version."""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    folder = site / f"motserve-{version}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: motserve\nVersion: {version}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, default=ROOT / "build/gpu-check.tar.xz")
    parser.add_argument(
        "--installed", type=Path, default=Path(__file__).with_name("installed.txt"), help="That machine's `pip list`."
    )
    parser.add_argument("--cuda", type=Path, default=Path("/usr/local/cuda"), help="The toolkit.")
    parser.add_argument("--stubs", type=Path, help="The folder with a stub libcuda.so. By default the toolkit's.")
    chosen = parser.parse_args()
    stubs, wheels = chosen.stubs or chosen.cuda / "lib64/stubs", chosen.output.parent / "pycuda-wheels"
    if not (stubs / "libcuda.so").exists():
        sys.exit(f"error: {stubs} has no libcuda.so. Give --stubs: conda-forge's cuda-driver-dev_linux-64 has one")
    installed = chosen.installed.read_text(encoding="utf-8").splitlines()
    requirements = missing_requirements(installed)
    with tempfile.TemporaryDirectory() as scratch:
        venv, site = Path(scratch, "venv"), Path(scratch, "site")
        subprocess.run(["python3.12", "-m", "venv", venv], check=True)
        build_pycuda(venv, chosen.cuda, stubs, wheels)
        flags = ["--quiet", "--no-deps", "--no-compile", "--only-binary", ":all:", "--find-links", wheels]
        subprocess.run([venv / "bin/pip", "install", *flags, "--target", site, *requirements], check=True)
        write_our_metadata(site)
        if "av" not in map(package_name, installed):
            shutil.copy(Path(__file__).with_name("absent_av.py"), site / "av.py")
        with tarfile.open(chosen.output, "w:xz", preset=1) as bundle:
            bundle.add(site, ".")
    size = chosen.output.stat().st_size
    print(f"{chosen.output} holds {', '.join(map(package_name, requirements))}, in {size / 1e6:.1f} MB")
    if size > LARGEST_BUNDLE_BYTES:
        sys.exit(f"error: that is over {LARGEST_BUNDLE_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
