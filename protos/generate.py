"""Write the Python stubs from the proto: `python protos/generate.py`, or `--check` to fail if they are stale.

Generated code refuses any grpcio or protobuf older than its generator. So the generator is the oldest that
pyproject.toml allows, installed in an environment of its own under build/.
"""

import argparse
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STUBS = ROOT / "clients/python/motserve_client/v1"


def oldest_grpcio() -> str:
    """The lower bound on grpcio in pyproject.toml."""
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return next(entry.removeprefix("grpcio>=") for entry in dependencies if entry.startswith("grpcio>="))


def install_generator() -> Path:
    """The Python of an environment that holds the matching grpcio-tools."""
    version = oldest_grpcio()
    folder = ROOT / "build" / f"grpcio-tools-{version}"
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", f"grpcio-tools=={version}"], check=True)
    return python


def generate() -> dict[str, str]:
    """The text of each stub by file name, and a copy of the proto for those who have only the installed package."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [f"--{kind}_out={folder}" for kind in ("python", "pyi", "grpc_python")]
        protoc = [install_generator(), "-m", "grpc_tools.protoc", "--proto_path=.", *outputs]
        subprocess.run([*protoc, "motserve/v1/tracker.proto"], cwd=ROOT / "protos", check=True)
        stubs = {path.name: move_to_client(path.read_text()) for path in Path(folder, "motserve/v1").iterdir()}
    return stubs | {"tracker.proto": (ROOT / "protos/motserve/v1/tracker.proto").read_text()}


def move_to_client(code: str) -> str:
    """The proto package stays motserve.v1, but the modules live in the client, which installs alone."""
    code = code.replace("from motserve.v1 import", "from motserve_client.v1 import")
    return code.replace("'motserve.v1.tracker_pb2'", "'motserve_client.v1.tracker_pb2'")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a stub is stale")
    check = parser.parse_args().check
    for name, code in generate().items():
        if not check:
            (STUBS / name).write_text(code)
        elif (STUBS / name).read_text() != code:
            sys.exit(f"{STUBS / name} is stale: run `python protos/generate.py`")


if __name__ == "__main__":
    main()
