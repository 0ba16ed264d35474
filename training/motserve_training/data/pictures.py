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
    """The image in fog, in rain or snow, in dim light, or as an infrared camera gives it."""
    conditions = (_in_fog, _in_rain_or_snow, _in_dim_light, _in_infrared)
    return conditions[random.choice(len(conditions), p=(0.35, 0.25, 0.15, 0.25))](image, random)


def _in_fog(image: np.ndarray, random: np.random.Generator, least_clear: float = 0.15) -> np.ndarray:
    """The top of a picture is farther away, so less of its light comes through."""
    top, bottom = random.uniform(least_clear, least_clear + 0.3), random.uniform(least_clear + 0.3, 0.9)
    clear = np.linspace(top, bottom, len(image), dtype=np.float32)[:, None, None]
    haze = (random.uniform(120, 225) * random.uniform(0.9, 1.1, 3)).astype(np.float32)
    return (image * clear + haze * (1 - clear)).astype(np.uint8)


def _in_rain_or_snow(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Drops are sparse noise, which is stretched into streaks for rain and into flakes for snow."""
    height, width = image.shape[:2]
    across, down = random.uniform(1, 2.5), random.uniform(1, 3) if random.random() < 0.5 else random.uniform(5, 16)
    noise = random.random((int(height / down) + 2, int(width / across) + 2), np.float32)
    density = random.uniform(0.01, 0.1)
    drops = ((noise - 1 + density) / density).clip(0) * random.uniform(0.3, 1)
    slant = np.array([[across, random.normal(0, 0.25) * down, 0], [0, down, 0]])
    cover = cv2.warpAffine(drops, slant, (width, height), borderMode=cv2.BORDER_WRAP)
    return cv2.blendLinear(_in_fog(image, random, 0.45), np.full_like(image, 235), 1 - cover, cover)


def _in_dim_light(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    noise = random.standard_normal(image.shape, np.float32) * random.uniform(1, 5)
    return (image * np.float32(random.uniform(0.2, 0.6)) + noise).clip(0, 255).astype(np.uint8)


def _in_infrared(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Grey, flat and smoothed. A dye's shade says little about how it looks there, so any channel may lead."""
    grey = cv2.transform(image, random.dirichlet(np.ones(3))[None] * random.uniform(0.25, 1))
    grey = grey + random.standard_normal(grey.shape, np.float32) * random.uniform(0, 6) + random.uniform(0, 50)
    grey = cv2.GaussianBlur(grey, (0, 0), random.uniform(0.3, 1.1)).clip(0, 255).astype(np.uint8)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)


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
