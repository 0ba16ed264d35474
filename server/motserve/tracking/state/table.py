"""The buffers that hold a stream's tracks."""

import numpy as np

from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import TRACK, Embeddings, Track

MAX_TRACKS = 10_000


class TrackTable:
    """The live tracks, oldest first, at the front of buffers that leave room for new ones."""

    def __init__(self, tracks: Rows[Track] | None = None, embeddings: Embeddings | None = None) -> None:
        self.tracks: Rows[Track] = np.zeros(0, TRACK) if tracks is None else tracks
        self.embeddings = np.zeros((len(self.tracks), 0), np.float32) if embeddings is None else embeddings
        self.count = len(self.tracks)

    @property
    def live(self) -> Rows[Track]:
        """A view of the live tracks."""
        return self.tracks[: self.count]

    def bytes_needed(self, births: int, embedding_size: int) -> int:
        """Return the size that the buffers have after `reserve`."""
        capacity, columns = self._shape_for(births, embedding_size)
        return capacity * (TRACK.itemsize + columns * self.embeddings.itemsize)

    def reserve(self, births: int, embedding_size: int) -> None:
        """Make room for new tracks, and for embeddings if these are the first."""
        if (shape := self._shape_for(births, embedding_size)) == self.embeddings.shape:
            return
        tracks: Rows[Track] = np.zeros(shape[0], TRACK)
        embeddings = np.zeros(shape, np.float32)
        tracks[: self.count] = self.live
        embeddings[: self.count, : self.embeddings.shape[1]] = self.embeddings[: self.count]
        self.tracks, self.embeddings = tracks, embeddings

    def _shape_for(self, births: int, embedding_size: int) -> tuple[int, int]:
        needed, (capacity, columns) = min(self.count + births, MAX_TRACKS), self.embeddings.shape
        if needed <= capacity and embedding_size <= columns:
            return capacity, columns
        return min(2 * needed, MAX_TRACKS), max(embedding_size, columns)
