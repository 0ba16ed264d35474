"""Layers that several networks share."""

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from motserve_training.errors import TrainingError

IMAGENET_MEAN_BGR = (103.53, 116.28, 123.675)
IMAGENET_STD_BGR = (57.375, 57.12, 58.395)
DETR, DETR_TRUNK = "facebook/detr-resnet-50", "model.backbone.conv_encoder.model."


class Branch(nn.Module):
    """The layers that one task has to itself, before its head."""

    width: int


def standardise(frames: Tensor) -> Tensor:
    """Turns uint8 BGR frames (B, H, W, 3) into what `bgr_trunk` takes: (B, 3, H, W)."""
    mean, std = (torch.tensor(v, device=frames.device).view(3, 1, 1) for v in (IMAGENET_MEAN_BGR, IMAGENET_STD_BGR))
    return (frames.float().permute(0, 3, 1, 2) - mean) / std


def bgr_trunk(backbone: str, levels: tuple[int, ...], pretrained: bool) -> tuple[nn.Module, list[int]]:
    """A timm network that gives the chosen levels' features, and each level's width.

    Its first layer's channels are reversed once, so that no frame has to be turned into RGB.
    """
    try:
        trunk = timm.create_model(backbone, pretrained=pretrained, features_only=True, out_indices=levels)
    except Exception as error:  # timm passes on whatever its registry or the hub's client raises.
        raise TrainingError(f"cannot load the backbone {backbone!r}: {error}") from error
    first = next(module for module in trunk.modules() if isinstance(module, nn.Conv2d))
    first.weight = nn.Parameter(first.weight.detach().flip(1))
    return trunk, trunk.feature_info.channels()  # type: ignore[operator, union-attr]


def load_detr_trunk(trunk: nn.Module) -> None:
    """Gives a ResNet-50 from `bgr_trunk` the weights that DETR learned on COCO."""
    try:
        stored = load_file(hf_hub_download(DETR, "model.safetensors"))
    except Exception as error:  # As above.
        raise TrainingError(f"cannot load {DETR}: {error}") from error
    state = {name.removeprefix(DETR_TRUNK): value for name, value in stored.items() if name.startswith(DETR_TRUNK)}
    state["conv1.weight"] = state["conv1.weight"].flip(1)
    try:
        trunk.load_state_dict(state)
    except RuntimeError as error:
        raise TrainingError('starting from "detr" needs network.backbone = "resnet50"') from error


def conv_block(inputs: int, outputs: int, dilation: int = 1, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """A convolution, batch normalisation and activation: the paper's CBL block."""
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    """Two convolutions beside a shortcut. It starts as the identity on what a ReLU gave."""

    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.body = silenced(nn.Sequential(*conv_block(width, width, dilation), *conv_block(width, width)[:2]))

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.body(features)).relu()


def silenced(layers: nn.Sequential) -> nn.Sequential:
    """These layers, whose last is batch normalisation, set to give zeros until they learn."""
    nn.init.zeros_(layers[-1].get_parameter("weight"))
    return layers


def projection(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """A linear map of each cell, or of each square of `stride` cells, with batch normalisation."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, stride, stride, bias=False), nn.BatchNorm2d(outputs))
