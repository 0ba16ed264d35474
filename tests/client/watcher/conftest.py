import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import PATIENCE_SECONDS


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
