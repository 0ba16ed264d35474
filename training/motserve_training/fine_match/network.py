"""Fine-Match's embedding and relation modules.

N is a number of crops, P of pairs, C a map's channels. A map has 6×6 cells.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from motserve_training.fine_match.config import MatcherConfig
from motserve_training.network.blocks import bgr_trunk, conv_block, standardise

TRUNK_LEVEL = 3  # Stride 16, where ResNet-18 has 256 channels.
MAP_SIDE = 6
BANDS = 3
FIRST_WIDTH, WIDTH = 128, 64
# The relation module starts as this line through the cosine of the two summaries, and learns what to add.
FIRST_SLOPE, FIRST_NEUTRAL_COSINE = 12.0, 0.5


def summarise(maps: Tensor) -> Tensor:
    """A unit vector for each map: its mean, which survives a turn, and its bands' means, which tell top from bottom."""
    bands = functional.avg_pool2d(maps, (MAP_SIDE // BANDS, MAP_SIDE))
    parts = [functional.normalize(part.flatten(1)) for part in (bands.mean(dim=2), bands)]
    return torch.cat(parts, dim=1) * 0.5**0.5


class Relation(nn.Module):
    """The relation module, which also sees how each cell of one map correlates with each of the other."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        # One convolution over the stacked maps, in three terms: the first two are then computed once a crop.
        self.of_support = nn.Conv2d(channels, FIRST_WIDTH, 3, padding=1, bias=False)
        self.of_query = nn.Conv2d(channels, FIRST_WIDTH, 3, padding=1, bias=False)
        self.of_correlation = nn.Conv2d(MAP_SIDE**2, FIRST_WIDTH, 1, bias=False)
        nn.init.normal_(self.of_correlation.weight, std=0.5)
        last = nn.Linear(WIDTH, 1)
        nn.init.zeros_(last.weight)
        nn.init.constant_(last.bias, -FIRST_SLOPE * FIRST_NEUTRAL_COSINE)
        self.layers = nn.Sequential(
            nn.BatchNorm2d(FIRST_WIDTH),
            nn.ReLU(inplace=True),
            conv_block(FIRST_WIDTH, WIDTH),
            nn.MaxPool2d(2),
            conv_block(WIDTH, WIDTH),
            nn.MaxPool2d(3),
            nn.Flatten(),
            nn.Linear(WIDTH, WIDTH),
            nn.ReLU(inplace=True),
            last,
        )
        self.slope = nn.Parameter(torch.tensor([FIRST_SLOPE]))

    def forward(self, supports: Tensor, queries: Tensor, pairs: Tensor | None = None) -> Tensor:
        """The logit (P, 1) that a pair shows one object. `pairs` (2, P) names rows; by default row meets row."""
        sides = []
        for side, (maps, convolution) in enumerate(((supports, self.of_support), (queries, self.of_query))):
            terms = maps.flatten(2), convolution(maps), summarise(maps)
            sides.append(terms if pairs is None else [term.index_select(0, pairs[side]) for term in terms])
        (support, support_term, support_summary), (query, query_term, query_summary) = sides
        correlation = (support.transpose(1, 2) @ query).reshape(-1, MAP_SIDE**2, MAP_SIDE, MAP_SIDE)
        stacked = support_term + query_term + self.of_correlation(correlation / self.of_query.in_channels)
        cosine = (support_summary * query_summary).sum(dim=1, keepdim=True)
        return self.slope * cosine + self.layers(stacked.contiguous(memory_format=torch.channels_last))


class FineMatch(nn.Module):
    """Calling it runs the embedding module; `relation` compares what that gives."""

    def __init__(self, config: MatcherConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config = config
        self.trunk, (width,) = bgr_trunk(config.backbone, (TRUNK_LEVEL,), pretrained)
        self.narrow = nn.Sequential(nn.Conv2d(width, config.channels, 1, bias=False), nn.BatchNorm2d(config.channels))
        self.relation = Relation(config.channels)

    def forward(self, crops: Tensor) -> Tensor:
        """Turns uint8 BGR crops (N, 84, 84, 3) into maps (N, C, 6, 6) whose root mean square is 1."""
        maps = self.narrow(self.trunk(standardise(crops))[0]).float()
        return maps / (maps * maps).mean(dim=(1, 2, 3), keepdim=True).sqrt()
