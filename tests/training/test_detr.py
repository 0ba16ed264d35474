"""DETR-family detectors, against the transformers package's own predictions."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks.association.sets import DEFAULT_DATA
from motserve.cli.models import servable_model
from motserve_client.sources import open_source
from motserve_engines import ModelError, load_detector
from motserve_engines.manifest import read_manifest
from motserve_engines.placement import place_for
from motserve_engines.synthetic import DemoScene
from motserve_kernels.boxes import iou_matrix
from tests.support.gpu.rtx import assert_builds
from tests.support.models import detect

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from motserve_training.detr import SIGMOID_KINDS, SOFTMAX_KINDS, convert_detr  # noqa: E402

SIZE = (256, 160)
BEST = 5
REAL = "facebook/detr-resnet-50"
STREET = DEFAULT_DATA / "video" / "TUD-Stadtmitte"

needs_hub = pytest.mark.skipif(
    not os.environ.get("MOTSERVE_TEST_HUB"), reason="downloads 170 MB: set MOTSERVE_TEST_HUB=1"
)


def save_small(kind, folder, **processing):
    """An untrained model with few, narrow layers."""
    torch.manual_seed(0)
    trunk = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1] * 4, "layer_type": "basic"}
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    sizes |= {"num_queries": 12, "id2label": {0: "person", 1: "car", 2: "bus"}}
    if kind in ("d_fine", "rt_detr", "rt_detr_v2"):
        sizes |= {"backbone_config": transformers.RTDetrResNetConfig(**trunk, out_indices=[2, 3, 4])}
        if kind == "d_fine":
            stages = {"stage_in_channels": [8, 8, 16, 16], "stage_out_channels": trunk["hidden_sizes"]}
            stages |= {"stem_channels": [3, 8, 8], "stage_mid_channels": [8] * 4, "stage_numb_of_layers": [1] * 4}
            sizes["backbone_config"] = transformers.HGNetV2Config(
                **stages, hidden_sizes=trunk["hidden_sizes"], use_learnable_affine_block=True, out_indices=[2, 3, 4]
            )
            sizes["decoder_n_points"] = [3, 6, 3]  # As the published models have.
        sizes |= {"encoder_hidden_dim": 32, "decoder_in_channels": [32] * 3, "encoder_in_channels": [16, 16, 32]}
        processor = transformers.RTDetrImageProcessor(**{"size": {"width": SIZE[0], "height": SIZE[1]}} | processing)
    else:
        sizes |= {"backbone_config": transformers.ResNetConfig(**trunk, out_indices=[4])}
        processor = (
            transformers.DetrImageProcessor if kind == "detr" else transformers.ConditionalDetrImageProcessor
        )()
    model = transformers.AutoModelForObjectDetection.from_config(transformers.AutoConfig.for_model(kind, **sizes))
    for parameter in model.parameters():  # Its own start gives every query the same answer.
        if parameter.ndim > 1:
            torch.nn.init.xavier_normal_(parameter)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def assert_matches_transformers(source, folder, tmp_path, size):
    image = np.ascontiguousarray(DemoScene().frame(70)[0][-size[1] :, : size[0]])
    with load_detector(folder, "openvino", workers=1, cache_dir=tmp_path, full_precision=True) as detector:
        assert detector.manifest.batched
        raw = detector._network.run({"frames": image[None]})
        (found,) = detect(detector, [image])
    # As in transformers, there is no NMS.
    corners = raw["boxes"][0].clip(0, size * 2)
    is_reported = (raw["scores"][0] >= detector.manifest.thresholds.low_score) & (corners[:, 2:] > corners[:, :2]).all(
        1
    )
    assert np.array_equal(found.scores, raw["scores"][0, is_reported])
    model = transformers.AutoModelForObjectDetection.from_pretrained(source).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    with torch.no_grad():
        outputs = model(**processor(np.ascontiguousarray(image[..., ::-1]), do_resize=False, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(outputs, threshold=0, target_sizes=[size[::-1]])
    # Under a sigmoid it lists a box once for each class, where we keep the best class.
    rows = np.column_stack([expected["boxes"], 100 * expected["scores"], expected["labels"]])
    for ours in np.column_stack([raw["boxes"][0], 100 * raw["scores"][0], raw["class_ids"][0]])[:BEST]:
        assert np.abs(rows - ours).max(axis=1).min() < 0.1
    assert raw["scores"][0, 0] == pytest.approx(expected["scores"].max().item(), abs=1e-3)


@pytest.mark.parametrize("kind", sorted({*SOFTMAX_KINDS, *SIGMOID_KINDS} - {"d_fine"}))  # That one has the next test.
def test_each_kind_matches_transformers_and_builds(kind, tmp_path):
    source = save_small(kind, tmp_path / "source")
    convert_detr(str(source), tmp_path / "model", SIZE)
    assert_matches_transformers(source, tmp_path / "model", tmp_path, SIZE)
    assert_builds(tmp_path / "model", tmp_path)


@pytest.mark.parametrize("normalises", [False, True])
def test_a_processor_with_a_largest_height_and_width_keeps_the_frames_shape(tmp_path, normalises):
    sizes = {"size": {"max_height": 96, "max_width": 128}, "pad_size": {"height": 96, "width": 128}}
    source = save_small("rt_detr", tmp_path / "source", **sizes, do_pad=True, do_normalize=normalises)
    convert_detr(str(source), tmp_path / "model")
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    mean, spread = (processor.image_mean, processor.image_std) if normalises else (0, 1)
    for shape in (180, 320), (320, 180):
        image = np.full((*shape, 3), 255, np.uint8)
        own = processor(image, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()
        ours = place_for(read_manifest(tmp_path / "model"), image).pixels
        # Our padding is a grey, where the mean colour has a tint.
        np.testing.assert_allclose(ours / 255, own * spread + mean, atol=0.05)


def test_a_d_fine_on_the_hub_is_exported_once_matches_transformers_and_builds(tmp_path, monkeypatch, capfd):
    stored, commit = tmp_path / "hub/models--acme--small-d-fine", "0" * 40
    source = save_small("d_fine", stored / "snapshots" / commit)
    (stored / "refs").mkdir()
    (stored / "refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(stored.parent))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.chdir(tmp_path)
    capfd.readouterr()
    folder = servable_model("acme/small-d-fine", None, tmp_path / "cache")
    assert capfd.readouterr() == ("", "Fetching acme/small-d-fine from the Hugging Face hub.\n")
    assert_matches_transformers(source, folder, tmp_path, SIZE)
    assert_builds(Path(folder), tmp_path)
    shutil.rmtree(stored)
    assert servable_model("hf://acme/small-d-fine", None, tmp_path / "cache") == folder
    assert read_manifest(Path(folder)).provenance == {"source": "acme/small-d-fine", "architecture": "d_fine"}


@needs_hub
def test_the_real_detr_matches_transformers_and_builds(tmp_path):
    convert_detr(REAL, tmp_path / "model", (640, 384))
    assert_matches_transformers(REAL, tmp_path / "model", tmp_path, (640, 384))
    assert_builds(tmp_path / "model", tmp_path)


@needs_hub
@pytest.mark.skipif(not STREET.is_dir(), reason="the labelled sequences of ../shared/data are absent")
def test_the_real_detr_finds_its_own_boxes_in_a_frame_of_any_shape(tmp_path):
    convert_detr(REAL, tmp_path / "model")
    model = transformers.AutoModelForObjectDetection.from_pretrained(REAL).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(REAL, size={"shortest_edge": 480, "longest_edge": 1333})
    street = next(iter(open_source(STREET))).image
    shapes = {"4:3": street, "square": street[:, 160:], "3:4": street[:, 280:], "9:16": street[:, 370:]}
    with load_detector(tmp_path / "model", "openvino", workers=1, cache_dir=tmp_path) as detector:
        for shape, image in (shapes | {"8:3": street[90:330]}).items():
            with torch.no_grad():
                outputs = model(**processor(np.ascontiguousarray(image[..., ::-1]), return_tensors="pt"))
            (own,) = processor.post_process_object_detection(outputs, threshold=0.95, target_sizes=[image.shape[:2]])
            people = own["boxes"][own["labels"] == 1].numpy()
            assert len(people) >= 2
            assert np.median(iou_matrix(people, detect(detector, [image])[0].boxes).max(axis=1)) > 0.8, shape


def test_a_detr_is_padded_with_black_also_in_a_folder_that_predates_the_field(tmp_path):
    convert_detr(str(save_small("detr", tmp_path / "source")), tmp_path / "model", SIZE)
    path = tmp_path / "model" / "manifest.json"
    manifest = json.loads(path.read_text())
    assert (manifest.pop("padding"), manifest["thresholds"]["high_score"]) == (0, 0.91)
    path.write_text(json.dumps(manifest))
    with load_detector(path.parent, "onnxruntime-cpu", workers=1, cache_dir=tmp_path) as detector:
        pixels = detector.prepare(np.full((90, 90, 3), 200, np.uint8)).pixels
    assert (pixels[0, 0, 0], pixels[0, -1, 0]) == (200, 0)


def test_another_kind_of_model_is_named_and_its_code_is_not_run(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "mine", "auto_map": {"AutoConfig": "code.Config"}}')
    (tmp_path / "code.py").write_text("raise SystemExit('ran')")
    with pytest.raises(ModelError, match=r"of the type 'mine'; supported are detr"):
        convert_detr(str(tmp_path), tmp_path / "model")


def test_pickled_weights_are_not_read(tmp_path):
    source = save_small("detr", tmp_path / "source")
    (source / "model.safetensors").rename(source / "pytorch_model.bin")
    with pytest.raises(ModelError, match=r"model\.safetensors.*with safetensors weights"):
        convert_detr(str(source), tmp_path / "model")
