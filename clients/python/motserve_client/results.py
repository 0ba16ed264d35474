"""What a caller gets back for a frame."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motserve_client.frames import Frame
from motserve_client.timeline import DEFAULT_FPS
from motserve_client.v1 import tracker_pb2 as pb


class EarlierBox(NamedTuple):
    """A detection of an object from before it had its ID."""

    time: float
    """On the clock of `Result.time`."""
    box: tuple[float, float, float, float]


class Arrival(NamedTuple):
    """What is said of a track only once, when it is first shown or has returned."""

    earlier: tuple[EarlierBox, ...] = ()
    returned: bool = False


@dataclass(frozen=True, slots=True)
class Track:
    """One object in one frame."""

    id: int
    box: tuple[float, float, float, float]
    """Left, top, right, bottom in the source's pixels."""
    score: float
    class_id: int
    class_name: str | None
    """None for the caller's own detections."""
    predicted: bool
    """Whether the box is a prediction, with no detection behind it."""
    detection_index: int | None
    """The row of the frame's detections that it matched; None if predicted."""
    visible_share: float
    visibility: NDArray[np.bool_] | None = field(compare=False)
    """A KxK grid over the box, true where the object is in sight. Needs `include_visibility`."""
    embedding: NDArray[np.float32] | None = field(compare=False)
    """Needs `include_embeddings`."""
    missed: bool = False
    """Whether the detector missed the object when it last ran. On a detected frame it is the same as `predicted`."""
    earlier: tuple[EarlierBox, ...] = ()
    """Only in the first result that shows it, or that it returns in: where it was detected before, oldest first."""
    returned: bool = False
    """Whether it has just regained its ID by its appearance. Where it was meanwhile is unknown."""


class Result:
    """The answer to one frame. If the frame was dropped or refused, it has no tracks."""

    def __init__(self, answer: pb.Answer, frame: Frame, opened: pb.Opened, latency_seconds: float) -> None:
        self._answer = answer
        self._opened = opened
        self._sent = frame
        self.time = (answer.sequence - 1) / DEFAULT_FPS if frame.time is None else frame.time
        """The frame's time as it was tracked. It differs from `frame.time` only where that was missing or went back."""
        self.latency_seconds = latency_seconds
        """From handing the frame to the stream until its answer was read."""
        self.age_seconds = latency_seconds
        """The same, but for a camera's frame from its capture."""
        self.skipped = 0
        """How many of a camera's frames just before this one got no result, because they had grown too old."""
        self.ended_ids: list[int] = answer.tracks.ended_ids[:]
        """IDs that will not be seen again, with those of any skipped results."""

    def __repr__(self) -> str:
        return (
            f"Result(sequence={self.sequence}, ids={self.ids.tolist()}, dropped={self.dropped}, error={self.error!r})"
        )

    @cached_property
    def frame(self) -> Frame:
        """The frame as the caller gave it. One of a video also has the `source_size` that the server found."""
        if not self._answer.HasField("source_size"):
            return self._sent
        size = self._answer.source_size
        return self._sent.changed(source_size=(size.width_pixels, size.height_pixels))

    @property
    def sequence(self) -> int:
        """The frame's number in the stream, from 1."""
        return self._answer.sequence

    @property
    def epoch(self) -> str:
        """Names the stream for good: (epoch, track ID) is never given twice."""
        return self._opened.epoch

    @property
    def dropped(self) -> bool:
        """Whether a newer frame of a live stream overtook this one."""
        return self._answer.HasField("dropped")

    @property
    def error(self) -> str | None:
        """Why the frame was refused, if it was. The stream goes on."""
        return self._answer.error.message if self._answer.HasField("error") else None

    @property
    def is_damaged(self) -> bool:
        """Whether the frame was refused for what it holds, and not for a limit or a fault of the server."""
        return self._answer.error.code == pb.FRAME_ERROR_CODE_INVALID

    @property
    def detected(self) -> bool:
        """Whether the frame had detections, the server's or the caller's. If not, every track is `predicted`."""
        return self._answer.HasField("tracks") and not self._answer.tracks.between_detections

    @property
    def postponed(self) -> bool:
        """Whether the frame was due a detection, which an overloaded server left to a later one."""
        return self._answer.tracks.detection_postponed

    @property
    def ids(self) -> NDArray[np.int64]:
        """The tracks' IDs as one array."""
        return np.array(self._answer.tracks.ids, np.int64)

    @property
    def boxes(self) -> NDArray[np.float32]:
        """The tracks' boxes as one Nx4 array."""
        return np.array(self._answer.tracks.boxes_pixels, np.float32).reshape(-1, 4)

    @property
    def rejected_detections(self) -> list[int]:
        """Rows of the caller's detections that were ignored as impossible."""
        return list(self._answer.tracks.rejected_detection_indices)

    @property
    def times(self) -> pb.StageTimes:
        """The server's time for each stage."""
        return self._answer.times

    @cached_property
    def _arrivals(self) -> dict[int, Arrival]:
        """By ID. The stream adds those of any skipped results."""
        columns = self._answer.tracks
        arrivals = {track_id: Arrival(returned=True) for track_id in columns.returned_ids}
        for row, (track_id, age) in enumerate(zip(columns.earlier_ids, columns.earlier_ages_seconds, strict=True)):
            left, top, right, bottom = columns.earlier_boxes_pixels[4 * row : 4 * row + 4]
            earlier, returned = arrivals.get(track_id, Arrival())
            arrivals[track_id] = Arrival((*earlier, EarlierBox(self.time - age, (left, top, right, bottom))), returned)
        return arrivals

    @cached_property
    def tracks(self) -> list[Track]:
        """The tracks to show in this frame."""
        columns = self._answer.tracks
        count = len(columns.ids)
        if not count:
            return []
        names: Sequence[str] = self._opened.model.class_names[:] if self._sent.detections is None else ()
        side = math.isqrt(len(columns.visibility) // count)
        absent = [None] * count
        grids = np.array(columns.visibility, bool).reshape(count, side, side) if side else absent
        embeddings = np.array(columns.embeddings, np.float32).reshape(count, -1) if columns.embeddings else absent
        # Column by column, as lists: indexing a message's field costs several times as much.
        edges, class_ids, predicted = columns.boxes_pixels[:], columns.class_ids[:], columns.predicted[:]
        fields = zip(
            columns.ids[:],
            zip(edges[0::4], edges[1::4], edges[2::4], edges[3::4], strict=True),
            columns.scores[:],
            class_ids,
            [names[class_id] if 0 <= class_id < len(names) else None for class_id in class_ids],
            predicted,
            [None if unseen else row for unseen, row in zip(predicted, columns.detection_indices[:], strict=True)],
            columns.visible_shares[:],
            grids,
            embeddings,
            columns.missed[:] or predicted,
            strict=True,
        )
        if arrivals := self._arrivals:
            return list(starmap(Track, (row + arrivals.get(row[0], Arrival()) for row in fields)))
        return list(starmap(Track, fields))
