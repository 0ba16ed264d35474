"""Programs from outside Python. `.ci/tools` installs them."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.servers import PATIENCE_SECONDS, ROOT


def needs(*programs):
    """A mark that skips a test unless all of these are on the PATH."""
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)} on the PATH: see .ci/tools")


def run(*command, cwd=ROOT, **options):
    """The standard output of a command that must succeed."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def running(*command, **options):
    """A process that lives as long as the block."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
            process.wait(PATIENCE_SECONDS)
