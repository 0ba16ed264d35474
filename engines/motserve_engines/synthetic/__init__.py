"""Drawn scenes of walking figures, for the demo, the self-check, tests and a small share of training.

They are synthetic, and back no accuracy claim.
"""

from motserve_engines.synthetic.scene import DemoScene

__all__ = ["DemoScene"]
