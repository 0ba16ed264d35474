"""Choosing a runtime: the first of a list that loads the model and passes its self-check."""

import logging
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TypeVar

from motserve_engines import RUNTIME_CHOICES
from motserve_engines.errors import EngineError, ModelError, RuntimeUnavailableError, one_line
from motserve_engines.graphs.graph import Graph
from motserve_engines.runtimes.network import Network, RuntimeOptions

Model = TypeVar("Model")
Opener = Callable[[Graph, RuntimeOptions], Network]

logger = logging.getLogger(__name__)


def _lazily(module: str, function: str) -> Opener:
    return lambda graph, options: getattr(import_module(f"{__package__}.{module}"), function)(graph, options)


CPU_RUNTIMES = {
    "openvino": _lazily("open_vino", "open_network"),
    "onnxruntime-cpu": _lazily("onnx_runtime", "open_cpu_network"),
}
RUNTIMES = {
    "tensorrt": _lazily("tensor_rt", "open_network"),
    "onnxruntime-cuda": _lazily("onnx_runtime", "open_cuda_network"),
    **CPU_RUNTIMES,
}


def candidates(choice: str) -> Mapping[str, Opener]:
    """The runtimes that a choice allows, best first."""
    if choice not in RUNTIME_CHOICES:
        raise EngineError(f"no runtime {choice!r}: choose one of {', '.join(RUNTIME_CHOICES)}")
    return {choice: RUNTIMES[choice]} if choice in RUNTIMES else {"auto": RUNTIMES, "cpu": CPU_RUNTIMES}[choice]


def open_first(
    runtimes: Mapping[str, Opener], graphs: Mapping[Graph, RuntimeOptions], start: Callable[[list[Network]], Model]
) -> tuple[Model, str, str]:
    """Open a model's graphs in one runtime after another, until `start` accepts their networks.

    Return what `start` made of them, that runtime's name, and why it was chosen.
    """
    for graph in graphs:
        _ = graph.reference  # First, so that a model that is broken in fp32 is not blamed on a runtime.
    refusals: dict[str, list[str]] = {}  # By reason, since with no GPU two runtimes give the same one.
    for name, open_network in runtimes.items():
        networks = []
        try:
            for graph, options in graphs.items():
                networks.append(open_network(graph, options))
            model = start(networks)
        except Exception as error:  # Whatever a library raises, the next runtime may still work.
            for network in networks:
                network.close()
            if isinstance(error, ModelError):
                raise
            if len(runtimes) == 1:
                kind = type(error) if isinstance(error, RuntimeUnavailableError) else RuntimeUnavailableError
                raise kind(f"the {name} runtime cannot be used: {one_line(error)}") from error
            logger.debug("%s cannot be used", name, exc_info=True)
            refusals.setdefault(one_line(error), []).append(name)
            continue
        why = "asked for by name" if len(runtimes) == 1 else _describe(refusals) or "the first choice"
        return model, name, f"{networks[0].description}; {why}"
    raise RuntimeUnavailableError(f"no runtime can be used: {_describe(refusals)}")


def _describe(refusals: Mapping[str, list[str]]) -> str:
    return "; ".join(f"not {' or '.join(names)}: {reason}" for reason, names in refusals.items())
