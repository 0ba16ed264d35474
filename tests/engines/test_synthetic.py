"""The demo scene."""

import numpy as np

from motserve_engines.synthetic import DemoScene
from motserve_engines.synthetic.compositing import paste


def test_a_seed_always_gives_the_same_frames():
    assert np.array_equal(DemoScene(3).frame(40)[0], DemoScene(3).frame(40)[0])
    assert not np.array_equal(DemoScene(3).frame(40)[0], DemoScene(4).frame(40)[0])


def test_whatever_moves_lies_in_a_labelled_box():
    (first, first_boxes, _), (second, second_boxes, _) = DemoScene().frame(10), DemoScene().frame(30)
    changed = np.abs(first.astype(int) - second).max(axis=2) > 60
    assert changed.sum() > 10_000
    for left, top, right, bottom in np.vstack([first_boxes, second_boxes]).astype(int):
        changed[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
    assert not changed.any()


def test_a_sprite_may_hang_over_an_edge_or_miss():
    image, sprite = np.zeros((4, 4, 3), np.uint8), np.full((3, 3, 4), 255, np.uint8)
    assert not paste(image, sprite, 9, -9)[1].any()
    paste(image, sprite, -2, 2)
    assert np.argwhere(image[..., 0]).tolist() == [[2, 0], [3, 0]]
