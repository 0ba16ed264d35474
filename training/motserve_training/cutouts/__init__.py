"""Making cutouts: people and objects with an alpha channel, for pasting into training crops."""
