"""`python -m motserve_client.watcher SITE.toml`: `motserve watch` for those who install the client alone."""

import argparse
import sys
from pathlib import Path

from motserve_client import ClientError
from motserve_client.watcher.run import DEFAULT_PORT, watch_site

parser = argparse.ArgumentParser("python -m motserve_client.watcher", description="Count what a site's cameras see.")
parser.add_argument("site", type=Path, help="the site's TOML file, which must name a server")
parser.add_argument(
    "--port", type=int, default=DEFAULT_PORT, help="the port of the page and the metrics; 0 takes a free one"
)
parser.add_argument("--realtime", action="store_true", help="read files at their own frame rate")
parser.add_argument("--preview", action="store_true", help="to draw shapes: repeat files, and keep no counts or events")
arguments = parser.parse_args()
try:
    sys.exit(watch_site(arguments.site, arguments.port, realtime=arguments.realtime, preview=arguments.preview))
except ClientError as error:
    sys.exit(f"error: {error}")
