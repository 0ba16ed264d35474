"""What the plan keeps from one frame to the next, and its sections of a checkpoint."""

import struct
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from motserve.plan.motion import Motion
from motserve.plan.movement import Movement
from motserve.tracking.checkpoint import CheckpointError, Envelope, Section

RATE = Section("rate", 1)  # `Rate` as JSON. Both sections are absent unless the plan is automatic.
MOVEMENT = Section("movement", 1)  # The grids' rows and columns, and then the three grids of `Movement`.
MAX_JSON_BYTES = 1024
MAX_CELLS = 2**16
LONG_AGO_SECONDS = 1e6
MAX_LEADS = 4
LEAD_LOOKS = 6

_Pixel = Annotated[int, Field(ge=-(2**31), lt=2**31)]
#: A box that is worth a close look, and how many more it may have.
Lead = tuple[tuple[_Pixel, _Pixel, _Pixel, _Pixel], Annotated[int, Field(ge=1, le=LEAD_LOOKS)]]

_SHAPE = struct.Struct("<HH")


class Rate(BaseModel):
    """Where the automatic plan stands in time. Give a new field a default, for older checkpoints."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    waited_seconds: float = Field(default=LONG_AGO_SECONDS, ge=0)
    """Since the tracks were last detected."""
    since_whole_seconds: float = Field(default=LONG_AGO_SECONDS, ge=0)
    since_close_seconds: float = Field(default=0.0, ge=0)
    used_share: float = Field(default=0.0, ge=0, le=1)
    """How much of the limits on motion the tracks have used while they waited."""
    is_urgent: bool = False
    """Whether a newcomer needs confirming."""
    limit_scale: float = Field(default=1.0, ge=0.01, le=1)
    """Scales those limits, by how well recent predictions were borne out."""
    patience_seconds: float = Field(default=0.0, ge=0, le=1)
    """How much longer movement waits for a look, since recent looks at movement found nothing."""
    close_patience_seconds: float = Field(default=0.0, ge=0, le=1)
    """The same for close looks."""
    turn: int = Field(default=0, ge=0, lt=2**62)
    """Counts the usual looks, so that what one cannot hold takes turns."""
    close_turn: int = Field(default=0, ge=0, lt=2**62)
    leads: tuple[Lead, ...] = Field(default=(), max_length=MAX_LEADS)

    def advanced(self, seconds: float, used_share: float) -> "Rate":
        """So many seconds later."""
        clocks = ("waited_seconds", "since_whole_seconds", "since_close_seconds")
        times = {name: min(getattr(self, name) + seconds, LONG_AGO_SECONDS) for name in clocks}
        return self.model_copy(update=times | {"used_share": used_share})


class Memory(NamedTuple):
    """A stream's. `motion` is not in the checkpoint: a client that resumes sends the last frame again."""

    motion: Motion
    frames_to_skip: int = 0
    rate: Rate | None = None
    movement: Movement | None = None

    @property
    def held_bytes(self) -> int:
        """About how much memory it takes."""
        return sum(image.nbytes for image in (self.motion.thumbnail, *(self.movement or ())) if image is not None)

    def write(self) -> bytes:
        """Its sections. `frames_to_skip` is in the session's."""
        sections = RATE.write(self.rate.model_dump_json().encode()) if self.rate else b""
        if grids := self.movement:
            sections += MOVEMENT.write(_SHAPE.pack(*grids.ages.shape), *(grid.tobytes() for grid in grids))
        return sections


def read_rate(envelope: Envelope) -> Rate | None:
    """A checkpoint's, if it has one, or CheckpointError."""
    try:
        return Rate.model_validate_json(envelope.one(RATE)[:MAX_JSON_BYTES]) if envelope.all(RATE) else None
    except ValidationError as error:
        raise CheckpointError(f"its {next(iter(error.errors()[0]['loc']), 'JSON')} is invalid") from None


def read_movement(envelope: Envelope) -> Movement | None:
    """The same."""
    if not envelope.all(MOVEMENT):
        return None
    payload, grids = envelope.one(MOVEMENT), len(Movement._fields)
    rows, columns = _SHAPE.unpack_from(payload) if len(payload) >= _SHAPE.size else (0, 0)
    if not 0 < rows * columns <= MAX_CELLS or len(payload) != _SHAPE.size + grids * rows * columns:
        raise CheckpointError("its movement has an impossible size")
    return Movement(*np.frombuffer(payload, np.uint8, offset=_SHAPE.size).reshape(grids, rows, columns).copy())
