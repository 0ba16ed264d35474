"""`motserve serve`, with something else in TensorRT's place.

    python -m benchmarks.gpu.stand_in pytorch|replay serve

`pytorch` runs the dense network in PyTorch, on a GPU. `replay` needs none, and leaves all of the server's work but the
networks'. A frame that it has seen before gets the same detections after a fixed delay, in a GPU's batches. Fine-Match
has a delay too, and finds the evidence even. With $LOCK_SAMPLES, it writes `lock_samples` to that file.
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import motserve_engines
from motserve.cli import main
from motserve_engines.fine_match.matcher import CROPS, LOGITS, MAPS, SUPPORTS
from motserve_engines.psmot.detector import PsmotDetector
from motserve_engines.runtimes import selection

BATCH_SECONDS, FINE_MATCH_SECONDS = 0.005, 0.001
WORKERS, MAX_BATCH = 2, 16  # As TensorRT has.
SEEN: dict[bytes, motserve_engines.FrameResult] = {}


def command(kind: str) -> list[str]:
    return [sys.executable, "-m", __spec__.name, kind]


def use_pytorch() -> None:
    from benchmarks.gpu import pytorch_runtime

    selection.RUNTIMES["tensorrt"] = pytorch_runtime.open_network


def use_replay() -> None:
    load_detector, load_matcher = motserve_engines.load_detector, motserve_engines.load_matcher

    def replaying_detector(*arguments, **options):
        detector = load_detector(*arguments, **options)

        def detect(frames, _wide=False):
            keys = [frame.pixels[::16, ::16].tobytes() for frame in frames]
            for key, frame in zip(keys, frames, strict=True):
                if key not in SEEN:
                    (SEEN[key],) = PsmotDetector.detect(detector, [replace(frame, keep_maps=False)])
            time.sleep(BATCH_SECONDS)
            return [replace(SEEN[key]) for key in keys]

        detector.detect, detector.has_wide_worker = detect, False
        detector.workers, detector.max_batch = WORKERS, MAX_BATCH
        return detector

    def even_matcher(*arguments, **options):
        matcher = load_matcher(*arguments, **options)

        def zeros(output, count, shape):
            time.sleep(FINE_MATCH_SECONDS)
            return {output: np.zeros((count, *shape), np.float32)}

        matcher._embedding.run = lambda inputs: zeros(MAPS, len(inputs[CROPS]), matcher.shape)
        matcher._relation.run = lambda inputs: zeros(LOGITS, len(inputs[SUPPORTS]), [1])
        return matcher

    motserve_engines.load_detector, motserve_engines.load_matcher = replaying_detector, even_matcher
    if path := os.environ.get("LOCK_SAMPLES"):
        from benchmarks.gpu import lock_samples

        lock_samples.start(Path(path))


if __name__ == "__main__":
    {"pytorch": use_pytorch, "replay": use_replay}[sys.argv.pop(1)]()
    main()
