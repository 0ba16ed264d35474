"""Building .cu files with g++, and launching their kernels in that program. host_cuda.h describes the protocol."""

import os
import platform
import re
import shutil
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from motserve_kernels.cuda.compiler import SOURCE_ROOT

SOURCES = sorted(SOURCE_ROOT.rglob("*.cu"))
KERNEL_NAME = re.compile(r"__global__ void (?:__launch_bounds__\(\w+\)\s+)?(\w+)")
SANITIZERS = {
    "none": [],
    "address": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "thread": ["-fsanitize=thread"],
}


class KernelCrash(Exception):
    """The program died. The message is its sanitizer's report."""


def kernel_names(text):
    return KERNEL_NAME.findall(text)


class HostKernels:
    """One running program that holds every kernel of some sources."""

    def __init__(self, folder, sanitizer="none", sources=SOURCES):
        if shutil.which("g++") is None or platform.system() != "Linux":
            pytest.skip("running CUDA kernels on the CPU needs g++ on Linux")
        entries = ", ".join(f"KERNEL({name})" for source in sources for name in kernel_names(source.read_text()))
        includes = "".join(f'#include "{path}"\n' for path in [Path(__file__).with_name("host_cuda.h"), *sources])
        main, program = folder / "main.cpp", folder / "kernels"
        main.write_text(f"{includes}int main() {{ return serve({{{entries}}}); }}\n")
        flags = ["-std=c++20", "-O0", "-g1", "-Wall", "-Werror", "-pthread", f"-I{SOURCE_ROOT / 'roi'}"]
        subprocess.run(["g++", *flags, *SANITIZERS[sanitizer], main, "-o", program], check=True)
        self._report = tempfile.TemporaryFile()  # noqa: SIM115
        environment = {**os.environ, "TSAN_OPTIONS": "halt_on_error=1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._report}
        self._process = subprocess.Popen([program], env=environment, **pipes)
        self._lock = threading.Lock()

    def launch(self, name, blocks, threads, codes, arguments):
        """An array argument is a uint8 view, which receives what the kernel wrote."""
        pairs = list(zip(codes, arguments, strict=True))
        with self._lock:
            stdin, stdout = self._process.stdin, self._process.stdout
            try:
                stdin.write(f"{name} {blocks} {threads}\n".encode())
                for code, argument in pairs:
                    payload = argument.data if code == "P" else struct.pack(code, argument)
                    stdin.writelines([f"{code} {len(payload)}\n".encode(), payload])
                stdin.flush()
            except BrokenPipeError:
                self._crashed()
            for _, argument in pairs:
                writable = stdout.read(1)
                if not writable:
                    self._crashed()
                if writable == b"\1":
                    stdout.readinto(argument)

    def close(self):
        self._process.communicate()
        self._report.close()

    def _crashed(self):
        self._process.wait()
        self._report.seek(0)
        raise KernelCrash(self._report.read().decode())
