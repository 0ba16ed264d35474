"""Which rectangle is detected, and at what size, through the decoder and a session with no server."""

import math
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from motserve.pipeline.decoder import FrameDecoder
from motserve.pipeline.frames import IncomingFrame, RawImage
from motserve.plan import WHOLE_FRAME
from motserve.plan.looks import Inputs
from motserve.plan.memory import MOVEMENT, RATE
from motserve.session.errors import OpenError
from motserve.session.records import SessionOptions
from motserve.session.session import Session
from motserve_engines import Detector, FrameResult
from motserve_engines.folders import find_folder
from motserve_engines.manifest import read_manifest
from motserve_kernels.boxes import iou_matrix
from tests.support.checkpoints import join_sections, split_sections
from tests.support.footage import encoded, patterned_image

FPS, SIZE = 20, (960, 540)
BALANCE, PRO = (read_manifest(find_folder(name)) for name in ("psmot-balance", "psmot-pro"))
FULL_PIXELS = math.prod(BALANCE.input_size)


class Camera:
    """A stream whose detector finds the bright boxes of its input, unless they are under 12 pixels there."""

    prepare, fingerprint = Detector.prepare, ""

    def __init__(self, manifest=BALANCE, checkpoint=b"", least_level=90, **options):
        self.manifest, self._least_level = manifest, least_level
        self.session = Session(SessionOptions(**options), self, None, 2**20, checkpoint)
        self._decoder = FrameDecoder(self.session, self, 10**7)

    def read(self, image, number, **fields):
        pixels = image if isinstance(image, bytes) else RawImage(image.tobytes(), image.shape[1::-1], "bgr")
        frame = IncomingFrame(number, time=number / FPS, image=pixels, **fields)
        return frame, self._decoder.decode(frame)[0]

    def track(self, image, number, **fields):
        frame, decoded = self.read(image, number, **fields)
        plan, pixels = self.session.plan(decoded), 0
        if plan.look:
            prepared = self._decoder.prepare(frame, decoded, plan.look)
            decoded.detections, pixels = self._find(prepared), math.prod(prepared.input_size)
        result = self.session.step(decoded, plan)
        ids, boxes = result.tracks.ids.tolist(), result.tracks.boxes
        return SimpleNamespace(look=plan.look, pixels=pixels, ids=ids, boxes=boxes, checkpoint=result.checkpoint)

    def play(self, images, **fields):
        return [self.track(image, number, **fields) for number, image in enumerate(images)]

    def _find(self, prepared):
        grey = prepared.pixels[..., 0]
        bright = (grey > self._least_level) & (cv2.erode(cv2.inRange(grey, 114, 114), None) == 0)  # Not the padding.
        stats = cv2.connectedComponentsWithStats(bright.astype(np.uint8))[2][1:]
        stats = stats[(stats[:, 4] >= 12**2) & (stats[:, 2:4].min(axis=1) > 2)]
        boxes = prepared.to_source(np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]).astype(np.float32))
        return FrameResult(boxes, np.full(len(boxes), 0.9, np.float32), np.zeros(len(boxes), np.int32))


@cache
def ground(size):
    """It is dark, with enough texture to show that the camera is still."""
    blocks = np.random.default_rng(0).integers(0, 50, (27, 48, 1), np.uint8).repeat(3, axis=2)
    return cv2.resize(blocks, size, interpolation=cv2.INTER_NEAREST)


def scene(*boxes, size=SIZE):
    return np.maximum(patterned_image(np.array(boxes).reshape(-1, 4), size), ground(size))


def box(left, top, width, height):
    return [left, top, left + width, top + height]


def whole_frames_a_second(results):
    return sum(result.pixels for result in results) / FULL_PIXELS / (len(results) / FPS)


def overlap(result, true_box):
    return iou_matrix(result.boxes, np.array([true_box], float)).max(initial=0)


def test_a_near_object_is_detected_at_a_small_size_and_the_whole_frame_now_and_then():
    results = Camera().play(scene(box(100 + 4 * step, 100, 140, 320)) for step in range(60))
    sizes = [result.pixels for result in results if result.look]
    assert np.median(sizes) <= FULL_PIXELS / 2
    assert 3 <= sizes.count(FULL_PIXELS) <= 4
    assert all(overlap(results[step], box(100 + 4 * step, 100, 140, 320)) > 0.85 for step in range(3, 60))


@pytest.mark.parametrize("form", ["raw", "jpeg", "wide pixels"])
def test_an_object_that_the_whole_frame_shows_too_small_is_found_by_its_movement(form):
    boxes = [box(1500 + 2 * step, 300, 16, 40) for step in range(30)]
    images = [scene(each, size=(1920, 1080)) for each in boxes]
    images = list(map(encoded, images)) if form == "jpeg" else images
    assert not Camera(detection_interval=2).play(images[:5])[-1].ids
    results = Camera().play(images, pixel_aspect=1.25 if form == "wide pixels" else 1.0)
    assert [result.ids for result in results[12:]] == [[1]] * 18
    assert min(overlap(result, each) for result, each in zip(results[12:], boxes[12:], strict=True)) > 0.6


