"""Run as a script in a folder that holds frame.png: writes Ultralytics' own exports there, and its predictions."""

EXPORTS = {"yolov8n": {"dynamic": True}, "yolo11n": {}, "yolo26n": {"nms": False}}
IMAGE_SIZE = (192, 256)


def untrained(name, image, size=IMAGE_SIZE, bias=-4):
    """A new network gives every anchor the same score. The image's statistics make them differ."""
    import torch
    from ultralytics import YOLO
    from ultralytics.data.augment import LetterBox

    torch.manual_seed(0)
    yolo = YOLO(f"{name}.yaml")
    with torch.no_grad():
        for place, module in yolo.model.named_modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum, module.eps = 1.0, 0.02
            elif isinstance(module, torch.nn.Conv2d) and module.bias is not None and "cv3" in place:
                module.bias.fill_(bias)
        yolo.model.train()(torch.from_numpy(LetterBox(size)(image=image)).flip(2).permute(2, 0, 1)[None] / 255)
    return yolo


def main():
    import cv2
    import numpy as np
    from ultralytics import YOLO

    image = cv2.imread("frame.png")
    for name, options in EXPORTS.items():
        path = untrained(name, image).export(format="onnx", imgsz=IMAGE_SIZE, simplify=False, device="cpu", **options)
        (result,) = YOLO(path, task="detect").predict(image, conf=0.1, imgsz=IMAGE_SIZE, rect=False, device="cpu")
        np.save(f"{name}.npy", result.boxes.data.numpy())


if __name__ == "__main__":
    main()
