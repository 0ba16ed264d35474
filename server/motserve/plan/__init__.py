"""When and where to detect. It is decided here alone, from pixels, capture times and the tracks.

So a stream detects the same rectangles of the same frames however fast it is served. `planner` puts a frame's plan
together. `motion` measures the camera and the tracks, and `movement` finds what else moves. `leads` remembers what was
lost or faintly seen. `rate` says when the tracks need a detection, `targets` what it must show, and `looks` which
rectangle and input size do that for the least.
"""

from motserve.plan.looks import WHOLE_FRAME, Look
from motserve.plan.memory import Memory
from motserve.plan.planner import Plan, Planner

__all__ = ["WHOLE_FRAME", "Look", "Memory", "Plan", "Planner"]
