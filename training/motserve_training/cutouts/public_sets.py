"""Cuts people and objects out of the public sets that the shipped weights were trained on.

    python -m motserve_training.cutouts.public_sets DATA

docs/training.md gives the layout of DATA. The cutouts go to DATA/cutouts/<set>/<identity>_<number>.png.
"""

import string
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from rich.progress import track
from scipy.io import loadmat

from motserve_engines.synthetic.compositing import opaque_bounds
from motserve_training.cutouts.silhouettes import SilhouetteNet, label_silhouettes, train_silhouettes
from motserve_training.data.cutouts import synthetic_cutouts
from motserve_training.data.folders import read_photos
from motserve_training.data.labels import IGNORED
from motserve_training.data.pictures import read_picture

BACKBONE = "resnet18.a1_in1k"
SILHOUETTE_STEPS = 900
TALLEST = 320
VOC_PERSON, VOC_BORDER = 15, 255
VOC_VEHICLES = (2, 6, 7, 14)
# A silhouette that fills less of its crop's height than this has lost a head or legs.
LEAST_HEIGHT_SHARE = 0.72
UNSEEN_VEHICLES, VEHICLE_PHOTOS = 50, 500
SMALLEST_VEHICLE, TALLEST_VEHICLE = 48, 128
UNSEEN_CATEGORIES = ("cow", "cup", "pear", "tomato")

Masked = Iterator[tuple[str, np.ndarray, np.ndarray]]


def _clothing_parsing(data: Path) -> Masked:
    for path in sorted((data / "ccp/images").glob("*.jpg")):
        yield path.stem, read_picture(path), loadmat(data / f"masks/ccp/{path.stem}.mat")["groundtruth"] > 0


def _penn_fudan(data: Path) -> Masked:
    for path in sorted((data / "masks/pennfudan").glob("*_mask.png")):
        name = path.stem.removesuffix("_mask")
        image, instances = read_picture(data / f"pennfudan/images/{name}.png"), np.asarray(Image.open(path))
        for instance in np.unique(instances)[1:]:
            others_near = cv2.dilate(((instances > 0) & (instances != instance)).astype(np.uint8), np.ones((5, 5)))
            # Someone who touches another person may be partly hidden, and a cutout must be whole.
            if others_near[instances == instance].sum() < 100:
                yield f"{name}-{instance}", image, instances == instance


def _voc_objects(data: Path, without: Sequence[int] = (VOC_PERSON,)) -> Masked:
    for path in sorted((data / "masks/voc/SegmentationObject").glob("*.png")):
        photo = data / f"voc2007_trainval/images/{path.stem}.jpg"
        classes = np.asarray(Image.open(data / "masks/voc/SegmentationClass" / path.name))
        if not photo.exists() or np.isin(classes, without).any():
            continue
        image, instances = read_picture(photo), np.asarray(Image.open(path))
        for instance in np.setdiff1d(instances, (0, VOC_BORDER)):
            if (instances == instance).sum() > 2000:
                yield f"{path.stem}-{instance}", image, instances == instance


def _with_alpha(image: np.ndarray, mask: np.ndarray, height: int) -> np.ndarray:
    """The picture as BGRA, shrunk until the mask is at most `height` tall."""
    alpha = mask.astype(np.uint8) * 255
    scale = min(1.0, height / cv2.boundingRect(alpha)[3])
    return cv2.resize(np.dstack([image, alpha]), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _save(folder: Path, name: str, picture: np.ndarray) -> None:
    x, y, width, height = opaque_bounds(picture)
    folder.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(folder / f"{name}.png"), picture[y : y + height, x : x + width])


def _cut_masked(folder: Path, masked: Masked) -> list[np.ndarray]:
    """Saves the cutouts, and returns them with their backgrounds as examples for the silhouette network."""
    examples = []
    for name, image, mask in masked:
        _save(folder, f"{name}_0", _with_alpha(image, mask, TALLEST))
        examples.append(_with_alpha(image, mask, 128))
    return examples


