"""The start-up self-check: a runtime must reproduce the fp32 reference on a built-in input, or it is not used."""

from collections.abc import Callable, Iterable, Iterator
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
    """Run the example on every worker, and then a full batch, which also warms them up.

    `note` is added to each subject, to tell a model's graphs apart.
    """
    errors: dict[str, list[float]] = {}
    with network.on_device():
        for actual, expected in _cases(network, graph):
            for subject, error in compare(actual, expected).items():
                errors.setdefault(subject + note, []).append(error)
    tolerance = TOLERANCES[network.precision]
    return required(Finding(subject, float(np.max(values)), tolerance) for subject, values in errors.items())


def _cases(network: Network, graph: Graph) -> Iterator[tuple[Arrays, Arrays]]:
    """Pairs of a row's outputs and the right ones. In a batch, those are what the row gives alone."""
    for worker in network.workers:
        yield worker.run(graph.example).read(), graph.reference
    if network.max_batch == 1:
        return
    batch = distinct_rows(graph.example, network.max_batch)
    slots = [slice(slot, slot + 1) for slot in range(network.max_batch)]
    alone = [network.workers[0].run({name: rows[slot] for name, rows in batch.items()}).read() for slot in slots]
    for worker in network.workers:
        outputs = worker.run(batch)
        yield from zip(map(outputs.read, slots), alone, strict=True)


def distinct_rows(example: Arrays, count: int) -> Arrays:
    """A batch in which no row can pass for another: each is the example, rolled further round its width."""

    def rolled(row: np.ndarray) -> np.ndarray:
        axis = min(2, row.ndim - 1)
        step = max(1, row.shape[axis] // count)
        return np.concatenate([np.roll(row, slot * step, axis) for slot in range(count)])

    return {name: rolled(row) for name, row in example.items()}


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
