"""Decoding and batching frames, in each stream's order. `pipeline.Pipeline.track` is a frame's whole way."""
