from contextlib import ExitStack, closing

import pytest

from motserve_engines import load_detector
from motserve_engines.synthetic import DemoScene
from tests.support.gpu.host_kernels import HostKernels
from tests.support.gpu.pretend import pretend_gpu
from tests.support.models import FAST


@pytest.fixture(scope="session")
def engine_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("engine-cache")


@pytest.fixture(scope="session")
def images():
    """Consecutive frames of the demo scene."""
    scene = DemoScene()
    return [scene.frame(number)[0] for number in range(70, 76)]


@pytest.fixture(scope="session")
def exact_cpu(engine_cache):
    """The CPU path in fp32, which the other paths are compared with."""
    with load_detector(FAST, "openvino", workers=1, cache_dir=engine_cache, full_precision=True) as detector:
        yield detector


@pytest.fixture(scope="session")
def host_kernels(tmp_path_factory):
    with closing(HostKernels(tmp_path_factory.mktemp("kernels"))) as kernels:
        yield kernels


@pytest.fixture
def gpu(monkeypatch, host_kernels):
    return pretend_gpu(monkeypatch, host_kernels)


@pytest.fixture
def load(engine_cache):
    """Loads detectors of the smallest size, and closes them after the test."""
    with ExitStack() as stack:

        def load(model=FAST, runtime="cpu", **options):
            options = {"workers": 1, "max_batch": 1, "cache_dir": engine_cache} | options
            return stack.enter_context(load_detector(model, runtime, **options))

        yield load
