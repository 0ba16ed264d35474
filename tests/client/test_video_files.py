"""Video files that are damaged, or oddly made."""

from fractions import Fraction

import av
import numpy as np
import pytest

from motserve_client.sources import open_source
from motserve_client.writers import open_writer
from tests.support.footage import ENCODINGS, FPS, blob_image, read_packets, write_video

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


def joined(folder, offsets, encoding="h264 b-frames"):
    """IMAGES as two recordings end to end, whose clocks start at these seconds."""
    options = [{"output_ts_offset": str(offset)} for offset in offsets]
    parts = [
        write_video(folder / "part.ts", images, encoding=encoding, **more).read_bytes()
        for images, more in zip((IMAGES[:30], IMAGES[30:]), options, strict=True)
    ]
    (path := folder / "joined.ts").write_bytes(b"".join(parts))
    return path


@pytest.mark.parametrize("encoding", ["h264", "h264 b-frames", "mpeg4"])
@pytest.mark.parametrize("offsets", [(0, 0), (1000, 0), (0, 0.5)])
def test_s35_joined_recordings_are_tracked_and_rendered_at_their_whole_length(
    blob_server, tmp_path, caplog, offsets, encoding
):
    with blob_server.client() as client, open_writer(tmp_path / "seen.mp4") as video:
        results = list(client.stream().track_all(open_source(joined(tmp_path, offsets, encoding))))
        for result in results:
            video.write(result)
    assert [result.time for result in results] == [result.frame.time for result in results] == TIMES
    assert [frame.time for frame in open_source(tmp_path / "seen.mp4")] == TIMES
    assert caplog.text == ""


def test_the_time_between_joined_recordings_is_a_pause_and_no_damage(tmp_path, caplog):
    times = [frame.time for frame in open_source(joined(tmp_path, (10, 100)))]
    assert (len(times), times[30], caplog.text) == (len(IMAGES), pytest.approx(90), "")


def test_a_bare_stream_may_begin_to_have_b_frames(blob_server, tmp_path, caplog):
    parts = [(IMAGES * 2, "h264"), (IMAGES, "h264 b-frames")]
    data = b"".join(write_video(tmp_path / "a.h264", images, encoding=name).read_bytes() for images, name in parts)
    (tmp_path / "a.h264").write_bytes(data)
    with blob_server.client() as client:
        results = list(client.stream().track_all(open_source(tmp_path / "a.h264")))
    assert ([result.time for result in results], caplog.text) == (pytest.approx(np.arange(180) / FPS), "")


@pytest.mark.parametrize(("name", "encoding"), [("a.hevc", "h265 no rate"), ("a.mp4", "h264"), ("a.avi", "mpeg4")])
def test_s36_a_given_rate_spaces_any_videos_frames(tmp_path, caplog, name, encoding):
    path = write_video(tmp_path / name, IMAGES[:10], encoding=encoding)
    assert ([frame.time for frame in open_source(path, fps=10)], caplog.text) == (pytest.approx(np.arange(10) / 10), "")
    open_source(path)
    assert ("states no frame rate, so 25 is assumed" in caplog.text) == (name == "a.hevc")


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [(True, False), (False, True), (True, True)])
def test_s41_a_mirrored_video_is_tracked_as_a_player_shows_it(blob_server, tmp_path, degrees, mirrored):
    stored = blob_image(20)
    shown = np.rot90(stored, degrees // 90)[:: -1 if mirrored[1] else 1, :: -1 if mirrored[0] else 1]
    source = open_source(write_video(tmp_path / "a.mp4", [stored] * 4, rotation=degrees, mirrored=mirrored))
    with blob_server.client() as client:
        result = list(client.stream().track_all(source))[-1]
    assert np.abs(result.frame.image - shown.astype(int)).mean() < 1
    assert [shown[top:bottom, left:right].mean() > 230 for left, top, right, bottom in result.boxes.astype(int)] == [
        True
    ] * 2


LOW_DELAY = {"bufsize": "400k", "flags": "+low_delay"}
PAUSED = [40 * index + 400 * (index // 15) for index in range(43)]


def test_s42_pauses_beside_silent_audio_are_no_damage(tmp_path, caplog):
    silent = write_video(tmp_path / "silent.mkv", IMAGES[:43], PAUSED)
    with av.open(str(silent)) as original, av.open(str(tmp_path / "a.mkv"), "w") as copy:
        film, sound = copy.add_stream_from_template(original.streams.video[0]), copy.add_stream("pcm_s16le", 8000)
        for packet in (packet for packet in original.demux(video=0) if packet.size):
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 640), np.int16), layout="stereo")
            silence.sample_rate, silence.pts, silence.time_base = 8000, packet.pts * 8, Fraction(1, 8000)
            packet.stream = film
            copy.mux([packet, *sound.encode(silence)])
    assert [frame.time * 1000 for frame in open_source(tmp_path / "a.mkv")] == pytest.approx(PAUSED)
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("name", "encoding", "pixels"),
    [
        ("a.avi", "mpeg4", "yuv420p"),
        ("a.ts", "h264 b-frames", "yuv420p"),
        ("a.mkv", ("rawvideo", {}), "gray"),
        ("a.mkv", ("mpeg2video", dict.fromkeys(("b", "minrate", "maxrate"), "4M") | LOW_DELAY), "yuv420p"),
        ("a.webm", ("libvpx-vp9", {"deadline": "realtime"}), "yuva420p"),
    ],
    ids=["empty frames", "MPEG-TS", "black pixels", "stuffing", "transparency"],
)
def test_pauses_in_other_good_files_are_no_damage(tmp_path, caplog, name, encoding, pixels):
    images = [blob_image(index, (64, 48)) for index in range(43)]
    places = [milliseconds // 40 for milliseconds in PAUSED]
    with av.open(str(tmp_path / name), "w") as container:
        codec, options = ENCODINGS[encoding] if isinstance(encoding, str) else encoding
        video = container.add_stream(codec, FPS, options=options, width=64, height=48, pix_fmt=pixels)
        for image, noise, place in zip(images, NOISE, places, strict=False):
            picture = av.VideoFrame.from_ndarray(np.dstack([image, noise]), "bgra").reformat(format=pixels)
            picture.pts = place
            container.mux(video.encode(picture))
        container.mux(video.encode(None))
    assert [frame.time * FPS for frame in open_source(tmp_path / name)] == pytest.approx(places)
    assert caplog.text == ""


def test_an_mp4_whose_edit_list_ends_early_is_not_called_cut_off(tmp_path, caplog):
    data = bytearray(write_video(tmp_path / "a.mp4", IMAGES).read_bytes())
    at = data.rindex(b"elst") + 12  # The first edit's length.
    data[at : at + 4] = (int.from_bytes(data[at : at + 4]) // 3).to_bytes(4)
    (tmp_path / "a.mp4").write_bytes(data)
    assert (len(list(open_source(tmp_path / "a.mp4"))), caplog.text) == (len(IMAGES) // 3, "")


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.avi", {})])
def test_a_file_that_is_cut_off_is_still_called_so(tmp_path, caplog, name, options):
    path = write_video(tmp_path / name, IMAGES, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert len(list(open_source(path).undecoded())) < len(IMAGES)
    assert f"of its {len(IMAGES)} frames" in caplog.text
