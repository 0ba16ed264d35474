"""The manifest: what a model folder says about its model. Paths are relative to the folder."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from motserve_engines.errors import ModelError, first_problem

MANIFEST_FILE = "manifest.json"
MAX_INPUT_SIDE = 4096
MAX_GRID = 8  # A RoI's visibility mask travels as the 64 bits of one integer.
MAX_PROPOSALS = 3840  # TensorRT's limit for TopK.
MAX_EMBEDDING_SIZE = 1024  # The embedding kernel takes a thread a channel, in one block.
PADDING = 114  # The grey that PSMOT and YOLO are trained with.
# These were trained with padding of the mean colour, which is nearly that grey, and give boxes as shares of the part
# inside it. Black is picture to them, so their boxes are then shares of the whole input, as our wrapping assumes.
PADDED_WITH_BLACK = ("detr", "conditional_detr")

Size = tuple[int, int]  # Width and height.
Probability = Annotated[float, Field(ge=0, le=1)]
InputSide = Annotated[int, Field(gt=0, le=MAX_INPUT_SIDE)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Thresholds(_Record):
    """Score limits calibrated for one model."""

    nms: Probability = 0.6
    """Of two boxes that overlap by more than this, the weaker goes. Raise it for crowds, at the cost of doubles."""
    low_score: Probability = 0.1
    """The detector reports nothing weaker. A box between this and `high_score` can only continue a track."""
    high_score: Probability | None = None
    """A box at or above this is matched first. With None, the tracker follows each stream's scores."""
    birth_score: Probability | None = None
    """A box at or above this may start a track; None as above. Raising it trades late starts for fewer false tracks."""
    still_birth_score: Probability = 0
    """An object that has not moved needs this for its ID. Raising it keeps out signs, and faint objects at rest."""
    moving_birth_score: Probability | None = None
    """An object that moves steadily gets its ID at this score already. None is `birth_score`."""


class PsmotThresholds(Thresholds):
    """PSMOT has two more, inside the network."""

    proposal: Probability = 0.05
    """Anchors at or above this reach the RoI stage. Raising it trades recall for time."""
    visibility: Probability = 0.5
    """Under the "threshold" rule, a bin at or above this is visible."""


class ScoreWeights(_Record):
    """A logistic regression of whether a box is right, on the logits of what PSMOT's two stages say of it."""

    anchor: float
    masked: float
    """For the class's probability in the visible bins."""
    mean: float
    """For its probability in all the bins."""
    bias: float


class ModelManifest(_Record):
    """What every kind of model states."""

    format: Literal[1] = 1
    name: str = Field(min_length=1, max_length=100)
    provenance: dict[str, str] = {}
    """Notes on where the model came from."""

    def write(self, folder: Path) -> None:
        """Save as the folder's manifest."""
        (folder / MANIFEST_FILE).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


class DetectorManifest(ModelManifest):
    """What every detector states."""

    graph: str = "graph.onnx"
    input_size: tuple[InputSide, InputSide]
    max_stretch: float = Field(default=1.0, ge=1)
    """The factor by which a frame's aspect ratio may change to fill the input."""
    max_zoom: float | None = Field(default=None, ge=1)
    """The most by which a small frame is enlarged to fit the input. None is no limit."""
    centred: bool = False
    """Whether the padding goes on both sides of the frame, as Ultralytics puts it, or to its right and below."""
    padding: int = Field(default=PADDING, ge=0, le=255)
    """The padding's grey level."""
    classes: tuple[str, ...] = Field(min_length=1)
    class_groups: tuple[tuple[str, ...], ...] = ()
    """Names of classes that the model confuses with each other."""
    thresholds: Thresholds = Thresholds()
    association: Literal["adaptive", "motdt"] = "adaptive"
    cpu_precision: Literal["int8", "float"] = "float"

    @property
    def graphs(self) -> dict[Size, str]:
        """Each graph's file by its input's width and height, starting with `input_size`."""
        return {self.input_size: self.graph}

    @property
    def class_group_ids(self) -> tuple[tuple[int, ...], ...]:
        """`class_groups`, as class numbers."""
        return tuple(tuple(self.classes.index(name) for name in group) for group in self.class_groups)

    @model_validator(mode="after")
    def _groups_name_each_class_once(self) -> Self:
        grouped = [name for group in self.class_groups for name in group]
        if unknown := set(grouped) - set(self.classes):
            raise ValueError(f"class_groups names {sorted(unknown)}, which are not in classes")
        if len(grouped) != len(set(grouped)):
            raise ValueError("class_groups names a class twice")
        return self


