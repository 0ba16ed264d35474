"""Pyramidal Lucas-Kanade optical flow (Bouguet 2001). Away from the border it agrees with `cv2.calcOpticalFlowPyrLK`.

That function builds both pyramids and their gradients on every call, which costs more than following a few hundred
points. Here a pyramid is built once for a frame, and gradients are taken only at the points.
"""

import math

import numpy as np

from motserve.flow.thumbnails import Image, Pyramid
from motserve_kernels.compiling import compiled

SIDE = 7  # Of the window.
MAX_STEPS = 10
MIN_STEP = 0.03  # pixels
#: A window is not followed unless it has this much slope in every direction, in grey levels a pixel.
MIN_SLOPE = 0.64

# A patch lies flat, in rows of this length, so that one vectorised loop can go over it. It holds the window, a rim
# for the gradients, and one more pixel to interpolate with.
_STRIDE = SIDE + 3
_FIRST = _STRIDE + 1  # Where the window begins.
_LANES = 8  # A loop's length is a multiple of this, so that it leaves no scalar remainder.
_GRADIENTS = _LANES * math.ceil(SIDE * _STRIDE / _LANES)
_SAMPLES = _LANES * math.ceil((_GRADIENTS + 2 * _FIRST) / _LANES)


@compiled
def make_patches() -> np.ndarray:
    """Return the working space of `follow_point`."""
    return np.zeros((5, _SAMPLES + _FIRST), np.float32)


@compiled
def follow_point(
    previous: Pyramid, current: Pyramid, x: float, y: float, across: float, down: float, patches: np.ndarray
) -> tuple[float, float]:
    """Return how far the point has moved across and down, starting from a guess. They are NaN if it is lost."""
    is_found = False
    for level in range(len(previous) - 1, -1, -1):
        scale = 1 << level
        is_found, across, down = _refine(
            previous[level], current[level], x / scale, y / scale, across / scale, down / scale, patches
        )
        across, down = across * scale, down * scale
    return (across, down) if is_found else (math.nan, math.nan)


@compiled
def _refine(
    previous: Image, current: Image, x: float, y: float, across: float, down: float, patches: np.ndarray
) -> tuple[bool, float, float]:
    """Improve the shift on one level, by Gauss-Newton steps. The flag says whether the window could be followed."""
    pixels, before, after, slopes_x, slopes_y = patches[0], patches[1], patches[2], patches[3], patches[4]
    _sample(previous, x, y, pixels, before)
    _scharr(before, slopes_x, slopes_y)
    xx = xy = yy = np.float32(0)
    for row in range(SIDE):
        for column in range(SIDE):
            at = _FIRST + row * _STRIDE + column
            xx, xy, yy = xx + slopes_x[at] ** 2, xy + slopes_x[at] * slopes_y[at], yy + slopes_y[at] ** 2
    if (xx + yy - math.sqrt((xx - yy) ** 2 + 4 * xy**2)) / 2 < (MIN_SLOPE * SIDE) ** 2:  # The smaller eigenvalue.
        return False, across, down
    determinant, last_x, last_y = xx * yy - xy**2, math.inf, math.inf
    reach = SIDE / 2
    for _ in range(MAX_STEPS):
        if not (-reach <= x + across < current.shape[1] + reach and -reach <= y + down < current.shape[0] + reach):
            return False, across, down
        _sample(current, x + across, y + down, pixels, after)
        error_x = error_y = np.float32(0)
        for row in range(SIDE):
            for column in range(SIDE):
                at = _FIRST + row * _STRIDE + column
                error_x += (after[at] - before[at]) * slopes_x[at]
                error_y += (after[at] - before[at]) * slopes_y[at]
        step_x = float((xy * error_y - yy * error_x) / determinant)
        step_y = float((xy * error_x - xx * error_y) / determinant)
        across, down = across + step_x, down + step_y
        if step_x**2 + step_y**2 <= MIN_STEP**2:
            break
        if max(abs(step_x + last_x), abs(step_y + last_y)) < MIN_STEP / 3:  # It swings about the answer.
            return True, across - step_x / 2, down - step_y / 2
        last_x, last_y = step_x, step_y
    return True, across, down


@compiled
def _sample(image: Image, x: float, y: float, pixels: np.ndarray, patch: np.ndarray) -> None:
    """Fill the patch around a point, bilinearly. Past the image's border, the border repeats."""
    left, top = math.floor(x) - SIDE // 2 - 1, math.floor(y) - SIDE // 2 - 1
    is_inside = 0 <= left <= image.shape[1] - _STRIDE
    for row in range(_STRIDE):
        line = np.uintp(min(max(top + row, 0), image.shape[0] - 1))  # An unsigned index is not checked for its sign.
        for column in range(_STRIDE):
            place = left + column if is_inside else min(max(left + column, 0), image.shape[1] - 1)
            pixels[row * _STRIDE + column] = image[line, np.uintp(place)]
    right, low = np.float32(x - math.floor(x)), np.float32(y - math.floor(y))
    for at in range(_SAMPLES):
        upper = pixels[at] + right * (pixels[at + 1] - pixels[at])
        lower = pixels[at + _STRIDE] + right * (pixels[at + _STRIDE + 1] - pixels[at + _STRIDE])
        patch[at] = upper + low * (lower - upper)


@compiled
def _scharr(patch: np.ndarray, slopes_x: np.ndarray, slopes_y: np.ndarray) -> None:
    """The gradient across and down, in grey levels a pixel."""
    middle, corner = np.float32(10 / 32), np.float32(3 / 32)
    for before in range(_GRADIENTS):
        at = before + _FIRST
        falling, rising = patch[at + _STRIDE + 1] - patch[before], patch[before + 2] - patch[at + _STRIDE - 1]
        slopes_x[at] = middle * (patch[at + 1] - patch[at - 1]) + corner * (falling + rising)
        slopes_y[at] = middle * (patch[at + _STRIDE] - patch[before + 1]) + corner * (falling - rising)