def cut_out_eth80(data: Path) -> None:
    """Writes ETH-80's views as two sets: the categories that Fine-Match trains on, and those that it never sees."""
    for path in sorted((data / "identities/eth80").glob("*/*/*.png")):
        name, view = path.stem.split("-", 1)
        mask = read_picture(path.parent / "maps" / f"{path.stem}-map.png")[..., 0] > 127
        folder = "eth80_unseen" if name.rstrip(string.digits) in UNSEEN_CATEGORIES else "eth80"
        _save(data / "cutouts" / folder, f"{name}_{view}", _with_alpha(read_picture(path), mask, 128))


def save_figures(data: Path) -> None:
    """Writes drawn figures like the demo's, from which Fine-Match learns about flat colours."""
    for number, cutout in enumerate(synthetic_cutouts()):
        _save(data / "cutouts/figures", f"{Path(cutout.identity).name}_{number}", cutout.read())


def _cut_crops(folder: Path, crops: Path, network: SilhouetteNet) -> None:
    """Cuts out identity crops, whose file names start with the identity's four digits."""
    paths = sorted([*crops.glob("*.jpg"), *crops.glob("*.png")])
    for start in track(range(0, len(paths), 32), description=folder.name):
        images = [read_picture(path) for path in paths[start : start + 32]]
        for number, (image, alpha) in enumerate(zip(images, label_silhouettes(network, images), strict=True), start):
            if (alpha > 127).any(axis=1).mean() >= LEAST_HEIGHT_SHARE:
                _save(
                    folder, f"{paths[number].stem[:4]}_{paths[number].stem[4:].strip('_')}", np.dstack([image, alpha])
                )


def _in_oval(image: np.ndarray) -> np.ndarray:
    """A vehicle's crop as BGRA, less the corners, where the road shows."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, side) for side in image.shape[1::-1]))
    return _with_alpha(image, np.abs(x) ** 3 + np.abs(y) ** 3 <= 1, TALLEST_VEHICLE)


def cut_out_vehicles(data: Path) -> None:
    """Writes CityFlow's views, of which most are kept for a benchmark, and one view each of other sets' vehicles."""
    paths = sorted((data / "identities/cityflow").glob("*.jpg"))
    trained = sorted({path.stem[:4] for path in paths})[:-UNSEEN_VEHICLES]
    for path in paths:
        folder = "cityflow" if path.stem[:4] in trained else "cityflow_unseen"
        _save(data / "cutouts" / folder, path.stem, _in_oval(read_picture(path)))
    for name in ("surveil", "dhaka", "openimages_cars"):
        photos = read_photos(data / name, ("car", "bus", "truck"), data)
        for number, photo in enumerate(photos[:: max(1, len(photos) // VEHICLE_PHOTOS)]):
            for label in (label for label in photo.labels[:1] if label.class_id != IGNORED):
                left, top, right, bottom = np.maximum(label.box, 0).astype(int)
                crop = read_picture(photo.path)[top:bottom, left:right]
                if len(crop) >= SMALLEST_VEHICLE and 0.8 < crop.shape[1] / len(crop) < 2.5:
                    _save(data / "cutouts/vehicles", f"{name.partition('_')[0]}-{number}_0", _in_oval(crop))


def cut_out_all(data: Path) -> None:
    """Writes every set of cutouts that the shipped recipes and the benchmarks name."""
    out = data / "cutouts"
    cut_out_eth80(data)
    save_figures(data)
    cut_out_vehicles(data)
    _cut_masked(out / "voc_objects", _voc_objects(data))
    _cut_masked(out / "voc_occluders", _voc_objects(data, without=(VOC_PERSON, *VOC_VEHICLES)))
    people = [_cut_masked(out / "ccp", _clothing_parsing(data)), _cut_masked(out / "pennfudan", _penn_fudan(data))]
    torch.manual_seed(0)
    network = SilhouetteNet(BACKBONE).to(memory_format=torch.channels_last)
    train_silhouettes(network, people, SILHOUETTE_STEPS)
    for name in ("market_train", "market_query", "cuhk03", "cuhk01"):
        _cut_crops(out / name, data / "identities" / name, network)


if __name__ == "__main__":
    cut_out_all(Path(sys.argv[1]))
