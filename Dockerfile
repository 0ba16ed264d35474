# docker build --target gpu --tag motserve:0.2.0-gpu .
# docker build --target cpu --tag motserve:0.2.0-cpu .
# docs/deployment.md says how to run them, and what has been checked.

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
    && /opt/motserve/bin/pip install --no-deps --only-binary :all: --requirement requirements.txt
COPY . ./
RUN /opt/motserve/bin/pip install --no-deps .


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
RUN python3.12 -m venv /opt/motserve \
    && /opt/motserve/bin/pip install --constraint constraints.txt /opt/builder/wheels/pycuda-*.whl tensorrt
COPY . ./
RUN /opt/motserve/bin/pip install --constraint constraints.txt ".[gpu]" \
    && /opt/motserve/bin/python -m motserve_kernels.cuda.compiler


FROM ${PYTHON_IMAGE} AS cpu
ENV MOTSERVE_RUNTIME=cpu
COPY --from=cpu-build /opt/motserve /opt/motserve
# Everything that the server keeps goes to the cache, so the root file system can be read-only.
ENV PATH=/opt/motserve/bin:$PATH HOME=/nonexistent MOTSERVE_HOST=0.0.0.0 \
    MOTSERVE_CACHE_DIR=/var/cache/motserve NUMBA_CACHE_DIR=/var/cache/motserve/numba
RUN install --directory --owner 65532 --group 65532 /var/cache/motserve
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
ENV PATH=/opt/motserve/bin:$PATH HOME=/nonexistent MOTSERVE_HOST=0.0.0.0 \
    MOTSERVE_CACHE_DIR=/var/cache/motserve NUMBA_CACHE_DIR=/var/cache/motserve/numba
RUN install --directory --owner 65532 --group 65532 /var/cache/motserve
VOLUME /var/cache/motserve
USER 65532:65532
EXPOSE 50051 9464
HEALTHCHECK --interval=10s --timeout=10s --start-period=20m CMD ["python", "-m", "motserve.ready"]
ENTRYPOINT ["motserve"]
CMD ["serve"]
