"""Run as a script in an empty folder: checks the drop-in on Ultralytics' own results, and the manual's recipe."""

import numpy as np

from motserve import DropInTracker
from tests.support.footage import blob_boxes, blob_image, write_video
from tests.support.pages import examples
from tests.support.ultralytics_exports import untrained

NAMES = {0: "tall", 1: "wide"}


def check_results():
    import torch
    from ultralytics.engine.results import Results

    upright, oriented = DropInTracker(), DropInTracker()
    for index in range(4):
        image, (tall, wide) = blob_image(index), blob_boxes(index)
        rows = torch.tensor([[0, 0, 9, 9, 0.15, 0], [*tall, 0.9, 0], [*wide, 0.8, 1]]).half()
        keypoints = torch.arange(3.0)[:, None, None].expand(3, 17, 3)
        result = upright.update_with_result(Results(image, "", NAMES, boxes=rows, keypoints=keypoints))
        turned = np.array([[100 + index, 90, 60, 20, 0.5, 77, 0.9, 1]], np.float32)  # With another tracker's ID.
        obb = oriented.update_with_result(Results(image, "", NAMES, obb=turned)).obb
    assert result.boxes.id.int().tolist() == [1, 2]
    assert torch.equal(result.boxes.data[:, [0, 1, 2, 3, 5, 6]], rows[1:].float())
    assert result.keypoints.data[:, 0, 0].tolist() == [1, 2]
    assert [(row["name"], row["track_id"]) for row in result.summary()] == [("tall", 1), ("wide", 2)]
    np.testing.assert_allclose(obb.data, [[103, 90, 60, 20, 0.5, 1, 0.9, 1]])
    assert upright.update_with_result(Results(image, "", NAMES, boxes=rows[:0])).boxes.id.tolist() == []


def check_recipe():
    image = blob_image(0)
    write_video("clip.mp4", [image] * 3)
    untrained("yolo11n", image, (480, 640), bias=-2).save("yolo11n.pt")
    exec(examples("migrating.md")[1], names := {})
    assert len(set(names["ids"].tolist())) == len(names["result"]) > 0
    assert (names["picture"] != image).any()


if __name__ == "__main__":
    check_results()
    check_recipe()
