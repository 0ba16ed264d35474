"""The analytics' state as JSON."""

import json
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from motserve_client.analytics.events import Event
from motserve_client.analytics.journey import Journey
from motserve_client.analytics.outlines import Outline
from motserve_client.analytics.sightings import Anchor

#: Format 1 lacks the fields of `State` that have defaults.
VERSION = 2


@dataclass
class Totals:
    """Each counter's items."""

    crossings: list[tuple[tuple[str, str, str], int]]
    visits: list[tuple[tuple[str, str], int]]
    dwell_seconds: list[tuple[tuple[str, str], float]]


@dataclass
class State:
    """All that `Analytics` remembers."""

    totals: Totals
    histories: list[Journey]
    movements: list[tuple[tuple[str, str], int]] = field(default_factory=list)
    anchor: Anchor | None = None
    outlines: dict[str, list[Outline]] | None = None
    """By the kind of shape."""
    last_key: int = 0
    unreported: list[Event] = field(default_factory=list)
    time: float | None = None
    """Of the last frame, while any object is remembered."""
    interval: float = 0.0


_READER = TypeAdapter(State)


def write_state(state: State) -> str:
    return json.dumps({"version": VERSION, **vars(state)}, default=vars)


def read_state(text: str) -> State:
    """Raises ValueError if the text is damaged, or of a later version."""
    try:
        saved = json.loads(text)
        version = saved["version"]
    except (ValueError, LookupError, TypeError):
        raise ValueError("the state is damaged: it is not JSON with a version") from None
    if version not in range(1, VERSION + 1):
        raise ValueError(f"the state has format {version!r:.20}, and this version reads formats up to {VERSION}")
    try:
        return _READER.validate_python(saved)
    except ValidationError as error:
        raise ValueError(f"the state is damaged at {'.'.join(map(str, error.errors()[0]['loc']))}") from None
