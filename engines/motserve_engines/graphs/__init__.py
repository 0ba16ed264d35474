"""Deriving the graph that each runtime runs from a model folder's one graph and one tensor file."""
