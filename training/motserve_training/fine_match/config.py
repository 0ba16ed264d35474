"""The configuration of a Fine-Match run."""

from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat

from motserve_training.config import RunConfig, ScheduleConfig, Section, Share


class MatcherConfig(Section):
    """The architecture."""

    backbone: str = "resnet18.a1_in1k"
    channels: int = Field(default=64, gt=0, le=256)
    """Of an appearance map. A track stores 36 bytes for each."""


class EpisodeConfig(Section):
    """How episodes are composed. The schedule's batch size counts episodes."""

    ways: int = Field(default=8, ge=2)
    """Objects in an episode."""
    same_camera_share: Share = 0.55
    """The share of episodes whose views are close in time, with one look and one scene. The others cross cameras."""
    occluded_share: Share = 0.35
    twin_share: Share = 0.5
    """How often a colourful cutout meets itself in other colours, as another object."""
    left_out_classes: tuple[str, ...] = ()
    """Classes of the photos that are never shown, so that generalisation can be measured on them."""
    cache_gigabytes: PositiveFloat = 1


class IdentitySet(Section):
    """A folder of objects to tell apart."""

    path: Path
    kind: Literal["photos", "crops", "cutouts"] = "photos"
    """A COCO or MOTChallenge folder; pictures named <identity>_<anything>; or such PNG files with an alpha channel."""
    weight: PositiveFloat = 1


class FineMatchConfig(RunConfig):
    """Everything that decides what a run learns. Paths are relative to the data folder."""

    kind: Literal["fine-match"] = "fine-match"
    network: MatcherConfig = MatcherConfig()
    schedule: ScheduleConfig = ScheduleConfig(batch_size=4)
    episodes: EpisodeConfig = EpisodeConfig()
    sets: tuple[IdentitySet, ...] = Field((IdentitySet(path=Path()),), min_length=1)
    relation_only: bool = False
    """Whether only the relation module learns, so that appearances stored with the starting model still serve."""
