"""Which form of PSMOT a configuration describes."""

from motserve_training.config import NetworkConfig
from motserve_training.network.one_level import OneLevelPsmot
from motserve_training.network.psmot import Psmot
from motserve_training.network.pyramid import PyramidPsmot


def build_psmot(config: NetworkConfig, pretrained: bool = False) -> Psmot:
    """A new network. With `pretrained`, its trunk has timm's weights."""
    return (PyramidPsmot if config.pyramid_widths else OneLevelPsmot)(config, pretrained)
