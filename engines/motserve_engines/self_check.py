"""The start-up self-check: a runtime must reproduce the fp32 reference on a built-in input, or it is not used."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from motserve_engines.errors import SelfCheckError
from motserve_engines.graphs.graph import Arrays, Graph
from motserve_engines.runtimes.network import Network

# The largest relative error of an output. GPUs round fp32 products to TF32, so even fp32 needs some room.
TOLERANCES = {"fp32": 0.02, "fp16": 0.05, "bf16": 0.3, "int8": 0.4}
SMALLEST_SPREAD = 1e-3

Comparison = Callable[[Arrays, Arrays], dict[str, float]]


@dataclass(frozen=True, slots=True)
class Finding:
    """One comparison with the reference."""

    subject: str
    error: float
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance  # False for NaN.


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The RMS difference, in units of the expected values' spread: a constant output scores 1 or more."""
    if actual.shape != expected.shape or expected.size == 0:
        return np.inf
    with np.errstate(all="ignore"):
        differences = np.subtract(actual, expected, dtype=np.float64)
        return float(np.sqrt(np.mean(differences**2)) / max(expected.std(dtype=np.float64), SMALLEST_SPREAD))


def compare_outputs(actual: Arrays, expected: Arrays) -> dict[str, float]:
    """The relative error of every expected output."""
    return {name: relative_error(actual[name], expected[name]) for name in expected}


def check_network(
    network: Network, graph: Graph, compare: Comparison = compare_outputs, note: str = ""
) -> list[Finding]:
    """Run the example on every worker, alone and in every slot of a full batch, which also warms them up.

    `note` is added to each subject, to tell a model's graphs apart.
    """
    errors: dict[str, list[float]] = {}
    with network.on_device():
        for worker in network.workers:
            for batch in sorted({1, network.max_batch}):
                outputs = worker.run({name: [row[0]] * batch for name, row in graph.example.items()})
                for slot in range(batch):
                    actual = outputs.read(slice(slot, slot + 1))
                    for subject, error in compare(actual, graph.reference).items():
                        errors.setdefault(subject + note, []).append(error)
    tolerance = TOLERANCES[network.precision]
    return required(Finding(subject, float(np.max(values)), tolerance) for subject, values in errors.items())


def required(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings, or raise SelfCheckError for the first that failed."""
    listed = list(findings)
    for finding in listed:
        if not finding.passed:
            raise SelfCheckError(
                f"it failed the self-check: {finding.subject} has an error of {finding.error:.3g}"
                f" against the fp32 reference, where {finding.tolerance:g} is allowed"
            )
    return listed
