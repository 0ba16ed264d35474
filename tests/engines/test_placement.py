import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motserve_engines.placement import PADDING, fitted_size, place

sides = st.integers(1, 9000)


@settings(derandomize=True, deadline=None)
@given(sides, sides, st.floats(1, 3))
def test_a_frame_fills_one_side_and_is_stretched_no_more_than_allowed(width, height, max_stretch):
    fitted = fitted_size((width, height), (512, 288), max_stretch)
    assert 1 <= fitted[0] <= 512 and 1 <= fitted[1] <= 288
    assert fitted[0] == 512 or fitted[1] == 288
    assert (fitted[0] - 1) / width <= (fitted[1] + 1) / height * max_stretch
    assert (fitted[1] - 1) / height <= (fitted[0] + 1) / width * max_stretch


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("shrunk", [1, 4])
def test_a_patch_maps_back_to_where_the_source_has_it(centred, shrunk):
    source = np.zeros((1600, 1200, 3), np.uint8)
    source[400:1200, 200:600] = 255
    prepared = place(source[::shrunk, ::shrunk], (1200, 1600), [(512, 288)], 1.2, centred)
    rows, columns = np.nonzero(prepared.pixels[..., 0] > 200)
    box = np.float32([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    np.testing.assert_allclose(prepared.to_source(box), [[200, 400, 600, 1200]], atol=6)
    np.testing.assert_allclose(prepared.to_input(prepared.to_source(box)), box, atol=1e-3)
    assert prepared.pixels.shape == (288, 512, 3)
    assert (prepared.pixels[0, 0, 0], prepared.pixels[0, -1, 0]) == (PADDING if centred else 0, PADDING)


@pytest.mark.parametrize(
    ("size", "fitted"), [((160, 120), (320, 240)), ((320, 100), (512, 200)), ((1920, 1080), (512, 288))]
)
def test_a_small_frame_is_enlarged_by_at_most_the_zoom_limit(size, fitted):
    assert fitted_size(size, (512, 288), 1.34, max_zoom=2) == fitted


def test_shrinking_a_4k_frame_skips_no_pixels():
    stripes = np.zeros((2160, 3840, 3), np.uint8)
    stripes[:, ::4] = 200
    assert np.unique(place(stripes, None, [(512, 288)], 1).pixels).tolist() == [50]


@pytest.mark.parametrize("image", [np.zeros((4, 4), np.uint8), np.zeros((4, 4, 3)), np.zeros((0, 4, 3), np.uint8)])
def test_other_arrays_are_refused(image):
    with pytest.raises(ValueError, match="BGR uint8"):
        place(image, None, [(512, 288)], 1)
