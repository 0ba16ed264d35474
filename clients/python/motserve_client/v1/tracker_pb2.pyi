from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Association(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ASSOCIATION_UNSPECIFIED: _ClassVar[Association]
    ASSOCIATION_ADAPTIVE: _ClassVar[Association]
    ASSOCIATION_MOTDT: _ClassVar[Association]

class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MODE_UNSPECIFIED: _ClassVar[Mode]
    MODE_LOSSLESS: _ClassVar[Mode]
    MODE_LIVE: _ClassVar[Mode]

class VideoCodec(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VIDEO_CODEC_UNSPECIFIED: _ClassVar[VideoCodec]
    VIDEO_CODEC_H264: _ClassVar[VideoCodec]
    VIDEO_CODEC_H265: _ClassVar[VideoCodec]

class PacketUse(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PACKET_USE_UNSPECIFIED: _ClassVar[PacketUse]
    PACKET_USE_PRIME_DECODER: _ClassVar[PacketUse]
    PACKET_USE_PRIME_CAMERA: _ClassVar[PacketUse]

class PixelFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    PIXEL_FORMAT_UNSPECIFIED: _ClassVar[PixelFormat]
    PIXEL_FORMAT_BGR: _ClassVar[PixelFormat]
    PIXEL_FORMAT_RGB: _ClassVar[PixelFormat]
    PIXEL_FORMAT_GRAY: _ClassVar[PixelFormat]
    PIXEL_FORMAT_I420: _ClassVar[PixelFormat]

class FrameErrorCode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FRAME_ERROR_CODE_UNSPECIFIED: _ClassVar[FrameErrorCode]
    FRAME_ERROR_CODE_INVALID: _ClassVar[FrameErrorCode]
    FRAME_ERROR_CODE_TOO_LARGE: _ClassVar[FrameErrorCode]
    FRAME_ERROR_CODE_INTERNAL: _ClassVar[FrameErrorCode]

class MoveReason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MOVE_REASON_UNSPECIFIED: _ClassVar[MoveReason]
    MOVE_REASON_DRAINING: _ClassVar[MoveReason]
    MOVE_REASON_OVERLOADED: _ClassVar[MoveReason]
ASSOCIATION_UNSPECIFIED: Association
ASSOCIATION_ADAPTIVE: Association
ASSOCIATION_MOTDT: Association
MODE_UNSPECIFIED: Mode
MODE_LOSSLESS: Mode
MODE_LIVE: Mode
VIDEO_CODEC_UNSPECIFIED: VideoCodec
VIDEO_CODEC_H264: VideoCodec
VIDEO_CODEC_H265: VideoCodec
PACKET_USE_UNSPECIFIED: PacketUse
PACKET_USE_PRIME_DECODER: PacketUse
PACKET_USE_PRIME_CAMERA: PacketUse
PIXEL_FORMAT_UNSPECIFIED: PixelFormat
PIXEL_FORMAT_BGR: PixelFormat
PIXEL_FORMAT_RGB: PixelFormat
PIXEL_FORMAT_GRAY: PixelFormat
PIXEL_FORMAT_I420: PixelFormat
FRAME_ERROR_CODE_UNSPECIFIED: FrameErrorCode
FRAME_ERROR_CODE_INVALID: FrameErrorCode
FRAME_ERROR_CODE_TOO_LARGE: FrameErrorCode
FRAME_ERROR_CODE_INTERNAL: FrameErrorCode
MOVE_REASON_UNSPECIFIED: MoveReason
MOVE_REASON_DRAINING: MoveReason
MOVE_REASON_OVERLOADED: MoveReason

class TrackRequest(_message.Message):
    __slots__ = ("open", "frame", "end_video")
    OPEN_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    END_VIDEO_FIELD_NUMBER: _ClassVar[int]
    open: Open
    frame: Frame
    end_video: EndVideo
    def __init__(self, open: _Optional[_Union[Open, _Mapping]] = ..., frame: _Optional[_Union[Frame, _Mapping]] = ..., end_video: _Optional[_Union[EndVideo, _Mapping]] = ...) -> None: ...

class TrackResponse(_message.Message):
    __slots__ = ("opened", "answer", "move")
    OPENED_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    MOVE_FIELD_NUMBER: _ClassVar[int]
    opened: Opened
    answer: Answer
    move: Move
    def __init__(self, opened: _Optional[_Union[Opened, _Mapping]] = ..., answer: _Optional[_Union[Answer, _Mapping]] = ..., move: _Optional[_Union[Move, _Mapping]] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("name", "association", "mode", "checkpoint", "previous_frame", "class_names", "thresholds", "detection_interval_frames", "include_visibility", "include_embeddings", "omit_checkpoints", "fixed_camera", "disable_fine_match", "tracker_settings")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ASSOCIATION_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_FRAME_FIELD_NUMBER: _ClassVar[int]
    CLASS_NAMES_FIELD_NUMBER: _ClassVar[int]
    THRESHOLDS_FIELD_NUMBER: _ClassVar[int]
    DETECTION_INTERVAL_FRAMES_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_VISIBILITY_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_EMBEDDINGS_FIELD_NUMBER: _ClassVar[int]
    OMIT_CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    FIXED_CAMERA_FIELD_NUMBER: _ClassVar[int]
    DISABLE_FINE_MATCH_FIELD_NUMBER: _ClassVar[int]
    TRACKER_SETTINGS_FIELD_NUMBER: _ClassVar[int]
    name: str
    association: Association
    mode: Mode
    checkpoint: bytes
    previous_frame: Frame
    class_names: _containers.RepeatedScalarFieldContainer[str]
    thresholds: Thresholds
    detection_interval_frames: int
    include_visibility: bool
    include_embeddings: bool
    omit_checkpoints: bool
    fixed_camera: bool
    disable_fine_match: bool
    tracker_settings: TrackerSettings
    def __init__(self, name: _Optional[str] = ..., association: _Optional[_Union[Association, str]] = ..., mode: _Optional[_Union[Mode, str]] = ..., checkpoint: _Optional[bytes] = ..., previous_frame: _Optional[_Union[Frame, _Mapping]] = ..., class_names: _Optional[_Iterable[str]] = ..., thresholds: _Optional[_Union[Thresholds, _Mapping]] = ..., detection_interval_frames: _Optional[int] = ..., include_visibility: bool = ..., include_embeddings: bool = ..., omit_checkpoints: bool = ..., fixed_camera: bool = ..., disable_fine_match: bool = ..., tracker_settings: _Optional[_Union[TrackerSettings, _Mapping]] = ...) -> None: ...

class TrackerSettings(_message.Message):
    __slots__ = ("max_lost_seconds", "max_recall_seconds", "appearance_weight", "frame_rate", "paper")
    MAX_LOST_SECONDS_FIELD_NUMBER: _ClassVar[int]
    MAX_RECALL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    APPEARANCE_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    FRAME_RATE_FIELD_NUMBER: _ClassVar[int]
    PAPER_FIELD_NUMBER: _ClassVar[int]
    max_lost_seconds: float
    max_recall_seconds: float
    appearance_weight: float
    frame_rate: float
    paper: bool
    def __init__(self, max_lost_seconds: _Optional[float] = ..., max_recall_seconds: _Optional[float] = ..., appearance_weight: _Optional[float] = ..., frame_rate: _Optional[float] = ..., paper: bool = ...) -> None: ...

class Thresholds(_message.Message):
    __slots__ = ("low_score", "high_score", "birth_score")
    LOW_SCORE_FIELD_NUMBER: _ClassVar[int]
    HIGH_SCORE_FIELD_NUMBER: _ClassVar[int]
    BIRTH_SCORE_FIELD_NUMBER: _ClassVar[int]
    low_score: float
    high_score: float
    birth_score: float
    def __init__(self, low_score: _Optional[float] = ..., high_score: _Optional[float] = ..., birth_score: _Optional[float] = ...) -> None: ...

class Size(_message.Message):
    __slots__ = ("width_pixels", "height_pixels")
    WIDTH_PIXELS_FIELD_NUMBER: _ClassVar[int]
    HEIGHT_PIXELS_FIELD_NUMBER: _ClassVar[int]
    width_pixels: int
    height_pixels: int
    def __init__(self, width_pixels: _Optional[int] = ..., height_pixels: _Optional[int] = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("sequence", "capture_time_seconds", "encoded_image", "raw_image", "video", "source_size", "detections", "mode", "pixel_aspect_ratio", "checkpoint_interval_seconds", "result_age_seconds", "skipped_frames")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    CAPTURE_TIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ENCODED_IMAGE_FIELD_NUMBER: _ClassVar[int]
    RAW_IMAGE_FIELD_NUMBER: _ClassVar[int]
    VIDEO_FIELD_NUMBER: _ClassVar[int]
    SOURCE_SIZE_FIELD_NUMBER: _ClassVar[int]
    DETECTIONS_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    PIXEL_ASPECT_RATIO_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_INTERVAL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    RESULT_AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FRAMES_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    capture_time_seconds: float
    encoded_image: bytes
    raw_image: RawImage
    video: VideoPacket
    source_size: Size
    detections: Detections
    mode: Mode
    pixel_aspect_ratio: float
    checkpoint_interval_seconds: float
    result_age_seconds: float
    skipped_frames: int
    def __init__(self, sequence: _Optional[int] = ..., capture_time_seconds: _Optional[float] = ..., encoded_image: _Optional[bytes] = ..., raw_image: _Optional[_Union[RawImage, _Mapping]] = ..., video: _Optional[_Union[VideoPacket, _Mapping]] = ..., source_size: _Optional[_Union[Size, _Mapping]] = ..., detections: _Optional[_Union[Detections, _Mapping]] = ..., mode: _Optional[_Union[Mode, str]] = ..., pixel_aspect_ratio: _Optional[float] = ..., checkpoint_interval_seconds: _Optional[float] = ..., result_age_seconds: _Optional[float] = ..., skipped_frames: _Optional[int] = ...) -> None: ...

class VideoPacket(_message.Message):
    __slots__ = ("codec", "data", "configuration", "display_order", "reorder_frames", "rotation_degrees", "use")
    CODEC_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    CONFIGURATION_FIELD_NUMBER: _ClassVar[int]
    DISPLAY_ORDER_FIELD_NUMBER: _ClassVar[int]
    REORDER_FRAMES_FIELD_NUMBER: _ClassVar[int]
    ROTATION_DEGREES_FIELD_NUMBER: _ClassVar[int]
    USE_FIELD_NUMBER: _ClassVar[int]
    codec: VideoCodec
    data: bytes
    configuration: bytes
    display_order: int
    reorder_frames: int
    rotation_degrees: int
    use: PacketUse
    def __init__(self, codec: _Optional[_Union[VideoCodec, str]] = ..., data: _Optional[bytes] = ..., configuration: _Optional[bytes] = ..., display_order: _Optional[int] = ..., reorder_frames: _Optional[int] = ..., rotation_degrees: _Optional[int] = ..., use: _Optional[_Union[PacketUse, str]] = ...) -> None: ...

class EndVideo(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RawImage(_message.Message):
    __slots__ = ("size", "format", "pixels", "colour_matrix", "full_range", "rotation_degrees")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    PIXELS_FIELD_NUMBER: _ClassVar[int]
    COLOUR_MATRIX_FIELD_NUMBER: _ClassVar[int]
    FULL_RANGE_FIELD_NUMBER: _ClassVar[int]
    ROTATION_DEGREES_FIELD_NUMBER: _ClassVar[int]
    size: Size
    format: PixelFormat
    pixels: bytes
    colour_matrix: int
    full_range: bool
    rotation_degrees: int
    def __init__(self, size: _Optional[_Union[Size, _Mapping]] = ..., format: _Optional[_Union[PixelFormat, str]] = ..., pixels: _Optional[bytes] = ..., colour_matrix: _Optional[int] = ..., full_range: bool = ..., rotation_degrees: _Optional[int] = ...) -> None: ...

class Detections(_message.Message):
    __slots__ = ("boxes_pixels", "scores", "class_ids", "embeddings")
    BOXES_PIXELS_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    CLASS_IDS_FIELD_NUMBER: _ClassVar[int]
    EMBEDDINGS_FIELD_NUMBER: _ClassVar[int]
    boxes_pixels: _containers.RepeatedScalarFieldContainer[float]
    scores: _containers.RepeatedScalarFieldContainer[float]
    class_ids: _containers.RepeatedScalarFieldContainer[int]
    embeddings: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, boxes_pixels: _Optional[_Iterable[float]] = ..., scores: _Optional[_Iterable[float]] = ..., class_ids: _Optional[_Iterable[int]] = ..., embeddings: _Optional[_Iterable[float]] = ...) -> None: ...

class Opened(_message.Message):
    __slots__ = ("epoch", "association", "model", "limits", "appearance_dropped", "video_codecs")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    ASSOCIATION_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    APPEARANCE_DROPPED_FIELD_NUMBER: _ClassVar[int]
    VIDEO_CODECS_FIELD_NUMBER: _ClassVar[int]
    epoch: str
    association: Association
    model: Model
    limits: Limits
    appearance_dropped: bool
    video_codecs: _containers.RepeatedScalarFieldContainer[VideoCodec]
    def __init__(self, epoch: _Optional[str] = ..., association: _Optional[_Union[Association, str]] = ..., model: _Optional[_Union[Model, _Mapping]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., appearance_dropped: bool = ..., video_codecs: _Optional[_Iterable[_Union[VideoCodec, str]]] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("name", "input_size", "class_names", "fingerprint")
    NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_SIZE_FIELD_NUMBER: _ClassVar[int]
    CLASS_NAMES_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    name: str
    input_size: Size
    class_names: _containers.RepeatedScalarFieldContainer[str]
    fingerprint: str
    def __init__(self, name: _Optional[str] = ..., input_size: _Optional[_Union[Size, _Mapping]] = ..., class_names: _Optional[_Iterable[str]] = ..., fingerprint: _Optional[str] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("max_streams", "max_frame_pixels", "max_frame_bytes", "max_detections", "max_checkpoint_bytes", "max_idle_seconds")
    MAX_STREAMS_FIELD_NUMBER: _ClassVar[int]
    MAX_FRAME_PIXELS_FIELD_NUMBER: _ClassVar[int]
    MAX_FRAME_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_DETECTIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_CHECKPOINT_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_IDLE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    max_streams: int
    max_frame_pixels: int
    max_frame_bytes: int
    max_detections: int
    max_checkpoint_bytes: int
    max_idle_seconds: float
    def __init__(self, max_streams: _Optional[int] = ..., max_frame_pixels: _Optional[int] = ..., max_frame_bytes: _Optional[int] = ..., max_detections: _Optional[int] = ..., max_checkpoint_bytes: _Optional[int] = ..., max_idle_seconds: _Optional[float] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("sequence", "tracks", "dropped", "error", "checkpoint", "times", "appearances", "source_size")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    TRACKS_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    TIMES_FIELD_NUMBER: _ClassVar[int]
    APPEARANCES_FIELD_NUMBER: _ClassVar[int]
    SOURCE_SIZE_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    tracks: Tracks
    dropped: Dropped
    error: FrameError
    checkpoint: bytes
    times: StageTimes
    appearances: _containers.RepeatedCompositeFieldContainer[Appearance]
    source_size: Size
    def __init__(self, sequence: _Optional[int] = ..., tracks: _Optional[_Union[Tracks, _Mapping]] = ..., dropped: _Optional[_Union[Dropped, _Mapping]] = ..., error: _Optional[_Union[FrameError, _Mapping]] = ..., checkpoint: _Optional[bytes] = ..., times: _Optional[_Union[StageTimes, _Mapping]] = ..., appearances: _Optional[_Iterable[_Union[Appearance, _Mapping]]] = ..., source_size: _Optional[_Union[Size, _Mapping]] = ...) -> None: ...

class Appearance(_message.Message):
    __slots__ = ("track_id", "data")
    TRACK_ID_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    track_id: int
    data: bytes
    def __init__(self, track_id: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class Tracks(_message.Message):
    __slots__ = ("ids", "boxes_pixels", "scores", "class_ids", "predicted", "detection_indices", "visible_shares", "visibility", "embeddings", "ended_ids", "rejected_detection_indices", "between_detections", "missed", "detection_postponed", "earlier_ids", "earlier_boxes_pixels", "earlier_ages_seconds", "returned_ids")
    IDS_FIELD_NUMBER: _ClassVar[int]
    BOXES_PIXELS_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    CLASS_IDS_FIELD_NUMBER: _ClassVar[int]
    PREDICTED_FIELD_NUMBER: _ClassVar[int]
    DETECTION_INDICES_FIELD_NUMBER: _ClassVar[int]
    VISIBLE_SHARES_FIELD_NUMBER: _ClassVar[int]
    VISIBILITY_FIELD_NUMBER: _ClassVar[int]
    EMBEDDINGS_FIELD_NUMBER: _ClassVar[int]
    ENDED_IDS_FIELD_NUMBER: _ClassVar[int]
    REJECTED_DETECTION_INDICES_FIELD_NUMBER: _ClassVar[int]
    BETWEEN_DETECTIONS_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    DETECTION_POSTPONED_FIELD_NUMBER: _ClassVar[int]
    EARLIER_IDS_FIELD_NUMBER: _ClassVar[int]
    EARLIER_BOXES_PIXELS_FIELD_NUMBER: _ClassVar[int]
    EARLIER_AGES_SECONDS_FIELD_NUMBER: _ClassVar[int]
    RETURNED_IDS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[int]
    boxes_pixels: _containers.RepeatedScalarFieldContainer[float]
    scores: _containers.RepeatedScalarFieldContainer[float]
    class_ids: _containers.RepeatedScalarFieldContainer[int]
    predicted: _containers.RepeatedScalarFieldContainer[bool]
    detection_indices: _containers.RepeatedScalarFieldContainer[int]
    visible_shares: _containers.RepeatedScalarFieldContainer[float]
    visibility: _containers.RepeatedScalarFieldContainer[bool]
    embeddings: _containers.RepeatedScalarFieldContainer[float]
    ended_ids: _containers.RepeatedScalarFieldContainer[int]
    rejected_detection_indices: _containers.RepeatedScalarFieldContainer[int]
    between_detections: bool
    missed: _containers.RepeatedScalarFieldContainer[bool]
    detection_postponed: bool
    earlier_ids: _containers.RepeatedScalarFieldContainer[int]
    earlier_boxes_pixels: _containers.RepeatedScalarFieldContainer[float]
    earlier_ages_seconds: _containers.RepeatedScalarFieldContainer[float]
    returned_ids: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, ids: _Optional[_Iterable[int]] = ..., boxes_pixels: _Optional[_Iterable[float]] = ..., scores: _Optional[_Iterable[float]] = ..., class_ids: _Optional[_Iterable[int]] = ..., predicted: _Optional[_Iterable[bool]] = ..., detection_indices: _Optional[_Iterable[int]] = ..., visible_shares: _Optional[_Iterable[float]] = ..., visibility: _Optional[_Iterable[bool]] = ..., embeddings: _Optional[_Iterable[float]] = ..., ended_ids: _Optional[_Iterable[int]] = ..., rejected_detection_indices: _Optional[_Iterable[int]] = ..., between_detections: bool = ..., missed: _Optional[_Iterable[bool]] = ..., detection_postponed: bool = ..., earlier_ids: _Optional[_Iterable[int]] = ..., earlier_boxes_pixels: _Optional[_Iterable[float]] = ..., earlier_ages_seconds: _Optional[_Iterable[float]] = ..., returned_ids: _Optional[_Iterable[int]] = ...) -> None: ...

class Dropped(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class FrameError(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: FrameErrorCode
    message: str
    def __init__(self, code: _Optional[_Union[FrameErrorCode, str]] = ..., message: _Optional[str] = ...) -> None: ...

class StageTimes(_message.Message):
    __slots__ = ("queue_seconds", "decode_seconds", "detect_seconds", "associate_seconds", "total_seconds")
    QUEUE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    DECODE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    DETECT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ASSOCIATE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    TOTAL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    queue_seconds: float
    decode_seconds: float
    detect_seconds: float
    associate_seconds: float
    total_seconds: float
    def __init__(self, queue_seconds: _Optional[float] = ..., decode_seconds: _Optional[float] = ..., detect_seconds: _Optional[float] = ..., associate_seconds: _Optional[float] = ..., total_seconds: _Optional[float] = ...) -> None: ...

class Move(_message.Message):
    __slots__ = ("reason",)
    REASON_FIELD_NUMBER: _ClassVar[int]
    reason: MoveReason
    def __init__(self, reason: _Optional[_Union[MoveReason, str]] = ...) -> None: ...

class GetServerInfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetServerInfoResponse(_message.Message):
    __slots__ = ("version", "model", "runtime", "runtime_reason", "limits", "open_streams")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    RUNTIME_FIELD_NUMBER: _ClassVar[int]
    RUNTIME_REASON_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    OPEN_STREAMS_FIELD_NUMBER: _ClassVar[int]
    version: str
    model: Model
    runtime: str
    runtime_reason: str
    limits: Limits
    open_streams: int
    def __init__(self, version: _Optional[str] = ..., model: _Optional[_Union[Model, _Mapping]] = ..., runtime: _Optional[str] = ..., runtime_reason: _Optional[str] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., open_streams: _Optional[int] = ...) -> None: ...
