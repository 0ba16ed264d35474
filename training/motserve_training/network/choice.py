"""Which form of PSMOT a configuration describes."""

import torch

from motserve_training.config import NetworkConfig
from motserve_training.errors import TrainingError
from motserve_training.network.channels import Channels
from motserve_training.network.one_level import OneLevelPsmot
from motserve_training.network.psmot import Psmot
from motserve_training.network.pyramid import PyramidPsmot


def build_psmot(config: NetworkConfig, pretrained: bool = False) -> Psmot:
    """A new network. With `pretrained`, its trunk has timm's weights."""
    if not config.pyramid_widths:
        return OneLevelPsmot(config, pretrained)
    network = PyramidPsmot(config, pretrained)
    if config.widths:
        channels = Channels(network)
        for name, width in config.widths.items():
            if width > channels.widths.get(name, 0):
                raise TrainingError(f"network.widths gives {name} {width} channels, which that network doesn't have")
            channels.keep(name, torch.arange(width))
    return network
