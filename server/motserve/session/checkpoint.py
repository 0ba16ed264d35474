"""The session's sections of a checkpoint, which are joined to the tracker's in one envelope."""

import hashlib
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from motserve.tracking.checkpoint import CheckpointError, Envelope, Section

SESSION = Section("session", 1)  # `SessionState` as JSON.
APPEARANCE = Section("appearance", 1)  # One for each track: a line of `AppearanceLabel` as JSON, and then the map.
EPOCH_BYTES = 16
WEIGHTS_BYTES = 8
MAX_APPEARANCES = 512
MAX_JSON_BYTES = 1024


class _Fields(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)


class SessionState(_Fields):
    """What a stream needs beside its tracker to carry on exactly. Give a new field a default, for older checkpoints."""

    epoch: str = Field(pattern=f"^[0-9a-f]{{{2 * EPOCH_BYTES}}}$")
    weights: str
    """Names the weights whose embeddings the tracks hold."""
    association: Literal["adaptive", "motdt"]
    brings_detections: bool
    frames_to_skip: int = Field(default=0, ge=0)


class AppearanceLabel(_Fields):
    """Whose an appearance is, which weights made it, and when it last took in a view."""

    track_id: int
    weights: str
    time: float
    is_partial: bool = False
    """Whether it is of a first view that the frame's border cut off."""


class Appearance(NamedTuple):
    """What Fine-Match remembers of one track. It is bulky, so it travels only when it changes."""

    label: AppearanceLabel
    map: np.ndarray
    """Flat, and int8."""

    def write(self) -> bytes:
        """Its section."""
        return APPEARANCE.write(self.label.model_dump_json(exclude_defaults=True).encode(), b"\n", self.map.tobytes())


Fields = TypeVar("Fields", bound=_Fields)


def weights_digest(fingerprint: str) -> str:
    """A short name for a model's weights."""
    return hashlib.blake2s(fingerprint.encode(), digest_size=WEIGHTS_BYTES).hexdigest()


@lru_cache(maxsize=4096)
def write_state(state: SessionState, frames_to_skip: int) -> bytes:
    """The session's section, after a frame that leaves so many to skip."""
    return SESSION.write(state.model_copy(update={"frames_to_skip": frames_to_skip}).model_dump_json().encode())


def read_sections(data: bytes) -> tuple[SessionState, list[Appearance]]:
    """The session's part of an envelope, or CheckpointError."""
    envelope = Envelope(data)
    parts = [payload.partition(b"\n") for payload in envelope.all(APPEARANCE)]
    if len(parts) > MAX_APPEARANCES:
        raise CheckpointError(f"it has over {MAX_APPEARANCES} appearances: drop those of tracks that have ended")
    appearances = [Appearance(_parse(AppearanceLabel, line), np.frombuffer(rest, np.int8)) for line, _, rest in parts]
    return _parse(SessionState, envelope.one(SESSION)), appearances


def _parse(kind: type[Fields], text: bytes) -> Fields:
    try:
        return kind.model_validate_json(text[:MAX_JSON_BYTES])
    except ValidationError as error:
        raise CheckpointError(f"its {next(iter(error.errors()[0]['loc']), 'JSON')} is invalid") from None
