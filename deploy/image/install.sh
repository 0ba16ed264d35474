#!/bin/sh
# In an image's build: installs motserve beside its dependencies in /opt/motserve, and deletes what never runs there.
set -eu
/opt/motserve/bin/pip install --no-compile --no-deps .
cp deploy/image/prebuild.py /opt/motserve/
# This prints, and fails on, any dependency that constraints.txt lacks.
if /opt/motserve/bin/pip check | grep --invert-match 'requires onnxruntime-gpu,\|^No broken'; then exit 1; fi

cd /opt/motserve/lib/python3.12/site-packages
# OpenVINO's other devices and formats, and what only C programs use. Not every platform has them all.
for unused in intel_gpu_plugin intel_npu_plugin gguf_frontend paddle_frontend pytorch_frontend tensorflow_; do
    rm -f openvino/libs/libopenvino_"$unused"*
done
rm -rf openvino/libs/cache.json openvino/include onnxruntime/capi/libonnxruntime.so.*
find numba numpy shapely sympy -type d -name tests -prune -exec rm -r {} +
find . -type d -name __pycache__ -prune -exec rm -r {} +
