"""A site's history, summed over intervals of its own clock: for `motserve report` and for the page."""

from motserve_client.watcher.reports.spreadsheet import report_csv, write_report

__all__ = ["report_csv", "write_report"]
