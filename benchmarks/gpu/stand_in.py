"""`motserve serve`, with something else in TensorRT's place.

    python -m benchmarks.gpu.stand_in pytorch|replay serve

`pytorch` runs the dense network in PyTorch, on a GPU. `replay` needs none: a frame that it has seen before gets the
same detections at once, which leaves the rest of the server's work.
"""

import sys
from dataclasses import replace

from motserve.cli import main
from motserve_engines.psmot.detector import PsmotDetector
from motserve_engines.runtimes import selection


def command(kind: str) -> list[str]:
    return [sys.executable, "-m", __spec__.name, kind]


def use_pytorch() -> None:
    from benchmarks.gpu import pytorch_runtime

    selection.RUNTIMES["tensorrt"] = pytorch_runtime.open_network


def use_replay() -> None:
    detect, seen = PsmotDetector.detect, {}

    def replay(detector, frames, _wide=False):
        keys = [frame.pixels[::16, ::16].tobytes() for frame in frames]
        for key, frame in zip(keys, frames, strict=True):
            if key not in seen:
                (seen[key],) = detect(detector, [frame])
                seen[key].release()
        return [replace(seen[key]) for key in keys]

    PsmotDetector.detect = replay


if __name__ == "__main__":
    {"pytorch": use_pytorch, "replay": use_replay}[sys.argv.pop(1)]()
    main()
