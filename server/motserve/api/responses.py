"""From plain records to protobuf."""

from dataclasses import asdict
from importlib.metadata import version

import numpy as np

from motserve.pipeline.frames import TrackedFrame
from motserve.pipeline.resources import Resources
from motserve.session.errors import FrameError, TooLargeError
from motserve.session.session import Session
from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.v1.contract import ASSOCIATIONS, VIDEO_CODECS
from motserve_engines import Detector


def server_info(resources: Resources, open_streams: int) -> pb.GetServerInfoResponse:
    """What this replica runs."""
    detector = resources.detector
    return pb.GetServerInfoResponse(
        version=version("motserve"),
        model=_model(detector),
        runtime=detector.runtime_name if detector else "none",
        runtime_reason=detector.runtime_reason if detector else "no model was asked for",
        limits=asdict(resources.limits),
        open_streams=open_streams,
    )


def opened(session: Session, resources: Resources) -> bytes:
    """The reply to `open`."""
    message = pb.Opened(
        epoch=session.state.epoch,
        association=ASSOCIATIONS[session.state.association],
        model=_model(resources.detector),
        limits=asdict(resources.limits),
        appearance_dropped=session.appearance_dropped,
        video_codecs=VIDEO_CODECS.values(),
    )
    return pb.TrackResponse(opened=message).SerializeToString()


def tracked(sequence: int, frame: TrackedFrame, with_visibility: bool, with_embeddings: bool) -> bytes:
    """The answer to a frame that was tracked."""
    response, result, tracks = pb.TrackResponse(), frame.result, frame.result.tracks
    answer = response.answer
    answer.sequence = sequence
    answer.checkpoint = result.checkpoint
    for track_id, data in result.appearances.items():
        answer.appearances.add(track_id=track_id, data=data)
    if frame.source_size:
        answer.source_size.width_pixels, answer.source_size.height_pixels = frame.source_size
    times = answer.times
    times.queue_seconds = frame.queue_seconds
    times.decode_seconds = frame.decode_seconds
    times.detect_seconds = frame.detect_seconds
    times.associate_seconds = frame.associate_seconds
    times.total_seconds = frame.total_seconds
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
    columns.ended_ids.extend(tracks.ended_ids.tolist())
    if len(tracks.earlier_ids):
        columns.earlier_ids.extend(tracks.earlier_ids.tolist())
        columns.earlier_boxes_pixels.extend(tracks.earlier_boxes.ravel().tolist())
        columns.earlier_ages_seconds.extend(tracks.earlier_seconds.tolist())
    columns.returned_ids.extend(tracks.returned_ids.tolist())
    columns.rejected_detection_indices.extend(result.rejected)
    if result.missed is not None:
        columns.between_detections, columns.detection_postponed = True, result.is_postponed
        columns.missed.extend(result.missed.tolist())
    if with_visibility and result.visibility is not None:
        grids = np.zeros((len(tracks), *result.visibility.shape[1:]), bool)
        grids[~tracks.predicted] = result.visibility[tracks.detection_indices[~tracks.predicted]]
        columns.visibility.extend(grids.ravel().tolist())
    if with_embeddings and tracks.embeddings is not None:
        for row in tracks.embeddings:  # One list of them all would take eight times their memory.
            columns.embeddings.extend(row.tolist())
    return response.SerializeToString()


def dropped(sequence: int) -> bytes:
    """The answer to a frame that a newer one overtook."""
    return pb.TrackResponse(answer=pb.Answer(sequence=sequence, dropped=pb.Dropped())).SerializeToString()


def failed(sequence: int, error: Exception) -> bytes:
    """The answer to a frame that failed. Only a FrameError's text is meant for clients."""
    fault = pb.FrameError(code=pb.FRAME_ERROR_CODE_INTERNAL, message="the server failed on this frame; see its log")
    if isinstance(error, FrameError):
        fault.code = pb.FRAME_ERROR_CODE_TOO_LARGE if isinstance(error, TooLargeError) else pb.FRAME_ERROR_CODE_INVALID
        fault.message = str(error)
    return pb.TrackResponse(answer=pb.Answer(sequence=sequence, error=fault)).SerializeToString()


def move(reason: pb.MoveReason) -> bytes:
    """The last message of a call that the server ends early."""
    return pb.TrackResponse(move=pb.Move(reason=reason)).SerializeToString()


def _model(detector: Detector | None) -> pb.Model | None:
    if detector is None:
        return None
    manifest = detector.manifest
    size = pb.Size(width_pixels=manifest.input_size[0], height_pixels=manifest.input_size[1])
    return pb.Model(name=manifest.name, input_size=size, class_names=manifest.classes, fingerprint=detector.fingerprint)
