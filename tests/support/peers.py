"""The packages that users come from. .ci/run installs them in a folder of their own."""

import os
import subprocess
import sys

import pytest

from tests.support.servers import ROOT


def peers_folder():
    return os.environ.get("MOTSERVE_TEST_PEERS") or pytest.skip(
        "set MOTSERVE_TEST_PEERS to a folder with the packages of .ci/peers.txt, as .ci/run does"
    )


def run_with_peers(module, folder):
    """Run a module as a script. Importing a peer changes settings of OpenCV and PyTorch, so tests never do."""
    path = os.pathsep.join([peers_folder(), str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
    offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(folder), "PYTHONPATH": path}
    subprocess.run([sys.executable, "-P", "-m", module.__name__], cwd=folder, env=os.environ | offline, check=True)
