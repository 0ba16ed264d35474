"""Every .cu compiles for every GPU that we support: with nvcc, and as a server does it, with NVRTC."""

import shutil
import subprocess

import pytest

from motserve_kernels.cuda import compiler
from motserve_kernels.cuda.compiler import SOURCE_ROOT, compile_kernel
from motserve_kernels.cuda.probe import CudaError
from tests.support.gpu.host_kernels import SOURCES, kernel_names

ARCHITECTURES = [10 * major + minor for major, minor in compiler.PREBUILT_CAPABILITIES]
each_source = pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)


def assert_holds_the_kernels(binary, source):
    names = kernel_names(source.read_text())
    assert names
    assert all(f".text.{name}\0".encode() in binary for name in names)


def require_nvrtc():
    pytest.importorskip("cuda.bindings.nvrtc", reason="NVRTC comes with the gpu extra, or with a CUDA build of torch")


@each_source
@pytest.mark.skipif(shutil.which("nvcc") is None, reason="needs nvcc")
def test_nvcc_compiles_with_no_warning_or_spill(source, tmp_path):
    targets = [f"--generate-code=arch=compute_{number},code=sm_{number}" for number in ARCHITECTURES]
    strict = ["--Werror=all-warnings", "--ptxas-options=--warn-on-spills,--warning-as-error"]
    output = tmp_path / "kernel.fatbin"
    subprocess.run(
        ["nvcc", "--std=c++17", "--fatbin", "--no-compress", *strict, *targets, source, "-o", output], check=True
    )
    assert_holds_the_kernels(output.read_bytes(), source)
    assert output.read_bytes().count(b"\x7fELF") == len(ARCHITECTURES)


@each_source
@pytest.mark.parametrize("capability", [(7, 5), (9, 0), (12, 0)])
def test_nvrtc_compiles(source, capability):
    require_nvrtc()
    assert_holds_the_kernels(compile_kernel(str(source.relative_to(SOURCE_ROOT)), capability), source)


def test_a_gpu_that_is_too_old_gets_the_compilers_reason():
    require_nvrtc()
    with pytest.raises(CudaError, match=r"did not compile.*gpu-architecture"):
        compile_kernel("roi/embedding.cu", (3, 0))


def test_a_prebuilt_kernel_is_used_for_its_own_gpu_until_its_source_changes(tmp_path, monkeypatch):
    require_nvrtc()
    shutil.copytree(SOURCE_ROOT / "roi", tmp_path / "roi")
    monkeypatch.setattr(compiler, "SOURCE_ROOT", tmp_path)
    monkeypatch.setattr(compiler, "PREBUILT_FOLDER", tmp_path / "prebuilt")
    monkeypatch.setattr(compiler, "PREBUILT_CAPABILITIES", [(9, 0)])
    compiler.prebuild()
    monkeypatch.setattr(compiler, "_run_nvrtc", lambda *_: b"compiled now")
    for source in SOURCES:
        assert_holds_the_kernels(compile_kernel(f"roi/{source.name}", (9, 0)), source)
    assert compile_kernel("roi/embedding.cu", (8, 0)) == b"compiled now"
    (tmp_path / "roi/sampling.cuh").write_text("// edited")
    assert compile_kernel("roi/embedding.cu", (9, 0)) == b"compiled now"
