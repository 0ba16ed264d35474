"""A training run's configuration, as a TOML file states it."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from motserve_engines.manifest import MAX_GRID, MAX_PROPOSALS, PsmotThresholds, ScoreWeights

Share = Annotated[float, Field(ge=0, le=1)]
# The trunk halves its input five times.
Side = Annotated[int, Field(gt=0, multiple_of=32)]


class Section(BaseModel):
    """A table of the file. A misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class NetworkConfig(Section):
    """The architecture."""

    classes: tuple[str, ...] = Field(default=("person",), min_length=1)
    backbone: str = "resnet18.a1_in1k"
    stride: Literal[4, 8] = 8
    neck_width: PositiveInt = 128
    proposal_width: PositiveInt = 96
    branch_width: PositiveInt = 64
    embedding_size: PositiveInt = 64
    grids: tuple[Annotated[int, Field(gt=0, le=MAX_GRID)], ...] = Field(default=(3, 5, 7), min_length=1)
    anchors: Literal["edges", "centred"] = "edges"
    """Whether a cell predicts its distance to each edge, or the paper's width and height about its own centre."""
    deformable: bool = False
    """Whether the anchors' shapes steer a deformable convolution on the other branches."""
    reid_detail: bool = True
    """Whether the ReID branch also reads the trunk's level above the neck's finest, or is like the other branches."""
    reid_trunk: bool = False
    """Whether the ReID branch instead leaves a ResNet after its first stage, and has two blocks like its next ones."""
    reid_backbone: str | None = None
    """With `reid_trunk`, another ResNet to take those blocks from, which may be narrower than the trunk."""
    pyramid_widths: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    """The neck's widths at strides 8, 16 and 32, each with anchors of its own. Without them it has one level."""
    deep_neck: bool = False
    """Whether that neck has residual blocks at strides 16 and 32, and reads those levels of the trunk twice."""
    widths: dict[str, PositiveInt] = {}
    """What pruning has left of each layer's channels. Such a network has no batch normalisation."""


class ScheduleConfig(Section):
    """How long and how fast to learn. The rate warms up, holds, then falls to zero in a line."""

    steps: PositiveInt = 1000
    batch_size: PositiveInt = 12
    trunk_rate: PositiveFloat = 1e-3
    head_rate: PositiveFloat = 2e-3
    weight_decay: float = 0.03
    warm_up_steps: PositiveInt = 100
    decay_share: Annotated[float, Field(gt=0, le=1)] = 0.65
    frozen: tuple[str, ...] | None = None
    """The trunk's modules that don't learn. By default, all of them under a pyramid, or else up to the first stage."""
    optimiser: Literal["adamw", "muon"] = "adamw"
    """Muon orthogonalises each hidden convolution's update, and needs fewer steps for layers that start at random."""
    seed: NonNegativeInt = 0


class CropConfig(Section):
    """How training crops are composed."""

    size: Side = 320
    oblongs: tuple[tuple[Side, Side], ...] = ()
    """Other widths and heights, to hold objects that are larger than the square. Each serves one batch in five, and
    five or more share all the batches equally.

    A batch keeps its number of pixels, so larger crops come fewer to a batch.
    """
    heights: tuple[PositiveFloat, ...] = Field(default=(20, 38, 52, 70, 92, 120, 160, 220, 330), min_length=2)
    """Evenly spaced quantiles of the height in pixels to which a photo's chosen object is scaled."""
    empty_share: Share = 0.12
    """The share of photos drawn from those with no object."""
    crowd_share: Share = 0.7
    """The share of photos onto which cutouts are pasted."""
    occluder_share: Share = 0.4
    synthetic_share: Share = 0.0
    overhead_share: Share = 0.0
    """The share of tiles in which cutouts are foreshortened and turned, as a camera on a ceiling shows people."""
    turned_share: Share = 0.0
    """The share of photos that are given quarter turns, though their set is not overhead."""
    caption_share: Share = 0.0
    """The share of tiles onto which text and signs are drawn."""
    rare_class_power: Share = 0.0
    """A set's photo is drawn in proportion to its rarest class's rarity to this power. At 0 all are drawn alike."""
    line_up_share: Share = 0.0
    """The share of crops that are rows of cutouts: five times the identities of any other, for the embedding."""
    line_up_heights: tuple[PositiveFloat, PositiveFloat] = (72, 128)
    clutter_share: Share = 0.0
    """The share of line-ups that stand before a mosaic of empty photos, so that the embedding ignores backgrounds."""
    line_up_views: PositiveInt = 1
    """How many views of each identity a batch's line-ups aim to hold."""
    varied_share: Share = 1.0
    """The share of photos whose cutouts are lit anew, and whose colours, sharpness and compression are changed."""
    adverse_share: Share = 0.0
    """The share of those that are also put in fog, rain, snow or dim light, or made to look like infrared."""
    cache_gigabytes: PositiveFloat = 1
    """How much memory each loader may fill with decoded pictures."""