class SmallerGraph(_Record):
    """The same network for a smaller input, which costs less where the objects are large or close together."""

    graph: str
    input_size: tuple[InputSide, InputSide]


class PsmotManifest(DetectorManifest):
    """A PSMOT network: dense maps from the graph, then our RoI operators."""

    kind: Literal["psmot"] = "psmot"
    portrait_graph: str | None = None
    """The same network with the same names for its tensors, whose input is `input_size` transposed.

    A frame takes whichever of the two shows it larger.
    """
    smaller_graphs: tuple[SmallerGraph, ...] = ()
    tensors: str
    """The safetensors file with the graphs' weights."""
    stride: int = Field(gt=0)
    """The input's pixels for each cell of the maps."""
    grid: int = Field(gt=0, le=MAX_GRID)
    """K: a region has K×K bins."""
    proposals: int = Field(gt=0, le=MAX_PROPOSALS)
    embedding_size: int = Field(default=64, gt=0, le=MAX_EMBEDDING_SIZE)
    visibility_rule: Literal["threshold", "band", "none"] = "threshold"
    """A bin is visible from `thresholds.visibility`, within the paper's equation 11, or always; never off the map."""
    score_weights: ScoreWeights | None = None
    """Without them, a score is the geometric mean of the anchor's probability and the masked one."""
    thresholds: PsmotThresholds = PsmotThresholds()

    @property
    def graphs(self) -> dict[Size, str]:
        width, height = self.input_size
        portrait = {(height, width): self.portrait_graph} if self.portrait_graph and width != height else {}
        return super().graphs | portrait | {smaller.input_size: smaller.graph for smaller in self.smaller_graphs}

    @model_validator(mode="after")
    def _stride_divides_the_input(self) -> Self:
        for size in self.graphs:
            if any(side % self.stride for side in size):
                raise ValueError(f"input_size {size} is not a multiple of the stride, {self.stride}")
        return self

    @model_validator(mode="after")
    def _smaller_graphs_are_smaller(self) -> Self:
        for smaller in self.smaller_graphs:
            if 2 * math.prod(smaller.input_size) > math.prod(self.input_size):
                raise ValueError(f"{smaller.graph} of smaller_graphs must have at most half of input_size's pixels")
        return self


class BoxDetectorManifest(DetectorManifest):
    """Someone else's detector, wrapped at export so that its graph gives scored boxes."""

    kind: Literal["boxes"] = "boxes"
    proposals: int = Field(gt=0, le=MAX_PROPOSALS)
    batched: bool = True
    """False for a graph that only takes one frame at a time."""

    @model_validator(mode="after")
    def _detr_is_padded_with_black(self) -> Self:
        """This also mends the folders that were exported before there was a `padding`."""
        if "padding" not in self.model_fields_set and self.provenance.get("architecture") in PADDED_WITH_BLACK:
            object.__setattr__(self, "padding", 0)  # The record is frozen.
        return self


class FineMatchManifest(ModelManifest):
    """Fine-Match: two graphs that share a tensor file."""

    kind: Literal["fine-match"] = "fine-match"
    embedding_graph: str = "embedding.onnx"
    relation_graph: str = "relation.onnx"
    tensors: str = "weights.safetensors"
    cpu_precision: Literal["int8", "float"] = "int8"
    """Of the embedding module, which takes nearly all the time."""
    fingerprint: str | None = None
    """That of the model whose embedding module this one has kept, so that its stored appearances still serve."""


Manifest = PsmotManifest | BoxDetectorManifest
AnyManifest = Manifest | FineMatchManifest


def read_manifest(folder: Path) -> Manifest:
    """Read and validate a detector's manifest, or raise ModelError."""
    manifest = read_any_manifest(folder)
    if isinstance(manifest, FineMatchManifest):
        raise ModelError(f"{folder} holds Fine-Match, which compares objects but detects none: give it as --matcher")
    return manifest


def read_any_manifest(folder: Path) -> AnyManifest:
    """Read and validate a folder's manifest, or raise ModelError."""
    path = folder / MANIFEST_FILE
    adapter: TypeAdapter[AnyManifest] = TypeAdapter(Annotated[AnyManifest, Field(discriminator="kind")])
    try:
        return adapter.validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ModelError(f"{path} is not UTF-8 text") from error
    except ValidationError as error:
        problem = first_problem(error, skipped=1)  # The first part is the kind.
        raise ModelError(f"{path} is not a valid manifest: {problem}") from error
