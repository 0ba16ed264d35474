"""Our ReID branches. The shared map learns to overlook colour and cloth, so both read the trunk's stride-4 level."""

from torch import Tensor, nn
from torch.nn import functional

from motserve_training.errors import TrainingError
from motserve_training.network.blocks import Branch, bgr_trunk, conv_block, projection

DETAIL_WIDTH, DETAIL_OUTPUT_WIDTH = 96, 256
TRUNK_HIDDEN_WIDTH = 512
RESNET_STEM = ("conv1", "bn1", "act1", "maxpool", "layer1")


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
    With `own_stem` it takes the frame's pixels instead, through a copy of the ResNet's start that never learns.
    """

    def __init__(self, backbone: str, pretrained: bool, own_stem: bool) -> None:
        super().__init__()
        donor, (self.width, coarse_width) = bgr_trunk(backbone, (2, 3), pretrained)
        try:
            self.fine, self.coarse = donor.get_submodule("layer2.0"), donor.get_submodule("layer3.0")
            self.stem = nn.Sequential(*(donor.get_submodule(name) for name in RESNET_STEM if own_stem))
        except AttributeError:
            raise TrainingError(f"network.reid_trunk needs a ResNet, and the backbone is {backbone!r}") from None
        self.mix = nn.Sequential(
            conv_block(coarse_width, TRUNK_HIDDEN_WIDTH, kernel=1), projection(TRUNK_HIDDEN_WIDTH, self.width)
        )

    def forward(self, detail: Tensor) -> Tensor:
        fine = self.fine(self.stem(detail))
        return fine + functional.interpolate(self.mix(self.coarse(fine)), scale_factor=2)
