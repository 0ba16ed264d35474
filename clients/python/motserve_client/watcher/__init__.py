"""The site watcher: it reads a site's cameras, has them tracked, and turns the tracks into counts and events.

Each camera has a thread (`cameras`), which saves its checkpoint, counts and events in one transaction (`state`). A
recording's does the same as a job, which is redone when the file or the settings change. Each output has a thread that
delivers the saved events (`outputs`). The main thread (`run`, `site`) follows the site's file (`config`), and another
serves the page and the metrics (`page`). The page and `motserve report` sum up the saved history (`reports`).
"""

from motserve_client.watcher.errors import SiteError
from motserve_client.watcher.run import DEFAULT_PORT, watch_site

__all__ = ["DEFAULT_PORT", "SiteError", "watch_site"]