def test_a_car_park_is_seldom_detected_and_a_car_that_pulls_out_keeps_its_id():
    parked = [box(60 + 170 * place, 80, 120, 60) for place in range(5)]
    moves = [0] * 160 + [0.2 * step**2 for step in range(40)]
    results = Camera().play(scene(*parked[1:], box(60, 80 + move, 120, 60)) for move in moves)
    assert whole_frames_a_second(results[40:160]) <= 0.5
    assert all(result.ids == [1, 2, 3, 4, 5] for result in results[2:])
    assert overlap(results[-1], box(60, 80 + moves[-1], 120, 60)) > 0.8


def test_a_small_track_at_rest_is_kept_and_ends_when_its_object_goes():
    places = [600 + min(step, 30) for step in range(130)]
    results = Camera().play([*(scene(box(left, 300, 12, 22)) for left in places), *[scene()] * 40])
    assert [result.ids for result in results[20:130]] == [[1]] * 110
    assert not results[-1].ids


def test_t49_movement_is_judged_against_the_pictures_own_contrast():
    images = [scene()] * 10 + [scene(box(50 + 20 * step, 200, 120, 60)) for step in range(15)]
    results = Camera(least_level=7).play((0.05 * image).astype(np.uint8) for image in images)
    assert [result.ids for result in results[15:]] == [[1]] * 10


@pytest.mark.parametrize("nuisance", ["noise", "flicker", "tree"])
def test_what_moves_for_nothing_does_not_keep_the_detector_busy_or_hide_a_newcomer(nuisance):
    random, size = np.random.default_rng(0), (480, 270)

    def disturbed(image):
        if nuisance == "tree":
            image[20:120, 20:160] = cv2.resize(random.integers(0, 80, (10, 14), np.uint8), (140, 100))[..., None]
        change = {"noise": random.integers(0, 30, (270, 480, 1)), "flicker": random.integers(0, 30), "tree": 0}
        return np.minimum(image + np.int16(change[nuisance]), 255).astype(np.uint8)

    walker = [scene(box(300 + 3 * step, 150, 30, 80), size=size) for step in range(20)]
    results = Camera().play(map(disturbed, [scene(size=size) for _ in range(200)] + walker))
    assert whole_frames_a_second(results[120:200]) < 3  # Detecting whatever moves would be 10.
    assert [result.ids for result in results[210:]] == [[1]] * 10


def test_a_fixed_interval_detects_the_whole_frame_at_the_detectors_own_size():
    results = Camera(detection_interval=3).play(scene(box(100 + step, 100, 140, 320)) for step in range(7))
    assert [result.look for result in results] == [WHOLE_FRAME, None, None] * 2 + [WHOLE_FRAME]
    assert {result.pixels for result in results} == {0, FULL_PIXELS}


def test_a_large_detector_does_not_enlarge_a_near_object():
    results = Camera(PRO).play(scene(box(100 + 2 * step, 20, 400, 500)) for step in range(25))
    assert max(result.pixels for result in results[1:]) == FULL_PIXELS < results[0].pixels


def test_a_stream_resumes_exactly_at_every_frame():
    images = [scene(box(100 + 4 * step, 100, 140, 320), box(800 + step, 60, 12, 22)) for step in range(30)]
    expected = Camera().play(images)
    assert len({result.look.input_size for result in expected if result.look}) > 1
    for number in range(1, len(images)):
        camera = Camera(checkpoint=expected[number - 1].checkpoint)
        camera.session.prime_camera(camera.read(images[number - 1], number - 1)[1])
        result = camera.track(images[number], number)
        assert (result.look, result.checkpoint) == (expected[number].look, expected[number].checkpoint)


def test_the_last_releases_rate_opens_and_an_impossible_grid_is_refused():
    sections = dict(split_sections(Camera().play([scene(box(100, 100, 140, 320))] * 4)[-1].checkpoint))
    released = {section: payload for section, payload in sections.items() if section != MOVEMENT}
    released[RATE] = b'{"waited_seconds":0.04,"used_share":0.3,"is_urgent":false,"limit_scale":1.0}'
    assert Camera(checkpoint=join_sections(released.items())).track(scene(box(100, 100, 140, 320)), 4).ids == [1]
    for payload in (b"", bytes(4), sections[MOVEMENT][:-1]):
        with pytest.raises(OpenError, match="movement has an impossible size"):
            Camera(checkpoint=join_sections((sections | {MOVEMENT: payload}).items()))


@pytest.mark.parametrize("manifest", [BALANCE, PRO, BALANCE.model_copy(update={"smaller_graphs": (), "max_zoom": 1})])
def test_any_look_lies_in_the_frame_and_holds_its_boxes(manifest):
    random = np.random.default_rng(0)
    for _ in range(200):
        size = tuple(np.exp(random.uniform(0, 8.5, 2)).astype(int).tolist())
        corners = random.uniform(-0.2, 1.1, (random.integers(1, 4), 2)) * size
        boxes = np.hstack([corners, corners + random.uniform(0.01, 0.3, corners.shape) * size])
        look = Inputs(manifest, size).cover(boxes, *np.exp(random.uniform(-3, 2, 2)), random.uniform(0, 900))
        region, inside = np.array(look.region or (0, 0, *size)), boxes.clip(0, size * 2)
        assert look.input_size in manifest.graphs
        assert 0 <= region[0] < region[2] <= size[0] and 0 <= region[1] < region[3] <= size[1]
        assert (region[:2] <= inside[:, :2] + 1e-6).all() and (inside[:, 2:] <= region[2:] + 1e-6).all()
