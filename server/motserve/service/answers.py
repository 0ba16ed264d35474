"""The three answers to a frame, serialised."""

import numpy as np

from motserve.service.errors import FrameError
from motserve.service.job import Job
from motserve.tracking import Tracks
from motserve_client.v1 import tracker_pb2 as pb


def tracks_answer(
    job: Job, tracks: Tracks, checkpoint: bytes, appearances: dict[int, bytes], visibility: bool, embeddings: bool
) -> bytes:
    """The answer to a frame that was tracked."""
    response = pb.TrackResponse()
    answer = response.answer
    answer.sequence = job.sequence
    answer.checkpoint = checkpoint
    for track_id, data in appearances.items():
        answer.appearances.add(track_id=track_id, data=data)
    times = answer.times
    times.queue_seconds = job.queue_seconds
    times.decode_seconds = job.decode_seconds
    times.detect_seconds = job.detect_seconds
    times.associate_seconds = job.associate_seconds
    times.total_seconds = job.total_seconds
    columns = answer.tracks
    columns.SetInParent()
    # Protobuf reads a list five times as fast as it reads an array.
    columns.ids.extend(tracks.ids.tolist())
    columns.boxes_pixels.extend(tracks.boxes.ravel().tolist())
    columns.scores.extend(tracks.scores.tolist())
    columns.class_ids.extend(tracks.class_ids.tolist())
    columns.predicted.extend(tracks.predicted.tolist())
    columns.detection_indices.extend(tracks.detection_indices.tolist())
    columns.visible_shares.extend(tracks.visible_shares.tolist())
    if len(tracks.ended_ids):
        columns.ended_ids.extend(tracks.ended_ids.tolist())
    if len(tracks.rejected) and job.brought_detections:
        columns.rejected_detection_indices.extend(tracks.rejected.tolist())
    if visibility and job.detections and job.detections.visibility is not None:
        grids = np.zeros((len(tracks), *job.detections.visibility.shape[1:]), bool)
        grids[~tracks.predicted] = job.detections.visibility[tracks.detection_indices[~tracks.predicted]]
        columns.visibility.extend(grids.ravel().tolist())
    if embeddings and tracks.embeddings is not None:
        columns.embeddings.extend(tracks.embeddings.ravel().tolist())
    return response.SerializeToString()


def dropped_answer(sequence: int) -> bytes:
    """The answer to a frame that a newer one overtook."""
    return pb.TrackResponse(answer=pb.Answer(sequence=sequence, dropped=pb.Dropped())).SerializeToString()


def error_answer(sequence: int, error: Exception) -> bytes:
    """The answer to a frame that failed. Only a FrameError's text is meant for clients."""
    if isinstance(error, FrameError):
        fault = pb.FrameError(code=error.code, message=str(error))
    else:
        fault = pb.FrameError(code=pb.FRAME_ERROR_CODE_INTERNAL, message="the server failed on this frame; see its log")
    return pb.TrackResponse(answer=pb.Answer(sequence=sequence, error=fault)).SerializeToString()
