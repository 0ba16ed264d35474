"""The video decoder on bytes that it cannot trust."""

import random

import av
import grpc
import numpy as np
import pytest

from benchmarks.malformed import damage_bytes
from motserve.pipeline.frames import IncomingFrame, VideoPacket
from motserve.pipeline.sequence_sets import sets_in_configuration, sets_in_packet
from motserve.pipeline.video import VideoDecoder
from motserve.session.errors import TooLargeError
from motserve_client import ClientError
from motserve_client.sources import open_source
from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.video.codecs import to_bgr
from tests.support.footage import ENCODINGS, QUIET_X265, blob_image, h264_claiming, read_packets, write_video
from tests.support.servers import ServerProcess
from tests.support.wire import RawCall

IMAGES = [blob_image(index * 3, (96, 64)) for index in range(36)]


def decoded(decoder, codec, packets, reorder_frames=0):
    """What comes out of (bytes, display order) pairs. Each frame's sequence is its display order."""
    frames = []
    for data, order in packets:
        frames += decoder.decode(IncomingFrame(order), VideoPacket(codec, data, b"", order, reorder_frames))
    return frames + decoder.finish()


def packets_of(folder, encoding):
    packets = read_packets(write_video(folder / "a.ts", IMAGES, encoding=encoding))
    places = sorted(packet.pts for packet in packets)
    return [(bytes(packet), places.index(packet.pts)) for packet in packets]


@pytest.mark.parametrize("encoding", ["h264", "h264 b-frames", "h265 open"])
@pytest.mark.parametrize("damaged", [[13], [14], [15], range(2, 21)])
def test_a_damaged_packet_costs_only_what_depends_on_it(tmp_path, encoding, damaged):
    codec, packets = ENCODINGS[encoding][0], packets_of(tmp_path, encoding)
    clean = decoded(VideoDecoder(10**6), codec, packets)
    broken = [(bytes(len(data)) if place in damaged else data, order) for place, (data, order) in enumerate(packets)]
    frames = decoded(VideoDecoder(10**6), codec, broken)
    assert [frame.sequence for frame in frames] == list(range(36))
    by_order = {frame.sequence: frame for frame in frames}
    assert all(by_order[packets[place][1]].error for place in damaged)
    # Those decoded before the damage, unless it held them up for too long, and those shown from the last key frame on.
    for order in [*(order for _, order in packets[: damaged[0]] if len(damaged) == 1), *range(30, 36)]:
        assert (to_bgr(by_order[order].image.picture) == to_bgr(clean[order].image.picture)).all()


@pytest.mark.parametrize("encoding", ["h264", "h265 open"])
def test_a_picture_past_the_limit_is_refused_by_name(tmp_path, encoding):
    frames = decoded(VideoDecoder(96 * 64 - 1), ENCODINGS[encoding][0], packets_of(tmp_path, encoding))
    assert all(frame.error for frame in frames)
    assert isinstance(frames[0].error, TooLargeError)
    assert "96x64 pixels, over the server's max_frame_pixels" in str(frames[0].error)


def test_a_tiny_packet_that_claims_a_huge_picture_is_refused_under_a_memory_cap_and_so_are_other_codecs():
    def ask(data, codec=pb.VIDEO_CODEC_H264):
        frame = pb.Frame(video=pb.VideoPacket(codec=codec, data=data), detections={})
        return call.ask(pb.TrackRequest(frame=frame).SerializeToString())

    with ServerProcess() as server, RawCall(server.address) as call:
        call.open()
        assert ask(h264_claiming(64)).source_size.width_pixels == 64
        peak = server.megabytes("VmHWM")
        server.cap_memory(spare_megabytes=300)
        assert "16000x16000 pixels, over the server's max_frame_pixels" in ask(h264_claiming(16_000)).error.message
        assert server.megabytes("VmHWM") < peak + 120  # The picture alone would take 384 MB.
        assert "send H.264 or H.265" in ask(b"anything", codec=3).error.message
        assert ask(h264_claiming(64)).HasField("tracks")


