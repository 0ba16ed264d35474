"""Training PSMOT: all of it, its detection alone, or its embedding alone."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from motserve_engines.cache import digest
from motserve_engines.errors import first_problem
from motserve_training.config import NetworkConfig, TrainingConfig
from motserve_training.data.batches import Batch, Batches
from motserve_training.data.crops import CropMaker
from motserve_training.errors import TrainingError
from motserve_training.features import FEATURE_FOLDER, BatchesWithFeatures, StoredFeatures, last_levels
from motserve_training.loop import TrainingLoop, find_checkpoint, write_calibration_pictures
from motserve_training.losses.embedding import EmbeddingLoss, ImitationLoss
from motserve_training.losses.joint import JointLoss
from motserve_training.losses.regions import SHAKES, sample_regions
from motserve_training.network.blocks import load_detr_trunk, standardise
from motserve_training.network.choice import build_psmot
from motserve_training.network.psmot import Psmot
from motserve_training.network.pyramid import PyramidPsmot
from motserve_training.network.regions import pool_plain, pool_position_sensitive, threshold_mask
from motserve_training.precision import mixed_precision
from motserve_training.weights import adopt_embedding, read_network, transfer

TRUNK_SOURCES = ("imagenet", "detr", "scratch")


class Trainer(TrainingLoop):
    """One run of PSMOT."""

    _network: Psmot

    def __init__(self, config: TrainingConfig, data: Path, run: Path, device: torch.device) -> None:
        resumed = find_checkpoint(run)
        source = None if resumed or config.start_from in TRUNK_SOURCES else read_network(config.start_from)
        config = _inheriting(config, resumed.config.network if resumed else source and source.config)
        if config.embedding_only and not config.network.reid_trunk:
            raise TrainingError("embedding_only needs network.reid_trunk")
        if config.predicted_masks and not config.network.pyramid_widths:
            raise TrainingError("predicted_masks needs network.pyramid_widths")
        maker, random = CropMaker(config, data, scratch=run / "frames"), np.random.default_rng(0)

        torch.manual_seed(config.schedule.seed)
        teacher = read_network(data / config.embedding_teacher) if config.embedding_teacher else None
        network = build_psmot(config.network) if resumed else _starting_network(config, source)
        batches = Batches(maker, config.schedule)
        if teacher and not resumed:
            adopt_embedding(teacher, network, batches[0].frames)
        self._teacher = teacher and teacher.requires_grad_(False).to(device)
        self._embedding_only, self._detection_only = config.embedding_only, config.detection_only
        self._masking_preset = config.presets[0] if config.predicted_masks else None
        super().__init__(config, run, device, batches, network, _loss_for(config, len(maker.identities)), resumed)
        if config.cached_batches and device.type == "cpu":
            folder = _feature_folder(config, run)
            self._batches = (
                StoredFeatures(batches, network.trunk, config.cached_batches, folder)
                if config.cached_batches < config.schedule.steps
                else BatchesWithFeatures(batches, network.trunk, last_levels, folder)
            )
        elif self._masking_preset and device.type == "cpu":
            maps_of = partial(_stage_and_classes, self._masking_preset.grid)
            folder = run / FEATURE_FOLDER / f"masks-{self._masking_preset.grid}"
            self._batches = BatchesWithFeatures(batches, deepcopy(network), maps_of, folder)
        # Two crops side by side are about the shape of a camera's frame.
        write_calibration_pictures(run, lambda _: np.hstack([crop.image for crop in maker.make(2, random)]))

    def _frozen_by_default(self) -> Iterable[str]:
        """A trunk that has seen COCO loses more than it gains from a short run."""
        pyramid = self._network.config.pyramid_widths
        return dict(self._network.trunk.named_children()) if pyramid else super()._frozen_by_default()

    def _freeze(self) -> None:
        super()._freeze()
        for name, module in self._network.named_children():
            in_reid = name.startswith("reid_")
            if (self._embedding_only and not in_reid) or (self._detection_only and (in_reid or name == "trunk")):
                module.requires_grad_(False).eval()
        if self._teacher:
            # A small batch's own statistics would shift the embedding, where the teacher's are fixed.
            self._network.eval()

    @property
    def _grid(self) -> int:
        """The grids take turns: their heads are single layers, and everything under them learns at every step."""
        grids = self._network.config.grids
        return grids[self.step % len(grids)]

    def _measure(self, batch: Batch) -> tuple[torch.Tensor, dict[str, float]]:
        if self._embedding_only:
            return self._measure_embedding(batch)
        network, grid = self._network, self._grid
        with mixed_precision(self._device):
            if self._detection_only:
                assert isinstance(network, PyramidPsmot)
                levels = batch.features or network.trunk(standardise(batch.frames))[1:]
                maps = network.heads(network.detection_features(levels), grid)
            else:
                maps = network(batch.frames, grid)
        return self._loss(maps, batch, grid)

    def _measure_embedding(self, batch: Batch) -> tuple[torch.Tensor, dict[str, float]]:
        network, preset, stride = self._network, self._masking_preset, self._network.config.stride
        grid = preset.grid if preset else self._grid
        regions = sample_regions(batch, grid, list(batch.boxes[:, :0]), SHAKES[:1])
        # A teacher needs no identities, so it teaches on every object.
        regions = regions if self._teacher else regions.embedded()
        with mixed_precision(self._device):
            if preset:
                first_stage, classes = batch.features or _stage_and_classes(grid, network, standardise(batch.frames))
                bins = pool_position_sensitive(classes, regions.rows, grid, stride)
                regions = replace(regions, visibility=threshold_mask(bins, preset.thresholds.visibility))
            else:
                first_stage = network.first_stage(batch.frames)
            reid = network.reid_head(network.reid_branch(first_stage))
        reid_maps = (reid, self._teacher.embed(batch.frames)) if self._teacher else (reid,)
        return self._loss(*(pool_plain(item, regions.rows, grid, stride) for item in reid_maps), regions)


def _stage_and_classes(grid: int, network: Any, standardised: torch.Tensor) -> list[torch.Tensor]:
    """What the ReID branch reads, and the maps from which its masks come."""
    first_stage, *levels = network.trunk(standardised)
    return [first_stage, network.heads(network.detection_features(levels), grid).classes]


def _loss_for(config: TrainingConfig, identity_count: int) -> torch.nn.Module:
    if not config.embedding_only:
        return JointLoss(config.network, identity_count)
    return ImitationLoss() if config.embedding_teacher else EmbeddingLoss(identity_count, config.network.embedding_size)


def _starting_network(config: TrainingConfig, source: Psmot | None) -> Psmot:
    if source:
        network = build_psmot(config.network, pretrained=config.network.reid_trunk and not source.config.reid_trunk)
        transfer(source, network)
    elif config.start_from == "detr":
        network = build_psmot(config.network, pretrained=not config.detection_only)
        load_detr_trunk(network.trunk)
    else:
        network = build_psmot(config.network, pretrained=config.start_from == "imagenet")
    return network


def _feature_folder(config: TrainingConfig, run: Path) -> Path:
    """Features that were stored for other crops are never read."""
    crops: Any = {"photos": True, "cutouts": True, "occluders": True, "crops": True, "schedule": {"seed", "batch_size"}}
    return run / FEATURE_FOLDER / digest(config.model_dump_json(include=crops))


def _inheriting(config: TrainingConfig, earlier: object) -> TrainingConfig:
    """What a recipe leaves unsaid about the network is as in the model or the run that it carries on from."""
    if not isinstance(earlier, NetworkConfig):
        return config
    network = earlier.model_dump() | config.network.model_dump(exclude_unset=True)
    try:
        return TrainingConfig.model_validate(dict(config) | {"network": network})
    except ValidationError as error:
        raise TrainingError(f"the recipe does not fit its starting network: {first_problem(error)}") from error
