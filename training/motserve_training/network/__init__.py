"""The PyTorch side of PSMOT."""
