"""What a PSMOT graph must give, according to its manifest."""

from motserve_engines.graphs.graph import Graph
from motserve_engines.manifest import PsmotManifest, Size
from motserve_kernels.roi.layout import DELTAS, RoiLayout, VisibilityRule

MAPS = frozenset({"class_maps", "box_maps", "reid_map"})


def roi_layout(manifest: PsmotManifest, input_size: Size | None = None) -> RoiLayout:
    """The manifest as the kernels need it, for its usual graph or the one of this input size."""
    width, height = input_size or manifest.input_size
    return RoiLayout(
        map_width=width // manifest.stride,
        map_height=height // manifest.stride,
        stride=manifest.stride,
        grid=manifest.grid,
        classes=len(manifest.classes) + 1,
        embedding_size=manifest.embedding_size,
        rule=VisibilityRule[manifest.visibility_rule.upper()],
        visibility_threshold=manifest.thresholds.visibility,
    )


def require_outputs(manifest: PsmotManifest, layout: RoiLayout, graph: Graph) -> None:
    """Raise ModelError unless the graph fits the manifest. The kernels check no bounds of their own."""
    cells = (layout.map_height, layout.map_width)
    graph.require_outputs(
        {
            "anchor_logits": ("float32", (manifest.proposals,)),
            "anchor_cells": ("int32", (manifest.proposals,)),
            "anchor_edges": ("float32", (manifest.proposals, 4)),
            "class_maps": ("float32", layout.class_map_shape),
            "box_maps": ("float32", (*cells, layout.bins * DELTAS)),
            "reid_map": ("float32", (*cells, layout.embedding_size)),
        }
    )
