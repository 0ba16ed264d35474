"""The manual's examples, for tests to run."""

import re

from tests.support.servers import ROOT


def examples(page, language="python"):
    """The code blocks of a page under docs/."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
