"""The RoI stage written from the paper with torchvision's operators, and random cases to run it on.

The kernels' tests take it as their oracle, and the benchmarks as their baseline.
"""

import numpy as np

from motserve_kernels.roi.layout import RoiLayout, VisibilityRule, make_rois


def layout_for(grid=3, classes=2, rule=VisibilityRule.THRESHOLD, embedding_size=64, size=(20, 12), stride=8):
    return RoiLayout(*size, stride, grid, classes, embedding_size, rule, visibility_threshold=1 / classes)


def random_case(layout, frames, count, seed=0):
    """Return class, box and ReID maps, and RoIs of which some cross the border or are tiny."""
    random = np.random.default_rng(seed)
    depths = (layout.bins * layout.classes, layout.bins * 4, layout.embedding_size)
    maps = [2 * random.standard_normal((frames, layout.map_height, layout.map_width, d), np.float32) for d in depths]
    size = np.array([layout.map_width, layout.map_height]) * layout.stride
    corners = random.uniform(-0.2, 1.0, (count, 2)) * size
    boxes = np.hstack([corners, corners + random.uniform(0.001, 0.6, (count, 2)) * size])
    return *maps, make_rois(np.sort(random.integers(0, frames, count)), boxes)


def to_torch(layout, class_maps, box_maps, reid_map, device="cpu"):
    """Reorder the maps as torchvision wants them: channels first, and channel c·K² + bin."""
    import torch

    by_bin = [
        maps.reshape(*maps.shape[:3], layout.bins, -1).swapaxes(3, 4).reshape(maps.shape)
        for maps in (class_maps, box_maps)
    ]
    return [torch.from_numpy(maps).permute(0, 3, 1, 2).contiguous().to(device) for maps in (*by_bin, reid_map)]


def torch_classify(layout, class_maps, box_maps, rois):
    """Equations 8 to 13. Return tensors named as the prediction's fields, with the mask as R×K² booleans."""
    import torch
    from torchvision.ops import ps_roi_align

    logits, deltas = (
        ps_roi_align(maps, rois, layout.grid, 1 / layout.stride, 2).flatten(2) for maps in (class_maps, box_maps)
    )
    probabilities = logits.softmax(dim=1)
    first = 0 if layout.rule == VisibilityRule.BAND else 1
    mean, class_ids = probabilities.mean(dim=2)[:, first:].max(dim=1)
    class_ids = class_ids + first
    chosen = probabilities[torch.arange(len(rois), device=rois.device), class_ids]

    steps = (torch.arange(layout.grid, device=rois.device) + 0.5) / layout.grid
    x, y = ((rois[:, [axis]] + steps * (rois[:, [axis + 2]] - rois[:, [axis]])) / layout.stride for axis in (1, 2))
    mask = (((y >= 0) & (y <= layout.map_height))[:, :, None] & ((x >= 0) & (x <= layout.map_width))[:, None]).flatten(
        1
    )
    if layout.rule == VisibilityRule.THRESHOLD:
        mask &= chosen >= layout.visibility_threshold
    elif layout.rule == VisibilityRule.BAND:
        mask &= (chosen - mean[:, None]).abs() <= chosen.std(dim=1, correction=0, keepdim=True) + 1e-6
    return {
        "class_id": class_ids,
        "mean_probability": mean,
        "masked_probability": _masked_mean(chosen[:, None], mask)[:, 0],
        "deltas": _masked_mean(deltas, mask),
        "mask": mask,
    }


def torch_embed(layout, reid_map, rois, mask):
    """Equation 14, at unit length."""
    from torch.nn.functional import normalize
    from torchvision.ops import roi_align

    return normalize(
        _masked_mean(roi_align(reid_map, rois, layout.grid, 1 / layout.stride, 2, aligned=True).flatten(2), mask)
    )


def _masked_mean(bins, mask):
    weights = (mask | ~mask.any(dim=1, keepdim=True))[:, None]
    return (bins * weights).sum(dim=2) / weights.sum(dim=2)
