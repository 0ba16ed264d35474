"""A model folder from a DETR-family detector, on the Hugging Face hub or in a folder."""

import os
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from motserve_engines.errors import ModelError, one_line
from motserve_engines.manifest import PADDED_WITH_BLACK, Size
from motserve_engines.third_party.wrapping import ANY_STRETCH, NO_NMS, write_folder
from motserve_training.graph import to_onnx

# The first kinds take a softmax whose last class is "nothing"; the others, a sigmoid for each class.
SOFTMAX_KINDS = ("detr",)
SIGMOID_KINDS = ("conditional_detr", "d_fine", "rt_detr", "rt_detr_v2")
DEFAULT_SIZE = (800, 480)  # For kinds that take any size: near the shortest side that they were trained on.
MILD_STRETCH = 1.34


class RawHead(nn.Module):
    """Gives a DETR the input and the raw output layout that `wrapping` describes."""

    def __init__(self, model: Any, processor: Any, size: tuple[int, int]) -> None:
        super().__init__()
        self.model, self._size = model, size
        normalises = processor.do_normalize
        self._mean = torch.tensor(processor.image_mean if normalises else [0.0] * 3).view(3, 1, 1)
        self._spread = torch.tensor(processor.image_std if normalises else [1.0] * 3).view(3, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        outputs = self.model(pixel_values=(images - self._mean) / self._spread)
        exclusive = self.model.config.model_type in SOFTMAX_KINDS
        probabilities = outputs.logits.softmax(dim=2)[..., :-1] if exclusive else outputs.logits.sigmoid()
        boxes = outputs.pred_boxes * torch.tensor(self._size * 2, dtype=torch.float32)
        return torch.cat([boxes, probabilities], dim=2).transpose(1, 2)


def convert_detr(source: str, folder: Path, input_size: tuple[int, int] | None = None) -> None:
    """Write the folder, or raise ModelError. Only safetensors weights are read, and none of the model's code runs."""
    model, processor = _load(source)
    own_size, fitting = _fitting(processor, model.config.model_type)
    width, height = size = input_size or own_size
    try:
        graph = to_onnx(RawHead(model, processor, size), {"images": torch.zeros(1, 3, height, width)}, ["raw"])
    except RuntimeError as error:
        raise ModelError(f"{source} cannot be exported at {width}×{height}: {one_line(error)}") from error
    labels = model.config.id2label
    write_folder(
        graph,
        folder,
        size,
        [labels[number] for number in sorted(labels)],
        name=Path(source).resolve().name,
        # Training teaches a DETR to box each object once, so NMS would only remove objects that overlap.
        thresholds={"nms": NO_NMS, "high_score": _even_score(model.config)},
        provenance={"source": source, "architecture": model.config.model_type},
        **fitting,
    )


def _fitting(processor: Any, kind: str) -> tuple[Size, dict[str, Any]]:
    """The input's size, and the manifest's fields that fit a frame to it as the model's own processor does."""
    if size := _size(processor.size, "width", "height"):
        return size, {"max_stretch": ANY_STRETCH}
    if size := _size(processor.size, "max_width", "max_height"):
        # It keeps the frame's shape, and pads with zeros after normalising, which is the mean colour.
        is_black = kind in PADDED_WITH_BLACK or not processor.do_normalize
        padding = 0 if is_black else round(255 * fmean(processor.image_mean))
        padded = _size(processor.pad_size, "width", "height") if processor.do_pad else None
        return padded or size, {"max_stretch": 1, "padding": padding}
    return DEFAULT_SIZE, {"max_stretch": MILD_STRETCH}


def _size(sizes: Any, width: str, height: str) -> Size | None:
    return (sizes[width], sizes[height]) if sizes and sizes.get(width) and sizes.get(height) else None


def _even_score(config: Any) -> float | None:
    """The score at which a box is as likely real as not, if the training says so.

    A softmax's loss weighs "nothing" by `eos_coefficient`, usually 0.1, which inflates every box's odds by its inverse.
    """
    return round(1 / (1 + config.eos_coefficient), 2) if config.model_type in SOFTMAX_KINDS else None


def _load(source: str) -> tuple[Any, Any]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # With no safetensors file, transformers would otherwise ask the hub to make one.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    from transformers import AutoImageProcessor, AutoModelForObjectDetection, PretrainedConfig, logging

    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    supported = f"supported are {', '.join(SOFTMAX_KINDS + SIGMOID_KINDS)}, with safetensors weights"
    try:
        kind = PretrainedConfig.get_config_dict(source)[0].get("model_type")
        if kind not in SOFTMAX_KINDS + SIGMOID_KINDS:
            raise ModelError(f"{source} is a model of the type {kind!r}; {supported}")
        model, loading = AutoModelForObjectDetection.from_pretrained(
            source,
            use_safetensors=True,
            trust_remote_code=False,
            attn_implementation="eager",
            dtype=torch.float32,
            output_loading_info=True,
        )
        processor = AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    except ModelError:
        raise
    except Exception as error:  # The hub client, the configuration's checks and safetensors share no narrower base.
        raise ModelError(f"cannot load {source}: {one_line(error)}; {supported}") from error
    if missing := sorted(loading["missing_keys"]):  # They would be filled with random values.
        raise ModelError(f"the weights of {source} lack {missing[0]}")
    return model, processor
