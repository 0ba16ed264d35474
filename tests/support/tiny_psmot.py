"""A PSMOT model folder with random weights, which loads at once. It has six classes and a portrait graph."""

import numpy as np
import onnx

from motserve_engines.manifest import PsmotManifest
from motserve_engines.tensor_file import write_tensors

CLASSES = ("person", "bicycle", "motorcycle", "car", "bus", "truck")
STRIDE, GRID, PROPOSALS, EMBEDDING_SIZE, FEATURES = 8, 3, 12, 16, 8
HEADS = {"anchor": 1, "edge": 4, "class": GRID**2 * (len(CLASSES) + 1), "box": GRID**2 * 4, "reid": EMBEDDING_SIZE}
SHAPES = {"stem": [FEATURES, 3, STRIDE, STRIDE]} | {
    f"{head}_head": [size, FEATURES, 1, 1] for head, size in HEADS.items()
}


def write_tiny_psmot(folder, input_size=(96, 64), portrait_graph="portrait.onnx", **fields):
    """Fill the folder and return it. `fields` go to its manifest."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    tensors = {name: random.standard_normal(shape) / np.sqrt(np.prod(shape[1:])) for name, shape in SHAPES.items()}
    tensors["class_head"] *= 4
    write_tensors(folder / "tensors", tensors, as_bytes=True)
    fields = {"stride": STRIDE, "grid": GRID, "proposals": PROPOSALS, "embedding_size": EMBEDDING_SIZE} | fields
    manifest = PsmotManifest(
        name="tiny", input_size=input_size, portrait_graph=portrait_graph, tensors="tensors", classes=CLASSES, **fields
    )
    manifest.write(folder)
    for size, name in manifest.graphs.items():
        onnx.save(_graph(*size), folder / name)
    return folder


def noise(width, height, seed=0):
    """A frame in which no two cells score alike."""
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def _graph(width, height):
    weights = ", ".join(f"float{shape} {name}" for name, shape in SHAPES.items())
    heads = "\n".join(f"{head}_planes = Conv(features, {head}_head)" for head in HEADS)
    cells = f"batch, {height // STRIDE}, {width // STRIDE}"
    return onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 19]>
        tiny (uint8[batch, {height}, {width}, 3] frames, {weights}) => (
            float[batch, {PROPOSALS}] anchor_logits, int32[batch, {PROPOSALS}] anchor_cells,
            float[batch, {PROPOSALS}, 4] anchor_edges, float[{cells}, {HEADS["class"]}] class_maps,
            float[{cells}, {HEADS["box"]}] box_maps, float[{cells}, {HEADS["reid"]}] reid_map
        ) <float grey = {{128}}, int64[1] count = {{{PROPOSALS}}}, int64[3] flat = {{0, 0, -1}}> {{
            pixels = Cast<to = 1>(frames)
            centred = Sub(pixels, grey)
            scaled = Div(centred, grey)
            planes = Transpose<perm = [0, 3, 1, 2]>(scaled)
            summed = Conv<strides = [{STRIDE}, {STRIDE}]>(planes, stem)
            features = Relu(summed)
            {heads}
            logits = Reshape(anchor_planes, flat)
            best_logits, best_cells = TopK<axis = 2>(logits, count)
            anchor_logits = Flatten(best_logits)
            cells = Flatten(best_cells)
            anchor_cells = Cast<to = 6>(cells)
            four_times = Concat<axis = 1>(best_cells, best_cells, best_cells, best_cells)
            edges = Reshape(edge_planes, flat)
            best_edges = GatherElements<axis = 2>(edges, four_times)
            anchor_edges = Transpose<perm = [0, 2, 1]>(best_edges)
            class_maps = Transpose<perm = [0, 2, 3, 1]>(class_planes)
            box_maps = Transpose<perm = [0, 2, 3, 1]>(box_planes)
            reid_map = Transpose<perm = [0, 2, 3, 1]>(reid_planes)
        }}""")
