"""From labelled folders to batches of composed crops."""
