"""PSMOT at serving time: the dense network in a runtime, then our RoI operators on its maps."""
