"""The start-up self-check on a GPU. Unlike `motserve doctor`, it fails where only the CPU would serve.

python -m benchmarks.gpu.self_check [MODEL]
"""

import sys
from importlib.util import find_spec

from benchmarks.gpu.load import open_detector
from motserve_engines import Detector, Matcher, load_matcher


def report(name: str, model: Detector | Matcher) -> None:
    """A model that fails its self-check doesn't load, so this only prints."""
    with model:
        print(f"{name} with {model.runtime_name}: {model.runtime_reason}")
        for finding in model.findings:
            print(f"  {finding.subject}: error {finding.error:.2g}, limit {finding.tolerance:g}")


def main(model: str = "psmot-balance") -> None:
    report(model, open_detector(model))
    if find_spec("tensorrt"):
        report("fine-match", load_matcher(runtime="tensorrt"))
    else:
        print("Fine-Match was not checked: it needs TensorRT.")


if __name__ == "__main__":
    main(*sys.argv[1:])
