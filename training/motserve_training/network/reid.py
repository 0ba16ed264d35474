"""Our ReID branches. The shared map learns to overlook colour and cloth, so both read the trunk's stride-4 level."""

from torch import Tensor, nn
from torch.nn import functional

from motserve_training.errors import TrainingError
from motserve_training.network.blocks import Branch, bgr_trunk, conv_block, projection

DETAIL_WIDTH, DETAIL_OUTPUT_WIDTH = 96, 256
TRUNK_HIDDEN_WIDTH = 512


class DetailBranch(Branch):
    """Adds that level to the shared map."""

    width = DETAIL_OUTPUT_WIDTH

    def __init__(self, inputs: int, detail_inputs: int) -> None:
        super().__init__()
        self.shared = projection(inputs, DETAIL_WIDTH)
        self.detail = projection(detail_inputs, DETAIL_WIDTH, stride=2)
        self.blocks = nn.Sequential(
            conv_block(DETAIL_WIDTH, DETAIL_WIDTH), conv_block(DETAIL_WIDTH, DETAIL_OUTPUT_WIDTH, kernel=1)
        )

    def forward(self, shared: Tensor, detail: Tensor) -> Tensor:
        return self.blocks((self.shared(shared) + self.detail(detail)).relu())


class TrunkBranch(Branch):
    """Reads that level alone, through its own copy of the first block of a ResNet's next two stages.

    Nothing that it learns competes with detection, and it can learn without the rest of the network being run.
    Where the trunk is another network, an adapter brings its `foreign_width` channels to the ResNet's.
    """

    def __init__(self, backbone: str, pretrained: bool, foreign_width: int | None) -> None:
        super().__init__()
        donor, (detail_width, self.width, coarse_width) = bgr_trunk(backbone, (1, 2, 3), pretrained)
        try:
            self.fine, self.coarse = donor.get_submodule("layer2.0"), donor.get_submodule("layer3.0")
        except AttributeError:
            raise TrainingError(f"network.reid_trunk needs a ResNet, and the backbone is {backbone!r}") from None
        self.adapter = conv_block(foreign_width, detail_width, kernel=1) if foreign_width else nn.Identity()
        self.mix = nn.Sequential(
            conv_block(coarse_width, TRUNK_HIDDEN_WIDTH, kernel=1), projection(TRUNK_HIDDEN_WIDTH, self.width)
        )

    def forward(self, detail: Tensor) -> Tensor:
        fine = self.fine(self.adapter(detail))
        return fine + functional.interpolate(self.mix(self.coarse(fine)), scale_factor=2)
