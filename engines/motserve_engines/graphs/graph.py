"""A network as the runtimes receive it. The onnx packages are only imported when the cache lacks something."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy

from motserve_engines import quantisation, tensor_file
from motserve_engines.cache import Cache, digest
from motserve_engines.errors import EngineError, ModelError, one_line
from motserve_engines.folders import read_file
from motserve_engines.reference import run_once

Precision = Literal["fp32", "fp16", "int8"]
Arrays = dict[str, np.ndarray]


class Graph:
    """An ONNX graph whose inputs and outputs all start with the batch, and whose other sides are fixed.

    `example` is one row of every input: it gives their shapes, and the self-check its case. `tensors` holds the weights
    that the graph takes as further inputs. With `ranges`, the CPU runs INT8. The `resident` outputs stay on a GPU.
    """

    def __init__(
        self,
        path: Path,
        example: Mapping[str, np.ndarray],
        cache: Cache,
        *,
        tensors: Path | None = None,
        ranges: Path | None = None,
        resident: frozenset[str] = frozenset(),
    ) -> None:
        self.path, self.cache, self.ranges, self.resident = path, cache, ranges, resident
        self.example = {name: np.ascontiguousarray(array) for name, array in example.items()}
        self._tensors = tensors
        graph_digest = digest(read_file(path))
        self.fingerprint = digest(read_file(tensors)) if tensors else graph_digest
        # The code that derives is part of the key, so an upgrade can never serve an older version's graph.
        modules = [*sorted(Path(__file__).parent.glob("*.py")), Path(quantisation.__file__), Path(tensor_file.__file__)]
        code = [module.read_bytes() for module in modules]
        shapes = str({name: (array.shape, array.dtype) for name, array in self.example.items()})
        self.key = digest(graph_digest, self.fingerprint, read_file(ranges) if ranges else b"", shapes, *code)

    def onnx(self, precision: Precision) -> bytes:
        """The serialised graph with its weights, at this precision. Its inputs and outputs keep their types."""
        return self.cache.fetch(f"{self.key}.{precision}.graph", lambda: self._derive(precision))

    @cached_property
    def reference(self) -> Arrays:
        """The outputs for `example`, from ONNX Runtime in fp32 on the CPU."""
        name = digest(self.key, *(array.tobytes() for array in self.example.values()))
        return safetensors.numpy.load(self.cache.fetch(f"{name}.reference", self._run_reference))

    def require_outputs(self, expected: Mapping[str, tuple[str, tuple[int, ...]]]) -> None:
        """Raise ModelError unless each of these outputs has this type and, after the batch, this shape."""
        for name, wanted in expected.items():
            output = self.reference.get(name)
            found = "absent" if output is None else (output.dtype.name, output.shape[1:])
            if found != wanted:
                raise ModelError(f"{self.path} does not fit its manifest: the output {name} is {found}, not {wanted}")

    def _run_reference(self) -> bytes:
        try:
            outputs = run_once(self.onnx("fp32"), self.example)
        except EngineError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise ModelError(f"{self.path} does not run: {one_line(error)}") from error
        for name, output in outputs.items():
            if output.shape[:1] != (1,):
                raise ModelError(f"{self.path}: the output {name} does not start with the batch")
            if np.isnan(output).any():
                raise ModelError(f"{self.path}: the output {name} holds NaN even in fp32, so the weights are damaged")
        return safetensors.numpy.save(outputs)

    def _derive(self, precision: Precision) -> bytes:
        from motserve_engines.graphs import editing, folding, half, int8, loading

        model = loading.load_model(self.path, self._tensors, self.example)
        folding.fold(model)
        if precision == "fp16":
            half.convert(model)
        elif precision == "int8":
            int8.quantise(model, self._read_ranges())
        return editing.serialise(model)

    def _read_ranges(self) -> dict[str, tuple[float, float]]:
        assert self.ranges is not None, "INT8 needs ranges"
        try:
            stored = json.loads(read_file(self.ranges))
            return {name: (float(low), float(high)) for name, (low, high) in stored.items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise ModelError(f"{self.ranges} does not map tensor names to [low, high]: {error}") from error
