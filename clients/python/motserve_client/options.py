"""The options of a stream, and the message that opens it."""

from collections.abc import Sequence
from typing import Literal, TypedDict, cast

from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.v1.contract import ASSOCIATIONS


class StreamOptions(TypedDict, total=False):
    """The keyword arguments of `Client.stream`. All are optional."""

    association: Literal["adaptive", "motdt"] | None
    """By default the model's own, or adaptive on a server with no model."""
    live: bool | None
    """Let the newest frame overtake older ones under overload. By default it does so for a camera's frames."""
    classes: Sequence[str]
    """Track only these of the model's classes."""
    low_score: float | None
    high_score: float | None
    birth_score: float | None
    max_lost_seconds: float | None
    max_recall_seconds: float | None
    appearance_weight: float | None
    frame_rate: float | None
    paper: bool
    """These eight are the fields of `motserve.TrackerSettings` of the same names."""
    detect_every: int | None
    """Run the detector on one frame in this many. By default it runs whenever the tracks need it."""
    fixed_camera: bool
    """Skip the estimate of the camera's motion."""
    fine_match: bool
    """False keeps Fine-Match out of the adaptive association, which saves its time and loses more IDs."""
    include_visibility: bool
    include_embeddings: bool
    checkpoint: bytes
    """An earlier stream's `checkpoint`, to carry on with its IDs."""
    resumable: bool
    """False leaves the checkpoint out of the answers, and makes any lost connection an error."""
    window: int
    """How many frames may be unanswered. Raising it trades memory for throughput on a slow link."""


def open_message(name: str, options: StreamOptions) -> pb.Open:
    """The message that opens a stream with these options. None stands for an option's default."""
    if unknown := options.keys() - StreamOptions.__optional_keys__:
        raise TypeError(f"unknown stream option {min(unknown)!r}; known are {', '.join(StreamOptions.__annotations__)}")
    options = cast(StreamOptions, {option: value for option, value in options.items() if value is not None})
    for option, value in options.items():
        if StreamOptions.__annotations__[option] in (bool, bool | None) and value not in (True, False):
            raise TypeError(f"{option} must be True or False, not {value!r}")
    association, classes = options.get("association"), options.get("classes", ())
    if association is not None and association not in ASSOCIATIONS:
        raise ValueError(f"association must be one of {', '.join(ASSOCIATIONS)}, not {association!r}")
    if any(count is not None and count < 1 for count in (options.get("window"), options.get("detect_every"))):
        raise ValueError("window and detect_every must be at least 1")
    thresholds, settings = (
        {name: options.get(name) for name in message.DESCRIPTOR.fields_by_name}
        for message in (pb.Thresholds, pb.TrackerSettings)
    )
    return pb.Open(
        name=name.encode(errors="replace").decode(),  # A file's name may hold bytes that are not UTF-8.
        association=ASSOCIATIONS[association] if association else None,
        mode=pb.MODE_LIVE if options.get("live") else pb.MODE_LOSSLESS,
        checkpoint=options.get("checkpoint"),
        class_names=[classes] if isinstance(classes, str) else classes,
        thresholds=thresholds,
        tracker_settings=settings,
        detection_interval_frames=options.get("detect_every"),
        include_visibility=options.get("include_visibility", False),
        include_embeddings=options.get("include_embeddings", False),
        omit_checkpoints=not options.get("resumable", True),
        disable_fine_match=not options.get("fine_match", True),
        fixed_camera=options.get("fixed_camera", False),
    )
