"""Counts and events from any stream's results: lines that are crossed, zones that are visited, and masks."""

from motserve_client.analytics.counter import Analytics
from motserve_client.analytics.events import Event
from motserve_client.analytics.shapes import Line, Mask, Shape, Zone

__all__ = ["Analytics", "Event", "Line", "Mask", "Shape", "Zone"]
