"""Video files that are damaged, or oddly made."""

import av
import numpy as np
import pytest

from motserve_client.sources import open_source
from tests.support.footage import FPS, blob_image, read_packets, write_video

NOISE = np.random.default_rng(0).integers(0, 100, (60, 48, 64, 1), np.uint8)
IMAGES = [np.maximum(noise, blob_image(index, (64, 48))) for index, noise in enumerate(NOISE)]
TIMES = pytest.approx(np.arange(len(IMAGES)) / FPS, abs=1e-3)


def zero_five_packets(path, with_headers):
    packets, data = read_packets(path), bytearray(path.read_bytes())
    if with_headers:
        spans = [(packets[22].pos, packets[27].pos)]
    else:
        starts = [data.index(bytes(packet)[:40], packet.pos) for packet in packets[22:27]]
        spans = [(start, start + packet.size) for start, packet in zip(starts, packets[22:27], strict=True)]
    for start, end in spans:
        data[start:end] = bytes(end - start)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("encoding", ["h264", "h264 b-frames", "mpeg4"])
@pytest.mark.parametrize(
    ("suffix", "with_headers"),
    [(".mp4", False), (".mkv", False), (".avi", False), (".ts", True), (".mkv", True), (".avi", True)],
)
def test_frames_after_five_zeroed_packets_keep_their_numbers(
    blob_server, tmp_path, caplog, suffix, with_headers, encoding
):
    options = {"cluster_time_limit": "300"} if suffix == ".mkv" else {}
    path = write_video(tmp_path / f"a{suffix}", IMAGES, encoding=encoding, **options)
    clean = list(open_source(path))
    frames = list(open_source(zero_five_packets(path, with_headers)))
    assert [frame.time for frame in frames] == TIMES
    assert all(np.array_equal(frames[index].image, clean[index].image) for index in (*range(17), *range(50, 60)))
    assert "later ones keep their numbers" in caplog.text
    with blob_server.client() as client:
        results = list(client.stream().track_all(open_source(path)))
    assert [result.frame.time for result in results] == TIMES
    errors = [index for index, result in enumerate(results) if result.error]
    assert errors
    assert set(errors) <= set(range(17, 50))


@pytest.mark.parametrize("name", ["a.avi", "a.h264"])
def test_b_frames_with_no_display_times_get_rising_ones(tmp_path, name):
    frames = list(open_source(write_video(tmp_path / name, IMAGES, encoding="h264 b-frames")))
    assert [frame.time for frame in frames] == TIMES
    assert all(np.abs(frame.image - image.astype(int)).mean() < 20 for frame, image in zip(frames, IMAGES, strict=True))


def remuxed(source, target, shift=0, thumbnail=False):
    with av.open(str(source)) as original, av.open(str(target), "w") as copy:
        if thumbnail:
            still = copy.add_stream("mjpeg", width=32, height=32, pix_fmt="yuvj420p")
        film = copy.add_stream_from_template(original.streams.video[0])
        if thumbnail:
            copy.mux([*still.encode(av.VideoFrame(32, 32, "yuvj420p")), *still.encode(None)])
        for packet in (packet for packet in original.demux(video=0) if packet.size):
            ticks = round(shift / FPS / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - ticks, packet.dts - ticks, film
            copy.mux(packet)
    return target


def test_a_thumbnail_before_the_film_is_passed_over(tmp_path):
    path = remuxed(write_video(tmp_path / "a.mp4", IMAGES), tmp_path / "a.mkv", thumbnail=True)
    assert [frame.image.shape for frame in open_source(path)] == [(48, 64, 3)] * len(IMAGES)


@pytest.mark.parametrize("encoding", ["h264 b-frames", "mpeg4"])
def test_a_trimmed_copy_starts_at_its_cut_with_no_warning(blob_server, tmp_path, caplog, encoding):
    whole = write_video(tmp_path / "a.mp4", IMAGES, encoding=encoding)
    source = open_source(remuxed(whole, tmp_path / "trimmed.mp4", shift=7))
    with blob_server.client() as client:
        results = list(client.stream().track_all(source))
    assert (len(results), any(result.error for result in results), caplog.text) == (len(IMAGES) - 7, False, "")
    assert np.array_equal(results[0].frame.image, list(open_source(whole))[7].image)
