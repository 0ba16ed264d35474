"""Stubs of the motserve.v1 protocol, written by protos/generate.py."""