class PruningConfig(Section):
    """How much of the starting network to remove, and when."""

    cost_share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """What is left of its cost on a CPU."""
    rounds: PositiveInt = 6
    step_share: Share = 0.3
    """The share of the run after which the last round comes."""
    measured_batches: PositiveInt = 16
    """How many batches each round measures the channels on."""
    label_weight: Annotated[float, Field(ge=0)] = 0.4
    """The weight of the labels' loss, beside the distance from the teacher."""


class PhotoSet(Section):
    """A COCO, YOLO or MOTChallenge folder."""

    path: Path
    weight: PositiveFloat = 1
    whole_body: bool | None = None
    """Whether boxes include hidden parts, so that a labelled object may not show. By default, MOTChallenge's do."""
    invent_identities: bool = False
    """Whether a box with no identity is taken as one of its own, so that the embedding learns from it."""
    complete: bool | tuple[str, ...] = True
    """Whether every object is labelled, or of which classes. Confident detections of the others go unpunished."""
    renamed: dict[str, str] = {}
    """The set's own names for classes, each with the run's."""
    ignored: tuple[str, ...] = ()
    """The set's classes whose boxes teach nothing."""
    with_riders: tuple[str, ...] = ()
    """The set's classes whose boxes include the rider. Their lower part is taken for the vehicle."""
    overhead: bool = False
    """Whether the camera looks straight down, so that photos may be turned and nobody is pasted onto them."""
    width_scale: PositiveFloat = 1
    """Undoes the stretching of photos that were stored as squares."""
    use_empty: bool = True
    """Whether to train on the set's photos that show no object."""


class CutoutSet(Section):
    """A folder of PNG files with an alpha channel, named <identity>_<anything>.png."""

    path: Path
    weight: PositiveFloat = 1
    width_scale: PositiveFloat = 1
    """Undoes the stretching of crops that were stored at a fixed size."""
    height_scale: PositiveFloat = 1
    """Shrinks wide objects, such as cars, to take about as much of a line-up as a person does."""


class Preset(Section):
    """One way to serve the trained network. Each field is the manifest's of the same name."""

    name: str = Field(pattern=r"^\w[\w.-]*$")
    grid: PositiveInt
    proposals: int = Field(gt=0, le=MAX_PROPOSALS)
    input_size: tuple[Side, Side]
    max_stretch: float = Field(default=1.34, ge=1)
    max_zoom: float | None = Field(default=None, ge=1)
    class_groups: tuple[tuple[str, ...], ...] = (("car", "bus", "truck"), ("bicycle", "motorcycle"))
    """Export keeps the names that the network has."""
    cpu_precision: Literal["int8", "float"] = "float"
    visibility_rule: Literal["threshold", "band", "none"] = "threshold"
    association: Literal["adaptive", "motdt"] = "adaptive"
    score_weights: ScoreWeights | None = None
    thresholds: PsmotThresholds = PsmotThresholds(nms=0.55, low_score=0.45, high_score=0.55, birth_score=0.58)
    """The default suits the scores of a preset with no `score_weights`."""


