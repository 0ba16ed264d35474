"""The last step of an image's build: it does the work of a first start, so that no container has to.

That leaves Python's bytecode for the modules that are used, and Numba's machine code. With MOTSERVE_PREBUILT_DIR it
also leaves the INT8 graphs of the presets that suit a CPU.
"""

import importlib
import os
import pkgutil
import tempfile
from pathlib import Path

import motserve
import motserve_client
from motserve.session.warm_up import warm_up
from motserve_engines import load_detector, load_matcher
from motserve_engines.cache import PREBUILT_VARIABLE

OPTIONAL_MODULES = ("__main__", "motserve.evaluation")  # The first would run, and the second needs the eval extra.

for package in motserve, motserve_client:
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(OPTIONAL_MODULES):
            importlib.import_module(module.name)

with tempfile.TemporaryDirectory() as scratch:
    prebuilt = os.environ.get(PREBUILT_VARIABLE)
    folder = Path(prebuilt or scratch)
    for preset in ["psmot-fast", "psmot-balance"] if prebuilt else ["psmot-fast"]:
        load_detector(preset, "openvino", workers=1, cache_dir=folder).close()
    load_matcher(runtime="openvino", workers=1, cache_dir=folder).close()
    for graph in folder.glob("*.int8.graph"):  # The fp32 one served only to make the self-check's reference.
        graph.with_name(graph.name.replace(".int8.", ".fp32.")).unlink()

warm_up()
