"""PyTorch's CUDA calls, played by its CPU over the memory of the driver's double."""

from contextlib import contextmanager

import torch


def install_torch_cuda(monkeypatch, machine):
    move = torch.Tensor.to

    def as_tensor(holder, device):
        interface = holder.__cuda_array_interface__
        assert device == "cuda"
        return torch.from_numpy(machine.array(interface["data"][0], interface["shape"], interface["typestr"]))

    @contextmanager
    def on_stream(handle):
        while machine.streams[handle]:  # PyTorch's CPU works at once, so what was queued before must be done.
            machine.streams[handle].pop(0)()
        yield

    monkeypatch.setattr(torch, "as_tensor", as_tensor)
    monkeypatch.setattr(
        torch.Tensor, "to", lambda self, *to, **more: self if to == ("cuda",) else move(self, *to, **more)
    )
    monkeypatch.setattr(torch.nn.Module, "cuda", lambda self: self)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "ExternalStream", lambda handle: handle)
    monkeypatch.setattr(torch.cuda, "stream", on_stream)
