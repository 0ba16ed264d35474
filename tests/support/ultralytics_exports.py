"""Run as a script in a folder that holds frame.png: writes Ultralytics' own exports there, and its predictions.

It has a process to itself because importing ultralytics changes settings of OpenCV and PyTorch.
"""

EXPORTS = {"yolov8n": {"dynamic": True}, "yolo11n": {}, "yolo26n": {"nms": False}}
IMAGE_SIZE = (192, 256)


def main():
    import cv2
    import numpy as np
    import torch
    from ultralytics import YOLO
    from ultralytics.data.augment import LetterBox

    image = cv2.imread("frame.png")
    seen = torch.from_numpy(LetterBox(IMAGE_SIZE)(image=image)).flip(2).permute(2, 0, 1)[None] / 255
    for name, options in EXPORTS.items():
        torch.manual_seed(0)
        yolo = YOLO(f"{name}.yaml")
        # Untrained, it gives every anchor the same score. The image's statistics make them differ.
        with torch.no_grad():
            for place, module in yolo.model.named_modules():
                if isinstance(module, torch.nn.BatchNorm2d):
                    module.momentum, module.eps = 1.0, 0.02
                elif isinstance(module, torch.nn.Conv2d) and module.bias is not None and "cv3" in place:
                    module.bias.fill_(-4)
            yolo.model.train()(seen)
        path = yolo.export(format="onnx", imgsz=IMAGE_SIZE, simplify=False, device="cpu", **options)
        (result,) = YOLO(path, task="detect").predict(image, conf=0.1, imgsz=IMAGE_SIZE, rect=False, device="cpu")
        np.save(f"{name}.npy", result.boxes.data.numpy())


if __name__ == "__main__":
    main()
