#!/bin/sh
# Builds a pycuda wheel on a machine that has the CUDA toolkit but no driver.
# Usage: build_pycuda.sh CUDA_ROOT FOLDER_WITH_LIBCUDA_STUB WHEEL_FOLDER [EXTRA_COMPILER_FLAG]
set -eu
cuda_root=$(realpath "$1") stubs=$(realpath "$2") wheels=$(realpath -m "$3")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
python -m pip download --quiet --no-deps --no-binary pycuda "pycuda==2026.1"
tar -xzf pycuda-*.tar.gz --strip-components=1
python configure.py --cuda-root="$cuda_root" --cudadrv-lib-dir="$stubs" --no-cuda-enable-curand --cxxflags="-g0,${4:--O2}"
python -m pip wheel --quiet --wheel-dir "$wheels" .
