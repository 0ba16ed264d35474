"""Small labelled folders, made from the demo scene."""

import json

import cv2
import numpy as np

from motserve_engines.synthetic import DemoScene
from motserve_engines.synthetic.figures import Figure

FRAMES = (0, 50, 100, 150)


def write_coco(folder, images="images", labels="labels.json"):
    """Odd figures are walkers and even ones are runners."""
    scene = DemoScene()
    (folder / images).mkdir(parents=True, exist_ok=True)
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 0, "name": "unused"}, {"id": 7, "name": "walker"}, {"id": 3, "name": "runner"}],
    }
    for number in FRAMES:
        image, boxes, identities = scene.frame(number)
        cv2.imwrite(str(folder / images / f"{number}.jpg"), image)
        coco["images"].append({"id": number, "file_name": f"{number}.jpg"})
        for (left, top, right, bottom), identity in zip(boxes.tolist(), identities, strict=True):
            box = [left, top, right - left, bottom - top]
            coco["annotations"].append({"image_id": number, "category_id": 7 if identity % 2 else 3, "bbox": box})
    (folder / labels).parent.mkdir(exist_ok=True)
    (folder / labels).write_text(json.dumps(coco))
    return coco


def write_sequence(folder, as_video=False):
    """A MOTChallenge sequence."""
    scene = DemoScene()
    (folder / "gt").mkdir(parents=True)
    frames, rows = [scene.frame(number) for number in FRAMES], []
    for number, (_, boxes, identities) in enumerate(frames, 1):
        for (left, top, right, bottom), identity in zip(boxes, identities, strict=True):
            rows.append(f"{number},{identity},{left},{top},{right - left},{bottom - top},1,1,1\n")
    (folder / "gt/gt.txt").write_text("".join(rows))
    if as_video:
        writer = cv2.VideoWriter(str(folder / "video.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), scene.fps, scene.size)
        for image, _, _ in frames:
            writer.write(image)
        writer.release()
    else:
        (folder / "img1").mkdir()
        for number, (image, _, _) in enumerate(frames, 1):
            cv2.imwrite(str(folder / f"img1/{number:06}.jpg"), image)


def write_cutouts(folder, count=4):
    """Two views of each of `count` figures."""
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    for identity in range(count):
        figure = Figure.random(random, identity / count)
        for view in range(2):
            cv2.imwrite(str(folder / f"{identity}_{view}.png"), figure.sprite(96, view)[:, 28:68])
