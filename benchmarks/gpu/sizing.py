"""The estimates of docs/measurements/sizing.md, from a model's own cost. Nothing is timed, and no GPU is needed.

    python -m benchmarks.gpu.sizing [--model MODEL] [--host-ms 5.2] [--detected 0.25]

The last two are what `host_cost service` prints for your machine and footage.
"""

import argparse
import math

import onnx

from benchmarks.gpu.load import CAMERA_FPS, DETECTED_SHARE
from motserve_engines.cache import Cache
from motserve_engines.folders import find_folder
from motserve_engines.loader import detector_graphs
from motserve_engines.manifest import read_manifest

HOST_MILLISECONDS = 5.2
PEAK_TFLOPS = {"T4": 65, "L4": 125}  # Dense fp16.
# A lone frame's time is taken as this, plus its work at this share of the peak. That fits the times which Ultralytics
# publishes for the five sizes of YOLO26 on a T4, to within an eighth.
FIXED_MILLISECONDS, SHARE_OF_PEAK = 1.2, 0.28
USED_SHARE = 0.6  # The rest is spare.
CORES_A_REPLICA, MOST_REPLICAS = 2, 8
NODES = (("T4", 4), ("T4", 8), ("L4", 4), ("L4", 8), ("L4", 16))


def multiplications(model: onnx.ModelProto) -> int:
    """In the convolutions and matrix products, for a batch of one."""
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    values = *graph.input, *graph.value_info, *graph.output
    shapes = {value.name: [side.dim_value for side in value.type.tensor_type.shape.dim] for value in values}
    shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    total = 0
    for node in (node for node in graph.node if node.op_type in ("Conv", "MatMul")):
        data, weights, output = (shapes.get(name) or [0] for name in (*node.input[:2], node.output[0]))
        if not (count := math.prod(output) * (math.prod(weights[1:]) if node.op_type == "Conv" else data[-1])):
            raise SystemExit(f"error: the graph doesn't state the shapes around {node.output[0]}")
        total += count
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="psmot-balance")
    parser.add_argument("--host-ms", type=float, default=HOST_MILLISECONDS, help="A frame's processor time.")
    parser.add_argument("--detected", type=float, default=DETECTED_SHARE, help="The share of frames detected.")
    chosen = parser.parse_args()
    folder = find_folder(chosen.model)
    graph, *_ = detector_graphs(folder, read_manifest(folder), Cache())
    gflop = 2e-9 * multiplications(onnx.load_from_string(graph.onnx("fp32")))
    detections, camera_cores = CAMERA_FPS * chosen.detected, CAMERA_FPS * chosen.host_ms / 1000
    print(f"A detection is {gflop:.1f} GFLOP. A camera takes {detections:g} a second, and {camera_cores:.2f} cores.")
    print(
        "\n| GPU | Cores | Replicas | Cameras that fill the cores | That fill the GPU | Plan for |\n" + "|---" * 6 + "|"
    )
    for card, cores in NODES:
        replicas = min(cores // CORES_A_REPLICA, MOST_REPLICAS)
        by_host = int(replicas * CORES_A_REPLICA / camera_cores)
        by_gpu = int(1000 / (FIXED_MILLISECONDS + gflop / (PEAK_TFLOPS[card] * SHARE_OF_PEAK)) / detections)
        print(f"| {card} | {cores} | {replicas} | {by_host} | {by_gpu} | {int(USED_SHARE * min(by_host, by_gpu))} |")


if __name__ == "__main__":
    main()
