"""Counts and events from any stream's results: lines, zones, masks, movements between them, and speeds."""

from motserve_client.analytics.counter import Analytics
from motserve_client.analytics.events import Event
from motserve_client.analytics.ground import Ground
from motserve_client.analytics.shapes import Line, Mask, Movement, Shape, Zone

__all__ = ["Analytics", "Event", "Ground", "Line", "Mask", "Movement", "Shape", "Zone"]
