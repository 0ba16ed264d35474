"""PyTorch behind the runtimes' interface, to exercise the rest of the GPU path on a machine that lacks TensorRT."""

from types import SimpleNamespace

import torch

from motserve_engines.detector import FRAMES
from motserve_engines.graphs.graph import Graph
from motserve_engines.manifest import PsmotManifest, read_manifest
from motserve_engines.runtimes.gpu_worker import GpuWorker, gpu_network
from motserve_engines.runtimes.network import Network, RuntimeOptions
from motserve_kernels.cuda.gpu import DeviceArray, Gpu
from motserve_training.graph import OUTPUTS, ServedPsmot
from motserve_training.weights import read_network


def as_tensor(array: DeviceArray) -> torch.Tensor:
    """A tensor over the same memory."""
    interface = {"shape": array.shape, "typestr": array.dtype.str, "data": (array.address, False), "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")


class PyTorchWorker(GpuWorker):
    """Runs the training-time network on the worker's stream."""

    def __init__(self, gpu: Gpu, graph: Graph, max_batch: int, network: ServedPsmot, in_half: bool) -> None:
        super().__init__(gpu, graph, max_batch)
        self._network, self._in_half = network, in_half
        self._torch_stream = torch.cuda.ExternalStream(self.stream.handle)

    def enqueue(self, batch: int) -> None:
        half = torch.autocast("cuda", torch.float16, enabled=self._in_half)
        with torch.cuda.stream(self._torch_stream), torch.inference_mode(), half:
            for name, values in zip(OUTPUTS, self._network(as_tensor(self.inputs[FRAMES][:batch])), strict=True):
                as_tensor(self.outputs[name][:batch]).copy_(values)


def open_network(graph: Graph, options: RuntimeOptions) -> Network:
    manifest = read_manifest(graph.path.parent)
    assert isinstance(manifest, PsmotManifest)
    network = ServedPsmot(read_network(graph.path.parent), manifest.grid, manifest.proposals).eval().cuda()
    torch.cuda.synchronize()  # The weights went up on the default stream, which ours don't wait for.
    gpu, in_half = Gpu(), not options.full_precision
    return gpu_network(gpu, graph, options, lambda batch: PyTorchWorker(gpu, graph, batch, network, in_half))