@pytest.mark.parametrize("encoding", ["h264 open", "h265 open"])
def test_whatever_the_damage_each_packet_gives_one_frame_in_display_order(tmp_path, encoding):
    packets = packets_of(tmp_path, encoding)
    for seed in range(100):
        chance = random.Random(seed)
        broken = [(damage_bytes(data, chance) if chance.random() < 0.15 else data, order) for data, order in packets]
        frames = decoded(VideoDecoder(10**6), ENCODINGS[encoding][0], broken, reorder_frames=2)
        assert [frame.sequence for frame in frames] == list(range(36)), seed
        assert all(frame.error or to_bgr(frame.image.picture).size for frame in frames), seed


SCALING_LIST = "cqm4iy=" + ",".join(map(str, range(40, 24, -1)))


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
@pytest.mark.parametrize(
    ("codec", "parameters", "pixels", "bytes_a_pixel", "references"),
    [
        ("h264", "ref=1:bframes=0:cabac=0:8x8dct=0:weightp=0", "yuv420p", 1.5, 1),
        ("h264", f"ref=16:{SCALING_LIST}", "yuv444p10le", 6, 16),
        ("h264", "ref=5:interlaced=1", "yuv422p", 2, 5),
        ("hevc", f"ref=5:{QUIET_X265}", "yuv420p10le", 3, 5),
        ("hevc", f"ref=6:temporal-layers=2:{QUIET_X265}", "yuv444p", 3, 6),
    ],
)
def test_the_sets_of_real_encoders_are_read(tmp_path, suffix, codec, parameters, pixels, bytes_a_pixel, references):
    encoding = codec, {"x264-params" if codec == "h264" else "x265-params": parameters}
    path = write_video(tmp_path / f"a{suffix}", IMAGES[:12], encoding=encoding, traits={"pix_fmt": pixels})
    with av.open(str(path)) as file:
        configuration = file.streams.video[0].codec_context.extradata
    (found,) = sets_in_configuration(codec, configuration)
    assert found == (0, 96, 64, bytes_a_pixel, references)
    assert sets_in_packet(codec, configuration, bytes(read_packets(path)[0])) == ([found] if suffix == ".ts" else [])
    for seed in range(200):
        damaged = damage_bytes(configuration, random.Random(seed))
        assert all(each.references <= 16 for each in sets_in_configuration(codec, damaged))


@pytest.mark.parametrize("encoding", ["h264", "h264 b-frames", "h265 open"])
def test_the_claim_comes_before_the_first_picture_and_is_given_back(tmp_path, encoding):
    claims, packets = [], packets_of(tmp_path, encoding)
    decoder = VideoDecoder(10**6, lambda size: claims.append((size, decoder._decoder is None)))
    assert not any(frame.error for frame in decoded(decoder, ENCODINGS[encoding][0], packets, reorder_frames=2))
    (first, was_before_decoding), *_, (last, _) = claims
    assert (was_before_decoding, last) == (True, 0)
    assert first >= 4 * 96 * 64 * 1.5


def test_s51_a_video_whose_decoder_would_not_fit_the_budget_is_refused_before_it_takes_the_memory(tmp_path):
    deep = ("h264", {"preset": "ultrafast", "x264-params": "ref=16:bframes=2"})
    source = open_source(write_video(tmp_path / "a.mp4", [np.zeros((3000, 3000, 3), np.uint8)] * 4, encoding=deep))
    with ServerProcess("blobs", memory_budget_bytes=256 * 2**20) as server, RawCall(server.address) as call:
        peak = server.megabytes("VmHWM")
        call.open()
        packet = pb.VideoPacket(codec=pb.VIDEO_CODEC_H264, data=h264_claiming(8000), reorder_frames=16)
        with pytest.raises(grpc.RpcError, match="memory_budget_bytes"):
            call.ask(pb.TrackRequest(frame=pb.Frame(video=packet)).SerializeToString())
        with server.client(reconnect_timeout=1) as client:
            with pytest.raises(ClientError, match="memory_budget_bytes"):
                list(client.stream().track_all(source))
            assert server.megabytes("VmHWM") < peak + 40  # The first video's pictures take 96 MB each.
            assert client.stream().track(blob_image(0)).error is None
