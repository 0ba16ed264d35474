"""Run as a script in a folder that holds frame.png: writes RF-DETR's own export there, and its predictions."""

SIDE = 128


def untrained():
    """A nano with COCO's classes, cut down to two layers of its trunk."""
    import torch
    from rfdetr import RFDETRNano

    torch.manual_seed(0)
    small = {"resolution": SIDE, "out_feature_indexes": [1, 2], "num_queries": 30, "num_select": 30, "group_detr": 1}
    detector = RFDETRNano(pretrain_weights=None, device="cpu", positional_encoding_size=SIDE // 16, **small)
    network = detector.model.model
    trunk = network.backbone[0].encoder.encoder.encoder
    trunk.layer = trunk.layer[:2]
    with torch.no_grad():  # Its own start gives every query the same answer.
        network.query_feat.weight.normal_()
        network.class_embed.weight.normal_(std=0.05)
        network.class_embed.bias.fill_(-3)
        network.bbox_embed.layers[-1].weight.normal_(std=0.05)
    return detector


def main():
    import json
    from pathlib import Path

    from PIL import Image
    from rfdetr.assets.coco_classes import COCO_CLASSES

    detector = untrained()
    found = detector.predict(Image.open("frame.png"), threshold=0.1)
    rows = zip(found.xyxy.tolist(), found.confidence.tolist(), found.data["class_name"], strict=True)
    Path("expected.json").write_text(json.dumps({"found": list(rows), "categories": COCO_CLASSES}))
    Path(detector.export(output_dir="export", verbose=False)).rename("rf-detr.onnx")


if __name__ == "__main__":
    main()
