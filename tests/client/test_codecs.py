"""Converting decoded pictures."""

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import ColorRange, Colorspace

from motserve_client.video.codecs import shrunk, shrunk_picture, to_bgr


@pytest.mark.parametrize("size", [(320, 192), (326, 202)])
@pytest.mark.parametrize(
    ("pixel_format", "matrix", "colour_range"),
    [
        ("yuv420p", Colorspace.ITU601, ColorRange.MPEG),
        ("yuv420p", Colorspace.ITU709, ColorRange.JPEG),
        ("yuvj420p", Colorspace.ITU709, ColorRange.JPEG),
        ("yuv420p10le", Colorspace.ITU709, ColorRange.MPEG),
        ("yuv422p", Colorspace.ITU709, ColorRange.MPEG),
        ("yuv444p12le", Colorspace.ITU709, ColorRange.MPEG),
        ("gray", Colorspace.ITU601, ColorRange.JPEG),
        ("gbrp", Colorspace.ITU601, ColorRange.JPEG),
    ],
)
def test_a_picture_that_is_shrunk_before_it_is_converted_keeps_its_colours(size, pixel_format, matrix, colour_range):
    corners = np.uint8([[(200, 40, 40), (40, 200, 40)], [(40, 40, 200), (220, 220, 220)]])
    picture = av.VideoFrame.from_ndarray(cv2.resize(corners, size), "bgr24")
    picture = picture.reformat(format=pixel_format, dst_colorspace=matrix, dst_color_range=colour_range)
    small, expected = to_bgr(shrunk_picture(picture, (64, 48))), shrunk(to_bgr(picture), (64, 48))
    assert small.shape == expected.shape == (size[1] // 4, size[0] // 4, 3)
    assert cv2.absdiff(small, expected).mean() < 2.5
