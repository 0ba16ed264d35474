# docker build --target gpu --tag motserve:0.2.0-gpu .
# docker build --target cpu --tag motserve:0.2.0-cpu .
# docs/deployment.md says how to run them, and what has been checked.

ARG PYTHON_IMAGE=python:3.12.14-slim-trixie
ARG CUDA_BUILD_IMAGE=nvidia/cuda:13.0.2-devel-ubuntu24.04


FROM ${CUDA_BUILD_IMAGE} AS pycuda-build
RUN apt-get update && apt-get install --yes --no-install-recommends g++ python3.12-dev python3.12-venv
WORKDIR /src
COPY benchmarks/gpu/build_pycuda.sh ./
# pycuda links against the toolkit's stub of the driver. Its configure script needs setuptools.
RUN python3.12 -m venv /opt/builder \
    && . /opt/builder/bin/activate \
    && pip install setuptools==84.2.1 \
    && sh build_pycuda.sh /usr/local/cuda /usr/local/cuda/lib64/stubs /opt/builder/wheels


FROM ${PYTHON_IMAGE} AS build
ENV PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
RUN python3.12 -m venv /opt/motserve
WORKDIR /src
COPY constraints.txt ./


FROM build AS cpu-build
# The plain onnxruntime stands in for onnxruntime-gpu, which is far larger.
RUN sed -e '/^# The gpu extra/,$d' -e '/^onnxruntime-gpu==/d' constraints.txt > requirements.txt \
    && /opt/motserve/bin/pip install --no-deps --only-binary :all: --requirement requirements.txt
COPY . ./
RUN /opt/motserve/bin/pip install --no-deps .


FROM build AS gpu-build
COPY --from=pycuda-build /opt/builder/wheels /opt/builder/wheels
RUN /opt/motserve/bin/pip install --constraint constraints.txt /opt/builder/wheels/pycuda-*.whl tensorrt
COPY . ./
RUN /opt/motserve/bin/pip install --constraint constraints.txt ".[gpu]" \
    && /opt/motserve/bin/python -m motserve_kernels.cuda.compiler


FROM ${PYTHON_IMAGE} AS service
# Everything that the server keeps goes to the cache, so the root file system can be read-only.
ENV PATH=/opt/motserve/bin:$PATH HOME=/nonexistent MOTSERVE_HOST=0.0.0.0 \
    MOTSERVE_CACHE_DIR=/var/cache/motserve NUMBA_CACHE_DIR=/var/cache/motserve/numba
RUN install --directory --owner 65532 --group 65532 /var/cache/motserve
VOLUME /var/cache/motserve
USER 65532:65532
EXPOSE 50051 9464
# The start period allows for the first build of a TensorRT engine. It ends as soon as the server is ready.
HEALTHCHECK --interval=10s --timeout=10s --start-period=20m CMD ["python", "-m", "motserve.ready"]
# No shell stands in between, so SIGTERM reaches the server, which drains.
ENTRYPOINT ["motserve"]
CMD ["serve"]


FROM service AS cpu
ENV MOTSERVE_RUNTIME=cpu
COPY --from=cpu-build /opt/motserve /opt/motserve


FROM service AS gpu
# The wheels bring all of CUDA that we use but the driver. These variables ask NVIDIA's container runtime for that, and
# name the folder where some clusters mount it instead.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility NVIDIA_REQUIRE_CUDA="cuda>=13.0" \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# A runtime that is named never falls back, so without a working GPU this image exits and does not serve from the CPU.
ENV MOTSERVE_RUNTIME=tensorrt CUDA_CACHE_PATH=/var/cache/motserve/cuda
COPY --from=gpu-build /opt/motserve /opt/motserve
