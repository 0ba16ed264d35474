# docker build --target gpu --tag motserve:0.3.0-gpu .
# docker build --target cpu --tag motserve:0.3.0-cpu .
# docs/deployment.md says how to run them, and .ci/image builds and checks them.

ARG PYTHON_IMAGE=python:3.12.14-slim-trixie
ARG CUDA_BUILD_IMAGE=nvidia/cuda:13.0.2-devel-ubuntu24.04
ARG CUDA_IMAGE=nvidia/cuda:13.0.2-base-ubuntu24.04


FROM ${PYTHON_IMAGE} AS cpu-build
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY constraints.txt ./
# The plain onnxruntime stands in for onnxruntime-gpu, which is far larger.
RUN python3.12 -m venv /opt/motserve \
    && sed -e '/^# The gpu extra/,$d' -e '/^onnxruntime-gpu==/d' constraints.txt > requirements.txt \
    && /opt/motserve/bin/pip install --no-compile --no-deps --only-binary :all: --requirement requirements.txt
COPY . ./
RUN sh deploy/image/install.sh


FROM ${CUDA_BUILD_IMAGE} AS gpu-build
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
RUN apt-get update && apt-get install --yes --no-install-recommends g++ python3.12-dev python3.12-venv
WORKDIR /src
COPY constraints.txt benchmarks/gpu/build_pycuda.sh ./
# pycuda links against the toolkit's stub of the driver. Its configure script needs setuptools.
RUN python3.12 -m venv /opt/builder \
    && . /opt/builder/bin/activate \
    && pip install setuptools==84.2.1 \
    && sh build_pycuda.sh /usr/local/cuda /usr/local/cuda/lib64/stubs /opt/builder/wheels
# With no cuDNN in the image, onnxruntime-gpu could not use the GPU.
RUN python3.12 -m venv /opt/motserve \
    && sed -e '/^onnxruntime-gpu==/d' -e '/^tensorrt==/d' constraints.txt > requirements.txt \
    && /opt/motserve/bin/pip install --no-compile --no-deps --only-binary :all: --find-links /opt/builder/wheels \
        --requirement requirements.txt
# This package fetches its libraries from NVIDIA's own index, so the build must be able to reach that.
ARG TENSORRT=tensorrt
RUN /opt/motserve/bin/pip install --no-compile --constraint constraints.txt ${TENSORRT}
COPY . ./
RUN sh deploy/image/install.sh && /opt/motserve/bin/python -B -m motserve_kernels.cuda.compiler


FROM ${PYTHON_IMAGE} AS cpu
ENV MOTSERVE_RUNTIME=cpu MOTSERVE_PREBUILT_DIR=/opt/motserve/prebuilt
COPY --from=cpu-build /opt/motserve /opt/motserve
# The build compiles the tracker for this level of processor, which NumPy needs too, so that no start has to.
ARG CPU_NAME=x86-64-v2
ENV NUMBA_CPU_NAME=${CPU_NAME} NUMBA_CPU_FEATURES="" \
    NUMBA_CACHE_LOCATOR_CLASSES=motserve_kernels.compiling.PrebuiltLocator PYTHONPYCACHEPREFIX=/opt/motserve/bytecode
# Everything that the server keeps goes to the cache, so the root file system can be read-only.
ENV PATH=/opt/motserve/bin:$PATH HOME=/nonexistent MOTSERVE_HOST=0.0.0.0 MOTSERVE_CACHE_DIR=/var/cache/motserve
RUN HOME=/tmp/home python /opt/motserve/prebuild.py && rm -rf /tmp/home \
    && install --directory --owner 65532 --group 65532 /var/cache/motserve
VOLUME /var/cache/motserve
USER 65532:65532
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m CMD ["python", "-m", "motserve.ready"]
# No shell stands in between, so SIGTERM reaches the server, which drains.
ENTRYPOINT ["motserve"]
CMD ["serve"]


FROM ${CUDA_IMAGE} AS gpu
RUN apt-get update && apt-get install --yes --no-install-recommends python3.12 && rm -rf /var/lib/apt/lists/*
# A runtime that is named never falls back, so without a working GPU this image exits and does not serve from the CPU.
ENV MOTSERVE_RUNTIME=tensorrt CUDA_CACHE_PATH=/var/cache/motserve/cuda
COPY --from=gpu-build /opt/motserve /opt/motserve
# From here on as in the cpu target, with more time for the first engine build.
ARG CPU_NAME=x86-64-v2
ENV NUMBA_CPU_NAME=${CPU_NAME} NUMBA_CPU_FEATURES="" \
    NUMBA_CACHE_LOCATOR_CLASSES=motserve_kernels.compiling.PrebuiltLocator PYTHONPYCACHEPREFIX=/opt/motserve/bytecode
ENV PATH=/opt/motserve/bin:$PATH HOME=/nonexistent MOTSERVE_HOST=0.0.0.0 MOTSERVE_CACHE_DIR=/var/cache/motserve
RUN HOME=/tmp/home python /opt/motserve/prebuild.py && rm -rf /tmp/home \
    && install --directory --owner 65532 --group 65532 /var/cache/motserve
VOLUME /var/cache/motserve
USER 65532:65532
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=10s --start-period=20m CMD ["python", "-m", "motserve.ready"]
ENTRYPOINT ["motserve"]
CMD ["serve"]
