"""PSMOT with the paper's neck, which fuses the trunk's levels into one map."""

from torch import Tensor, nn
from torch.nn import functional

from motserve_training.network.blocks import Branch, conv_block, projection, standardise
from motserve_training.network.deformable import TAPS, DeformableConvolution
from motserve_training.network.psmot import DenseMaps, Psmot, head
from motserve_training.network.reid import DetailBranch


class Neck(nn.Module):
    """Multi-layer feature fusion (section 3.1.1), from the coarsest level down."""

    def __init__(self, level_widths: list[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(projection(count, width) for count in level_widths)
        # The finest level has no block of its own: there it would cost the most, and each branch starts with one.
        self.blocks = nn.ModuleList(conv_block(width, width) for _ in level_widths[1:])

    def forward(self, levels: list[Tensor]) -> Tensor:
        fused = self.laterals[-1](levels[-1]).relu()
        for index in reversed(range(len(self.blocks))):
            coarser = functional.interpolate(self.blocks[index](fused), scale_factor=2)
            fused = (self.laterals[index](levels[index]) + coarser).relu()
        return fused


class TaskBranch(Branch):
    """Task-specific disentanglement (section 3.1.2), then feature adaptation if the network has it."""

    def __init__(self, inputs: int, width: int, deformable: bool = False, dilation: int = 1) -> None:
        super().__init__()
        self.width = width
        self.blocks = nn.Sequential(conv_block(inputs, width), conv_block(width, width, dilation=dilation))
        self.adaptation = DeformableConvolution(width) if deformable else None

    def forward(self, shared: Tensor, offsets: Tensor | None = None) -> Tensor:
        features = self.blocks(shared)
        return features if self.adaptation is None else self.adaptation(features, offsets).relu()


class OneLevelPsmot(Psmot):
    """Every branch reads the fused map."""

    def _build_detection(self, level_widths: list[int]) -> tuple[int, int]:
        config, width = self.config, self.config.branch_width
        self.neck = Neck(level_widths, config.neck_width)
        self.proposal_branch = TaskBranch(config.neck_width, config.proposal_width)
        self.location_head, self.shape_head = self._proposal_heads(config.proposal_width, 1)
        self.offset_head = head(self.shape_head.out_channels, 2 * TAPS) if config.deformable else None
        self.class_branch = TaskBranch(config.neck_width, width, config.deformable, dilation=2)
        self.box_branch = TaskBranch(config.neck_width, width, config.deformable, dilation=2)
        return width, width

    def _build_reid(self, detail_width: int, pretrained: bool) -> Branch:
        config = self.config
        if config.reid_trunk:
            return super()._build_reid(detail_width, pretrained)
        if config.reid_detail:
            return DetailBranch(config.neck_width, detail_width)
        return TaskBranch(config.neck_width, config.branch_width, config.deformable)

    def forward(self, frames: Tensor, grid: int) -> DenseMaps:
        levels = self.trunk(standardise(frames))
        shared = self.neck(levels[-self._fused_levels :])
        proposal_features = self.proposal_branch(shared)
        shapes = self.shape_head(proposal_features)
        offsets = None if self.offset_head is None else self.offset_head(shapes.detach())
        if self.config.reid_trunk:
            reid = self.reid_branch(levels[0])
        else:
            reid = self.reid_branch(shared, levels[0] if self.config.reid_detail else offsets)
        return DenseMaps(
            locations=[self.location_head(proposal_features)],
            edges=[self._edges(shapes)],
            classes=self.class_heads[f"k{grid}"](self.class_branch(shared, offsets)),
            boxes=self.box_heads[f"k{grid}"](self.box_branch(shared, offsets)),
            reid=self.reid_head(reid),
        )
