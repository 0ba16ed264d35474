"""What a detector costs, without the service: its start, its memory, and its time a frame.

    python -m benchmarks.detector [MODEL [RUNTIME]]

Run it twice: the first start fills the cache. Frames a second use every core that the process may run on.
"""

import resource
import statistics
import sys
import time
import timeit
from concurrent.futures import ThreadPoolExecutor

import motserve_engines

FRAMES = 40
FULL_HD = (1920, 1080)


def main(model: str = "psmot-fast", runtime: str = "auto") -> None:
    started = time.perf_counter()
    detector = motserve_engines.load_detector(model, runtime)  # Its imports count too.
    ready = time.perf_counter() - started
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    import cv2

    from motserve_engines.synthetic import DemoScene

    image = cv2.resize(DemoScene().frame(70)[0], FULL_HD).astype("uint8")
    frame = detector.prepare(image)

    def detect(count: int = 1, wide: bool = False) -> None:
        for result in detector.detect([frame] * count, wide):
            result.release()

    prepare_time = statistics.median(timeit.repeat(lambda: detector.prepare(image), number=1, repeat=FRAMES))
    detect_time = statistics.median(timeit.repeat(detect, number=1, repeat=FRAMES))
    wide_time = statistics.median(timeit.repeat(lambda: detect(wide=True), number=1, repeat=FRAMES))
    batches = [detector.max_batch] * FRAMES * detector.workers
    with ThreadPoolExecutor(detector.workers) as threads:
        seconds = timeit.timeit(lambda: list(threads.map(detect, batches)), number=1)
    print(f"{model} with {detector.runtime_name}: {detector.description}")
    print(f"  ready in {ready:.1f} s, with a peak of {megabytes:.0f} MB")
    print(f"  one 1080p frame: {1000 * prepare_time:.1f} ms to resize and {1000 * detect_time:.1f} ms to detect")
    print(f"  {1000 * wide_time:.1f} ms to detect with every core")
    print(f"  {sum(batches) / seconds:.1f} frames a second on {detector.workers} workers")


if __name__ == "__main__":
    main(*sys.argv[1:])