# These weights give the RoI stage more say than `benchmarks.psmot.score_weights` fits, which parts a seated person's
# box from one that reaches below the table.
_scored = partial(
    Preset,
    cpu_precision="int8",
    score_weights=ScoreWeights(anchor=1.2, masked=0.6, mean=0.6, bias=0.25),
    thresholds=PsmotThresholds(proposal=0.04, nms=0.5, low_score=0.3, high_score=0.5, birth_score=0.52),
)
PRESETS = (
    _scored(name="psmot-balance", grid=5, proposals=500, input_size=(640, 384)),
    _scored(
        name="psmot-fast",
        grid=3,
        proposals=300,
        input_size=(448, 256),
        # Higher than the others', as chosen on the street scenes.
        thresholds=PsmotThresholds(nms=0.5, low_score=0.45, high_score=0.6, birth_score=0.65, moving_birth_score=0.6),
    ),
    _scored(name="psmot-pro", grid=7, proposals=1000, input_size=(1088, 608)),
)


class RunConfig(Section):
    """What a run of any network states."""

    start_from: str = "imagenet"
    """A preset or a model folder to fine-tune; or for the trunk, the weights of "imagenet" or "detr"; or "scratch"."""
    checkpoint_seconds: PositiveFloat = 60
    """The most training time that a kill can lose."""


class TrainingConfig(RunConfig):
    """Everything that decides what a run of PSMOT learns. Paths are relative to the data folder."""

    network: NetworkConfig = NetworkConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    crops: CropConfig = CropConfig()
    photos: tuple[PhotoSet, ...] = Field(default=(PhotoSet(path=Path()),), min_length=1)
    cutouts: tuple[CutoutSet, ...] = ()
    """Objects of the first class, with identities."""
    occluders: tuple[CutoutSet, ...] = ()
    presets: tuple[Preset, ...] = Field(default=PRESETS, min_length=1)
    embedding_only: bool = False
    """Whether only the ReID branch learns, which leaves the detections as they were. It needs `network.reid_trunk`."""
    detection_only: bool = False
    """Whether only the neck and the detection's branches learn, which leaves the embedding as it was."""
    embedding_teacher: Path | None = None
    """With `embedding_only`: a model folder whose ReID branch this one starts from, and learns to imitate."""
    predicted_masks: bool = False
    """With `embedding_only`: whether a region is embedded under the mask that the first preset would serve for it, or
    under its true visibility."""
    cached_batches: NonNegativeInt | None = None
    """With `detection_only`: the run goes round this many batches, whose trunk's features it stores. 0 stores none."""
    pruning: PruningConfig | None = None
    """Makes the run shrink the model that it starts from, which is also its teacher."""

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.network.reid_trunk and self.network.stride != 8:
            raise ValueError("network.reid_trunk gives a map at stride 8")
        if self.network.pyramid_widths and (self.network.deformable or not self.network.reid_trunk):
            raise ValueError("network.pyramid_widths needs network.reid_trunk, and has no deformable adaptation")
        if (self.network.deep_neck or self.network.widths) and not self.network.pyramid_widths:
            raise ValueError("network.deep_neck needs network.pyramid_widths, and so does network.widths")
        if self.pruning and (self.detection_only or self.embedding_only):
            raise ValueError("pruning trains the whole network, so it excludes detection_only and embedding_only")
        if self.detection_only and (self.embedding_only or not self.network.pyramid_widths):
            raise ValueError("detection_only needs network.pyramid_widths, and excludes embedding_only")
        if (self.embedding_teacher or self.predicted_masks) and not self.embedding_only:
            raise ValueError("embedding_teacher needs embedding_only, and so does predicted_masks")
        if self.cached_batches and not self.detection_only:
            raise ValueError("cached_batches needs detection_only")
        return self

    @model_validator(mode="after")
    def _sets_name_the_classes(self) -> Self:
        for source in self.photos:
            named = {*source.renamed.values(), *(() if isinstance(source.complete, bool) else source.complete)}
            if unknown := sorted(named - set(self.network.classes)):
                raise ValueError(f"the set {source.path} names {unknown[0]!r}, which network.classes lacks")
        return self

    @model_validator(mode="after")
    def _presets_fit_the_network(self) -> Self:
        for preset in self.presets:
            if preset.grid not in self.network.grids:
                raise ValueError(f"the preset {preset.name} has grid {preset.grid}, which network.grids lacks")
            if preset.proposals * self.network.stride**2 > preset.input_size[0] * preset.input_size[1]:
                raise ValueError(f"the preset {preset.name} has more proposals than its maps have cells")
        return self
