"""Reading pictures, and varying their look."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from cachetools import LRUCache, cached

from motserve_training.errors import TrainingError


def read_picture(path: Path, alpha: bool = False) -> np.ndarray:
    """A picture as BGR, or as BGRA if it must have an alpha channel."""
    picture = cv2.imread(str(path), cv2.IMREAD_UNCHANGED if alpha else cv2.IMREAD_COLOR)
    if picture is None:
        raise TrainingError(f"{path} can't be read as a picture")
    if alpha and (picture.shape[2:] != (4,) or picture.dtype != np.uint8):
        raise TrainingError(f"{path} must be an 8-bit picture with an alpha channel")
    return picture


def caching_reader(gigabytes: float) -> Callable[..., np.ndarray]:
    """A `read_picture` that keeps the last pictures. Decoding them again would take a sixth of each step."""
    return _CachingReader(gigabytes)


class _CachingReader:
    def __init__(self, gigabytes: float) -> None:
        self._gigabytes = gigabytes
        self._read = cached(LRUCache(gigabytes * 1e9, getsizeof=lambda picture: picture.nbytes))(read_picture)

    def __call__(self, path: Path, alpha: bool = False) -> np.ndarray:
        return self._read(path, alpha)

    def __reduce__(self) -> tuple[type, tuple[float]]:
        """A loader's process that is not forked gets its copy by pickle, and starts with an empty cache."""
        return type(self), (self._gigabytes,)


def make_adverse(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The image in fog, in dim light with a sensor's noise, or in grey."""
    condition = random.choice(["fog", "dim", "grey"], p=[0.5, 0.25, 0.25])
    if condition == "grey":
        return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    if condition == "dim":
        noise = random.standard_normal(image.shape, np.float32) * random.uniform(1, 5)
        return (image * np.float32(random.uniform(0.2, 0.6)) + noise).clip(0, 255).astype(np.uint8)
    # The top of a picture is farther away, so less of its light comes through.
    clear = np.linspace(random.uniform(0.15, 0.45), random.uniform(0.45, 0.85), len(image))[:, None, None]
    haze = random.uniform(120, 225) * random.uniform(0.9, 1.1, 3)
    return (image * clear + haze * (1 - clear)).astype(np.uint8)


def vary_look(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The image as another camera might give it. Hues barely move, because they tell identities apart."""
    saturation = random.uniform(0.7, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    image = cv2.transform(image, mixing * random.uniform(0.97, 1.03, (3, 1)))
    levels = np.linspace(0, 1, 256) ** np.exp(random.uniform(-0.25, 0.35))
    levels = levels * random.uniform(0.8, 1.15) + random.uniform(-0.06, 0.06)
    image = cv2.LUT(image, (255 * levels.clip(0, 1)).astype(np.uint8))
    if random.random() < 0.3:
        image = cv2.GaussianBlur(image, (3, 3), random.uniform(0.4, 0.9))
    if random.random() < 0.3:
        _, encoded = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(35, 90))))
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return image
