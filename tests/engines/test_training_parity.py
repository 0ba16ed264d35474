"""The training-time network, the CPU path and the GPU's host path agree."""

import pytest

from motserve_engines import FrameResult
from motserve_engines.psmot.contract import roi_layout
from motserve_engines.psmot.scores import final_score
from tests.support.models import FAST, assert_same_detections, detect
from tests.support.roi_reference import to_torch, torch_classify, torch_embed

torch = pytest.importorskip("torch")
pytest.importorskip("timm")


@pytest.fixture(scope="module")
def in_pytorch(exact_cpu, images):
    """One frame, through PyTorch and torchvision alone."""
    from torchvision.models.detection._utils import BoxCoder
    from torchvision.ops import batched_nms

    from motserve_training.graph import ServedPsmot
    from motserve_training.network import regions
    from motserve_training.weights import read_network

    manifest, prepared = exact_cpu.manifest, exact_cpu.prepare(images[0])
    layout, thresholds = roi_layout(manifest), manifest.thresholds
    network, frames = read_network(FAST), torch.from_numpy(prepared.pixels[None])
    with torch.no_grad():
        logits, cells, edges, *maps = ServedPsmot(network, manifest.grid, manifest.proposals)(frames)
    proposed = logits[0].sigmoid() >= thresholds.proposal
    columns = manifest.input_size[0] // manifest.stride
    centres = torch.stack([cells[0] % columns, cells[0] // columns] * 2, dim=1) + 0.5
    anchors = (centres + edges[0].exp() * torch.tensor([-1, -1, 1, 1])) * manifest.stride
    rois = torch.nn.functional.pad(anchors[proposed], (1, 0))
    class_maps, box_maps, reid_map = to_torch(layout, *(item.contiguous().numpy() for item in maps))
    predictions = torch_classify(layout, class_maps, box_maps, rois)
    coder = BoxCoder(tuple(1 / scale for scale in regions.DELTA_SCALES))
    boxes = coder.decode_single(predictions["deltas"], rois[:, 1:])
    fields = {name: value.numpy() for name, value in predictions.items()}
    scores = final_score(logits[0, proposed].sigmoid().numpy(), fields, manifest.score_weights)
    class_ids, groups = predictions["class_id"].long() - 1, torch.arange(len(manifest.classes))
    for group in manifest.class_group_ids:
        groups[list(group)] = group[0]
    kept = batched_nms(boxes, torch.from_numpy(scores), groups[class_ids], thresholds.nms).numpy()
    kept = kept[scores[kept] >= thresholds.low_score]
    return FrameResult(
        prepared.to_source(boxes[kept].numpy()),
        scores[kept],
        class_ids[kept].numpy(),
        torch_embed(layout, reid_map, rois[kept], predictions["mask"][kept]).numpy(),
        predictions["mask"][kept].reshape(-1, manifest.grid, manifest.grid).numpy(),
    )


@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime-cpu", "tensorrt"])
def test_boxes_scores_visibility_and_embeddings_agree(runtime, request, load, images, in_pytorch):
    if runtime == "tensorrt":
        request.getfixturevalue("gpu")
    (result,) = detect(load(runtime=runtime, full_precision=True), images[:1])
    assert_same_detections(result, in_pytorch, pixels=0.02, rounding=1e-4)
