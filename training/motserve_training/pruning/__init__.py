"""Making a trained network cheaper: removing channels, and distilling the whole network into what is left."""
